"""Kernel NMF: convex NMF of the samples' images in feature space (Ding, Li and Jordan, 2010).

The images phi(A) are approximated by W H phi(A), so H is k x m: each component as a mix of the samples.
"""

from dataclasses import replace
from math import nan, sqrt
from typing import Any

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse, as_dense, column_squares
from mpinmf.data.job import Job
from mpinmf.data.problem import unit_for
from mpinmf.errors import InputError
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.linalg.ranking import descending
from mpinmf.models.base import norms_of, over, scaled, solution_of
from mpinmf.models.clusters import graph_clusters, singular_clusters
from mpinmf.models.convex import Convex
from mpinmf.models.kernel_function import Kernel, choose_width
from mpinmf.models.rules import best_rows
from mpinmf.models.similarity import (
    all_samples,
    check_similarity,
    cut_scales,
    held_rows,
    least_entry,
    replace_problem,
    scale_for_cuts,
    spread_square,
)
from mpinmf.options import Options
from mpinmf.parallel.rows import even_bounds, move_rows
from mpinmf.result import Result
from mpinmf.runtime.timing import phase
from mpinmf.solvers.loop import HISTORY, Fit
from mpinmf.solvers.penalties import Penalties
from mpinmf.solvers.solve import Solution

_NOT_A_KERNEL = (
    "the matrix is not positive semidefinite, so it is no kernel matrix. For a graph, use --model symmetric."
)


class _InFeatureSpace(Convex):
    def step(self, momentum: float) -> Fit:
        fit = super().step(momentum)
        # An indefinite matrix leaves the objective with no lower bound.
        if fit.objective < -1e-3:
            raise InputError(_NOT_A_KERNEL)
        return fit


def solve(job: Job) -> Solution:
    """Communicates."""
    options, problem, k = job.options, job.problem, job.options.k
    figures: dict[str, float] = {}
    parts: dict[str, DenseOrSparse] = {}
    if options.kernel == "precomputed":
        check_similarity(job)
    else:
        figures["kernel_width"], parts["samples"] = _use_kernel_matrix(job)
    is_signed, is_scaled = least_entry(job) < 0, _is_scaled(options)
    if is_scaled:
        if is_signed:
            raise InputError("--scaling ncut needs a kernel matrix with no negative entries.")
        parts["degrees"] = scale_for_cuts(job, _floor_share(options), "samples" in parts)[:, None]
    own = problem.local.diagonal(int(problem.bounds[job.comm.rank])) if len(held_rows(job)) else np.empty(0)
    diagonal = np.concatenate(job.comm.allgather(own.astype(np.float64)))
    matrix = spread_square(job, 2 * k)
    if diagonal.min() < 0 or sqrt(matrix.sum_and_squares[1]) > 1.001 * diagonal.sum():
        raise InputError(_NOT_A_KERNEL)
    with phase("start"):
        if is_signed or options.kernel in ("linear", "polynomial"):
            start = singular_clusters(job, matrix, k, 0.5)
        else:
            start = graph_clusters(job, matrix, k, is_scaled, power=1)
        model = _InFeatureSpace(job, matrix, matrix.times, diagonal[matrix.rows], start)
    run = model.run()
    with phase("finish"):
        gram = model.refresh()
        norms = np.sqrt(gram.diagonal().clip(0))
        W = best_rows(gram, model.w.cross.copy())
        error = model.squared_norm - float(job.comm.allreduce(_explained(W, gram, model.w.cross))[0])
        weights = norms * norms_of(matrix, W)
        order, inverses = descending(weights), over(weights > 0, norms)
        parts["gram"] = (gram * np.outer(inverses, inverses))[np.ix_(order, order)]
        W, U = scaled(W, norms, order), scaled(model.u.factor, inverses, order)
        problem.unit = sqrt(problem.unit)
        job.units = (problem.unit, 1 / problem.unit)
        solution = solution_of(matrix, W, U, weights[order], run, model.squared_norm, error)
        return replace(solution, figures=figures, parts=parts)


def project_in_feature_space(job: Job, model: Result) -> Solution:
    """W for new rows, given the root's `model`. Precomputed rows are k(new, fitted samples). Communicates."""
    comm, problem, options = job.comm, job.problem, job.options
    H, parts, figures = comm.broadcast(comm.on_root(lambda: (model.H, model.parts, model.figures)))
    m, n = problem.shape
    if n != (wanted := parts.get("samples", H).shape[1]):
        raise InputError(f"the input has {n} columns, but the result was fitted to {wanted}.")
    bounds = even_bounds(m, comm.size)
    rows = np.arange(*bounds[comm.rank : comm.rank + 2])
    new = move_rows(comm, problem.take_local(), held_rows(job), lambda r: np.arange(*bounds[r : r + 2]))
    cross, diagonal = _against_components(options, new.astype(np.float64) * problem.unit, H, parts, figures)
    with comm.agreeing():
        if not np.isfinite(cross).all():
            raise InputError("the kernel overflows on these rows.")
    W = best_rows(parts["gram"], cross.copy())
    squares, explained, *norms = comm.allreduce(
        np.array([diagonal.sum(), *_explained(W, parts["gram"], cross), *column_squares(W)])
    )
    if "samples" in parts:
        problem.notes.append(f"compared the {m:,} x {n:,} input with the {H.shape[1]:,} fitted samples")
    else:
        problem.notes.append("the error is unknown, since it needs the new rows' own kernel values")
    # H has a column for each fitted sample, so those are the result's columns.
    problem.local, problem.unit, job.units = np.empty((0, H.shape[1]), problem.dtype), 1.0, (1.0, 1.0)
    problem.about = replace(problem.about, column_names=model.column_names if comm.is_root else None)
    job.settings = job.settings._replace(penalties=Penalties(fixed=options.k))
    columns, history = np.arange(H.shape[1] if comm.is_root else 0), np.empty(0, HISTORY)
    W, H_t = W.astype(problem.dtype), H.T[columns].astype(problem.dtype)
    return Solution(
        W, H_t, rows, columns, np.sqrt(norms), squares, squares - explained, True, history, figures, parts
    )


def _against_components(
    options: Options, new: DenseOrSparse, H: Array, parts: dict[str, Any], figures: dict[str, float]
) -> tuple[Array, Array]:
    """The new rows' inner products with the components, and with themselves, in feature space."""
    # The last column gives the rows' degrees.
    mixes, floor = np.column_stack((H.T, np.ones(H.shape[1]))), 0.0
    if "degrees" in parts:
        floor = _floor_share(options) * float(np.median(parts["degrees"]))
        mixes[:, :-1] *= cut_scales(parts["degrees"], floor)
    if "samples" in parts:
        width = figures["kernel_width"]
        kernel, new = Kernel(options, parts["samples"].astype(np.float64) / width), new / width
        products, diagonal = np.empty((new.shape[0], len(H) + 1)), kernel.diagonal(new)
        for rows, block in kernel.blocks(new):
            products[rows] = block @ mixes
    else:
        products, diagonal = as_dense(new @ mixes), np.full(new.shape[0], nan)
    scales = cut_scales(products[:, -1], floor) if "degrees" in parts else np.ones(len(products))
    return aligned_copy(products[:, :-1] * scales[:, None]), diagonal * scales * scales


def _explained(W: Array, gram: Array, cross: Array) -> Array:
    return np.array([np.sum(W * (2 * cross - W @ gram))])


def _is_scaled(options: Options) -> bool:
    """Unscaled, a narrow kernel gains more by splitting a dense cluster than by covering a thin one."""
    is_ours = options.kernel == "rbf" and options.gamma is None
    return options.scaling == "ncut" or (options.scaling == "auto" and is_ours)


def _floor_share(options: Options) -> float:
    """Of the median degree. Under the scaling that auto chooses, a lone outlier is no perfect cluster."""
    return 1 / 3 if options.scaling == "auto" else 0.0


def _use_kernel_matrix(job: Job) -> tuple[float, DenseOrSparse]:
    """Each rank builds its own rows. Returns the width and the samples, in the data's units. Communicates."""
    comm, problem, options = job.comm, job.problem, job.options
    m, unit, dtype = problem.shape[0], problem.unit, problem.dtype
    # Dealing the rows out to the grid's blocks takes a second copy.
    job.require_memory(
        (1 + (comm.size > 1)) * m * m * dtype.itemsize / comm.size,
        f"the {m:,} x {m:,} kernel matrix",
        "Use more nodes or --dtype float32, or --model symmetric or convex, which do not form it.",
    )
    with phase("kernel", whole=True):
        samples = all_samples(job)
        width = comm.broadcast(comm.on_root(lambda: choose_width(options, samples, unit)))
        points = samples / width
        kernel, bounds = Kernel(options, points), even_bounds(m, comm.size)
        largest = float(kernel.diagonal(points).max())
        if not largest < float(np.finfo(dtype).max) / m:
            raise InputError("the kernel overflows. Use a smaller --gamma or --degree.")
        own, kernel_unit = points[bounds[comm.rank] : bounds[comm.rank + 1]], unit_for(largest, dtype)
        local = np.empty((own.shape[0], m), dtype)
        for rows, block in kernel.blocks(own):
            np.divide(block, kernel_unit, out=local[rows])
    replace_problem(job, local, bounds, f"{options.kernel} kernel matrix")
    problem.unit = kernel_unit
    return width * unit, (samples * unit).astype(dtype)
