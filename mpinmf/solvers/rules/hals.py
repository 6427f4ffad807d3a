"""Hierarchical alternating least squares: exact minimisation over one component after another."""

from math import sqrt

from mpinmf.arrays import Array
from mpinmf.kernels.hals import hals_sweeps
from mpinmf.solvers.rule import Rule
from mpinmf.solvers.state import State, slots

_MOST_SWEEPS = 16


class Hals(Rule):
    """Accelerated, it sweeps several times per product (Gillis and Glineur, 2012)."""

    extrapolates = True
    _updates = 0

    def state(self, rows: Array) -> State:
        return slots(self, updates="_updates")

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        hals_sweeps(factor, gram, cross, self.next_sweeps())

    def next_sweeps(self) -> int:
        """The count grows with the updates, since solving exactly against a poor start finds poor minima."""
        self._updates += 1
        if not self.accelerate:
            return 1
        return min(1 + self._updates, int(1.5 + sqrt(1.5 * self.product_cost)), _MOST_SWEEPS)
