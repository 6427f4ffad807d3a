"""The global method: dense factors for the whole matrix, under any model and loss."""

import math

import numpy as np

from mpinmf.arrays import Pair, over
from mpinmf.data.distribution import Distributed, distribute_job, from_root
from mpinmf.data.job import Job
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.linalg.columns import stream_key
from mpinmf.methods.with_prior import has_prior, solve_with_prior
from mpinmf.models.graph import add_graph
from mpinmf.models.model import Model, Start
from mpinmf.models.pure_start import pure_start
from mpinmf.objectives.row_wise import RowWiseLoss
from mpinmf.runtime.timing import phase
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.solve import Solution, converge
from mpinmf.solvers.start import STARTS, lift_zeros

# The zeros of a given start become this share of its mean entry, under a loss that could not move them.
_LIFT, _MULTIPLICATIVE_LIFT = 1e-9, 1e-3


def solve_globally(
    job: Job, model: Model, given: Pair | None, stage: str
) -> tuple[Solution, tuple[int, int]]:
    """From the root's `given` start or else the options'. Also returns the grid that ran.

    The job's matrix is given away, so that no rank keeps it whole. Communicates.
    """
    iterate, grid = first_iterate(job, model, given)
    if has_prior(job, iterate):
        return solve_with_prior(job, model, iterate, stage), grid
    return model.finish(job, iterate, converge(iterate, job.settings, job.monitor, stage)), grid


def first_iterate(job: Job, model: Model, given: Pair | None) -> tuple[Iterate, tuple[int, int]]:
    """The model's iterate at its start, and its grid. Communicates."""
    data = distribute_job(job, model.width, model.is_symmetric, model.form.signed_h)
    with phase("start"):
        iterate = model.iterate(job, data, _start(job, model, data, given))
        if job.options.graph_penalty:
            add_graph(job, iterate)
    return iterate, data.grid


def _start(job: Job, model: Model, data: Distributed, given: Pair | None) -> Start:
    """Communicates."""
    options, matrix, loss = job.options, data.matrix, data.losses[0]
    known = None if options.fixed_h is None else from_root(job, job.givens.fixed, matrix.T.rows)
    fixed, name = 0 if known is None else known.shape[1], options.named_start
    if job.monitor.checkpointer.resumes:
        given, name = None, "random"
    elif job.comm.broadcast(given is not None):
        name = None
    elif model.draws_start and name in ("auto", "random"):
        return Start(None, known)
    if name is None:
        W, H_t = (
            from_root(job, X, side.rows)
            for X, side in zip(given or (None,) * 2, (matrix, matrix.T), strict=True)
        )
        if not loss.shares_gram:
            share = _MULTIPLICATIVE_LIFT if options.solver == "mu" else _LIFT
            lift_zeros(matrix, W, share, options.seed, "lift", "W")
            lift_zeros(matrix.T, H_t[:, fixed:], share, options.seed, "lift", "H")
    else:
        k, h_rows = options.k, model.form.h_rows or options.k
        if name == "pure":
            W, H_t = pure_start(matrix, max(k, h_rows), stream_key(options.seed), known)
            if not loss.shares_gram or options.solver == "mu":
                lift_zeros(matrix, W, _MULTIPLICATIVE_LIFT, options.seed, "lift", "W")
                lift_zeros(matrix.T, H_t, _MULTIPLICATIVE_LIFT, options.seed, "lift", "H")
        else:
            draw = STARTS["nndsvd" if name == "auto" else name]
            W, H_t = draw(matrix, max(k, h_rows), stream_key(options.seed))
        if h_rows != k:
            W, H_t = aligned_copy(W[:, :k]), aligned_copy(H_t[:, :h_rows])
        if isinstance(loss, RowWiseLoss) and loss.observed.total_weight and not loss.observed.has_gaps:
            # The start was drawn for the data times its weights.
            W *= float(math.prod(matrix.shape) / loss.observed.total_weight)
        if known is not None and not model.form.h_rows:
            # Keep each term of W H as large as it was drawn.
            drawn, actual = (
                matrix.allreduce(np.abs(X).sum(axis=0, dtype=float)) for X in (H_t[:, :fixed], known)
            )
            W[:, :fixed] *= over(drawn, actual)
    if known is not None:
        H_t[:, :fixed] = known
    return Start((W, H_t), known)
