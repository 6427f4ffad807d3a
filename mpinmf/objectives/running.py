"""What the rows seen so far say of H: a mean of the bounds that each batch's W gave on its loss.

It takes the place of H's loss, so H keeps its rule, penalties and constraint. Nothing here communicates.
"""

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.linalg.matrix import DenseMatrix
from mpinmf.objectives.factor import DenseFactor
from mpinmf.objectives.frobenius import Frobenius
from mpinmf.objectives.loss import Loss, Misfit, Partner, Update
from mpinmf.objectives.penalties import Moments
from mpinmf.objectives.row_wise import RowWiseLoss


class RunningSquares(Frobenius):
    """The squared error, through the sums of A^T W and W^T W (Mairal, Bach, Ponce and Sapiro, 2010).

    It begins with the curvature that `loss`, of the columns, has for the partner W, and a minimum at `H_t`.
    """

    def __init__(self, loss: Loss, H_t: Array, W: Partner) -> None:
        self.sums = aligned_copy(self._centred(loss, H_t, W), H_t.dtype)
        """n rows, which are only ever changed in place."""
        super().__init__(DenseMatrix(self.sums), 1.0)
        self.strength, self.is_wide, self.squares = loss.strength, loss.is_wide, np.ones(len(H_t))

    def terms(self, loss: Loss, H_t: Array, W: Partner, weight: float) -> Array:
        """What a batch adds to `sums`, with that weight."""
        return loss.matrix.times(weight * W.values)

    def partner(self, moments: Moments) -> Partner:
        """What stands for all the W that were seen, given their moments."""
        return Partner(np.eye(len(moments.sums), dtype=self.dtype), moments, cross=self.sums)

    def restart(self, component: int, row: Array, weight: float) -> None:
        """Forget all that is known of a component, but that it has fitted this row alone."""
        self.sums[:, component] = weight * row

    def measure(
        self, values: Array, with_sums: bool, partner: Partner | None
    ) -> tuple[Moments, Misfit | None]:
        return super().measure(values, with_sums, None)

    def _centred(self, loss: Loss, H_t: Array, W: Partner) -> Array:
        return H_t @ W.moments.gram


class RunningRatio(RunningSquares):
    """A weighted beta divergence, through the numerators and denominators of its multiplicative update
    (Lefevre, Bach and Fevotte, 2011), which lie side by side in `sums`.

    The bound's slope at an entry h is denominator * h^p - numerator / h^q (Fevotte and Idier, 2011).
    """

    def __init__(self, loss: Loss, H_t: Array, W: Partner) -> None:
        self._p, self._q = max(loss.power - 1, 0), max(2 - loss.power, 0)
        super().__init__(loss, H_t, W)

    def terms(self, loss: Loss, H_t: Array, W: Partner, weight: float) -> Array:
        assert isinstance(loss, RowWiseLoss)
        (n, k), slopes = H_t.shape, loss.derivatives(H_t, loss.whole(W))
        terms = np.empty((n, 2 * k), H_t.dtype)
        np.multiply(slopes.fall * H_t**self._q if self._q else slopes.fall, weight, out=terms[:, :k])
        np.multiply(over(slopes.rise, H_t**self._p) if self._p else slopes.rise, weight, out=terms[:, k:])
        return terms

    def descend(self, factor: DenseFactor, partner: Partner, update: Update) -> None:
        X, (fall, rise), p, q = factor.values, np.hsplit(self.sums, 2), self._p, self._q
        if update.shift is None:
            ratio, power = over(fall, rise), p + q
            best = ratio if power == 1 else ratio ** (1 / power)
        else:
            linear, diagonal = update.shift.separable(X)
            rise = rise * X**p + np.maximum(linear, 0) + diagonal * X
            ratio = over(over(fall, X**q) + np.maximum(-linear, 0), rise)
            best = X * ratio ** (1 / (max(p, bool(diagonal.any())) + q))
        # No later batch could move a zero. A column that has not been observed keeps its values.
        np.maximum(best, float(np.finfo(X.dtype).eps) * best.max(axis=0), out=best)
        np.copyto(X[:, update.held :], best[:, update.held :], where=rise[:, update.held :] > 0)

    def restart(self, component: int, row: Array, weight: float) -> None:
        fall, rise = np.hsplit(self.sums, 2)
        rise[:, component] = weight * float(row.mean()) ** (1 - self._q)
        fall[:, component] = rise[:, component] * row ** (self._p + self._q)

    def measure(
        self, values: Array, with_sums: bool, partner: Partner | None
    ) -> tuple[Moments, Misfit | None]:
        return super().measure(values, True, None)

    def _centred(self, loss: Loss, H_t: Array, W: Partner) -> Array:
        denominators = np.hsplit(self.terms(loss, H_t, W, 1.0), 2)[1]
        return np.hstack((denominators * H_t ** (self._p + self._q), denominators))
