"""Tri-factorization (Ding, Li, Peng and Park, 2006): W S H, with W^T W = I, H H^T = I and S >= 0.

As in the orthogonal model, each row and each column belongs to one cluster. The Gram matrices are
then diagonal, and S has a closed form.
"""

from dataclasses import replace

import numpy as np

from mpinmf.arrays import Array
from mpinmf.data.job import Job
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.linalg.matrix import Matrix
from mpinmf.linalg.ranking import descending
from mpinmf.methods.global_method import spread
from mpinmf.models.base import (
    Model,
    exact_w,
    moments,
    norms_of,
    orthogonality_error,
    over,
    reseed,
    scaled,
    solution_of,
)
from mpinmf.models.clusters import singular_clusters
from mpinmf.models.rules import Single
from mpinmf.runtime.timing import phase
from mpinmf.solvers.dense_factors import Side
from mpinmf.solvers.loop import Fit
from mpinmf.solvers.solve import Solution


class Tri(Model):
    """S follows from W and H, so it is no part of the state."""

    def __init__(self, job: Job, matrix: Matrix) -> None:
        super().__init__(job, float(matrix.sum_and_squares[1]))
        self.extrapolates, k = False, job.options.k
        self.w, self.h = self.sides = tuple(
            self.new_side(side, singular_clusters(job, side, count), Single)
            for side, count in ((matrix, k), (matrix.T, job.options.column_clusters or k))
        )

    def step(self, momentum: float) -> Fit:
        self._assign(self.h, self.w)
        return self._assign(self.w, self.h)

    def count_dead(self) -> int:
        return sum(int(side.dead().sum()) for side in self.sides)

    def revive(self) -> bool:
        return bool(sum(reseed(side, alone=True) for side in self.sides))

    def middle(self, own: Side, other: Side) -> tuple[Array, Array]:
        """The best S as `own` sees it, and the matrix's product with `other`."""
        product = own.matrix.times(other.factor)
        sizes = np.outer(*(side.moments.gram.diagonal() * ~side.dead() for side in (own, other)))
        return over(own.matrix.inner_products(own.factor, product), sizes), product

    def _assign(self, own: Side, other: Side) -> Fit:
        S, product = self.middle(own, other)
        partner = S @ other.moments.gram @ S.T
        np.matmul(product, S.T.astype(product.dtype), out=own.cross)
        own.factor[:] = 0
        own.improve(moments(partner), 0)
        return self.fit(own.measure(with_overlap=True), own.moments.gram, partner)


def solve(job: Job) -> Solution:
    """Communicates."""
    matrix = spread(job, max(job.options.k, job.options.column_clusters or 1))
    with phase("start"):
        model = Tri(job, matrix)
    run = model.run()
    with phase("finish"):
        S, H_t = model.middle(model.w, model.h)[0], model.h.factor
        W = exact_w(matrix, aligned_copy(H_t @ S.T, matrix.dtype), single=True)
        left, right = norms_of(matrix, W), norms_of(matrix, H_t)
        S = S * np.outer(left, right)
        weights = np.linalg.norm(S, axis=1)
        rows, columns = descending(weights), descending(np.linalg.norm(S, axis=0))
        W, H_t = scaled(W, over(1, left), rows), scaled(H_t, over(1, right), columns)
        S = S[np.ix_(rows, columns)].astype(matrix.dtype)
        error = matrix.squared_error(aligned_copy(W @ S), H_t)
        job.units = (1.0, 1.0)
        return replace(
            solution_of(matrix, W, H_t, weights[rows], run, model.squared_norm, error),
            figures={
                "orthogonality_error_w": orthogonality_error(matrix, W),
                "orthogonality_error_h": orthogonality_error(matrix, H_t),
            },
            parts={"S": S * job.problem.unit},
        )
