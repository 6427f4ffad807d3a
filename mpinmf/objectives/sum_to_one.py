"""Rows that sum to one: the fully constrained least squares of Heinz and Chang (2001), under any loss."""

from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.kernels.quadratic_program import solve_on_simplices
from mpinmf.kernels.row_tile import Steps
from mpinmf.objectives.constraints import NonNegative
from mpinmf.objectives.factor import DenseFactor
from mpinmf.objectives.loss import Loss, Partner, Update
from mpinmf.objectives.penalties import Shift

_MOST_ROUNDS = 200
# Under a divergence, a step that made a fitted value zero could never be taken back.
_KEPT = 0.01


class _OnSimplices(NamedTuple):
    """The exact rule for rows x with normal . x = 1."""

    normals: Array
    kept: float
    """The share of its value that an entry keeps."""

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        before = self.kept * factor if self.kept else None
        solve_on_simplices(factor, gram, cross, self.normals)
        if before is not None:
            factor += before - self.kept * factor

    def row_steps(self, is_quadratic: bool, signed: bool) -> Steps | None:
        return None

    def in_units(self, scales: Array) -> "_OnSimplices":
        return self._replace(normals=self.normals / scales)


class SumToOne(NonNegative):
    """Each row lies on the simplex, and is solved for by an active-set method whatever the solver."""

    fixes_scale = True

    def update(self, loss: Loss, factor: DenseFactor, partner: Partner, update: Update) -> None:
        k, shift = factor.values.shape[1], update.shift
        if loss.shares_gram:
            # A constant on the simplex, with which even a component of zeros, such as shade, has curvature.
            level = np.sqrt(partner.moments.gram.trace() / k) or 1.0
            constant = Shift(np.zeros(k), np.zeros(k), np.full(k, level))
            shift = constant if shift is None else shift.plus(constant)
        else:
            normalise_rows(factor.values)
        rule = _OnSimplices(np.ones((1, k)), 0.0 if loss.is_quadratic else _KEPT)
        loss.descend(factor, partner, update._replace(rule=rule, shift=shift))
        # Extrapolation cuts entries off at zero.
        normalise_rows(factor.values)

    def minimise(self, loss: Loss, factor: DenseFactor, partner: Partner, update: Update) -> bool:
        plain = DenseFactor(factor.values)
        X, least = plain.values, np.finfo(factor.values.dtype).eps ** 0.5
        X[:] = 0
        for _ in range(_MOST_ROUNDS):
            before = X.copy()
            self.update(loss, plain, partner, update)
            if not loss.matrix.allreduce(np.array([float(abs(X - before).max(initial=0) > least)]))[0]:
                return True
        return False


def normalise_rows(X: Array) -> None:
    """In place. A row of zeros gets equal shares."""
    sums = np.einsum("ij->i", X)
    X *= over(1, sums)[:, None]
    X[sums == 0] = 1 / X.shape[1]
