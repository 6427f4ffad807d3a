"""Any loss as least squares with one Gram matrix, for the constraints that can solve nothing else."""

from collections.abc import Callable

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.objectives.frobenius import Frobenius
from mpinmf.objectives.loss import Loss, Partner
from mpinmf.objectives.penalties import Shift
from mpinmf.objectives.row_wise import RowWiseLoss

MOST_BACKTRACKS = 30


def derivatives(loss: Loss, X: Array, partner: Partner, shift: Shift | None) -> tuple[Array, Array]:
    """The gradient of the loss and the shift at the factor X, and the Hessian's diagonal. Communicates."""
    if isinstance(loss, RowWiseLoss):
        rise, fall, curvature = loss.derivatives(X, loss.whole(partner))
        gradient = rise - fall
    else:
        assert isinstance(loss, Frobenius)
        gradient, curvature = X @ partner.moments.gram - loss.cross(partner), partner.moments.gram.diagonal()
    if shift is None:
        return gradient, curvature
    linear, diagonal = shift.separable(X)
    return gradient + linear + diagonal * X, curvature + diagonal


def descend_by_least_squares(
    loss: Loss, X: Array, partner: Partner, shift: Shift | None, attempt: Callable[[Array, Array], Array]
) -> bool:
    """`attempt(gram, cross)` gives a new factor, leaving X as it is. Returns whether the last is no worse.

    The squared error is its own model. Another loss's has its gradient, and the rows' mean curvature, which
    is doubled until the step descends. Communicates.
    """
    gram = partner.moments.gram
    if isinstance(loss, Frobenius):
        attempt(*loss.least_squares(X, partner, shift))
        return True
    gradient, curvature = derivatives(loss, X, partner, shift)
    mean = loss.matrix.allreduce(np.broadcast_to(curvature, X.shape).sum(axis=0)) / loss.matrix.shape[0]
    scales = np.sqrt(over(mean, gram.diagonal()))
    gram, before = gram * np.outer(scales, scales), objective_at(loss, X, partner, shift)
    for _ in range(MOST_BACKTRACKS):
        trial = attempt(gram, (X @ gram - gradient).astype(X.dtype))
        if objective_at(loss, trial, partner, shift) <= before + loss.noise * loss.trivial:
            return True
        gram = 2 * gram
    return False


def objective_at(loss: Loss, X: Array, partner: Partner, shift: Shift | None) -> float:
    """The loss and the shift. Communicates."""
    misfit = loss.measure(X, True, partner)[1]
    assert misfit is not None
    if shift is None:
        return misfit.loss
    coupled = X @ shift._replace(diagonal=np.zeros(X.shape[1])).added_to(np.zeros((X.shape[1],) * 2))
    own = (X * (shift.linear + (shift.diagonal * X + coupled) / 2)).sum()
    return misfit.loss + loss.matrix.allreduce(np.array([own]))[0]
