"""Symmetric NMF (Kuang, Yun and Park, 2015): a similarity matrix is approximated by W W^T."""

from dataclasses import replace

import numpy as np

from mpinmf.arrays import Sparse, over
from mpinmf.data.distribution import Distributed
from mpinmf.data.job import Form, Job
from mpinmf.data.problem import Problem
from mpinmf.errors import InputError, flag, wording
from mpinmf.linalg.columns import norms_of, scaled
from mpinmf.models.clusters import graph_clusters, matched, mean_degrees
from mpinmf.models.combinations import require
from mpinmf.models.model import Model, Need, Start
from mpinmf.models.neighbors import averaging, neighbor_graph
from mpinmf.models.similarity import checked_similarity, least_entry, scaled_for_cuts
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.loop import Run
from mpinmf.solvers.mirrored import Mirror, MirroredIterate
from mpinmf.solvers.side import dense_side
from mpinmf.solvers.solve import Solution, amended
from mpinmf.solvers.start import lift_zeros

# Under a divergence every link needs a component that both of its ends have.
_BACKGROUND = 0.2
_OF_THE_GRAPH = "the neighbour graph is factorized, and not the samples"


class Symmetric(Model):
    signed_data = is_symmetric = ties_scale = draws_start = True
    form = Form(unit_norm=None)
    needs = (Need.SYMMETRIC_LOSS,)
    _kinds = np.empty(0, int)
    """For a neighbour graph, a number for each sample, which only its copies share."""

    def lacks(self) -> dict[Need, str]:
        lacks = {
            Need.SEPARATE_ROWS: "H is the other rows of W",
            Need.NEW_ROWS: "a new row is a new column too. Fit all the rows together, or use --model kernel",
        }
        lacks |= dict.fromkeys(
            (Need.PLAIN_W, Need.PLAIN_H), "each must equal its partner in the other factor"
        )
        return lacks if self.options.neighbors is None else lacks | {Need.ENTRIES: _OF_THE_GRAPH}

    def prepare(self, job: Job) -> Problem:
        options, (m, n) = self.options, job.problem.shape
        if from_samples := options.neighbors is not None or m != n:
            for name in options.given("missing", "weights"):
                require(replace(options, neighbors="auto"), flag(name), Need.ENTRIES)
            problem, self._kinds = neighbor_graph(job)
        else:
            advice = f" If its rows are samples, use {flag('neighbors', 'auto')}."
            problem = checked_similarity(job, advice)
            if least_entry(replace(job, problem=problem)) < 0:
                raise InputError(wording().negative_entries("negative entries") + advice)
        self._is_scaled = options.scaling == "ncut" or (options.scaling == "auto" and from_samples)
        return scaled_for_cuts(replace(job, problem=problem))[0] if self._is_scaled else problem

    def iterate(self, job: Job, data: Distributed, start: Start) -> Iterate:
        matrix, loss, known = data.matrix, data.losses[0], start.known
        if start.factors is not None:
            W = np.sqrt(start.factors[0]) * np.sqrt(start.factors[1])
        else:
            W = graph_clusters(job, matrix, job.options.k, self._is_scaled, power=2)
            # Degrees within each cluster are nearer to its leading eigenvector than ones are.
            W = W * matrix.times(W).clip(0)
            W = scaled(W, over(np.sqrt(mean_degrees(matrix, W).clip(0)), norms_of(matrix, W)))
            if known is not None:
                W = matched(matrix, W, known)
            if not loss.is_quadratic:
                lift_zeros(matrix, W, _BACKGROUND, job.options.seed, "lift")
        if known is not None:
            W[:, : known.shape[1]] = known
        return MirroredIterate(dense_side(loss, W, job.settings, True, Mirror()))

    def finish(self, job: Job, iterate: Iterate, run: Run) -> Solution:
        if self._has_copies():
            side = iterate.w
            free, kinds = side.factor.values[:, side.held :], self._kinds
            free[:] = job.comm.allreduce(averaging(kinds)[:, side.rows] @ free)[kinds[side.rows]]
            side.measure()
            run = amended(iterate, run)
        return super().finish(job, iterate, run)

    def alike_for_copies(self, W: Sparse) -> Sparse:
        """All rows of a sparse W, averaged over each sample's copies."""
        return (averaging(self._kinds) @ W)[self._kinds].astype(W.dtype) if self._has_copies() else W

    def _has_copies(self) -> bool:
        """The graph tells them apart, which nothing in the data does."""
        return self._kinds.max(initial=-1) + 1 < len(self._kinds)
