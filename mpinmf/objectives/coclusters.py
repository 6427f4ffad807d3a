"""Components of the form S H, where each column belongs to one row of H (Ding, Li, Peng and Park, 2006)."""

from collections.abc import Callable

import numpy as np

from mpinmf.arrays import Array, column_squares
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.linalg.ranking import largest_rows
from mpinmf.objectives.constraints import Orthogonal, assign_rows
from mpinmf.objectives.factor import DenseFactor
from mpinmf.objectives.loss import Loss, Misfit, Partner, Separable, Update
from mpinmf.runtime.slots import State, slots
from mpinmf.runtime.timing import phase


class Coclusters(Orthogonal):
    """It stores H^T, and S as `middle`. W is orthogonal too, so the loss separates and each step is exact."""

    def __init__(self, k: int, column_clusters: int) -> None:
        self.middle = np.zeros((k, column_clusters))

    def state(self) -> State:
        return slots(self, middle="middle")

    def expand(self, values: Array) -> Array:
        return aligned_copy(values @ self.middle.T.astype(values.dtype))

    def measure(
        self, loss: Loss, values: Array, with_sums: bool, partner: Partner | None
    ) -> tuple[Partner, Misfit | None]:
        return super().measure(loss, self.expand(values), with_sums, partner)

    def scale(self, factor: DenseFactor, scales: Array) -> None:
        self.middle = self.middle * scales[:, None]

    def update(self, loss: Loss, factor: DenseFactor, partner: Partner, update: Update) -> None:
        H_t, costs = factor.values, loss.separable(partner, alone=False)
        with phase("update"):
            if update.shift is not None:
                costs = costs.plus(*update.shift.separable(self.expand(H_t)))
            costs = costs._replace(quadratic=costs.quadratic + np.zeros(len(self.middle)))
            self._fit_middle(loss, H_t, costs)
            S = self.middle
            by_cluster = Separable(costs.linear @ S, costs.quadratic @ np.square(S))
            if not np.isscalar(counts := costs.logarithmic):
                constant = -counts @ np.log(np.maximum(S, np.finfo(H_t.dtype).tiny))
                by_cluster = by_cluster._replace(logarithmic=counts.sum(axis=1)[:, None], constant=constant)
            assign_rows(H_t, by_cluster, update.held)
            empty = self._fit_middle(loss, H_t, costs)
            if len(empty := empty[empty >= update.held]):
                self._reseed(loss, H_t, costs, empty, update.held)

    def _fit_middle(self, loss: Loss, H_t: Array, costs: Separable) -> Array:
        """Returns the empty clusters."""
        H_t = H_t.astype(np.float64, copy=False)
        squares = column_squares(H_t)

        def summed(part: Array, entries: Callable[[], Array], sums: Callable[[], Array]) -> Array:
            is_shared = part.size == len(self.middle)
            return np.outer(part, sums()) if is_shared else part.T @ entries()

        sums = [
            squares[None],
            summed(costs.linear, lambda: H_t, lambda: H_t.sum(axis=0)),
            summed(costs.quadratic, lambda: np.square(H_t), lambda: squares),
        ]
        if not np.isscalar(costs.logarithmic):
            sums.append(costs.logarithmic.T @ (H_t > 0))
        totals = loss.matrix.allreduce(np.vstack(sums), "allreduce")
        self.middle = Separable(*np.split(totals[1:], len(sums) - 1)).argmin()
        return np.flatnonzero(totals[0] == 0)

    def _reseed(self, loss: Loss, H_t: Array, costs: Separable, empty: Array, held: int) -> None:
        """A cluster of one column fits that as well as any component can."""
        least = costs.at(costs.argmin()).sum(axis=1)
        gains = costs.at(self.expand(H_t)).sum(axis=1) - least
        gains[(gains <= 1e3 * np.finfo(H_t.dtype).eps * abs(least)) | H_t[:, :held].any(axis=1)] = 0
        seeds = largest_rows(loss.matrix, gains, len(empty))
        _, own, which = np.intersect1d(loss.matrix.rows, seeds, return_indices=True)
        H_t[own] = 0
        H_t[own, empty[which]] = 1
        self._fit_middle(loss, H_t, costs)
