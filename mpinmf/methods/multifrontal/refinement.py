"""The one iterate with sparse factors, which says when they have become too full to pay."""

from collections.abc import Callable
from math import inf, sqrt

import numpy as np

from mpinmf.kernels.sparse_tiles import Tiles
from mpinmf.methods.multifrontal.costs import sparse_update
from mpinmf.methods.multifrontal.moves import SparseTrials
from mpinmf.methods.multifrontal.sparse_factors import ROUNDING, SparseFrobenius, SparseStorage
from mpinmf.parallel.split import SplitMatrix, Wanted
from mpinmf.runtime.slots import State, slots
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.monitor import Fit
from mpinmf.solvers.rule import product_cost
from mpinmf.solvers.rules.hals import Hals
from mpinmf.solvers.settings import Settings
from mpinmf.solvers.side import Side

# HALS leaves tails that shrink geometrically away from a component and never reach zero. Acceleration drops
# entries under this share of a typical one, times the relative error, so that a close fit keeps more.
_NEGLIGIBLE = 1e-2
# The first steps thin a start out, so only factors that are far too full are given up so soon.
_EARLY_STEPS, _EARLY_ALLOWANCE = 4, 3


class Refinement(Iterate):
    """It makes every sweep that HALS allows, since those are few here.

    `size` is A's m, n and non-zeros, and k. Once an iteration takes longer than `dense_seconds` it gives up.
    """

    trials = SparseTrials

    def __init__(
        self,
        matrices: tuple[SplitMatrix, SplitMatrix],
        start: tuple[Tiles, Tiles],
        size: tuple[int, int, int, int],
        settings: Settings,
        precise: Callable[[Tiles, Tiles], float],
        dense_seconds: float = inf,
    ) -> None:
        (m, n, stored, k), both = size, (settings.penalties, settings.penalties.swapped)
        sides, self._losses, wanted = [], [], Wanted(matrices[0].comm.size, k)
        for A, X, shape, penalties in zip(matrices, start, ((m, n), (n, m)), both, strict=True):
            self._losses.append(loss := SparseFrobenius(A, wanted, bool(penalties.own.squared_l1), precise))
            rule = Hals(settings.accelerate, product_cost(shape, stored, True, k))
            sides.append(
                Side(loss, SparseStorage(A, X, k), rule, penalties, extrapolates=settings.accelerate)
            )
        super().__init__(*sides)
        self._size, self._dense_seconds = size, dense_seconds
        self._seconds = self._error = 0.0

    def state(self) -> State:
        return super().state() | slots(self, cost="_seconds", error="_error")

    def step(self, momentum: float) -> Fit:
        m, n, _, k = self._size
        for loss, rows in zip(self._losses, (m, n), strict=True):
            loss.floor = max(ROUNDING, _NEGLIGIBLE * sqrt(self._error * min(1, k / rows)) * self.extrapolates)
        fit = super().step(momentum)
        self._error = float(np.clip(fit.squared_error, 0, 1))
        self._seconds = sum(
            sparse_update(rows, loss.work) for loss, rows in zip(self._losses, (m, n), strict=True)
        )
        return fit

    def gives_up(self) -> bool:
        # Factors that fit nothing are about to be revived, and are not yet worth handing on.
        allowance = _EARLY_ALLOWANCE if self._steps < _EARLY_STEPS else 1
        return self._seconds > allowance * self._dense_seconds and self._error < 1
