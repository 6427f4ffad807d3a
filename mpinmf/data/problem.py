"""From what the caller gave on each rank to one checked matrix, spread over the ranks by rows."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.data.alignment import Axis, match_columns
from mpinmf.data.batch_effects import Batches, batches_of, level_batches
from mpinmf.data.companions import Companions
from mpinmf.data.missing import Weights, leave_out
from mpinmf.data.preparation import apply_steps, around_batches, fit_steps
from mpinmf.data.shared_reading import Input, Share, read_rows, shared_weights
from mpinmf.data.validation import Part, Prepared, contiguous, least_entry, prepare
from mpinmf.errors import InputError, flag
from mpinmf.io.canonical import check_shape
from mpinmf.io.dataset import Dataset
from mpinmf.io.unread import is_large
from mpinmf.options import Options
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import shift_rows, weighted_bounds
from mpinmf.result import Result
from mpinmf.runtime.timing import phase


@dataclass
class Problem:
    """A matrix of which rank r has rows bounds[r]:bounds[r + 1]. Names are kept on the root only."""

    is_streamed: ClassVar[bool] = False
    """Whether `local` only stands for rows that are still in their file."""

    local: DenseOrSparse
    bounds: Array
    stored: int
    """The non-zeros of a sparse matrix, or all entries of a dense one."""
    unit: float
    """The power of 4 that the data has been divided by, to keep its squares in range."""
    about: Dataset
    notes: list[str] = field(default_factory=list)
    weights: Weights | None = None
    """Of this rank's rows, if entries are left out or weighted. Left-out entries of `local` are zero."""
    learned: dict[str, Any] = field(default_factory=dict)
    """The column weights that the steps of `--prepare` found."""
    feature_names: list[str] | None = None
    """The input's column names, once a graph or a kernel matrix has taken its place."""

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.bounds[-1]), self.local.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self.local.dtype

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.local, np.ndarray)

    def take_local(self) -> DenseOrSparse:
        """Hand the rows over, so that their memory is freed once they have been sent on."""
        local, self.local = self.local, self.local[:0].copy()
        return local

    def take_weights(self) -> Weights | None:
        weights, self.weights = self.weights, None
        return weights


class _Summary(NamedTuple):
    shape: tuple[int, int]
    is_sparse: bool
    dtype: str
    stored: int
    largest: float
    notes: list[str]


def companions_of(about: Dataset, shape: tuple[int, int], as_read: list[str] | None = None) -> Companions:
    """The loader of what goes with a matrix of this `shape`, whose columns were once named `as_read`."""
    axes = Axis(shape[0], about.row_names), Axis(shape[1], about.column_names, as_read)
    return Companions(*axes, about.reading if isinstance(about, Input) else {})


def load_problem(
    comm: Communicator,
    data: Any,
    options: Options,
    distributed: bool,
    model: Result | None = None,
    signed: bool = False,
) -> Problem:
    """The root's matrix or, if `distributed`, every rank's rows one after another. Communicates.

    The ranks share the reading of a large source that allows it.
    With `signed`, negative entries are no error. New rows for the root's `model` get its columns and its
    preparation.
    """
    fitted = comm.broadcast(model and (model.input_names, _learned_by(model)))
    names, learned = fitted or (None, None)
    dataset: Dataset | None = read_rows(comm, data, options, distributed, names)
    part = dataset.part(comm) if isinstance(dataset, Share) else None
    matching: list[str] = []
    weights, own_names = None, dataset.column_names if dataset else None
    with comm.agreeing():
        if dataset:
            dataset, matching = match_columns(dataset, names)
    if options.is_weighted:
        dataset, weights = _masked(comm, dataset, own_names, options, distributed)
    prepared = _checked_rows(comm, dataset, options, distributed, part, signed)

    summaries = comm.allgather(_summarise(prepared) if prepared else None)
    given = [summary for summary in summaries if summary is not None]
    _check_blocks(given)
    empty = np.empty((0, given[0].shape[1]), given[0].dtype)
    local: Any = prepared.matrix if prepared else csr_array(empty) if given[0].is_sparse else empty
    largest, stored = max(summary.largest for summary in given), sum(summary.stored for summary in given)
    bounds = np.cumsum([0] + [summary.shape[0] if summary else 0 for summary in summaries])
    if options.is_weighted:
        weights = _agreed_weights(comm, weights, (int(bounds[-1]), local.shape[1]), is_fit=fitted is None)
    about = about_rows(comm, dataset, empty, distributed)
    has_batches = comm.broadcast(about.batches is not None)
    if fitted and not has_batches and "batch-means" in fitted[1]:
        matching.append(f"no {flag('batch_key')} was given, so the rows were taken to have no batch effects")
    is_changed = bool(options.steps) or has_batches
    # Unprepared dense data can go straight to its grid.
    if comm.size > 1 and bounds[1] == bounds[-1] and is_large(8 * stored) and (is_changed or issparse(local)):
        del prepared
        local, weights, bounds = _spread(comm, local, weights, bounds)
    if is_changed:
        batches = batches_of(comm, about.batches, bounds)
        with phase("prepare"):
            local, learned = with_steps(comm, local, options.steps, learned, weights, batches)
            largest = max(comm.allgather(float(abs(local).max()) if local.size else 0.0))
            stored = sum(comm.allgather(local.size))
    unit = unit_for(largest, local.dtype)
    local = in_units(local, unit)

    checks = [note for summary in (given[:1] if part else given) for note in summary.notes]
    notes = [*about.notes, *matching, *checks]
    return Problem(local, bounds, stored, unit, about, notes, weights, learned or {})


def _masked(
    comm: Communicator,
    dataset: Dataset | None,
    own_names: list[str] | None,
    options: Options,
    distributed: bool,
) -> tuple[Dataset | None, Weights | None]:
    """The rows with zeros for the entries that are left out, and the weights. Communicates."""
    with phase("check"):
        source, given, notes = options.weights if comm.is_root or distributed else None, None, []
        if isinstance(dataset, Share) and comm.any(source is not None):
            companions = companions_of(dataset, (sum(dataset.heights), dataset.matrix.shape[1]), own_names)
            given, notes = shared_weights(comm, companions, source, dataset.heights), companions.notes
        with comm.agreeing():
            if not dataset:
                return None, None
            matrix = dataset.matrix
            if source is not None and given is None:
                shape = np.shape(matrix) if hasattr(matrix, "shape") else contiguous(matrix).shape
                check_shape(shape)
                companions = companions_of(dataset, shape, own_names)
                given, notes = companions.weights(source), companions.notes
            matrix, weights = leave_out(matrix, options.missing, given)
    return replace(dataset, matrix=matrix, notes=(*dataset.notes, *notes)), weights


def _checked_rows(
    comm: Communicator,
    dataset: Dataset | None,
    options: Options,
    distributed: bool,
    part: Part | None,
    signed: bool,
) -> Prepared | None:
    """The rows as non-negative floats. Communicates."""
    minimum, prepared = 0.0, None
    if distributed:
        with comm.agreeing():
            if dataset and options.negatives == "shift-nonzeros":
                minimum = least_entry(dataset.matrix)
        minimum = min(comm.allgather(minimum))
    with comm.agreeing(), phase("check"):
        if dataset:
            prepared = _prepare(
                dataset, options, minimum, comm.rank if distributed else None, part or Part(), signed
            )
    return prepared


def in_units(local: Any, unit: float) -> Any:
    if unit == 1:
        return local
    # In two steps, since the unit's inverse may be out of range. scipy's division would widen float32.
    local = local * unit**-0.5 * unit**-0.5
    if issparse(local):
        local.eliminate_zeros()
    return local


def about_rows(comm: Communicator, dataset: Dataset | None, empty: Array, distributed: bool) -> Dataset:
    """On the root, the names, labels and notes of all the rows, around an `empty` matrix. Communicates."""
    if not distributed:
        return replace(dataset, matrix=empty) if dataset and comm.is_root else Dataset(empty)
    own = dataset or Dataset(empty)
    of_rows = own.row_names, own.labels, own.batches
    row_names, labels, batches = (_of_all_rows(comm, each if dataset else []) for each in of_rows)
    column_names = next(filter(None, comm.gather(own.column_names)), None)
    notes = tuple(dict.fromkeys(note for notes in comm.gather(own.notes) for note in notes))
    return replace(
        own,
        matrix=empty,
        row_names=row_names,
        column_names=column_names,
        labels=labels,
        batches=batches,
        image_shape=None,
        notes=notes,
    )


def _spread(
    comm: Communicator, local: Any, weights: Weights | None, bounds: Array
) -> tuple[DenseOrSparse, Weights | None, Array]:
    """The root's rows in even shares, so that all ranks prepare and examine them. Communicates."""
    with phase("distribute"):
        sizes = np.diff(local.indptr) + 1 if issparse(local) else np.ones(len(local), int)
        even = weighted_bounds(comm, sizes, comm.size)
        weights = weights and Weights(weights.base, shift_rows(comm, weights.offsets, bounds, even))
        return shift_rows(comm, local, bounds, even), weights, even


def with_steps(
    comm: Communicator,
    local: DenseOrSparse,
    steps: list[str],
    learned: Any,
    weights: Weights | None,
    batches: Batches | None,
) -> tuple[DenseOrSparse, Any]:
    """The prepared rows, and what the steps have learned: now, if `learned` is None. Communicates."""
    gaps, (before, after) = weights.gaps if weights else None, around_batches(steps)
    found: dict[str, Array] = {}
    if batches and learned is not None and "batch-means" not in learned:
        raise InputError(
            f"the result was fitted without {flag('batch_key')}, so it has no means for batches."
        )
    for first, some, levelled in ((0, before, batches), (len(before), after, None)):
        if learned is None:
            local, more = fit_steps(comm, local, some, gaps, first)
            found |= more
        else:
            with comm.agreeing():
                local = apply_steps(local, some, learned, gaps, first)
        if levelled:
            local, more = level_batches(comm, local, levelled, gaps, learned)
            found |= more
    return local, found if learned is None else None


def _learned_by(model: Result) -> dict[str, Any]:
    """The parts that the preparation left."""
    return {
        name: part for name, part in model.parts.items() if name[0].isdigit() or name.startswith("batch-")
    }


def _of_all_rows(comm: Communicator, own: Any) -> Any:
    """The ranks' names or labels one after another, on the root; None if a rank has rows but none of them."""
    blocks = comm.gather(own)
    return (
        None
        if not blocks or any(block is None for block in blocks)
        else [item for block in blocks for item in block]
    )


def _agreed_weights(
    comm: Communicator, own: Weights | None, shape: tuple[int, int], *, is_fit: bool
) -> Weights:
    """The same base on every rank, and the one with the shorter list where both would do. Communicates."""
    own = own or Weights(1, csr_array((0, shape[1])))
    bases, counts = zip(*comm.allgather((own.base, own.offsets.nnz)), strict=True)
    if all(bases) and 2 * sum(counts) <= math.prod(shape):
        return own
    own = own.listing_observed()
    if is_fit and not comm.any(bool(own.offsets.count_nonzero())):
        raise InputError("every entry of the matrix is missing or has weight 0, so there is nothing to fit.")
    return own


def _prepare(
    dataset: Dataset, options: Options, minimum: float, rank: int | None, part: Part, signed: bool
) -> Prepared:
    try:
        return prepare(
            dataset.matrix,
            negatives=options.negatives,
            dtype=options.dtype,
            row_names=dataset.row_names,
            column_names=dataset.column_names,
            minimum=minimum,
            signed=signed,
            part=part,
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


def unit_for(largest: float, dtype: np.dtype) -> float:
    """1, or for extreme data the power of 4 that brings its largest entry near 1."""
    exponent = math.frexp(largest)[1]
    return 1.0 if abs(exponent) <= np.finfo(dtype).maxexp // 5 else 4.0 ** ((exponent - 1) // 2)
