"""Projected Newton steps (Bertsekas, 1982; Kim, Sra and Dhillon, 2007).

A variable is bound if a gradient step of the safe length 1 / k would leave it at zero, and it heads
straight for zero. The free variables take a Newton step. An Armijo search then shortens the whole
step along its projection on x >= 0.
"""

from typing import Any

from mpinmf.kernels.cholesky import System, multiply, select_nonzeros, solve
from mpinmf.kernels.jit import helper
from mpinmf.kernels.row_driver import ROUNDING, row_driver
from mpinmf.kernels.simd import at

_SUFFICIENT = 0.01
_HALVINGS = 60
# With an L1 penalty the objective slopes where a singular matrix has no curvature. An undamped step
# would point almost wholly that way, and the search could take next to none of it.
_DAMPING = 0.01


@helper
def _search(system: System, x: Any, gradient: Any, direction: Any, change: Any) -> bool:
    """Move x and its gradient by the longest of 1, 1/2, 1/4, ... steps that is a sufficient decrease."""
    members, moves = system.members, system.values
    length = 1.0
    for _ in range(_HALVINGS):
        count = 0
        for j in range(system.k):
            move = max(-x[j], length * direction[j])
            members[count], moves[count] = j, move
            count += move != 0
        multiply(system, count, change)
        slope = curvature = 0.0
        for i in range(count):
            slope += moves[i] * gradient[members[i]]
            curvature += moves[i] * change[members[i]]
        if slope + curvature / 2 <= _SUFFICIENT * min(slope, 0.0):
            for i in range(count):
                x[members[i]] += moves[i]
            for j in range(system.k):
                gradient[j] += change[j]
            return True
        length /= 2
    return False


@helper
def _newton(system: System, x: Any, c: Any, spare: Any, steps: int) -> None:
    k, stride, members = system.k, system.stride, system.members
    gradient, direction, change = spare, at(spare, stride), at(spare, 2 * stride)
    multiply(system, select_nonzeros(system, x), gradient)
    for j in range(k):
        gradient[j] -= c[j]
    for _ in range(steps):
        count, is_optimal = 0, True
        for j in range(k):
            is_optimal &= abs(min(x[j], gradient[j])) <= ROUNDING * abs(c[j])
            direction[j] = -x[j]
            members[count] = j
            count += gradient[j] < x[j] * k
        if is_optimal:
            return
        solve(system, count, gradient)
        for i in range(count):
            direction[members[i]] = -system.values[i]
        if not _search(system, x, gradient, direction, change):
            return


newton_steps = row_driver(_newton, _DAMPING)
