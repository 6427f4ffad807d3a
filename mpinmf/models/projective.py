"""Projective NMF (Yuan and Oja, 2005): A is approximated by A H^T H with H >= 0, so W = A H^T."""

from dataclasses import replace
from math import sqrt

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.data.distribution import Distributed
from mpinmf.data.job import Job, penalties_of
from mpinmf.errors import InputError
from mpinmf.linalg.columns import norms_of, scaled
from mpinmf.linalg.matrix import Matrix, local_matrix
from mpinmf.models.clusters import matched, singular_clusters
from mpinmf.models.model import Model, Need, Start
from mpinmf.objectives.constraints import NonNegative
from mpinmf.objectives.factor import DenseFactor
from mpinmf.objectives.frobenius import Frobenius
from mpinmf.objectives.loss import Loss, Partner, Update
from mpinmf.objectives.penalties import Shift
from mpinmf.objectives.row_wise import RowWiseLoss
from mpinmf.objectives.surrogate import derivatives
from mpinmf.runtime.slots import State
from mpinmf.solvers.backtracking import BacktrackingIterate, Coupled
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.loop import Run
from mpinmf.solvers.side import Regulariser, Side, dense_side
from mpinmf.solvers.solve import Solution, finish
from mpinmf.solvers.start import lift_zeros

_NO_GAPS = "W = A H^T takes every entry of a row"
# Under a divergence a column's zeros would be slow to leave.
_BACKGROUND = 0.2
# A given H that is further than this from its best scale has that of another model.
_MOST_OFF_SCALE = 1.5


class Projective(Model):
    """The solution is nearly orthogonal, so it starts from clusters of the columns."""

    draws_start = ties_scale = True

    def lacks(self) -> dict[Need, str]:
        return {
            Need.GAPS: _NO_GAPS,
            Need.SEPARATE_ROWS: "W is no unknown: that of earlier rows changes with H",
            Need.PLAIN_W: "W is A H^T",
            Need.LOCAL_COMPONENTS: "a component's columns are found through all of A^T A",
        }

    def w_constraint(self) -> NonNegative:
        return _Projection()

    def iterate(self, job: Job, data: Distributed, start: Start) -> Iterate:
        matrix, k, held = data.unweighted(), job.options.k, job.settings.penalties.fixed
        H_t = start.factors[1] if start.factors else singular_clusters(job, data.matrix.T, k)
        if not start.factors and start.known is not None:
            H_t = matched(matrix, H_t, start.known)
            H_t[:, :held] = start.known
        # H has no units here, and its scale is no free choice.
        H_t = scaled(H_t, np.resize(job.units[1], k))
        if not start.factors and not data.losses[0].is_quadratic:
            lift_zeros(matrix.T, H_t[:, held:], _BACKGROUND, job.options.seed, "lift")
        best = _at_best_scale(matrix, H_t[:, held:])
        sizes = sorted(norms_of(matrix, X).sum() for X in (H_t[:, held:], best))
        if job.options.named_start is not None or sizes[1] > _MOST_OFF_SCALE * sizes[0]:
            H_t[:, held:] = best
        settings = job.settings._replace(
            penalties=penalties_of(job.options, held).rescaled(job.problem.unit, 1)
        )
        h = dense_side(data.losses[1], H_t, settings, True)
        w = dense_side(data.losses[0], np.zeros((len(matrix.rows), k)), settings, False, self.w_constraint())
        w.update(h.view)
        return _ProjectiveIterate(w, h, _ThroughW(matrix, w, h))

    def finish(self, job: Job, iterate: Iterate, run: Run) -> Solution:
        return replace(finish(iterate, run), units=(job.problem.unit, 1.0))


def _at_best_scale(matrix: Matrix, H_t: Array) -> Array:
    """Unit columns, times the one number that gives the least error. Communicates."""
    H_t = scaled(H_t, over(1, norms_of(matrix, H_t)))
    on_w, on_h = (matrix.inner_products(X, X) for X in (matrix.times(H_t), H_t))
    return H_t * sqrt(on_w.trace() / np.vdot(on_w, on_h)) if on_w.any() else H_t


class _Projection(NonNegative):
    """W = A H^T."""

    extrapolates, fixes_scale = False, True

    def update(self, loss: Loss, factor: DenseFactor, partner: Partner, update: Update) -> None:
        if isinstance(loss, Frobenius):
            factor.assign(loss.cross(partner))
            return
        assert isinstance(loss, RowWiseLoss)
        if loss.observed.has_gaps:
            raise InputError(f"under --model projective no weight may be 0, since {_NO_GAPS}.")
        factor.assign(local_matrix(loss.observed.values).times(loss.whole(partner).values))

    def minimise(self, loss: Loss, factor: DenseFactor, partner: Partner, update: Update) -> bool:
        self.update(loss, factor, partner, update)
        return True


class _ThroughW(Regulariser, Coupled):
    """What H's update would miss with W held: A^T times W's gradient, and a proximal term for the rest."""

    def __init__(self, matrix: Matrix, w: Side, h: Side) -> None:
        self._matrix, self._w, self._loss = matrix, w, h.loss

    def state(self, rows: Array) -> State:
        return self.coupling_state()

    def shift(self, own: Partner, other: Partner) -> Shift:
        H_t, loss, on_w = own.values, self._loss, self._w._shift(own)
        if isinstance(loss, Frobenius) and on_w is None:
            # W's gradient is W (H H^T - I), and A^T W is needed anyway.
            linear = loss.cross(other) @ (own.moments.gram - np.eye(H_t.shape[1])).astype(H_t.dtype)
        else:
            gradient = derivatives(self._w.loss, other.values, own, on_w)[0]
            linear = self._matrix.T.times(gradient.astype(H_t.dtype))
        gram, none = self.coupling * other.moments.gram, np.zeros(H_t.shape[1])
        if loss.shares_gram:
            gram = gram + np.diag(gram.diagonal())
            return Shift(linear - H_t @ gram.astype(H_t.dtype), none, none, gram)
        # Each entry's own curvature, times what its correlations with the others may add.
        inverses = over(1, np.sqrt(other.moments.gram.diagonal()))
        weights = derivatives(loss, H_t, other, None)[1] * inverses * (gram @ inverses)
        return Shift(linear - H_t * weights, weights, none)


class _ProjectiveIterate(BacktrackingIterate):
    def __init__(self, w: Side, h: Side, through_w: _ThroughW) -> None:
        h.add(through_w)
        super().__init__(w, h, first=h)
        self.held_back = through_w

    def advance(self, momentum: float) -> None:
        self.h.update(self.w.view, momentum)
        self.w.update(self.h.view)

    def retreat(self) -> None:
        coupling = self.held_back.coupling
        super().retreat()
        if self.held_back.coupling > coupling:
            self.restore()

    def move(self, least_gain: float | None) -> bool:
        """The start leaves a component empty only if the columns have fewer than k directions."""
        return False
