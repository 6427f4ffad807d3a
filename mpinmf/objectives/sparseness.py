"""Hoyer's (2004) sparseness, which fixes each component's ratio of its L1 to its L2 norm."""

from math import sqrt

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.linalg.columns import norms_of, uniform, vanishing
from mpinmf.linalg.matrix import Matrix
from mpinmf.objectives.constraints import NonNegative
from mpinmf.objectives.factor import DenseFactor
from mpinmf.objectives.loss import Loss, Partner, Update
from mpinmf.objectives.row_wise import RowWiseLoss
from mpinmf.objectives.surrogate import MOST_BACKTRACKS, descend_by_least_squares, objective_at
from mpinmf.runtime.timing import phase

_FIRST_LENGTH, _MOST_NEWTON_STEPS = 2, 100


class Sparseness(NonNegative):
    """One component after another goes to its exact minimiser (Potluru, Plis, Le Roux and others, 2013).

    The factor's rows are spread as the `matrix`'s are. Held components are exempt.
    """

    extrapolates = False

    def __init__(self, matrix: Matrix, sparseness: float) -> None:
        self._matrix, root = matrix, sqrt(matrix.shape[0])
        self._ratio = root - sparseness * (root - 1)
        # Among equal entries some must win, and the same ones at any rank count.
        self._tie_breaks = uniform(matrix, 1, "ties")[:, 0] * float(np.finfo(matrix.dtype).eps) ** 0.6
        self._least = float(np.finfo(matrix.dtype).eps) ** 2

    def impose(self, loss: Loss, X: Array, held: int) -> None:
        """Replace each column by a near one that has the sparseness. Communicates."""
        if not loss.is_quadratic:
            X[:, held:] = self._powered(X[:, held:])
            return
        for j in range(held, X.shape[1]):
            X[:, j] = self._nearest(X[:, j])

    def update(self, loss: Loss, factor: DenseFactor, partner: Partner, update: Update) -> None:
        X = trial = factor.values
        if isinstance(loss, RowWiseLoss) and not loss.is_quadratic:
            self._multiply(loss, X, partner, update)
            return

        def sweep(gram: Array, cross: Array) -> Array:
            nonlocal trial
            with phase("update"):
                columns, targets, gram = X.T.copy(), cross.T.copy(), gram.astype(X.dtype)
                for j in range(update.held, len(gram)):
                    if gram[j, j] > vanishing(X.dtype):
                        columns[j] += (targets[j] - gram[j] @ columns) / gram[j, j]
                    columns[j] = self._nearest(columns[j])
                trial = aligned_copy(columns.T)
            return trial

        if descend_by_least_squares(loss, X, partner, update.shift, sweep):
            factor.assign(trial)
        else:
            # A component that has been started again does not have the sparseness yet.
            self.impose(loss, X, update.held)

    def minimise(self, loss: Loss, factor: DenseFactor, partner: Partner, update: Update) -> bool:
        self.update(loss, factor, partner, update)
        return True

    def _multiply(self, loss: RowWiseLoss, X: Array, partner: Partner, update: Update) -> None:
        """A projection's zeros would make a divergence infinite.

        So this takes a multiplicative step along the constraint, and returns to it by a power.
        """
        shift, held, total = update.shift, update.held, self._matrix.allreduce
        self.impose(loss, X, held)
        rise, fall, _ = loss.derivatives(X, loss.whole(partner))
        linear, diagonal = (0, 0) if shift is None else shift.separable(X)
        added = linear + diagonal * X
        downhill, rates = fall - rise - added, over(1, np.maximum(abs(rise), abs(fall)) + abs(added))
        normal = 1 - self._ratio * X * over(1, norms_of(self._matrix, X))
        along, across = total(
            np.array([(normal * X * rates * part).sum(axis=0) for part in (downhill, normal)])
        )
        step = ((downhill - normal * over(along, across)) * rates)[:, held:].clip(-1, 1) * _FIRST_LENGTH
        trial, before = aligned_copy(X), objective_at(loss, X, partner, shift) + loss.noise * loss.trivial
        for halvings in range(MOST_BACKTRACKS):
            trial[:, held:] = self._powered(X[:, held:] * np.exp(step / 2**halvings))
            if objective_at(loss, trial, partner, shift) <= before:
                X[:] = trial
                return

    def _powered(self, X: Array) -> Array:
        """Each column to the power that gives it the sparseness, by Newton's method. Its sum is kept."""
        matrix, k = self._matrix, X.shape[1]
        tops = matrix.concatenate(X.max(axis=0, initial=0)[None]).max(axis=0).astype(float)
        logs = np.log(np.maximum(X * over(1, tops), self._least)) + self._tie_breaks[:, None]
        logs -= matrix.concatenate(logs.max(axis=0, initial=-np.inf)[None]).max(axis=0)
        powers, low, high = np.ones(k), np.zeros(k), np.full(k, np.inf)
        for _ in range(_MOST_NEWTON_STEPS):
            shape = np.exp(logs * powers)
            terms = (shape, shape * shape, shape * logs, shape * shape * logs)
            ones, twos, by_ones, by_twos = matrix.allreduce(np.array([term.sum(axis=0) for term in terms]))
            excess = np.log(ones / np.sqrt(twos) / self._ratio)
            if not (is_off := abs(excess) > 1e-13).any():
                break
            low, high = np.where(excess > 0, powers, low), np.where(excess > 0, high, powers)
            newton = powers + over(excess, by_twos / twos - by_ones / ones)
            safe = np.where(np.isinf(high), 4 * powers, (low + high) / 2)
            powers = np.where(is_off, np.where((low < newton) & (newton < high), newton, safe), powers)
        return shape * (matrix.allreduce(X.sum(axis=0, dtype=float)) / ones)

    def _nearest(self, target: Array) -> Array:
        """It is a multiple of what the target has above a level, which Hoyer's iteration raises to."""
        matrix, squared_ratio = self._matrix, self._ratio**2
        extremes = np.array([[target.max(initial=-np.inf), -target.min(initial=np.inf)]], float)
        top, depth = matrix.concatenate(extremes).max(axis=0).tolist()
        if top <= 0:
            return np.zeros(len(target))
        # Measured from the top, nearly equal entries do not cancel in their variance.
        values = kept = (target.astype(float) - top) / max(top, depth) + self._tie_breaks
        level, before = -np.inf, 0
        while True:
            count, total, squares = matrix.allreduce(np.array([len(kept), kept.sum(), kept @ kept])).tolist()
            is_flat = count <= squared_ratio * (1 + 1e-12)
            if is_flat or count == before:
                break
            scatter = max(squares - total * total / count, 0)
            excess = self._ratio * sqrt(scatter * count / (count - squared_ratio))
            level, before = max(level, (total - excess) / count), count
            kept = kept[kept > level]
        shape = (values > level).astype(float) if is_flat else np.maximum(values - level, 0)
        overlap, squares = matrix.allreduce(np.array([shape @ target, shape @ shape])).tolist()
        return shape * (overlap / squares if overlap > 0 else 0)
