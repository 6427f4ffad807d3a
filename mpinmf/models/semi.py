"""Semi-NMF (Ding, Li and Jordan, 2010): W >= 0, while A and H may have either sign."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.data.job import Job
from mpinmf.kernels.moments import add_moments
from mpinmf.linalg.matrix import Matrix
from mpinmf.methods.global_method import spread
from mpinmf.models.base import Model, exact_w, reseed, standard_form
from mpinmf.models.clusters import singular_clusters
from mpinmf.models.rules import Signed
from mpinmf.runtime.timing import phase
from mpinmf.solvers.dense_factors import Side
from mpinmf.solvers.loop import Fit
from mpinmf.solvers.solve import Solution


class _WideSide(Side):
    """On centred data, components grow nearly opposite, and float32 would lose the error in their sum."""

    @staticmethod
    def _add_moments(factor: Array, other: Array | None, out: Array) -> None:
        wide = None if other is None else other.astype(np.float64, copy=False)
        add_moments(factor.astype(np.float64, copy=False), wide, out)


class Semi(Model):
    """H is always the least-squares answer to W, so only W is extrapolated."""

    side_type = _WideSide

    def __init__(self, job: Job, matrix: Matrix) -> None:
        super().__init__(job, float(matrix.sum_and_squares[1]))
        k = job.options.k
        self.w = self.new_side(matrix, singular_clusters(job, matrix, k))
        self.h = self.new_side(matrix.T, np.zeros((len(matrix.T.rows), k)), Signed)
        self.sides = (self.w, self.h)
        self._solve_h()

    def step(self, momentum: float) -> Fit:
        self.w.update(self.h, momentum)
        self.w.measure()
        return self.fit(self._solve_h(), self.w.moments.gram, self.h.moments.gram)

    def retreat(self) -> None:
        super().retreat()
        self._solve_h()

    def revive(self) -> bool:
        if revived := reseed(self.w, alone=False):
            self._solve_h()
        return revived

    def _solve_h(self) -> float:
        self.h.update(self.w, 0)
        return self.h.measure(with_overlap=True)


def solve(job: Job) -> Solution:
    """Communicates."""
    matrix = spread(job)
    with phase("start"):
        model = Semi(job, matrix)
    run = model.run()
    with phase("finish"):
        return standard_form(matrix, exact_w(matrix, model.h.factor), model.h.factor, run)[0]
