"""Alternating non-negative least squares: each row's exact minimiser, by block principal pivoting."""

from mpinmf.arrays import Array
from mpinmf.kernels.hals import hals_sweeps
from mpinmf.kernels.pivoting import solve_by_pivoting
from mpinmf.solvers.rule import Rule

_GUESSING_SWEEPS = 2
"""Coordinate sweeps that correct the first passive set, each for a fraction of a solve's cost."""


class Anls(Rule):
    """The method of Kim and Park (2011). The first passive set affects the time, not the minimum."""

    extrapolates = True

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        hals_sweeps(factor, gram, cross, _GUESSING_SWEEPS)
        solve_by_pivoting(factor, gram, cross)
