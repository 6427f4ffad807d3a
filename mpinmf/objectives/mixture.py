"""Components that are non-negative mixes of the samples: H^T = A^T U (Ding, Li and Jordan, 2010)."""

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.kernels.hals import hals_sweeps
from mpinmf.kernels.row_tile import LEAST_SHARE
from mpinmf.kernels.simplex import sum_above
from mpinmf.linalg.columns import norms_of, scaled, uniform
from mpinmf.linalg.matrix import Matrix
from mpinmf.objectives.constraints import NonNegative
from mpinmf.objectives.factor import DenseFactor
from mpinmf.objectives.loss import Loss, Misfit, Partner, Update
from mpinmf.objectives.penalties import Moments
from mpinmf.objectives.row_wise import RowWiseLoss
from mpinmf.runtime.timing import phase

_POWER_STEPS, _SCALE_SWEEPS = 8, 4


class Mixture(NonNegative):
    """It stores U. A squared error sees the samples only through K = A A^T, which is never formed.

    `matrix` is A or, if `is_kernel`, K; `diagonal` is this rank's part of K's. U takes `steps` projected
    gradient steps of a length that is always safe, or under a divergence a multiplicative one.

    Uncentred data gives K one eigenvalue far above the rest, which would make that length tiny. But W
    can absorb the scale of U's columns, so each is held to a simplex, along which K acts as if centred.
    Samples count at unit length there, so that no long one sets the step for all.
    """

    def __init__(self, matrix: Matrix, is_kernel: bool, diagonal: Array, steps: int, seed: int) -> None:
        self._matrix, self._is_kernel, self._steps = matrix, is_kernel, steps
        lengths = np.sqrt(diagonal)[:, None]
        lengths[diagonal <= 1e-24 * matrix.allreduce(diagonal.sum(keepdims=True))[0]] = 0
        self.lengths, self._inverses = lengths.astype(matrix.dtype), over(1, lengths).astype(matrix.dtype)
        self._empty = np.flatnonzero(lengths == 0)
        self._curvature = self._centred_norm(seed)
        self._totals: Array | None = None

    def rows(self, loss: Loss) -> Array:
        return self._matrix.rows

    def expand(self, values: Array) -> Array:
        return values if self._is_kernel else self._matrix.T.times(values)

    def measure(
        self, loss: Loss, values: Array, with_sums: bool, partner: Partner | None
    ) -> tuple[Partner, Misfit | None]:
        if not loss.shares_gram:
            H_t = self.expand(values)
            self._view = Partner(H_t, loss.measure(H_t, with_sums, None)[0], signed=loss.is_quadratic)
            return self._view, None
        image = self._times(values)
        gram = self._matrix.inner_products(values.astype(float, copy=False), image)
        sums = self._matrix.allreduce(self._row_totals() @ values) if with_sums else np.zeros(len(gram))
        self._view = Partner(values, Moments((gram + gram.T) / 2, sums), True, image)
        return self._view, None

    def update(self, loss: Loss, factor: DenseFactor, partner: Partner, update: Update) -> None:
        U, H_t, shift, gram = factor.values, self._view.values, update.shift, partner.moments.gram
        if not isinstance(loss, RowWiseLoss):
            target, image = self._times(partner.values), self._view.cross
        else:
            rise, fall, _ = loss.derivatives(H_t, loss.whole(partner))
            if not loss.is_quadratic:
                if shift is not None:
                    rise = rise + shift.linear + H_t @ shift.added_to(0 * gram)
                U *= over(self._matrix.times(fall), self._matrix.times(rise))
                # A zero would be final.
                np.maximum(
                    U, np.finfo(U.dtype).eps ** 2 * U.max(axis=0, initial=0) * (self.lengths > 0), out=U
                )
                factor.carry_on(update.momentum, LEAST_SHARE)
                return
            # No weight is above 1, so the unweighted error with this gradient lies above the weighted one.
            target, image = self._matrix.times((H_t @ gram - rise + fall).astype(U.dtype)), None
        if shift is not None:
            gram = shift.added_to(gram)
            if shift.linear.any():
                target -= np.outer(self._row_totals(), shift.linear)
        self.descend(U, image, target, gram, update.held, with_scales=shift is not None)
        factor.carry_on(update.momentum)

    def descend(
        self, U: Array, image: Array | None, target: Array, gram: Array, held: int, with_scales: bool
    ) -> None:
        """Lower <U gram, K U> / 2 - <U, target> in place, by the steps of Beck and Teboulle (2009).

        `image` is K U, if that is known. `with_scales` is for where W cannot absorb the columns' sums.
        """
        image, known = self._times(U) if image is None else image, U[:, :held].copy()
        if with_scales:
            scales = self._best_scales(U, image, target, gram, held).astype(U.dtype)
            U *= scales
            image = image * scales
        norms = np.sqrt(gram.diagonal())
        # A diagonal matrix that is no less than `gram`.
        rates = over(1 / self._curvature, norms * (abs(gram) @ over(1, norms))).astype(U.dtype)
        rates[:held] = 0
        current = U * self.lengths
        sums, ahead = self._matrix.allreduce(current.sum(axis=0, dtype=float)), current
        gram, target = gram.astype(U.dtype) * rates, target * rates
        for step in range(self._steps):
            if step:
                image = self._times(ahead * self._inverses)
            with phase("update"):
                moved = target - image @ gram
                moved *= self._inverses
                moved += ahead
                moved[self._empty] = -np.inf
                self._project(moved, sums, current)
                ahead, current = moved + step / (step + 3) * (moved - current), moved
        np.multiply(current, self._inverses, out=U)
        U[:, :held] = known

    def _times(self, factor: Array) -> Array:
        return self._matrix.times(self.expand(factor))

    def _row_totals(self) -> Array:
        if self._totals is None:
            self._totals = self._matrix.times(np.ones((len(self._matrix.T.rows), 1)))[:, 0]
        return self._totals

    def _best_scales(self, U: Array, image: Array, target: Array, gram: Array, held: int) -> Array:
        products = gram * self._matrix.inner_products(U, image)
        cross = self._matrix.allreduce(np.einsum("ij,ij->j", U, target, dtype=float))
        free, scales = products.diagonal() > np.finfo(float).tiny ** 0.5, np.ones(len(gram))
        free[:held] = False
        if free.any():
            found, rest = np.ones((1, free.sum())), cross[free] - products[free] @ ~free
            hals_sweeps(found, products[np.ix_(free, free)], rest[None], _SCALE_SWEEPS)
            scales[free] = found[0]
        return scales

    def _project(self, points: Array, sums: Array, guess: Array) -> None:
        """Move to the nearest non-negative columns with these sums, from a guess at their support.

        Any support gives a level that is too low, which Michelot's (1986) iteration then raises.
        """
        totals, counts = self._matrix.allreduce(sum_above(points, guess, np.zeros(len(sums))))
        levels, counts = np.where(counts > 0, over(totals - sums, counts), np.inf), np.full(len(sums), -1)
        while True:
            counts_before = counts
            totals, counts = self._matrix.allreduce(sum_above(points, points, levels))
            if (counts == counts_before).all():
                break
            levels = np.where(counts > 0, np.maximum(levels, over(totals - sums, counts)), levels)
        points -= levels.astype(points.dtype)
        np.maximum(points, 0, out=points)

    def _centred_norm(self, seed: int) -> float:
        """The largest eigenvalue of K for centred unit samples, a little overestimated."""
        matrix, allowed = self._matrix, self.lengths > 0
        count = max(1, int(matrix.allreduce(allowed.sum(axis=0, dtype=float))[0]))

        def centred(block: Array) -> Array:
            means = matrix.allreduce((block * allowed).sum(axis=0, dtype=float)) / count
            return ((block - means) * allowed).astype(matrix.dtype)

        block = centred(uniform(matrix, 4, seed, "norm"))
        for _ in range(_POWER_STEPS):
            block = scaled(block, over(1, norms_of(matrix, block)))
            block = centred(self._inverses * self._times(self._inverses * block))
        least = count * float(np.finfo(matrix.dtype).eps) ** 0.5
        return max(1.1 * float(norms_of(matrix, block).max()), least)
