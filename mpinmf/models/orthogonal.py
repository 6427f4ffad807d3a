"""Orthogonal NMF (Ding, Li, Peng and Park, 2006): W^T W = I, or H H^T = I.

Non-negative columns are orthogonal only if no row has two non-zeros. So the constraint is kept exactly,
by giving each row to the component that fits it best (Pompili, Gillis, Absil and Glineur, 2014).
"""

from dataclasses import replace

import numpy as np

from mpinmf.data.job import Job
from mpinmf.linalg.matrix import Matrix
from mpinmf.methods.global_method import spread
from mpinmf.models.base import Model, exact_w, orthogonality_error, reseed, standard_form
from mpinmf.models.clusters import singular_clusters
from mpinmf.models.rules import Single
from mpinmf.runtime.timing import phase
from mpinmf.solvers.loop import Fit
from mpinmf.solvers.solve import Solution


class Orthogonal(Model):
    """The matrix's left factor is the orthogonal one. Both updates are exact."""

    def __init__(self, job: Job, matrix: Matrix) -> None:
        super().__init__(job, float(matrix.sum_and_squares[1]))
        self.extrapolates, k = False, job.options.k
        self.bound = self.new_side(matrix, singular_clusters(job, matrix, k), Single)
        self.free = self.new_side(matrix.T, np.zeros((len(matrix.T.rows), k)))
        self.sides = (self.bound, self.free)

    def step(self, momentum: float) -> Fit:
        self.free.factor[:, self.bound.dead()] = 0
        self.free.update(self.bound, 0)
        self.free.measure()
        self.bound.factor[:, self.free.dead()] = 0
        self.bound.update(self.free, 0)
        return self.fit(self.bound.measure(True), self.bound.moments.gram, self.free.moments.gram)

    def revive(self) -> bool:
        return reseed(self.bound, alone=True)


def solve(job: Job) -> Solution:
    """Communicates."""
    matrix, on_w = spread(job), job.options.orthogonal == "W"
    with phase("start"):
        model = Orthogonal(job, matrix if on_w else matrix.T)
    run = model.run()
    with phase("finish"):
        bound, free = model.bound.factor, model.free.factor
        W, H_t = (bound, free) if on_w else (exact_w(matrix, bound), bound)
        if on_w:
            job.units = job.units[::-1]
        figures = {
            f"orthogonality_error_{job.options.orthogonal.lower()}": orthogonality_error(matrix, bound)
        }
        return replace(standard_form(matrix, W, H_t, run, unit_w=on_w)[0], figures=figures)
