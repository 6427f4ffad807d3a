"""Tri-factorization (Ding, Li, Peng and Park, 2006): W S H, with W^T W = I, H H^T = I and S >= 0.

It is orthogonal NMF whose components are the rows of S H.
"""

from dataclasses import replace

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.data.distribution import Distributed
from mpinmf.data.job import Form, Job
from mpinmf.linalg.columns import norms_of, scaled
from mpinmf.linalg.ranking import descending, first_largest
from mpinmf.models.clusters import singular_clusters
from mpinmf.models.model import Need, Start
from mpinmf.models.orthogonal import Orthogonal, column_clusters, require_orthogonal
from mpinmf.objectives.coclusters import Coclusters
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.loop import Run
from mpinmf.solvers.side import dense_side
from mpinmf.solvers.solve import Solution


class Tri(Orthogonal):
    @property
    def form(self) -> Form:
        return Form(unit_norm="W", h_rows=self.options.column_clusters or self.options.k)

    @property
    def width(self) -> int:
        return max(self.options.k, self.options.column_clusters or 1)

    def lacks(self) -> dict[Need, str]:
        return super().lacks() | {
            Need.SUBPROBLEMS: "every update has a closed form",
            Need.SEPARATE_ROWS: "S holds the means of whole clusters of rows",
            Need.PLAIN_H: "no two may overlap",
        }

    def iterate(self, job: Job, data: Distributed, start: Start) -> Iterate:
        k, count, known = job.options.k, job.options.column_clusters or job.options.k, start.known
        require_orthogonal(job, known)
        held = 0 if known is None else known.shape[1]
        if start.factors is None:
            W, H_t = singular_clusters(job, data.matrix, k), column_clusters(job, data, count, known)
        else:
            W, H_t = _largest_only(start.factors[0], 0), _largest_only(start.factors[1], held)
        self._clusters = Coclusters(k, count)
        w = dense_side(data.losses[0], W, job.settings, False, self.w_constraint())
        h = dense_side(data.losses[1], H_t, job.settings, True, self._clusters, held)
        return Iterate(w, h, first=h)

    def finish(self, job: Job, iterate: Iterate, run: Run) -> Solution:
        h = iterate.h
        # S follows from W and H, so the best iterate does not keep it.
        h.update(iterate.w.view)
        solution, H_t = super().finish(job, iterate, run), h.factor.values
        norms = norms_of(h.loss.matrix, H_t)
        norms[: h.held] = 1
        S, kept = self._clusters.middle * norms, h.held if job.options.sort else len(norms)
        order = np.append(np.arange(kept), kept + descending(np.linalg.norm(S, axis=0)[kept:]))
        S = (S[np.ix_(job.order_of(solution.weights), order)] * job.units[1]).astype(H_t.dtype)
        H_t = scaled(H_t, over(1, norms))[:, order]
        return replace(solution, H_t=H_t, parts={"S": S}, units=(job.units[0], 1.0))


def _largest_only(X: Array, held: int) -> Array:
    """The orthogonal factor that is nearest, without changing the first `held` columns."""
    if held < X.shape[1]:
        chosen = held + first_largest(X[:, held:])
        X[:, held:] *= (np.arange(held, X.shape[1]) == chosen[:, None]) & ~X[:, :held].any(
            axis=1, keepdims=True
        )
    return X
