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

from mpinmf.arrays import Array, DenseOrSparse, Sparse, as_dense, column_squares, row_squares, scale_columns
from mpinmf.data.job import Job
from mpinmf.dissection.density import DENSE_FACTOR, find_dense_lines, without_lines
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import columns_to_ranges, even_bounds, rows_to_ranges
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


def choose_dense_lines(job: Job) -> DenseLines:
    """Communicates."""
    options, problem = job.options, job.problem
    most = options.k // _COMPONENTS_PER_LINE
    # Under a penalty, a dense line's best component is not the one that fits it exactly.
    is_free = options.named_start is not None and options.refine != 0 and not job.settings.penalties
    if not (most and is_free and problem.stored):
        return DenseLines(np.empty(0, int), np.empty(0, int))
    both = find_dense_lines(job.comm, problem.local, problem.bounds[job.comm.rank])
    degrees = np.sort(np.concatenate([lines.degrees for lines in both]))
    # Of many dense lines, it only pays to take those that tower over the rest.
    least = DENSE_FACTOR * degrees[-1 - most] if len(degrees) > most else 0
    return DenseLines(*(lines.numbers[lines.degrees > least] for lines in both))


class SetAside:
    """The dense lines' components, and the job that is left as `rest`. Communicates."""

    def __init__(self, job: Job, lines: DenseLines) -> None:
        self._comm, problem = job.comm, job.problem
        self._bounds = problem.bounds, even_bounds(problem.shape[1], job.comm.size)
        A, first = problem.take_local(), problem.bounds[job.comm.rank]
        self._factors = _components(job.comm, A, self._bounds, lines)
        A = without_lines(A, first, *lines)
        sums = job.comm.allreduce(np.append(column_squares(self._factors[0]), (A.nnz, row_squares(A).sum())))
        self._squares, (stored, left) = sums[:-2], sums[-2:]
        self._share = left / (left + self._squares.sum())
        problem.notes.append(
            f"to keep the factors sparse, each dense row or column has its own component "
            f"({lines.size} in all)"
        )
        self.rest = replace(
            job,
            problem=replace(problem, local=A, stored=int(stored)),
            options=replace(job.options, k=job.options.k - lines.size),
        )
        job.monitor.error_of = lambda fit: sqrt(self._share * max(0.0, fit.squared_error))

    def joined_to(self, rest: Solution) -> Solution:
        """The solution of the whole job, from that of the rest. Communicates."""
        W, rows = self._beside(rest.W, rest.rows, 0)
        H_t, columns = self._beside(rest.H_t, rest.columns, 1)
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

    def _beside(self, factor: DenseOrSparse, held: Array, side: int) -> tuple[DenseOrSparse, Array]:
        comm, bounds, added = self._comm, self._bounds[side], self._factors[side]
        factor, own = (
            rows_to_ranges(comm, factor, held, bounds),
            np.arange(*bounds[comm.rank : comm.rank + 2]),
        )
        if isinstance(factor, np.ndarray):
            return np.hstack((factor, as_dense(added))), own
        return hstack((factor, added), format="csr"), own


def _components(
    comm: Communicator, A: Sparse, bounds: tuple[Array, Array], lines: DenseLines
) -> tuple[Sparse, Sparse]:
    """This rank's rows of W and of H^T, whose columns have unit norm. Communicates.

    Where two dense lines cross, the entry goes to the column.
    """
    (top, bottom), (left, right) = (side[comm.rank : comm.rank + 2] for side in bounds)

    def units(numbers: Array, first: int, last: int) -> Sparse:
        own = np.flatnonzero((numbers >= first) & (numbers < last))
        return csr_array(
            (np.ones(len(own), A.dtype), (numbers[own] - first, own)), (last - first, len(numbers))
        )

    own = lines.rows[(lines.rows >= top) & (lines.rows < bottom)] - top
    crossed = without_lines(A[own], 0, own[:0], lines.columns)
    rows = csr_array(columns_to_ranges(comm, crossed, bounds[1]).T)
    norms = np.sqrt(comm.allreduce(column_squares(rows)))
    W = A[:, lines.columns], scale_columns(units(lines.rows, top, bottom), norms)
    H_t = units(lines.columns, left, right), scale_columns(rows, 1 / np.where(norms > 0, norms, 1))
    return hstack(W, format="csr"), hstack(H_t, format="csr")
