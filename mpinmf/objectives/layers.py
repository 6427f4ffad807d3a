"""Components that are a product of layers: H^T = X_1 X_2 ... X_L, with X_1 tall and the others small."""

from functools import reduce

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.hals import hals_sweeps
from mpinmf.kernels.row_tile import LEAST_SHARE
from mpinmf.linalg.columns import vanishing
from mpinmf.linalg.matrix import Matrix
from mpinmf.objectives.constraints import LeastSquares, NonNegative
from mpinmf.objectives.factor import DenseFactor
from mpinmf.objectives.loss import Loss, Misfit, Partner, Solver, Update
from mpinmf.objectives.row_wise import RowWiseLoss
from mpinmf.objectives.surrogate import descend_by_least_squares
from mpinmf.runtime.slots import State, nested
from mpinmf.runtime.timing import phase

# A wide layer's Gram matrix has rank k. This share of its diagonal holds what that leaves open where it is.
_PROXIMAL = 1e-3
_SMALL_SWEEPS = 2


def product(layers: list[Array]) -> Array:
    """From the right, where they are narrow."""
    return aligned_copy(reduce(lambda above, X: X @ above.astype(X.dtype), reversed(layers)))


class Layers(DenseFactor):
    """`values` is the product. This rank has its rows of the first layer, and the others whole in float64."""

    def __init__(self, layers: list[Array], extrapolates: bool) -> None:
        self.layers = [DenseFactor(aligned_copy(X), extrapolates) for X in layers]
        super().__init__(product(self.arrays))
        # A checkpoint fills small arrays only where there are some.
        self.keep()

    @property
    def arrays(self) -> list[Array]:
        return [layer.values for layer in self.layers]

    def state(self, rows: Array) -> State:
        states = {
            f"layer_{i + 1}": {
                name: slot._replace(rows=None) if i else slot for name, slot in layer.state(rows).items()
            }
            for i, layer in enumerate(self.layers)
        }
        return super().state(rows) | nested(**states)

    def take(self, arrays: list[Array], momentum: float, least: float = 0.0) -> None:
        """New layers, which are carried on by the momentum."""
        for layer, X in zip(self.layers, arrays, strict=True):
            layer.assign(X)
            layer.carry_on(momentum, least)
        self.assign(product(self.arrays))

    def retreat(self) -> None:
        for layer in self.layers:
            layer.retreat()
        self.assign(product(self.arrays))

    def keep(self) -> None:
        for layer in self.layers:
            layer.keep()

    def restore(self) -> None:
        for layer in self.layers:
            layer.restore()
        self.assign(product(self.arrays))

    def scale(self, scales: Array) -> None:
        self.layers[-1].scale(scales)
        super().scale(scales)


class Layered(NonNegative):
    """Each layer in turn, from the top, with the others standing still. They are non-negative, or `signed`.

    All see the data through one product A^T W, so tuning them costs no more passes than plain NMF.
    """

    def __init__(self, signed: bool) -> None:
        self._signed, self.extrapolates = signed, not signed

    def update(self, loss: Loss, factor: Layers, partner: Partner, update: Update) -> None:
        if isinstance(loss, RowWiseLoss) and not loss.is_quadratic and not self._signed:
            factor.take(_multiplied(loss, factor.arrays, partner, update), update.momentum, LEAST_SHARE)
            return
        trial = factor.arrays

        def attempt(gram: Array, cross: Array) -> Array:
            nonlocal trial
            with phase("update"):
                trial = self.fitted(loss.matrix, factor.arrays, gram, cross, update.rule)
                return trial[0] if loss.shares_gram else product(trial)

        descends = descend_by_least_squares(loss, factor.values, partner, update.shift, attempt)
        with phase("update"):
            factor.take(trial if descends else factor.arrays, update.momentum)

    def measure(
        self, loss: Loss, values: Array, with_sums: bool, partner: Partner | None
    ) -> tuple[Partner, Misfit | None]:
        view, misfit = super().measure(loss, values, with_sums, partner)
        return view._replace(signed=self._signed), misfit

    def fitted(
        self, matrix: Matrix, layers: list[Array], gram: Array, cross: Array, rule: Solver
    ) -> list[Array]:
        """New layers, whose product X has a lower <X gram, X> / 2 - <X, cross>. Communicates."""
        first, *small = (aligned_copy(X) for X in layers)
        squares, target = matrix.inner_products(first, first), matrix.inner_products(first, cross)
        above = np.eye(len(gram))
        for i in reversed(range(len(small))):
            X, below = small[i], reduce(np.matmul, small[:i], np.eye(len(squares)))
            left, right = below.T @ squares @ below, above @ gram @ above.T
            # A diagonal that is no less than `left` lets the rows share one Gram matrix.
            norms = np.sqrt(left.diagonal().clip(0))
            rates = over(1, norms * (abs(left) @ over(1, norms)))[:, None]
            self._descend(X, right, rates * (below.T @ target @ above.T - left @ X @ right), None)
            above = X @ above
        mixes = above.astype(first.dtype)
        self._descend(
            first, above @ gram @ above.T, (cross - first @ mixes @ gram.astype(first.dtype)) @ mixes.T, rule
        )
        return [first, *small]

    def _descend(self, X: Array, gram: Array, downhill: Array, rule: Solver | None) -> None:
        diagonal = gram.diagonal()
        if not (largest := diagonal.max()) > vanishing(X.dtype) ** 0.5:
            return
        gram = gram + np.diag(_PROXIMAL * np.maximum(diagonal, _PROXIMAL * largest))
        cross = X @ gram.astype(X.dtype) + downhill
        if self._signed:
            LeastSquares().update(X, gram, cross)
        elif rule is None:
            hals_sweeps(X, gram, cross, _SMALL_SWEEPS)
        else:
            rule.update(X, gram, cross)


def _multiplied(loss: RowWiseLoss, layers: list[Array], partner: Partner, update: Update) -> list[Array]:
    """A multiplicative step on each layer, by the chain rule (Cichocki and Zdunek, 2006). Communicates."""
    layers, whole = list(layers), loss.whole(partner)
    for i in reversed(range(len(layers))):
        H_t = product(layers)
        rise, fall, _ = loss.derivatives(H_t, whole)
        if update.shift is not None:
            linear, diagonal = update.shift.separable(H_t)
            rise = rise + linear + diagonal * H_t
        parts = [np.broadcast_to(part, H_t.shape) for part in (fall, rise)]
        if i:
            below = product(layers[:i])
            parts = [loss.matrix.inner_products(below, part) for part in parts]
        if layers[i + 1 :]:
            parts = [part @ product(layers[i + 1 :]).T for part in parts]
        layers[i] = aligned_copy(layers[i] * over(*parts), layers[i].dtype)
    return layers
