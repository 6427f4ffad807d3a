"""Half the squared error over all entries.

A row sees it through one Gram matrix and its own cross product.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.buffers import aligned_empty
from mpinmf.kernels.damping import damped_cross
from mpinmf.kernels.hals import hals_sweeps, sweeps_that_help
from mpinmf.kernels.pivoting import solve_by_pivoting
from mpinmf.linalg.columns import vanishing
from mpinmf.linalg.matrix import Matrix
from mpinmf.objectives.factor import DenseFactor
from mpinmf.objectives.loss import Loss, Misfit, Partner, Separable, Update
from mpinmf.objectives.penalties import Moments, Shift
from mpinmf.runtime.timing import phase

# Rounding in the objective. Float32 errors average out in the float64 sums; float64 errors do not.
NOISE = {"float32": 1e-8, "float64": 2e-15}
_GUESSING_SWEEPS = 6


class Frobenius(Loss):
    """For dense factors. Construction communicates."""

    shares_gram = True
    matrix: Matrix

    def __init__(self, matrix: Matrix, squared_norm: float | None = None) -> None:
        self.matrix, self.noise, self._vanishing = matrix, NOISE[matrix.dtype.name], vanishing(matrix.dtype)
        self.squared_norm = float(matrix.sum_and_squares[1]) if squared_norm is None else squared_norm
        self.trivial = self.squared_norm / 2
        self._cross = np.empty((0, 0))
        self._crossed: Partner | None = None

    @cached_property
    def squares(self) -> Array:
        """The squared norm of each of the matrix's rows. The first use communicates."""
        return self.matrix.row_squares()

    def cross(self, partner: Partner) -> Array:
        """The matrix times the partner. The next partner's overwrites it."""
        if partner.cross is not None:
            return partner.cross
        if self._crossed is not partner:
            if self._cross.shape[1] != partner.values.shape[1]:
                self._cross = aligned_empty(
                    (len(self.matrix.rows), partner.values.shape[1]), self.matrix.dtype
                )
            self.matrix.matmul(partner.values, self._cross)
            self._crossed = partner
        return self._cross

    def least_squares(self, X: Array, partner: Partner, shift: Shift | None) -> tuple[Array, Array]:
        """The `gram` and `cross` of the loss and the shift, or of a bound that touches them at X."""
        gram, cross = partner.moments.gram, self.cross(partner)
        if shift is None:
            return gram, cross
        with phase("update"):
            if shift.linear.any():
                cross = cross - shift.linear.astype(cross.dtype, copy=False)
            if shift.diagonal.ndim == 1:
                return shift.added_to(gram), cross
            diagonal = shift.diagonal.astype(X.dtype, copy=False)
            mean = self.matrix.allreduce(np.einsum("ij->j", diagonal, dtype=float)) / self.matrix.shape[0]
            gram = shift._replace(diagonal=mean).added_to(gram)
            return gram, damped_cross(X, gram, cross, diagonal, mean)

    def descend(self, factor: DenseFactor, partner: Partner, update: Update) -> None:
        gram, cross = self.least_squares(factor.values, partner, update.shift)
        with phase("update"):
            self._solve(update.rule.update, factor.values, gram, cross, update)
            factor.carry_on(update.momentum)

    def minimise(self, factor: DenseFactor, partner: Partner, update: Update) -> bool:
        gram, cross = self.least_squares(factor.values, partner, update.shift)
        with phase("update"):
            factor.values[:, update.held :] = 0
            self._solve(_solve_exactly, factor.values, gram, cross, update)
        return True

    def measure(
        self, values: Array, with_sums: bool, partner: Partner | None
    ) -> tuple[Moments, Misfit | None]:
        if partner is None:
            return self._moments(values, with_sums, None)[0], None
        moments, overlap = self._moments(values, with_sums, self.cross(partner))
        error = self.squared_norm - 2 * overlap + float(np.vdot(moments.gram, partner.moments.gram))
        return moments, Misfit(error / 2, error)

    def row_losses(self, values: Array, partner: Partner) -> Array:
        gradient = values @ partner.moments.gram.astype(values.dtype) - 2 * self.cross(partner)
        residuals = self.squares + np.einsum("ij,ij->i", values, gradient, dtype=np.float64)
        residuals[residuals < 64 * np.finfo(gradient.dtype).eps * self.squares] = 0
        return residuals / 2

    def squared_error(self, values: Array, other: Array, expanded: float) -> float:
        return self.matrix.refined_error(0.0 if self.is_wide else expanded, values, other)

    def separable(self, partner: Partner, alone: bool) -> Separable:
        squares = partner.moments.gram.diagonal()
        return Separable(
            -self.cross(partner), (squares * (squares > self._vanishing)).astype(self.matrix.dtype)
        )

    def _solve(
        self, rule: Callable[[Array, Array, Array], None], X: Array, gram: Array, cross: Array, update: Update
    ) -> None:
        """Apply the rule, around the components that are held or that have no partner to fit with."""
        shift, held = update.shift, update.held
        if not held and min(gram.diagonal().tolist()) > self._vanishing:
            rule(X, gram, cross)
            return
        still = gram.diagonal() <= self._vanishing
        if still[held:].any():
            # These keep their values, from which the partner may recover, unless a penalty is on them.
            X[self.squares == 0, held:] = 0
            if shift is not None:
                X[:, held:] *= ~(still & (shift.linear > 0))[..., held:]
        still[:held] = True
        values = X[:, still]
        # Cut loose from the rest, and with themselves as their target, they stay where they are.
        cross = cross - X[:, :held] @ gram[:held].astype(X.dtype)
        cross[:, still] = values
        rule(X, gram * np.outer(~still, ~still) + np.diag(still), cross)
        X[:, still] = values


def _solve_exactly(factor: Array, gram: Array, cross: Array) -> None:
    if factor.dtype != np.float64 and gram.min() < 0:
        # Signed components can nearly cancel.
        _solve_exactly(wide := factor.astype(np.float64), gram, cross.astype(np.float64))
        factor[:] = wide
        return
    # Sweeps guess the zeros cheaply. A second exact solve removes the first one's ridge, if it had one.
    hals_sweeps(factor, gram, cross, 2 * sweeps_that_help(np.ascontiguousarray(gram), _GUESSING_SWEEPS))
    if solve_by_pivoting(factor, gram, cross):
        solve_by_pivoting(factor, gram, cross)
