"""From what the caller gave on each rank to one checked matrix, spread over the ranks by rows."""

import math
import os
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.errors import InputError
from mpinmf.io.dataset import Dataset
from mpinmf.missing import Weights, leave_out
from mpinmf.options import Options
from mpinmf.parallel.rows import rows_to_root
from mpinmf.parallel.team import Team
from mpinmf.timing import phase
from mpinmf.validation import Prepared, least_entry, prepare


@dataclass
class Problem:
    """A matrix of which rank r has rows bounds[r]:bounds[r + 1]. Names are kept on the root only."""

    piece: DenseOrSparse
    bounds: Array
    stored: int
    """The non-zeros of a sparse matrix, or all entries of a dense one."""
    unit: float
    """The power of 4 that the data has been divided by, to keep its squares in range."""
    about: Dataset
    notes: list[str] = field(default_factory=list)
    weights: Weights | None = None
    """Of this rank's rows, if entries are left out or weighted. Left-out entries of `piece` are zero."""

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.bounds[-1]), self.piece.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self.piece.dtype

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.piece, np.ndarray)

    def take_piece(self) -> DenseOrSparse:
        """Hand the rows over, so that their memory is freed once they have been sent on."""
        piece, self.piece = self.piece, self.piece[:0].copy()
        return piece

    def move_to_root(self, team: Team) -> None:
        """Communicates."""
        m = self.shape[0]
        if self.bounds[1] < m:
            held = np.arange(self.bounds[team.rank], self.bounds[team.rank + 1])
            with phase("distribute"):
                self.piece = rows_to_root(team, self.piece, held, m)
            self.bounds = np.array([0] + [m] * team.size)


class _Summary(NamedTuple):
    shape: tuple[int, int]
    is_sparse: bool
    dtype: str
    stored: int
    largest: float
    notes: list[str]


def as_dataset(data: Any, variable: str | None = None) -> Dataset:
    """A path or generator spec, read; a Dataset, as it is; anything else, taken for a matrix."""
    if isinstance(data, str | os.PathLike):
        from mpinmf.io.reading import read

        with phase("read"):
            return read(data, variable=variable)
    return data if isinstance(data, Dataset) else Dataset(data)


def load_problem(team: Team, data: Any, options: Options, distributed: bool) -> Problem:
    """The root's matrix or, if `distributed`, every rank's rows one after another. Communicates."""
    dataset, prepared, minimum = Dataset(np.empty((0, 0))), None, 0.0
    weights = None
    with team.agreeing():
        has_rows = team.is_root
        if distributed:
            has_rows = data is not None and getattr(data, "shape", (1,))[:1] != (0,)
        if has_rows:
            dataset = as_dataset(data, options.variable)
        if has_rows and options.is_weighted:
            with phase("check"):
                matrix, weights = leave_out(
                    dataset.matrix, options.missing, as_dataset(options.weights).matrix
                )
            dataset = replace(dataset, matrix=matrix)
        if has_rows and distributed and options.negatives == "shift-nonzeros":
            minimum = least_entry(dataset.matrix)
    if distributed:
        minimum = min(team.allgather(minimum))
    else:
        _check_copies(team, data)
    with team.agreeing(), phase("check"):
        if has_rows:
            prepared = _prepare(dataset, options, minimum, team.rank if distributed else None)

    summaries = team.allgather(_summarise(prepared) if prepared else None)
    given = [summary for summary in summaries if summary is not None]
    _check_blocks(given)
    empty = np.empty((0, given[0].shape[1]), given[0].dtype)
    piece: Any = prepared.matrix if prepared else csr_array(empty) if given[0].is_sparse else empty
    unit = unit_for(max(summary.largest for summary in given), piece.dtype)
    if unit != 1:
        # In two steps, since the unit's inverse may be out of range. scipy's division would widen float32.
        piece = piece * unit**-0.5 * unit**-0.5
        if issparse(piece):
            piece.eliminate_zeros()

    row_names = dataset.row_names
    if distributed:
        names = team.gather(row_names if has_rows else [])
        row_names = None if None in names else [name for block in names for name in block or ()]
    about = Dataset(empty, row_names, dataset.column_names, dataset.description)
    bounds = np.cumsum([0] + [summary.shape[0] if summary else 0 for summary in summaries])
    notes = [note for summary in given for note in summary.notes]
    if options.is_weighted:
        weights = _agreed_weights(team, weights, (int(bounds[-1]), piece.shape[1]))
    return Problem(piece, bounds, sum(summary.stored for summary in given), unit, about, notes, weights)


def _agreed_weights(team: Team, own: Weights | None, shape: tuple[int, int]) -> Weights:
    """The same base on every rank, and the one with the shorter list where both would do. Communicates."""
    own = own or Weights(1, csr_array((0, shape[1])))
    bases, counts = zip(*team.allgather((own.base, own.offsets.nnz)), strict=True)
    return own if all(bases) and 2 * sum(counts) <= math.prod(shape) else own.listing_observed()


def _prepare(dataset: Dataset, options: Options, minimum: float, rank: int | None) -> Prepared:
    try:
        return prepare(
            dataset.matrix,
            negatives=options.negatives,
            dtype=options.dtype,
            row_names=dataset.row_names,
            column_names=dataset.column_names,
            minimum=minimum,
            signed=options.takes_signed_data,
        )
    except InputError as error:
        if rank is None:
            raise
        raise InputError(f"in the rows of rank {rank}, {error}") from error


def _summarise(prepared: Prepared) -> _Summary:
    A = prepared.matrix
    return _Summary(A.shape, issparse(A), A.dtype.name, A.size, prepared.largest, prepared.notes)


def _check_blocks(given: list[_Summary]) -> None:
    if not given:
        raise InputError("no rank has any rows of the matrix.")
    kinds = {f"{'sparse' if s.is_sparse else 'dense'} {s.dtype} with {s.shape[1]} columns" for s in given}
    if len(kinds) > 1:
        raise InputError(f"the ranks' blocks of rows must be alike, but are: {'; '.join(sorted(kinds))}.")


def _check_copies(team: Team, data: Any) -> None:
    """Other ranks may pass None or the root's matrix. Anything else is rows that would be left out."""
    if team.size == 1:
        return
    matrix, mark = data.matrix if isinstance(data, Dataset) else data, None
    if isinstance(matrix, np.ndarray) or (issparse(matrix) and matrix.format in ("csr", "csc", "coo")):
        values = matrix.data if issparse(matrix) else np.asarray(matrix).flat
        mark = (matrix.shape, repr(values[:: 1 + matrix.size // 100].tolist()))
    elif hasattr(matrix, "shape"):
        mark = (matrix.shape, "")
    if len(set(team.allgather(mark)) - {None}) > 1:
        raise InputError(
            "the ranks were given different matrices. If each has its own block of rows, pass "
            "distributed=True; otherwise pass None on every rank but 0."
        )


def unit_for(largest: float, dtype: np.dtype) -> float:
    """1, or for extreme data the power of 4 that brings its largest entry near 1."""
    exponent = math.frexp(largest)[1]
    return 1.0 if abs(exponent) <= np.finfo(dtype).maxexp // 5 else 4.0 ** ((exponent - 1) // 2)
