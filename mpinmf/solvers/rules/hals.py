"""Hierarchical alternating least squares: exact minimisation over one component after another."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.hals import hals_sweeps, sweeps_that_help
from mpinmf.kernels.row_tile import Steps
from mpinmf.runtime.slots import State, slots
from mpinmf.solvers.rule import Rule

_MOST_SWEEPS = 40


class Hals(Rule):
    """Accelerated, it sweeps several times per product (Gillis and Glineur, 2012)."""

    extrapolates = True
    _updates = 0

    def state(self, rows: Array) -> State:
        return slots(self, updates="_updates")

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        sweeps = self.next_sweeps()
        if sweeps > 2:
            sweeps = sweeps_that_help(np.ascontiguousarray(gram), sweeps)
        hals_sweeps(factor, gram, cross, sweeps)

    def next_sweeps(self) -> int:
        """The most that are worth making. Few at first: exact fits to a poor start find poor minima."""
        self._updates += 1
        if not self.accelerate:
            return 1
        return min(2 * self._updates**2, int(1.5 + 1.25 * self.product_cost**0.7), _MOST_SWEEPS)

    def row_steps(self, is_quadratic: bool, signed: bool) -> Steps:
        """Coordinate descent. Sweeps after a row's first need no new gather."""
        return Steps(sweeps=3 if self.accelerate and is_quadratic else 1)
