"""Giving each of a few dense rows and columns a component of its own, which fits it exactly.

Such a line overlaps every component, so HALS would fill the sparse factors with tiny entries. The rest
of the matrix is solved without them. Its error is the whole error, and is at worst that of a k which
is smaller by their number.
"""

from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from mpinmf.arrays import Array, DenseOrSparse, Sparse, as_dense, column_squares, scale_columns
from mpinmf.data.job import Job
from mpinmf.dissection.separator import DENSE_FACTOR, are_dense
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import count_indices, even_bounds, rows_to_ranges, scatter_rows
from mpinmf.solvers.solve import Solution

# So dense lines cost no more than 1% of the explained share.
_COMPONENTS_PER_LINE = 100


class DenseLines(NamedTuple):
    """The numbers of the rows and columns that are set aside."""

    rows: Array
    columns: Array

    @property
    def size(self) -> int:
        return len(self.rows) + len(self.columns)

    def taken_from(self, local: Sparse, first: int = 0) -> Sparse:
        """A copy of the rows that begin at number `first`, without the dense lines' entries."""
        in_rows = np.isin(first + np.arange(local.shape[0]), self.rows)
        rest = local.copy()
        rest.data[np.repeat(in_rows, np.diff(local.indptr)) | np.isin(local.indices, self.columns)] = 0
        rest.eliminate_zeros()
        return rest


NO_DENSE_LINES = DenseLines(np.empty(0, int), np.empty(0, int))


def choose_dense_lines(job: Job, holders: Communicator) -> DenseLines:
    """Each rank of `holders` has consecutive rows of the job's matrix. Communicates."""
    options = job.options
    local: Sparse = job.problem.local
    most = options.k // _COMPONENTS_PER_LINE
    # Under a penalty, a dense line's best component is not the one that fits it exactly.
    is_free = options.named_start is not None and options.refine != 0 and not job.settings.penalties
    if not (most and is_free and job.problem.stored):
        return NO_DENSE_LINES
    lengths = np.concatenate(holders.allgather(np.diff(local.indptr)))
    heights = holders.allreduce(count_indices(local.indices, local.shape[1]))
    degrees = np.concatenate(
        [
            own * are_dense(own, job.problem.stored / np.count_nonzero(own), int(np.count_nonzero(other)))
            for own, other in ((lengths, heights), (heights, lengths))
        ]
    )
    found = np.flatnonzero(degrees)
    if len(found) > most:
        # Of many dense lines, it only pays to take those that tower over the rest.
        found = np.flatnonzero(degrees > DENSE_FACTOR * np.sort(degrees[found])[-1 - most])
    return DenseLines(found[found < len(lengths)], found[found >= len(lengths)] - len(lengths))


class SetAside:
    """The dense lines' components, and the job that is left as `rest`. The root has A. Communicates."""

    def __init__(self, job: Job, lines: DenseLines) -> None:
        self._job, problem = job, job.problem
        A = problem.take_local()
        self._factors = job.comm.on_root(lambda: _components(A, lines)) or (None, None)
        A = lines.taken_from(A)
        stored, self._squares, left = job.comm.broadcast(
            job.comm.on_root(lambda: (A.nnz, column_squares(self._factors[0]), column_squares(A).sum()))
        )
        self._share = left / (left + self._squares.sum())
        problem.notes.append(
            f"to keep the factors sparse, each dense row or column has its own component "
            f"({lines.size} in all)"
        )
        self.rest = replace(
            job,
            problem=replace(problem, local=A, stored=stored),
            options=replace(job.options, k=job.options.k - lines.size),
        )
        job.monitor.error_of = lambda fit: sqrt(self._share * max(0.0, fit.squared_error))

    def joined_to(self, rest: Solution) -> Solution:
        """The solution of the whole job, from that of the rest. Communicates."""
        m, n = self._job.problem.shape
        W, rows = self._beside(rest.W, rest.rows, self._factors[0], m)
        H_t, columns = self._beside(rest.H_t, rest.columns, self._factors[1], n)
        history = rest.history.copy()
        history["objective"] *= self._share
        history["relative_error"] *= sqrt(self._share)
        return replace(
            rest,
            W=W,
            H_t=H_t,
            rows=rows,
            columns=columns,
            weights=np.append(rest.weights, np.sqrt(self._squares)),
            squared_norm=rest.squared_norm + float(self._squares.sum()),
            history=history,
        )

    def _beside(
        self, factor: DenseOrSparse, held: Array, of_lines: Sparse | None, count: int
    ) -> tuple[DenseOrSparse, Array]:
        """The rows are dealt anew, since no rank holds those that the dense lines have left empty."""
        comm = self._job.comm
        bounds = even_bounds(count, comm.size)
        own = np.arange(*bounds[comm.rank : comm.rank + 2])
        factor = rows_to_ranges(comm, factor, held, bounds)
        added = scatter_rows(comm, of_lines, own)
        if isinstance(factor, np.ndarray):
            return np.hstack((factor, as_dense(added))), own
        return hstack((factor, added), format="csr"), own


def _components(A: Sparse, lines: DenseLines) -> tuple[Sparse, Sparse]:
    """W and H^T, whose columns have unit norm. Where two dense lines cross, the entry goes to the column."""

    def units(numbers: Array, count: int) -> Sparse:
        entries = np.ones(len(numbers), A.dtype), (numbers, np.arange(len(numbers)))
        return csr_array(entries, (count, len(numbers)))

    rows = NO_DENSE_LINES._replace(columns=lines.columns).taken_from(A[lines.rows]).T.tocsr()
    norms = np.sqrt(column_squares(rows))
    W = A[:, lines.columns], scale_columns(units(lines.rows, A.shape[0]), norms)
    H_t = units(lines.columns, A.shape[1]), scale_columns(rows, 1 / np.where(norms > 0, norms, 1))
    return hstack(W, format="csr"), hstack(H_t, format="csr")
