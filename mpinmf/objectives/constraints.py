"""What a factor may be. A constraint drives the loss's primitives, so it serves every loss that has them."""

from typing import Any

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.kernels.assignment import assign_alone
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.moments import gram
from mpinmf.kernels.row_tile import Steps
from mpinmf.linalg.ranking import first_largest, tie_slack
from mpinmf.objectives.factor import DenseFactor
from mpinmf.objectives.loss import Loss, Misfit, Partner, Separable, Update
from mpinmf.objectives.penalties import Moments, Shift
from mpinmf.runtime.slots import State
from mpinmf.runtime.timing import phase


class NonNegative:
    """The plain constraint, and the base of the others. Every method may communicate.

    A constraint may store something other than the factor, such as coefficients, which `expand` turns into
    it.
    """

    extrapolates = True
    is_exclusive = False
    """Whether a row has one component only."""
    fixes_scale = False
    """Whether rescaling a component would break it."""

    def state(self) -> State:
        return {}

    def rows(self, loss: Loss) -> Array:
        """The numbers of this rank's rows of what is stored."""
        return loss.matrix.rows

    def update(self, loss: Loss, factor: Any, partner: Partner, update: Update) -> None:
        loss.descend(factor, partner, update)

    def minimise(self, loss: Loss, factor: Any, partner: Partner, update: Update) -> bool:
        """`update` to the end, if the constraint has a way to. Returns whether it settled."""
        return loss.minimise(factor, partner, update)

    def measure(
        self, loss: Loss, values: Any, with_sums: bool, partner: Partner | None
    ) -> tuple[Partner, Misfit | None]:
        """The factor as the other side sees it and, given that side, their misfit."""
        moments, misfit = loss.measure(values, with_sums, partner)
        return Partner(values, moments), misfit

    def expand(self, values: Any) -> Any:
        return values

    def scale(self, factor: Any, scales: Array) -> None:
        factor.scale(scales)


class LeastSquares:
    """The rule with no constraint. What a singular Gram matrix leaves open stays as it is."""

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        scales = np.outer(*[gram.diagonal() ** -0.5] * 2)
        cut = float(np.finfo(factor.dtype).eps) ** 0.7
        inverse = np.linalg.pinv(gram * scales, cut, hermitian=True) * scales
        factor += (cross - factor @ gram) @ inverse

    def row_steps(self, is_quadratic: bool, signed: bool) -> Steps | None:
        return None


class Signed(NonNegative):
    """Either sign. Unless least squares solves it, the factor is the difference of two non-negative ones.

    Their sum is its magnitude, so an L1 penalty on them is the lasso.
    """

    extrapolates = False

    def update(self, loss: Loss, factor: DenseFactor, partner: Partner, update: Update) -> None:
        X, shift, held = factor.values, update.shift, update.held
        if loss.shares_gram and (shift is None or not (shift.linear.any() or shift.coupling.any())):
            loss.descend(factor, partner, update._replace(rule=LeastSquares()))
            return
        k = X.shape[1]
        columns, signs = np.r_[:k, held:k], np.r_[np.ones(k), -np.ones(k - held)]

        def doubled(array: Array) -> Array:
            return aligned_copy(array[:, columns] * signs, X.dtype)

        parts = doubled(X)
        np.maximum(parts[:, held:], 0, out=parts[:, held:])
        products = partner.moments.gram[np.ix_(columns, columns)] * np.outer(signs, signs)
        both = Partner(doubled(partner.values), Moments(products, partner.moments.sums[columns]), signed=True)
        if shift is not None:
            shift = Shift(*(term[..., columns] for term in shift.without_gram(X)[:3]))
        loss.descend(DenseFactor(parts), both, Update(update.rule, shift, held))
        X[:, held:] = parts[:, held:k] - parts[:, k:]

    def minimise(self, loss: Loss, factor: DenseFactor, partner: Partner, update: Update) -> bool:
        self.update(loss, factor, partner, update)
        return loss.shares_gram

    def measure(
        self, loss: Loss, values: Array, with_sums: bool, partner: Partner | None
    ) -> tuple[Partner, Misfit | None]:
        moments, misfit = loss.measure(values, False, partner)
        if with_sums:
            sizes = abs(values)
            totals = loss.matrix.allreduce(np.vstack((gram(sizes), sizes.sum(axis=0, dtype=float))))
            moments = Moments(moments.gram, totals[-1], totals[:-1])
        return Partner(values, moments, signed=True), misfit


class Orthogonal(NonNegative):
    """Non-negative columns are orthogonal only if no row has two non-zeros.

    So each row goes to the component that fits it best (Pompili, Gillis, Absil and Glineur, 2014), exactly.
    """

    extrapolates = False
    is_exclusive = True

    def update(self, loss: Loss, factor: DenseFactor, partner: Partner, update: Update) -> None:
        costs = loss.separable(partner, alone=True)
        with phase("update"):
            if update.shift is not None:
                costs = costs.plus(*update.shift.alone())
            assign_rows(factor.values, costs, update.held)

    def minimise(self, loss: Loss, factor: DenseFactor, partner: Partner, update: Update) -> bool:
        self.update(loss, factor, partner, update)
        return True


def assign_rows(X: Array, costs: Separable, held: int) -> None:
    """Give each row of X its cheapest component alone, unless it belongs to one of the first `held`."""
    if held == X.shape[1]:
        return
    if np.isscalar(costs.logarithmic):
        assign_alone(X, costs.linear, over(1, np.sqrt(costs.quadratic)), held, tie_slack(X.dtype))
        return
    scores = -costs.at(costs.argmin())
    scores -= scores[:, held:].min(axis=1, keepdims=True)
    rows, chosen = np.arange(len(X)), held + first_largest(scores[:, held:])
    values = costs.broadcast_to(X.shape, (rows, chosen)).argmin()
    X[:, held:] = 0
    X[rows, chosen] = values * ~X[:, :held].any(axis=1)
