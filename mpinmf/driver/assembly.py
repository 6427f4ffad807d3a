"""From the ranks' pieces of a solution to a `Result`."""

import math
import uuid
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, DenseOrSparse, scale_columns, transposed
from mpinmf.data.job import Job
from mpinmf.io.dataset import Dataset
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import even_bounds, rows_to_ranges
from mpinmf.result import Result
from mpinmf.runtime.timing import Figures, Ledger, Spread, phase
from mpinmf.runtime.versions import loaded_versions
from mpinmf.solvers.solve import Solution

GATHERS = ("all", "root", "none", "auto")
# Smaller factors are not worth the messages that writing them in pieces takes.
_SMALL_BYTES = 8 << 20
_FIGURES = np.dtype([(name, float) for name in Figures._fields])


def assemble(job: Job, solution: Solution, gather: str, **facts: Any) -> Result:
    """Sort the components, restore the units and bring the factors to where `gather` says. Communicates.

    For "none", W follows the job's `given_bounds`, unless the root was given every row. `facts` go into the
    result.
    """
    comm, problem, fixed = job.comm, job.problem, job.settings.penalties.fixed
    m, n = problem.shape
    order, units, given_bounds = job.order_of(solution.weights), solution.units or job.units, job.given_bounds
    spread = gather == "none" or (gather == "auto" and comm.broadcast(_stays_spread(job, solution)))
    if spread:
        bounds = (
            even_bounds(m, comm.size) if given_bounds[1] == m else given_bounds,
            even_bounds(n, comm.size),
        )
    else:
        bounds = (np.array([0] + [m] * comm.size), np.array([0] + [n] * comm.size))
    about, parts = problem.about, solution.parts | problem.learned
    with phase("gather"):
        # Where S lies between the factors, H has components of its own.
        order_h = np.arange(solution.H_t.shape[1]) if "S" in parts else order
        W = _deliver(comm, _arranged(solution.W, order, units[0]), solution.rows, bounds[0])
        H = _deliver_transposed(comm, _arranged(solution.H_t, order_h, units[1]), solution.columns, bounds[1])
        rows, columns = (range(side[comm.rank], side[comm.rank + 1]) for side in bounds)
        if gather == "all":
            W, H, rows, columns = comm.broadcast((W, H, rows, columns))
        if spread:
            about = comm.scatter(
                lambda rank: _with_names(problem.about, *(side[rank : rank + 2] for side in bounds))
            )
        elif gather == "all":
            about = comm.broadcast(about)
        if spread or gather == "all":
            shared = comm.broadcast({} if gather == "auto" else parts)
            parts = shared or parts

    squared_error = solution.squared_error / solution.squared_norm if solution.squared_norm else 0.0
    return Result(
        factors=(W, H),
        shape=(m, n),
        rows=rows,
        columns=columns,
        weights=solution.weights[order] * problem.unit,
        relative_error=math.sqrt(max(squared_error, 0.0)),
        norm=math.sqrt(solution.squared_norm) * problem.unit,
        figures=solution.figures,
        parts=parts,
        converged=solution.converged,
        history=solution.history,
        options=job.options.recorded() | {"dtype": problem.dtype.name, "fixed_components": fixed},
        ranks=comm.size,
        notes=problem.notes + (_notes(job, solution) if facts["method"] != "transform" else []),
        row_names=about.row_names,
        column_names=about.column_names,
        feature_names=problem.feature_names if gather == "root" else comm.broadcast(problem.feature_names),
        fixed_names=comm.broadcast(job.givens.fixed_names) if fixed else None,
        image_shape=about.image_shape,
        versions=loaded_versions(),
        description=about.description,
        nnz=problem.stored if problem.is_sparse else None,
        run_id=comm.broadcast(uuid.uuid4().hex),
        **facts,
    )


def _with_names(about: Dataset, rows: Array, columns: Array) -> Dataset:
    """With the names of only those ranges."""
    row_names = about.row_names and about.row_names[slice(*rows)]
    return replace(
        about, row_names=row_names, column_names=about.column_names and about.column_names[slice(*columns)]
    )


def _stays_spread(job: Job, solution: Solution) -> bool:
    """Large dense factors do, unless there are labels to score all of W by."""
    problem = job.problem
    is_large = sum(problem.shape) * job.options.k * problem.dtype.itemsize >= _SMALL_BYTES
    return is_large and isinstance(solution.W, np.ndarray) and problem.about.labels is None


def record_timings(result: Result, comm: Communicator, ledger: Ledger) -> None:
    """Put every rank's ledger, as it stands, into the result. Communicates."""
    ledgers = comm.allgather(ledger.figures())
    names, nothing = dict.fromkeys(name for own in ledgers for name in own), Figures()
    table = {name: [own.get(name, nothing) for own in ledgers] for name in names}
    result.by_rank = {name: np.array(rows, _FIGURES) for name, rows in table.items()}
    result.timings = {name: _spread([row.seconds for row in rows]) for name, rows in table.items()}
    sent = ((name, [row.bytes_sent for row in rows]) for name, rows in table.items())
    result.bytes_sent = {name: _spread(values) for name, values in sent if any(values)}


def _spread(values: list[float]) -> Spread:
    return Spread(min(values), sum(values) / len(values), max(values))


def _arranged(factor: DenseOrSparse, order: Array, unit: Any) -> DenseOrSparse:
    if isinstance(factor, np.ndarray):
        factor = factor.take(order, axis=1)
    else:
        place = np.argsort(order).astype(factor.indices.dtype)
        factor = csr_array((factor.data.copy(), place[factor.indices], factor.indptr.copy()), factor.shape)
        factor.sort_indices()
    return scale_columns(factor, np.ones(len(order)) * unit) if np.any(unit != 1) else factor


def _deliver(comm: Communicator, factor: DenseOrSparse, held: Array, bounds: Array) -> DenseOrSparse:
    if comm.size == 1 and isinstance(factor, np.ndarray):
        return factor
    return rows_to_ranges(comm, factor, held, bounds)


def _deliver_transposed(
    comm: Communicator, factor: DenseOrSparse, held: Array, bounds: Array
) -> DenseOrSparse:
    if comm.size == 1 or bounds[1] < bounds[-1] or not isinstance(factor, np.ndarray):
        return transposed(_deliver(comm, factor, held, bounds))
    # Transposing is slow, so each rank does a part of it for the root.
    k, even = factor.shape[1], even_bounds(bounds[-1], comm.size)
    parts = comm.gatherv(np.ravel(rows_to_ranges(comm, factor, held, even).T))
    return np.hstack([part.reshape(k, -1) for part in np.split(parts, k * even[1:-1])])


def _notes(job: Job, solution: Solution) -> list[str]:
    k, empty = len(solution.weights), np.count_nonzero(solution.weights == 0)
    if not empty:
        return []
    if not solution.squared_norm:
        return ["the matrix is all zeros, and so are the factors"]
    if not job.settings.penalties:
        return [f"{empty} of the {k} components stayed empty"]
    return [f"the penalties emptied {'all' if empty == k else empty} of the {k} components"]
