"""The matrices that come with the data: weights, a start, fixed components and a graph.

Each is read as the data was, and put in its order by `alignment.aligned`. Refusals and notes name the option.
None of this communicates.
"""

import os
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse

from mpinmf.arrays import Array, DenseOrSparse, as_dense
from mpinmf.data.alignment import Axis, NeedsEntriesError, aligned, flipped
from mpinmf.data.validation import contiguous, prepare_option
from mpinmf.errors import InputError, flag
from mpinmf.io.canonical import canonical_csr
from mpinmf.io.dataset import Dataset
from mpinmf.io.faults import blaming
from mpinmf.io.reading import read
from mpinmf.options import NAMED_STARTS
from mpinmf.result import Result
from mpinmf.runtime.timing import phase

_OF_TEXT = ("encoding", "decimal")
_OF_MARGINS = ("header", "name_column")
_OF_THE_SAME_TABLE = ("columns", "drop_columns")
SHARED_READING = ("transpose", "format", *_OF_TEXT, *_OF_MARGINS, *_OF_THE_SAME_TABLE)
"""The keywords of `read` that may apply to a companion too."""


@dataclass
class Companions:
    """Loads the companions of an m x n matrix with these `rows` and `columns`."""

    rows: Axis
    columns: Axis
    reading: dict[str, Any] = field(default_factory=dict)
    """The keywords that `read` was given for the data."""
    notes: list[str] = field(default_factory=list)
    """Grows with each companion that had to be rearranged."""

    def weights(self, source: Any, *, in_parts: bool = False) -> Any:
        """m x n, with unchecked values. They lie as the data does, unless only the other way fits.

        With `in_parts`, a large file that is in the data's order is left `Unread`.
        """
        with blaming(flag("weights")):
            shared = (*_OF_TEXT, *_OF_MARGINS, *_OF_THE_SAME_TABLE)
            with suppress(NeedsEntriesError):
                return self._loaded(
                    "weights", source, self.rows, self.columns, shared, in_parts=in_parts
                ).matrix
            return self._loaded("weights", source, self.rows, self.columns, shared).matrix

    def data(self, source: Any) -> DenseOrSparse:
        """The m x n data itself once more, with unchecked values."""
        with blaming("data"):
            shared = (*_OF_TEXT, *_OF_MARGINS, *_OF_THE_SAME_TABLE, "variable")
            return self._loaded("data", source, self.rows, self.columns, shared).matrix

    def graph(self, source: Any) -> DenseOrSparse:
        """m x m, in float64."""
        with blaming(flag("graph")):
            given = self._loaded("graph", source, self.rows, self.rows, _OF_TEXT, follows=False)
        return prepare_option(given.matrix, flag("graph"), "float64")

    def fixed(self, source: Any, k: int, *, signed: bool = False) -> tuple[DenseOrSparse, list[str] | None]:
        """Up to k rows of H, in float64, and their names if they have any."""
        with blaming(flag("fixed_h")):
            if _is_path(source) and Path(source).suffix.lower() in (".h5", ".hdf5"):
                source = _result_in(source)
            if is_result := isinstance(source, Result):
                names = source.component_names if source.fixed_names and source.S is None else None
                source = Dataset(source.factors[1], names, source.column_names)
            shared = (*_OF_TEXT, *_OF_MARGINS)
            given = self._loaded("fixed_h", source, Axis(None), self.columns, shared, follows=not is_result)
            if (count := given.matrix.shape[0]) > k:
                raise InputError(f"it has {count} components, but {flag('k')} is only {k}.")
        return prepare_option(given.matrix, flag("fixed_h"), "float64", signed=signed), given.row_names

    def start(
        self, source: Any, k: int, *, inner: int | None = None, signed: bool = False
    ) -> tuple[DenseOrSparse, DenseOrSparse, Array | None]:
        """W (m x k) and H (`inner` or k x n) in float64, from a result or a pair. H may be `signed`.

        Last come the m x k coefficients, if it is a result of the convex model.
        """
        coefficients = None
        starts = f"{flag('init')} must be {', '.join(NAMED_STARTS)} or a result file"
        if _is_path(source) and not os.path.exists(source):  # noqa: PTH110 - Path.exists raises for some names
            raise InputError(f"{starts}, but {source} is not.")
        with blaming(flag("init")):
            if _is_path(source):
                source = _result_in(source)
            if isinstance(source, Result):
                W, H = source.factors
                if source.coefficients is not None:
                    given = Dataset(source.coefficients.T, source.row_names)
                    coefficients = as_dense(aligned(given, self.rows, Axis(k))[0].matrix)
                source = Dataset(W, source.row_names), Dataset(H, None, source.column_names)
            if not isinstance(source, tuple | list) or len(source) != 2:
                raise InputError("expected the name of a start, a result or a pair (W, H).")
            with blaming("W"):
                left = self._loaded("init", source[0], self.rows, Axis(k), (), follows=False)
            # Two frames may list the same components in two orders.
            names = left.column_names if set(left.column_names or ()) == _row_names(source[1]) else None
            with blaming("H"):
                right = self._loaded(
                    "init", source[1], Axis(inner or k, names), self.columns, (), follows=False
                )
        return (
            prepare_option(left.matrix, flag("init"), "float64"),
            prepare_option(right.matrix, flag("init"), "float64", signed=signed),
            coefficients,
        )

    def _loaded(
        self,
        option: str,
        source: Any,
        rows: Axis,
        columns: Axis,
        shared: tuple[str, ...],
        follows: bool = True,
        in_parts: bool = False,
    ) -> Dataset:
        """Read with the data's `shared` options, and with its transposition if it `follows` that.

        A companion often comes from another program than the data. So if it cannot be read or aligned that
        way, it is read with fewer of those options, and at last as it would be on its own.
        """
        transpose = follows and bool(self.reading.get("transpose"))
        # Copies have no traceback, which would keep every caller's variables in a cycle.
        refusals = []
        for keywords in self._readings(source, shared):
            try:
                with phase("read"):
                    given = _matrix_of(
                        source, transpose, columns.names or (), keywords | {"_in_parts": in_parts}
                    )
            except InputError as error:
                refusals.append(copy(error))
                continue
            try:
                # A forced header would take a line of numbers from a table that lies the other way.
                given, notes = aligned(
                    given, rows, columns, may_guess=keywords.keys().isdisjoint(_OF_MARGINS)
                )
            except InputError as error:
                refusals.insert(0, copy(error))
                continue
            self.notes += [f"{flag(option)}: {note}" for note in notes]
            return given
        raise refusals[0]

    def _readings(self, source: Any, shared: tuple[str, ...]) -> list[dict[str, Any]]:
        choices = [shared, [name for name in shared if name not in _OF_THE_SAME_TABLE], _OF_TEXT, ()]
        found = [
            {name: self.reading[name] for name in names if self.reading.get(name) is not None}
            for names in choices
        ]
        if _is_path(source) and self.reading.get("format"):
            # Only weights are likely to be in the data's format.
            place = 0 if "columns" in shared else len(found)
            found.insert(place, found[0] | {"format": self.reading["format"]})
        return [keywords for place, keywords in enumerate(found) if keywords not in found[:place]]


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _result_in(path: Any) -> Result:
    with phase("read"):
        return Result.load(path)


def _row_names(source: Any) -> set[str] | None:
    return set(map(str, source.index)) if hasattr(source, "iloc") else None


def _matrix_of(source: Any, transpose: bool, kept: Any, keywords: dict[str, Any]) -> Dataset:
    """A vector is one row, and no column with a `kept` name is set aside."""
    if _is_path(source):
        return read(source, transpose=transpose, _kept=kept, **keywords)
    if hasattr(source, "to_frame"):
        source, transpose = source.to_frame().T, False
    given = read(source, _kept=kept, **keywords)
    if issparse(given.matrix):
        given = replace(given, matrix=canonical_csr(given.matrix))
    else:
        is_vector = not isinstance(given.matrix, list | tuple) and np.ndim(given.matrix) == 1
        is_vector |= isinstance(given.matrix, list | tuple) and all(map(np.isscalar, given.matrix))
        given = replace(given, matrix=contiguous([given.matrix] if is_vector else given.matrix, advise=False))
    return flipped(given) if transpose else given
