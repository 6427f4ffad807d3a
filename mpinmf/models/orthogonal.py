"""Orthogonal NMF (Ding, Li, Peng and Park, 2006): W^T W = I, or H H^T = I."""

from dataclasses import replace

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.data.distribution import Distributed
from mpinmf.data.job import Form, Job
from mpinmf.errors import InputError
from mpinmf.kernels.moments import gram
from mpinmf.models.clusters import cluster_start, matched, singular_clusters
from mpinmf.models.model import Model, Need, Start
from mpinmf.objectives import constraints
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.loop import Run
from mpinmf.solvers.side import Side, dense_side
from mpinmf.solvers.solve import Solution


class Orthogonal(Model):
    """The constraint is kept exactly.

    The other factor's Gram matrix is diagonal, so nothing is extrapolated.
    """

    draws_start = solves_w_last = True
    needs = (Need.CLOSED_FORM,)

    @property
    def form(self) -> Form:
        return Form(unit_norm=self.options.orthogonal)

    def lacks(self) -> dict[Need, str]:
        return {
            Need.LOCAL_COMPONENTS: "a separator could not be shared by the leaves that meet in it",
            Need.PLAIN_W if self.options.orthogonal == "W" else Need.PLAIN_H: "no two may overlap",
        }

    def w_constraint(self) -> constraints.NonNegative:
        return constraints.Orthogonal() if self.options.orthogonal == "W" else constraints.NonNegative()

    def iterate(self, job: Job, data: Distributed, start: Start) -> Iterate:
        on_w = self.options.orthogonal == "W"
        if on_w:
            W, H_t = start.factors or cluster_start(job, data.matrix, start.known)
        else:
            require_orthogonal(job, start.known)
            W, H_t = start.factors or (
                np.zeros((len(data.matrix.rows), job.options.k)),
                column_clusters(job, data, job.options.k, start.known),
            )
        w = dense_side(data.losses[0], W, job.settings, False, self.w_constraint(), may_extrapolate=False)
        on_h = None if on_w else constraints.Orthogonal()
        h = dense_side(data.losses[1], H_t, job.settings, True, on_h, may_extrapolate=False)
        bound, free = (w, h) if on_w else (h, w)
        if start.factors is not None:
            bound.update(free.view)
        if not free.loss.is_quadratic:
            if any(each is not None for each in job.settings.sparseness):
                # Its steps are multiplicative, and would never leave the zeros that this factor starts as.
                settings = job.settings._replace(sparseness=(None, None))
                plain = dense_side(free.loss, free.factor.values.copy(), settings, on_w)
                plain.minimise(bound.view)
                free.factor.assign(plain.factor.values)
            free.minimise(bound.view)
        return Iterate(w, h, first=free, seeded=bound)

    def finish(self, job: Job, iterate: Iterate, run: Run) -> Solution:
        solution = super().finish(job, iterate, run)
        errors = {
            f"orthogonality_error_{name}": _largest_cosine(side)
            for name, side in zip("wh", iterate.sides, strict=True)
            if side.constraint.is_exclusive
        }
        return replace(solution, figures=solution.figures | errors)


def column_clusters(job: Job, data: Distributed, count: int, known: Array | None) -> Array:
    """An orthogonal H^T that begins with the `known` columns. Communicates."""
    H_t = singular_clusters(job, data.matrix.T, count)
    if known is not None:
        H_t = matched(data.matrix, H_t, known) * ~known.any(axis=1, keepdims=True)
        H_t[:, : known.shape[1]] = known
    return H_t


def require_orthogonal(job: Job, known: Array | None) -> None:
    """Communicates."""
    if known is not None and job.comm.any(bool((np.count_nonzero(known, axis=1) > 1).any())):
        raise InputError(
            "this model's rows of H are orthogonal, so no two rows of --fixed-h may be positive in "
            "one column."
        )


def _largest_cosine(side: Side) -> float:
    products = side.loss.matrix.allreduce(gram(side.factor.values))
    norms = np.sqrt(products.diagonal())
    return float(np.triu(over(products, np.outer(norms, norms)), 1).max())
