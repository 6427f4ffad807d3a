"""The active-set method for non-negative least squares (Lawson and Hanson, 1974), from a warm start."""

from typing import Any

from mpinmf.kernels.cholesky import System, multiply, select_nonzeros, solve
from mpinmf.kernels.jit import helper
from mpinmf.kernels.row_driver import ROUNDING, row_driver


@helper
def lawson_hanson(system: System, x: Any, c: Any, fitted: Any, steps: int) -> None:
    """Minimise over x >= 0. Every iterate is feasible, and lower than the one before."""
    k, members, z = system.k, system.members, system.values
    count = select_nonzeros(system, x)
    # Only rounding can make the method cycle, and then x is as good as it gets.
    for _ in range(10 * k):
        solve(system, count, c)
        reach, blocking = 2.0, -1
        for i in range(count):
            if z[i] <= 0:
                now = x[members[i]]
                if now == 0:
                    return  # The variable that has just entered owed its gradient to rounding.
                if now < reach * (now - z[i]):
                    reach, blocking = now / (now - z[i]), i
        if blocking >= 0:
            remaining = 0
            for i in range(count):
                j = members[i]
                x[j] = 0.0 if i == blocking else max(0.0, x[j] + reach * (z[i] - x[j]))
                members[remaining] = j
                remaining += x[j] > 0
            count = remaining
            continue
        multiply(system, count, fitted)
        for i in range(count):
            j = members[i]
            x[j], fitted[j] = z[i], c[j]
        steepest, entering = 0.0, -1
        for j in range(k):
            slope = c[j] - fitted[j] - ROUNDING * abs(c[j])
            if slope > steepest:
                steepest, entering = slope, j
        if entering < 0:
            return
        members[count] = entering
        count += 1


solve_by_active_set = row_driver(lawson_hanson)
