"""Kernel NMF: convex NMF of the samples' images in feature space (Ding, Li and Jordan, 2010).

The images phi(A) are approximated by W H phi(A), so H is k x m: each component as a mix of the samples.
"""

from dataclasses import replace
from math import nan, sqrt
from typing import Any

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse, as_dense
from mpinmf.data.distribution import Distributed
from mpinmf.data.job import Form, Job
from mpinmf.data.problem import Problem, unit_for
from mpinmf.errors import InputError
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.linalg.matrix import Matrix, local_matrix
from mpinmf.models import kernel_function
from mpinmf.models.clusters import graph_clusters, matched, singular_clusters
from mpinmf.models.convex import Convex
from mpinmf.models.model import Model, Need, NewRows, Start
from mpinmf.models.similarity import (
    all_samples,
    checked_similarity,
    cut_scales,
    held_rows,
    least_entry,
    made_from_samples,
    scaled_for_cuts,
)
from mpinmf.objectives.frobenius import Frobenius
from mpinmf.objectives.loss import Misfit, Partner
from mpinmf.objectives.penalties import Moments
from mpinmf.options import Options
from mpinmf.parallel.row_blocks import RowBlocks
from mpinmf.parallel.rows import even_bounds, rows_to_ranges
from mpinmf.runtime.timing import phase
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.loop import Run
from mpinmf.solvers.solve import Solution

_NOT_A_KERNEL = (
    "the matrix is not positive semidefinite, so it is no kernel matrix. For a graph, use --model symmetric."
)


class _InFeatureSpace(Frobenius):
    """The images' squared error. `squares` are their squared norms, and a partner brings its own `cross`."""

    has_entries = False

    def __init__(self, matrix: Matrix, squares: Array) -> None:
        super().__init__(matrix, float(matrix.allreduce(squares.sum(keepdims=True))[0]))
        self.squares = squares

    def measure(
        self, values: Array, with_sums: bool, partner: Partner | None
    ) -> tuple[Moments, Misfit | None]:
        moments, misfit = super().measure(values, with_sums, partner)
        # An indefinite matrix leaves the objective with no lower bound.
        if misfit and misfit.squared_error < -1e-3 * self.squared_norm:
            raise InputError(_NOT_A_KERNEL)
        return moments, misfit

    def squared_error(self, values: Array, other: Array, expanded: float) -> float:
        return expanded


class Kernel(Convex):
    """Once prepared, the problem's unit is that of the images, whose inner products it holds."""

    is_symmetric = True
    form = Form()

    def lacks(self) -> dict[Need, str]:
        lacks = {
            Need.SEPARATE_ROWS: "every component is a mix of all the rows",
            Need.ENTRIES: "errors are distances in feature space",
            Need.ENTRIES_OF_H: "they lie in feature space",
            Need.PLAIN_H: "the components lie in feature space",
        }
        return lacks | {
            Need.LOCAL_COMPONENTS: "a component's samples are found through the whole kernel matrix"
        }

    def prepare(self, job: Job) -> Problem:
        options = self.options
        self._figures: dict[str, float] = {}
        self._parts: dict[str, DenseOrSparse] = {}
        if options.kernel == "precomputed":
            problem = checked_similarity(job)
        else:
            problem, self._figures["kernel_width"], self._parts["samples"] = _kernel_matrix(job)
        job = replace(job, problem=problem)
        self._is_signed = least_entry(job) < 0
        if _is_scaled(options):
            if self._is_signed:
                raise InputError("--scaling ncut needs a kernel matrix with no negative entries.")
            problem, degrees = scaled_for_cuts(job, _floor_share(options), "samples" in self._parts)
            self._parts["degrees"] = degrees[:, None]
        own = (
            problem.local.diagonal(int(problem.bounds[job.comm.rank])) if len(held_rows(job)) else np.empty(0)
        )
        self._diagonal = job.comm.allgatherv(own.astype(np.float64))
        return replace(problem, local=problem.take_local(), unit=sqrt(problem.unit))

    def iterate(self, job: Job, data: Distributed, start: Start) -> Iterate:
        matrix, k, known = data.matrix, job.options.k, start.known
        if self._diagonal.min() < 0 or sqrt(matrix.sum_and_squares[1]) > 1.001 * self._diagonal.sum():
            raise InputError(_NOT_A_KERNEL)
        loss = _InFeatureSpace(matrix, self._diagonal[matrix.rows])
        mixture = self.mixture(job, matrix, True, loss.squares)
        if start.factors is not None:
            W, U = start.factors[0], start.factors[1] * matrix.dtype.type(job.problem.unit)
        else:
            if self._is_signed or self.options.kernel in ("linear", "polynomial"):
                W = singular_clusters(job, matrix, k, 0.5)
            else:
                W = graph_clusters(job, matrix, k, _is_scaled(self.options), power=1)
            W, U = self.from_clusters(matrix, mixture, W if known is None else matched(matrix, W, known))
            if known is not None:
                U[:, : known.shape[1]] = known * job.problem.unit
        return self.mixed(job, (loss, loss), mixture, W, U, is_given=job.options.named_start is None)

    def finish(self, job: Job, iterate: Iterate, run: Run) -> Solution:
        solution = Model.finish(self, job, iterate, run)
        iterate.h.measure()
        order, units = job.order_of(solution.weights), np.resize(job.units[1], job.options.k)
        gram = (iterate.h.view.moments.gram * np.outer(units, units))[np.ix_(order, order)]
        units_of_both = job.units[0], job.units[1] / job.problem.unit
        return replace(
            solution, figures=self._figures, parts=self._parts | {"gram": gram}, units=units_of_both
        )

    def new_rows(self, job: Job, fitted: Any) -> NewRows:
        """Precomputed rows are k(new, fitted samples)."""
        comm, problem, (m, n) = job.comm, job.problem, job.problem.shape
        H, parts, figures = comm.broadcast(comm.on_root(lambda: (fitted.H, fitted.parts, fitted.figures)))
        if n != (wanted := parts.get("samples", H).shape[1]):
            raise InputError(f"the input has {n} columns, but the result was fitted to {wanted}.")
        bounds = even_bounds(m, comm.size)
        new = rows_to_ranges(comm, problem.take_local(), held_rows(job), bounds).astype(np.float64)
        cross, diagonal = _against_components(self.options, new * problem.unit, H, parts, figures)
        with comm.agreeing():
            if not np.isfinite(cross).all():
                raise InputError("the kernel overflows on these rows.")
        note = "the error is unknown, since it needs the new rows' own kernel values"
        if "samples" in parts:
            note = f"compared the {m:,} x {n:,} input with the {H.shape[1]:,} fitted samples"
        # H has a column for each fitted sample, so those are the result's columns.
        problem = replace(
            problem,
            local=np.empty((0, H.shape[1]), problem.dtype),
            unit=1.0,
            about=replace(problem.about, column_names=fitted.column_names if comm.is_root else None),
            notes=[*problem.notes, note],
        )
        loss = _InFeatureSpace(RowBlocks(comm, local_matrix(cross), bounds), diagonal)
        partner = Partner(H.T, Moments(parts["gram"], np.zeros(len(H))), True, cross)
        return NewRows(replace(job, problem=problem, units=(1.0, 1.0)), loss, partner)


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
        kernel, new = (
            kernel_function.Kernel(options, parts["samples"].astype(np.float64) / width),
            new / width,
        )
        products, diagonal = np.empty((new.shape[0], len(H) + 1)), kernel.diagonal(new)
        for rows, block in kernel.blocks(new):
            products[rows] = block @ mixes
    else:
        products, diagonal = as_dense(new @ mixes), np.full(new.shape[0], nan)
    scales = cut_scales(products[:, -1], floor) if "degrees" in parts else np.ones(len(products))
    return aligned_copy(products[:, :-1] * scales[:, None]), diagonal * scales * scales


def _is_scaled(options: Options) -> bool:
    """Unscaled, a narrow kernel gains more by splitting a dense cluster than by covering a thin one."""
    is_ours = options.kernel == "rbf" and options.gamma is None
    return options.scaling == "ncut" or (options.scaling == "auto" and is_ours)


def _floor_share(options: Options) -> float:
    """Of the median degree. Under the scaling that auto chooses, a lone outlier is no perfect cluster."""
    return 1 / 3 if options.scaling == "auto" else 0.0


def _kernel_matrix(job: Job) -> tuple[Problem, float, DenseOrSparse]:
    """Each rank builds its own rows.

    Also returns the width and the samples, in the data's units. Communicates.
    """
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
        width = comm.broadcast(comm.on_root(lambda: kernel_function.choose_width(options, samples, unit)))
        points = samples / width
        kernel, bounds = kernel_function.Kernel(options, points), even_bounds(m, comm.size)
        largest = float(kernel.diagonal(points).max())
        if not largest < float(np.finfo(dtype).max) / m:
            raise InputError("the kernel overflows. Use a smaller --gamma or --degree.")
        own, kernel_unit = points[bounds[comm.rank] : bounds[comm.rank + 1]], unit_for(largest, dtype)
        local = np.empty((own.shape[0], m), dtype)
        for rows, block in kernel.blocks(own):
            np.divide(block, kernel_unit, out=local[rows])
    problem = made_from_samples(job, local, bounds, f"{options.kernel} kernel matrix")
    return replace(problem, unit=kernel_unit), width * unit, (samples * unit).astype(dtype)
