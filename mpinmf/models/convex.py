"""Convex NMF (Ding, Li and Jordan, 2010): A is approximated by W U^T A, with W >= 0 and U >= 0.

The objective sees the samples only through K = A A^T, which is applied as two products and never formed.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mpinmf.arrays import Array, transposed
from mpinmf.data.job import Job
from mpinmf.kernels.simplex import sum_above
from mpinmf.linalg.matrix import Matrix
from mpinmf.methods.global_method import spread
from mpinmf.models.base import Model, exact_w, moments, norms_of, over, scaled, standard_form, worst_rows
from mpinmf.models.clusters import singular_clusters, uniform
from mpinmf.parallel.rows import rows_to_root
from mpinmf.runtime.timing import phase
from mpinmf.solvers.loop import Fit
from mpinmf.solvers.solve import Solution

_POWER_STEPS = 8
_INNER_STEPS = 4


class Convex(Model):
    """W is updated by the job's solver, and U by projected gradient steps of a length that is always safe.

    Uncentred data gives K one eigenvalue far above the rest, which would make that length tiny. But W
    can absorb the scale of U's columns, so each is held to a simplex, along which K acts as if centred.
    Samples count at unit length there, so that no long one sets the step for all.
    """

    def __init__(
        self, job: Job, matrix: Matrix, times: Callable[[Array], Array], diagonal: Array, start: Array
    ) -> None:
        """`times` applies K to a factor of `matrix`, and `diagonal` is this rank's part of K's."""
        super().__init__(job, float(matrix.allreduce(diagonal.sum(keepdims=True))[0]))
        self._matrix, self._times = matrix, times
        lengths = np.sqrt(diagonal)[:, None]
        lengths[diagonal <= 1e-24 * self.squared_norm] = 0
        self._lengths, self._inverses = lengths.astype(matrix.dtype), over(1, lengths).astype(matrix.dtype)
        self._empty = np.flatnonzero(lengths == 0)
        self._curvature = self._centred_norm()
        start = start * (lengths > 0)
        self.w = self.new_side(matrix, start)
        self.u = self.new_side(matrix, scaled(start, over(1, norms_of(matrix, start) ** 2)))
        self.w.squares = diagonal
        self.sides = (self.w, self.u)
        self._is_current = False

    def refresh(self) -> Array:
        """Put K U in W's `cross`, and return U^T K U."""
        if not self._is_current:
            self.w.cross, self._is_current = self._times(self.u.factor), True
            self._gram = self._matrix.inner_products(self.u.factor.astype(float), self.w.cross)
        return (self._gram + self._gram.T) / 2

    def step(self, momentum: float) -> Fit:
        w = self.w
        w.improve(moments(self.refresh()), momentum)
        w.measure()
        self._descend(self._times(w.factor), w.moments.gram)
        self.u.carry_on(momentum)
        self._is_current = False
        gram = self.refresh()
        return self.fit(w.measure(with_overlap=True), w.moments.gram, gram)

    def retreat(self) -> None:
        super().retreat()
        self._is_current = False

    def restore(self) -> None:
        super().restore()
        self._is_current = False

    def revive(self) -> bool:
        if (worst := worst_rows(self.w)) is None:
            return False
        self.u.factor[:, self.w.dead()] = 0
        self.u.factor[worst], self._is_current = 1, False
        return True

    def _descend(self, target: Array, gram: Array) -> None:
        """Lower <U gram, K U> / 2 - <U, target>, by the steps of Beck and Teboulle (2009)."""
        U, norms = self.u.factor, np.sqrt(gram.diagonal())
        # A diagonal matrix that is no less than `gram`.
        bound = norms * (gram @ over(1, norms))
        rates, gram = over(1 / self._curvature, bound).astype(U.dtype), gram.astype(U.dtype)
        image, current = self.w.cross, U * self._lengths
        sums, ahead = self._matrix.allreduce(current.sum(axis=0, dtype=float)), current
        gram, target = gram * rates, target * rates
        for step in range(_INNER_STEPS if self.extrapolates else 1):
            if step:
                image = self._times(ahead * self._inverses)
            with phase("update"):
                moved = target - image @ gram
                moved *= self._inverses
                moved += ahead
                moved[self._empty] = -np.inf
                self._project(moved, sums, current)
                ahead, current = moved + step / (step + 3) * (moved - current), moved
        np.multiply(current, self._inverses, out=U)

    def _project(self, points: Array, sums: Array, guess: Array) -> None:
        """Move to the nearest non-negative columns with these sums, from a guess at their support.

        Any support gives a level that is too low, which Michelot's (1986) iteration then raises.
        """
        totals, counts = self._matrix.allreduce(sum_above(points, guess, np.zeros(len(sums))))
        levels, counts = np.where(counts > 0, over(totals - sums, counts), np.inf), np.full(len(sums), -1)
        while True:
            counts_before = counts
            totals, counts = self._matrix.allreduce(sum_above(points, points, levels))
            if (counts == counts_before).all():
                break
            levels = np.where(counts > 0, np.maximum(levels, over(totals - sums, counts)), levels)
        points -= levels.astype(points.dtype)
        np.maximum(points, 0, out=points)

    def _centred_norm(self) -> float:
        """The largest eigenvalue of K for centred unit samples, a little overestimated."""
        matrix, allowed = self._matrix, self._lengths > 0
        count = max(1, int(matrix.allreduce(allowed.sum(axis=0, dtype=float))[0]))

        def centred(block: Array) -> Array:
            means = matrix.allreduce((block * allowed).sum(axis=0, dtype=float)) / count
            return ((block - means) * allowed).astype(matrix.dtype)

        block = centred(uniform(matrix, 4, self.job.options.seed, "norm"))
        for _ in range(_POWER_STEPS):
            block = scaled(block, over(1, norms_of(matrix, block)))
            block = centred(self._inverses * self._times(self._inverses * block))
        return max(
            1.1 * float(norms_of(matrix, block).max()), count * float(np.finfo(matrix.dtype).eps) ** 0.5
        )


def solve(job: Job) -> Solution:
    """Communicates."""
    matrix = spread(job, 2 * job.options.k)
    with phase("start"):
        start = singular_clusters(job, matrix, job.options.k)
        model = Convex(job, matrix, lambda F: matrix.times(matrix.T.times(F)), matrix.row_squares(), start)
    run = model.run()
    with phase("finish"):
        H_t = matrix.T.times(model.u.factor)
        solution, as_h = standard_form(matrix, exact_w(matrix, H_t), H_t, run)
        U = rows_to_root(job.comm, as_h(model.u.factor), matrix.rows, matrix.shape[0])
        return replace(solution, parts={"coefficients": transposed(U) / job.problem.unit})
