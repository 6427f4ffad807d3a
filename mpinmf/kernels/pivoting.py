"""Block principal pivoting for non-negative least squares (Judice and Pires, 1994; Kim and Park, 2011)."""

from typing import Any

from mpinmf.kernels.cholesky import System, multiply, select_nonzeros, solve
from mpinmf.kernels.jit import helper
from mpinmf.kernels.lawson_hanson import lawson_hanson
from mpinmf.kernels.row_driver import ROUNDING, row_driver

_EXCHANGES_WITHOUT_PROGRESS = 3


@helper
def pivot_blocks(system: System, x: Any, c: Any, fitted: Any, steps: int) -> None:
    """Exchange every infeasible variable at once, for as long as their number keeps falling."""
    k, members, z = system.k, system.members, system.values
    count = select_nonzeros(system, x)
    fewest, patience = k + 1, _EXCHANGES_WITHOUT_PROGRESS
    while patience >= 0:
        solve(system, count, c)
        multiply(system, count, fitted)
        staying = 0
        for i in range(count):
            j = members[i]
            fitted[j] = c[j]
            members[staying] = j
            staying += z[i] >= 0
        size = staying
        for j in range(k):
            members[size] = j
            size += c[j] - fitted[j] > ROUNDING * abs(c[j])
        infeasible = count + size - 2 * staying
        if infeasible == 0:
            for j in range(k):
                x[j] = 0
            for i in range(count):
                x[members[i]] = z[i]
            return
        patience = _EXCHANGES_WITHOUT_PROGRESS if infeasible < fewest else patience - 1
        fewest, count = min(fewest, infeasible), size
    # The papers' backup, Murty's single pivots, can take 2^k steps on a nearly singular matrix.
    lawson_hanson(system, x, c, fitted, steps)


solve_by_pivoting = row_driver(pivot_blocks)
