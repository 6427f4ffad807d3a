"""Multiplicative updates (Lee and Seung, 2001)."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.mu import multiplicative_steps
from mpinmf.kernels.row_tile import Steps
from mpinmf.runtime.slots import State, slots
from mpinmf.solvers.rule import Rule

_STALL_WINDOW = 4


class Mu(Rule):
    """Accelerated, it takes several steps per product (Gillis and Glineur, 2012).

    It then also lets every entry that is too small catch up by a gradient step, not only the zeros.
    """

    extrapolates = True
    _stalled = False
    _recent: list[float] | None = None

    def state(self, rows: Array) -> State:
        return slots(self, recent="_recent", stalled="_stalled")

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        if gram.min() < 0:
            # A signed partner's. This non-negative one lies above it, and has the same gradient here.
            norms, negative = np.sqrt(gram.diagonal()), np.maximum(-gram, 0)
            excess = negative + np.diag(norms * (negative @ (1 / norms)))
            gram, cross = gram + excess, cross + factor @ excess.astype(factor.dtype)
        multiplicative_steps(factor, gram, cross, self.steps, lift_all=self.accelerate)

    def row_steps(self, is_quadratic: bool, signed: bool) -> Steps | None:
        if signed:
            return None
        return (
            Steps(multiplicative=1, sweeps=1) if self._stalled else Steps(multiplicative=1 + self.accelerate)
        )

    def observe(self, objective: float) -> None:
        """A row's steps take long to raise an entry from near zero, so gains can dwindle far from any
        minimum.

        Once they have, sweeps follow them. That is judged one iteration before the loop would stop.
        """
        if self.tol and not self._stalled:
            before = self._recent or []
            lowest = min([objective, *before])
            self._recent = [*before[1 - _STALL_WINDOW :], lowest]
            least_gain = (_STALL_WINDOW + 1) * self.tol * min(lowest, 1 - lowest)
            self._stalled = len(before) == _STALL_WINDOW and bool(before[0] - lowest <= least_gain)

    @property
    def steps(self) -> int:
        return min(100, int(4 + self.product_cost)) if self.accelerate else 1
