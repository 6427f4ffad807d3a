"""Convex NMF (Ding, Li and Jordan, 2010): A is approximated by W C A, with W >= 0 and C >= 0."""

from dataclasses import replace

import numpy as np

from mpinmf.arrays import Array, over, transposed
from mpinmf.data.distribution import Distributed, from_root
from mpinmf.data.job import Form, Job
from mpinmf.data.problem import Problem
from mpinmf.errors import InputError, flag
from mpinmf.linalg.columns import norms_of, scaled
from mpinmf.linalg.matrix import Matrix
from mpinmf.models.clusters import singular_clusters
from mpinmf.models.model import Model, Need, Start
from mpinmf.models.similarity import least_entry
from mpinmf.objectives.loss import Loss
from mpinmf.objectives.mixture import Mixture
from mpinmf.objectives.row_wise import RowWiseLoss
from mpinmf.parallel.rows import rows_to_root
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.loop import Run
from mpinmf.solvers.side import dense_side
from mpinmf.solvers.solve import Solution
from mpinmf.solvers.start import lift_zeros

_INNER_STEPS, _ROUNDS_TO_FIT_A_START = 4, 30
# Multiplicative steps start from indicators plus about this much, as in the paper.
_BACKGROUND = 0.2
_NO_GAPS = "components are mixes of whole rows"


class Convex(Model):
    """W is updated by the job's solver, and C as a `Mixture`."""

    signed_data = draws_start = solves_w_last = True
    form = Form(signed_h=True)

    @property
    def width(self) -> int:
        return 2 * self.options.k

    def lacks(self) -> dict[Need, str]:
        return {
            Need.SEPARATE_ROWS: "every component is a mix of all the rows",
            Need.GAPS: _NO_GAPS,
            Need.FREE_ROWS: "each must be a mix of the rows",
            Need.PLAIN_H: "each must be a mix of the rows",
            Need.LOCAL_COMPONENTS: "a component's rows are found through all of A A^T",
        }

    def prepare(self, job: Job) -> Problem:
        for name in self.options.given("l1_h", "squared_l1_h"):
            if least_entry(job) < 0:
                raise InputError(
                    f"{flag(name)} needs non-negative data under --model convex: the L1 norm of a "
                    "mix of signed "
                    "rows has no gradient in its coefficients."
                )
        return job.problem

    def iterate(self, job: Job, data: Distributed, start: Start) -> Iterate:
        if isinstance(loss := data.losses[0], RowWiseLoss) and loss.observed.has_gaps:
            raise InputError(f"under --model convex no weight may be 0, since {_NO_GAPS}.")
        matrix = data.unweighted()
        mixture = self.mixture(job, matrix, False, matrix.row_squares())
        if start.factors is None:
            W, U = self.from_clusters(matrix, mixture, singular_clusters(job, matrix, job.options.k))
        elif job.comm.broadcast((given := job.givens.coefficients) is not None):
            units = job.problem.unit / np.resize(job.units[1], job.options.k)
            W, U = start.factors[0], from_root(job, None if given is None else given * units, matrix.rows)
        else:
            W, U = start.factors[0], self.from_clusters(matrix, mixture, start.factors[0])[1]
            target = matrix.times(start.factors[1])
            for _ in range(_ROUNDS_TO_FIT_A_START):
                mixture.descend(U, None, target, np.eye(job.options.k), 0, with_scales=True)
        if not loss.is_quadratic:
            lift_zeros(matrix, U, 1e-3 if start.factors else _BACKGROUND, job.options.seed, "lift", "C")
        return self.mixed(job, data.losses, mixture, W, U, is_given=job.options.named_start is None)

    def finish(self, job: Job, iterate: Iterate, run: Run) -> Solution:
        solution = super().finish(job, iterate, run)
        U = rows_to_root(job.comm, iterate.h.factor.values, iterate.h.rows, job.problem.shape[0])
        U = scaled(U, np.resize(job.units[1], job.options.k) / job.problem.unit)
        return replace(solution, parts={"coefficients": transposed(U[:, job.order_of(solution.weights)])})

    def mixture(self, job: Job, matrix: Matrix, is_kernel: bool, diagonal: Array) -> Mixture:
        steps = _INNER_STEPS if job.settings.accelerate else 1
        return Mixture(matrix, is_kernel, diagonal, steps, job.options.seed)

    def from_clusters(self, matrix: Matrix, mixture: Mixture, W: Array) -> tuple[Array, Array]:
        """W, and the coefficients of its clusters' centroids."""
        W = W * (mixture.lengths > 0)
        return W, scaled(W, over(1, norms_of(matrix, W) ** 2))

    def mixed(
        self, job: Job, losses: tuple[Loss, Loss], mixture: Mixture, W: Array, U: Array, is_given: bool
    ) -> Iterate:
        w = dense_side(losses[0], W, job.settings, False)
        h = dense_side(losses[1], U, job.settings, True, mixture)
        if not is_given:
            w.minimise(h.view)
        return Iterate(w, h, first=h, seeded=h)
