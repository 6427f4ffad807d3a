"""A matrix that stays in its file, and is checked and prepared a few rows at a time."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.data.batches import block_rows
from mpinmf.data.preparation import apply_steps, fit_steps
from mpinmf.data.problem import Problem, about_rows, in_units, load_problem, unit_for
from mpinmf.data.shared_reading import as_dataset, check_copies, has_rows
from mpinmf.data.validation import Part, least_entry, prepare
from mpinmf.errors import InputError, flag
from mpinmf.io.dataset import Dataset
from mpinmf.io.faults import blaming
from mpinmf.io.unread import Backed, Unread, own_range
from mpinmf.options import READING_OPTIONS, Options
from mpinmf.parallel.comm import Communicator
from mpinmf.result import Result
from mpinmf.runtime.timing import phase

_COMPARED_ROWS = 64


@dataclass
class Streamed:
    """The rows `first` to `last` of a source. A slice or ascending numbers give them, ready to be fitted."""

    source: Unread
    first: int
    last: int
    about: Dataset
    options: Options
    signed: bool
    minimum: float = 0.0
    learned: dict[str, Array] = field(default_factory=dict)
    unit: float = 1.0
    size: int = 0
    empty: Any = None
    """No rows, of the kind and the precision that the others have."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.last - self.first, self.source.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self.empty.dtype

    def __getitem__(self, rows: Array | slice) -> DenseOrSparse:
        numbers = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        if not len(numbers):
            return self.empty
        runs = np.split(self.first + numbers, 1 + np.flatnonzero(np.diff(numbers) > 1))
        block = self.checked(self.source.take([(int(run[0]), int(run[-1]) + 1) for run in runs]))
        return in_units(apply_steps(block, self.options.steps, self.learned), self.unit)

    def as_stored(self) -> Iterator[tuple[int, DenseOrSparse]]:
        """All of the rows, a batch at a time, each with the number of its first."""
        for top in range(self.first, self.last, step := block_rows(self.options, self.shape[1])):
            yield top, self.source.take([(top, min(top + step, self.last))])

    def checked(self, block: DenseOrSparse, top: int | None = None) -> DenseOrSparse:
        """As non-negative floats. Given the number of its first row, a refusal says where the fault is."""
        options = self.options
        treatment: dict[str, Any] = {"negatives": options.negatives, "dtype": options.dtype}
        treatment |= {"minimum": self.minimum, "signed": self.signed}
        if top is None:
            return prepare(block, **treatment).matrix
        names: dict[str, Any] = {"row_names": self.about.row_names, "column_names": self.about.column_names}
        try:
            part = Part(top, self.source.shape[0] - block.shape[0])
            return prepare(block, **treatment, **names, part=part).matrix
        except InputError as error:
            raise InputError(f"in rows {top + 1:,} to {top + block.shape[0]:,}, {error}") from error


class StreamedProblem(Problem):
    """Its `local` is `Streamed`."""

    is_streamed = True
    local: Any

    @property
    def is_sparse(self) -> bool:
        return issparse(self.local.empty)


def load_batches(
    comm: Communicator, data: Any, options: Options, distributed: bool, model: Result | None, signed: bool
) -> Problem:
    """`load_problem`, but a matrix that can be sliced by rows is left where it is. Communicates."""
    fitted = comm.broadcast(model and (model.input_names, model.parts if options.steps else {}))
    names, learned = fitted or (None, None)
    found, name = None, comm.broadcast(os.fspath(data) if isinstance(data, str | os.PathLike) else None)
    reading = options.reading | {"_kept": names or (), "_nan_is_missing": options.missing == "nan"}
    with comm.agreeing():
        if has_rows(comm, data, distributed):
            found = as_dataset(data, **reading, _in_parts=True, _backed=True)
    source = Backed.unless_in_memory(found.matrix) if found else None
    own = _describe(found, source, options, names, model) if found else (None, None)
    given = comm.allgather(own)
    shapes, hindrance = [shape for shape, _ in given if shape], next((why for _, why in given if why), None)
    if hindrance or sum(m for m, _ in shapes) <= (options.batch_size or 0):
        if name and not shapes:
            # It has been read already.
            data, defaults = found, Options(k=1)
            options = replace(options, **{name: getattr(defaults, name) for name in READING_OPTIONS})
        problem = load_problem(comm, data, options, distributed, model, signed)
        if shapes and hindrance:
            problem.notes.append(f"the whole matrix was read into memory, since {hindrance}")
        return problem
    if len({n for _, n in shapes}) > 1:
        raise InputError("the ranks' blocks of rows must have the same number of columns.")
    if not distributed:
        head = None if name or data is None else Backed.of(data) or Backed.unless_in_memory(data)
        check_copies(comm, data if name else head and head.take([(0, min(head.shape[0], _COMPARED_ROWS))]))

    # A file that all ranks see is shared among them. Other rows stay with the rank that has them.
    n, bounds = shapes[0][1], [0, source.shape[0] if source else 0]
    shared = comm.broadcast(source if source and source.path and not distributed else None)
    if shared and shared.suits(comm):
        source, bounds = shared, own_range(comm, shared.shape[0])
    source, about = source or Backed(sides=(0, n), n_bytes=0), found or Dataset(np.empty((0, n)))
    rows: Any = Streamed(source, bounds[0], bounds[1], about, options, signed)
    with blaming(name), phase("check", whole=True):
        notes = _note_negatives(comm, rows) if options.negatives != "error" else []
        rows.learned, largest = _survey(comm, rows, learned)
    rows.unit, starts = unit_for(largest, rows.dtype), np.cumsum([0, *comm.allgather(rows.shape[0])])
    about = about_rows(comm, found, np.empty((0, n), rows.dtype), distributed)
    stored, notes = sum(comm.allgather(rows.size)), [*about.notes, *notes]
    return StreamedProblem(
        rows, starts, stored, rows.unit, about, notes, None, {} if fitted else rows.learned
    )


def _describe(
    found: Dataset, source: Unread | None, options: Options, names: list[str] | None, model: Result | None
) -> tuple[tuple[int, int] | None, str | None]:
    """The shape of a matrix that is not in memory yet, and why it cannot stay where it is."""
    reasons = [f"{flag(name)} is kept for all of it" for name in options.given("missing", "weights")]
    if found.batches is not None or (model and "batch-means" in model.parts):
        reasons.append(f"{flag('batch_key')} levels all the rows at once")
    if not (source and source.can_take):
        reasons.append("it is not stored in a way that gives a few rows at a time")
    if names and found.column_names and names != found.column_names:
        reasons.append("its columns are not the result's, in order")
    return source.shape if source else None, next(iter(reasons), None)


def _note_negatives(comm: Communicator, rows: Streamed) -> list[str]:
    """Find the least entry, which a shift needs. Communicates."""
    least, count = 0.0, 0
    with comm.agreeing():
        for _, block in rows.as_stored():
            least, count = min(least, least_entry(block)), count + int((block < 0).sum())
    rows.minimum, count = min(comm.allgather(least)), sum(comm.allgather(count))
    option = flag("negatives", rows.options.negatives)
    return [f"{option} was applied to {count:,} negative entries, the least {rows.minimum:.6g}"] * (count > 0)


class _UnknownSumError(Exception):
    """Its argument is one block's term of the sum."""


class _Replay(Communicator):
    """Stands for all the other blocks of rows, through the sums that earlier passes have found."""

    def __init__(self, sums: list[Array]) -> None:
        self._sums = iter(sums)

    def allreduce(self, array: Array, name: str = "") -> Array:
        if (total := next(self._sums, None)) is None:
            raise _UnknownSumError(array)
        return total


def _survey(comm: Communicator, rows: Streamed, known: Any) -> tuple[dict[str, Array], float]:
    """Check every row. Returns what `--prepare` learns, and the largest entry. Communicates.

    Unless that is `known`, each sum that the steps need takes a pass.
    """
    sums: list[Array] = []
    steps = rows.options.steps
    while True:
        total: Any = None
        learned: dict[str, Array] = {}
        largest, rows.size, empty = 0.0, 0, None
        with comm.agreeing():
            for top, stored in rows.as_stored():
                block = rows.checked(stored, top)
                try:
                    if known is None:
                        block, learned = fit_steps(_Replay(sums), block, steps)
                    else:
                        block, learned = apply_steps(block, steps, known), known
                except _UnknownSumError as unknown:
                    total = unknown.args[0] + (0 if total is None else total)
                    continue
                values = block.data if isinstance(block, csr_array) else block
                largest = max(largest, float(values.max(initial=0)), -float(values.min(initial=0)))
                rows.size, empty = rows.size + block.size, block[:0].copy()
        if not (terms := [term for term in comm.allgather(total) if term is not None]):
            break
        sums.append(np.sum(terms, axis=0))
    found: list[Any] = [each for each in comm.allgather((empty, learned, largest)) if each[0] is not None]
    if len({(issparse(each[0]), each[0].dtype) for each in found}) > 1:
        raise InputError("the ranks' blocks of rows must be all dense or all sparse, and of one precision.")
    rows.empty = found[0][0]
    return found[0][1], max(each[2] for each in found)
