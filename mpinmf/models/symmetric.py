"""Symmetric NMF (Kuang, Yun and Park, 2015): a similarity matrix is approximated by W W^T."""

from math import inf, sqrt

import numpy as np

from mpinmf.data.job import Job
from mpinmf.errors import InputError
from mpinmf.kernels.elementwise import copy
from mpinmf.linalg.matrix import Matrix
from mpinmf.linalg.ranking import descending
from mpinmf.models.base import Model, moments, norms_of, over, scaled, solution_of, worst_rows
from mpinmf.models.clusters import graph_clusters, mean_degrees
from mpinmf.models.neighbors import averaging, use_neighbor_graph
from mpinmf.models.similarity import check_similarity, least_entry, scale_for_cuts, spread_square
from mpinmf.runtime.timing import phase
from mpinmf.solvers.loop import Fit
from mpinmf.solvers.solve import Solution
from mpinmf.solvers.state import State, slots

_MOST_COUPLING = 2.0**20


class Symmetric(Model):
    """Each step lowers ||A - X W^T||^2 + coupling * sum of |w|^2 |x - w|^2 over X, which becomes W.

    That is a half-step of the penalised two-factor form. Weighing each component's penalty by its squared
    norm leaves no units, and makes the step Newton's along the component's own scale. The product that
    the next step needs also gives the error of W W^T itself, and the coupling doubles if that has risen.
    """

    def __init__(self, job: Job, matrix: Matrix, is_scaled: bool) -> None:
        super().__init__(job, float(matrix.sum_and_squares[1]))
        start = graph_clusters(job, matrix, job.options.k, is_scaled, power=2)
        # Degrees within each cluster are nearer to its leading eigenvector than ones are.
        start = start * matrix.times(start)
        self.w = self.new_side(
            matrix, scaled(start, over(np.sqrt(mean_degrees(matrix, start)), norms_of(matrix, start)))
        )
        self.sides = (self.w,)
        self.coupling = 1.0
        self._before = self.w.factor.copy()
        self._error = self._error_before = inf
        self._is_current = False

    def state(self) -> State:
        return super().state() | slots(self, coupling="coupling")

    def step(self, momentum: float) -> Fit:
        w = self.w
        if not self._is_current:
            self._evaluate()
        self._error_before = self._error
        copy(w.factor, self._before)
        while True:
            pull = self.coupling * w.moments.gram.diagonal()
            w.cross += w.factor * pull.astype(w.factor.dtype)
            w.improve(moments(w.moments.gram + np.diag(pull)), momentum)
            fit = self._evaluate()
            if momentum or not self._tighten():
                return fit
            copy(self._before, w.factor)
            self._evaluate()

    def retreat(self) -> None:
        super().retreat()
        self._evaluate()
        self._tighten()

    def restore(self) -> None:
        super().restore()
        self._is_current = False

    def revive(self) -> bool:
        w = self.w
        self._evaluate()
        worst = worst_rows(w, w.residuals(w.moments.gram, w.cross))
        if worst is None:
            return False
        # A row's unexplained entries, joined to the row itself, at the scale that gains most.
        seeds = np.zeros_like(w.factor)
        seeds[worst] = 1
        rest = np.maximum(w.matrix.times(seeds) - w.factor @ w.matrix.inner_products(w.factor, seeds), 0)
        seeds = np.maximum(seeds, scaled(rest, over(1, norms_of(w.matrix, rest)))).astype(w.factor.dtype)
        seeds = scaled(seeds, over(1, norms_of(w.matrix, seeds)))
        gains = mean_degrees(w.matrix, seeds) - (w.matrix.inner_products(w.factor, seeds) ** 2).sum(axis=0)
        gains[gains <= sqrt(self.noise * self.squared_norm)] = 0
        if not gains.any():
            return False
        # Seeds may overlap, and together they must not overshoot.
        crowding = (w.matrix.inner_products(seeds, seeds) ** 2).sum(axis=0)
        w.factor += scaled(seeds, np.sqrt(over(gains, crowding)))
        self._is_current = False
        return True

    def _evaluate(self) -> Fit:
        w = self.w
        w.matrix.matmul(w.factor, w.cross)
        fit = self.fit(w.measure(with_overlap=True), w.moments.gram, w.moments.gram)
        self._error, self._is_current = fit.objective, True
        return fit

    def _tighten(self) -> bool:
        """Double the coupling if a step with no momentum has raised the error."""
        if rose := self._error > self._error_before + 10 * self.noise and self.coupling < _MOST_COUPLING:
            self.coupling *= 2
        return rose


def solve(job: Job) -> Solution:
    """Communicates."""
    options, (m, n) = job.options, job.problem.shape
    from_samples = options.neighbors is not None or m != n
    if from_samples:
        kinds = use_neighbor_graph(job)
    else:
        check_similarity(job, " If its rows are samples, use --neighbors auto.")
        if least_entry(job) < 0:
            raise InputError(
                "the similarity matrix has negative entries: choose --negatives abs, clip or "
                "shift-nonzeros. If its rows are samples, use --neighbors auto."
            )
    if is_scaled := options.scaling == "ncut" or (options.scaling == "auto" and from_samples):
        scale_for_cuts(job)
    matrix = spread_square(job)
    with phase("start"):
        model = Symmetric(job, matrix, is_scaled)
    run = model.run()
    with phase("finish"):
        if from_samples and kinds.max() + 1 < m:
            # The graph tells copies apart, which nothing in the data does.
            own = averaging(kinds)[:, matrix.rows] @ model.w.factor
            model.w.factor[:] = matrix.allreduce(own)[kinds[matrix.rows]]
        weights = norms_of(matrix, model.w.factor) ** 2
        order = descending(weights)
        W = scaled(model.w.factor, weights > 0, order)
        job.units = (sqrt(job.problem.unit),) * 2
        return solution_of(matrix, W, W, weights[order], run, model.squared_norm, matrix.squared_error(W, W))
