"""Putting a matrix's rows and columns in the order of another's.

Where both have names, those decide. Extra names are left out. Absent ones are zero in a sparse matrix, which
lists only what occurs, and refused in a dense one. A repeated name is matched in order, and must be as
frequent on both sides. Where either has no names, positions decide, and the sizes must agree.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from mpinmf.arrays import Array, transposed
from mpinmf.errors import InputError
from mpinmf.io.canonical import canonical_csr
from mpinmf.io.dataset import Dataset
from mpinmf.io.unread import Unread


class NeedsEntriesError(Exception):
    """A matrix that is yet to be read would have to be rearranged."""


class Axis(NamedTuple):
    """The rows or the columns that a matrix is to have."""

    size: int | None
    """None for any number."""
    names: list[str] | None = None
    as_read: list[str] | None = None
    """The names before the axis was itself rearranged. A matrix without names is in that order."""


class _Match(NamedTuple):
    """How one axis of a matrix becomes an `Axis`."""

    order: Array | None = None
    """Where each wanted name is, or one past the end. None leaves the axis as it is."""
    by_name: bool = False
    absent: Sequence[str] = ()
    extra: Sequence[str] = ()


def aligned(
    given: Dataset, rows: Axis, columns: Axis, *, may_guess: bool = True
) -> tuple[Dataset, list[str]]:
    """`given` with those rows and columns, and notes on what that took. Raises InputError.

    It is transposed where only that fits, or where that matches more names. Without `may_guess`, only names
    can speak for a transposition. The messages and notes speak of "it", for the caller to say what that is.
    """
    axes, shape = (rows, columns), given.matrix.shape
    fits: dict[bool, list[_Match]] = {}
    refusals: dict[bool, str] = {}
    for flip in (False, True):
        try:
            fits[flip] = _matches(given, axes, flip)
        except InputError as error:
            # The error itself would keep every caller's variables in a cycle, through its traceback.
            refusals[flip] = str(error)
    has_the_sizes = all(axis.size in (None, size) for axis, size in zip(axes, shape, strict=True))
    # Where the sizes fit and the names do not, a transposition would only hide the names.
    if (has_the_sizes or not may_guess) and not any(match.by_name for match in fits.get(True, ())):
        fits.pop(True, None)
    if not fits:
        flip = True in refusals and _shared(given, axes, True) > _shared(given, axes, False)
        raise InputError(refusals[flip])
    flip = max(fits, key=lambda flip: _merit(fits[flip]))
    given, notes = (flipped(given), ["it was transposed to fit"]) if flip else (given, [])
    for side, (match, axis) in enumerate(zip(fits[flip], axes, strict=True)):
        given, kind = _rearranged(given, side, match, axis), ("rows", "columns")[side]
        notes += [f"its {kind} were matched by name"] * (match.order is not None)
        notes += _remarks(match, kind, "the matrix")
    return given, notes


def match_columns(dataset: Dataset, names: Sequence[str] | None) -> tuple[Dataset, list[str]]:
    """New rows with the columns `names` of a result, and notes on what that took."""
    own = dataset.column_names
    if names is None or own is None:
        return dataset, ["the input has no column names, so columns are taken by position"] * bool(names)
    try:
        match = _by_name(own, list(names), issparse(dataset.matrix), "columns", "the result")
    except InputError as error:
        raise InputError(f"the input {error} See --column-names and --transpose.") from None
    if match.order is None:
        return dataset, []
    notes = ["columns were matched to the result's by name", *_remarks(match, "columns", "the result")]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        notes.append(f"columns with repeated names, and matched in order: {_some(repeated)}")
    return _rearranged(dataset, 1, match, Axis(len(names), list(names))), notes


def flipped(dataset: Dataset) -> Dataset:
    """The transpose, with its names."""
    matrix = transposed(dataset.matrix) if issparse(dataset.matrix) else dataset.matrix.T
    return Dataset(matrix, dataset.column_names, dataset.row_names)


def _sides(given: Dataset, flip: bool) -> list[tuple[int, list[str] | None]]:
    sides = list(zip(given.matrix.shape, (given.row_names, given.column_names), strict=True))
    return sides[::-1] if flip else sides


def _matches(given: Dataset, axes: tuple[Axis, Axis], flip: bool) -> list[_Match]:
    found = []
    for (size, names), axis, kind in zip(_sides(given, flip), axes, ("rows", "columns"), strict=True):
        own = axis.as_read if names is None and len(axis.as_read or ()) == size else names
        if own is not None and axis.names is not None:
            try:
                match = _by_name(own, axis.names, issparse(given.matrix), kind, "the matrix")
            except InputError as error:
                raise InputError(f"it {error}") from None
            found.append(match._replace(by_name=names is not None))
        elif axis.size in (None, size):
            found.append(_Match())
        else:
            wanted = (
                "{} x {}".format(*(axis.size for axis in axes)) if axes[0].size else f"{axis.size} columns"
            )
            raise InputError("it is {} x {}, but this problem needs {}.".format(*given.matrix.shape, wanted))
    return found


def _shared(given: Dataset, axes: tuple[Axis, Axis], flip: bool) -> int:
    """How many names agree, which tells what the user meant when nothing fits."""
    pairs = zip(_sides(given, flip), axes, strict=True)
    return sum(len(set(names or ()).intersection(axis.names or ())) for (_, names), axis in pairs)


def _merit(matches: list[_Match]) -> tuple[int, bool]:
    """Rows and columns may both be named by numbers, and then share many of their names."""
    return sum(match.by_name for match in matches), not any(match.extra for match in matches)


def _by_name(own: list[str], names: list[str], is_sparse: bool, kind: str, whose: str) -> _Match:
    """A refusal lacks its subject."""
    if list(own) == list(names):
        return _Match(by_name=True)
    wanted, held = Counter(names), Counter(own)
    if unequal := [name for name in wanted if held[name] not in (0, wanted[name])]:
        raise InputError(
            f"has {held[unequal[0]]} {kind} named {unequal[0]!r} and {whose} has {wanted[unequal[0]]}, "
            "so they cannot be matched. Give them distinct names."
        )
    absent, extra = [name for name in names if name not in held], [name for name in own if name not in wanted]
    if len(absent) == len(names) or (absent and not is_sparse):
        raise InputError(
            f"lacks {_some(absent)} of {whose}'s {len(names):,} {kind}; its own start with "
            f"{', '.join(own[:3])}. Add them, or leave its names out to go by position."
        )
    places: dict[str, list[int]] = {}
    for place in reversed(range(len(own))):
        places.setdefault(own[place], []).append(place)
    order = np.array([places[name].pop() if name in places else len(own) for name in names])
    return _Match(order, True, absent, extra)


def _rearranged(dataset: Dataset, side: int, match: _Match, axis: Axis) -> Dataset:
    if match.order is None:
        return dataset
    if isinstance(dataset.matrix, Unread):
        raise NeedsEntriesError
    if issparse(dataset.matrix):
        A = canonical_csr(dataset.matrix)
        # Absent names all take one more row or column, which is empty.
        parts = A.data, A.indices, np.append(A.indptr, A.indptr[-1])
        padded = csr_array(parts, shape=(A.shape[0] + 1, A.shape[1] + 1))
        matrix = padded[:-1][:, match.order] if side else padded[match.order][:, :-1]
        matrix.sort_indices()
    else:
        matrix = np.asanyarray(dataset.matrix).take(match.order, axis=side)
    names: dict[str, Any] = {("row_names", "column_names")[side]: axis.names}
    return replace(dataset, matrix=matrix, **names)


def _remarks(match: _Match, kind: str, whose: str) -> list[str]:
    remarks = {"absent, and taken as zero": match.absent, f"not in {whose}, and left out": match.extra}
    return [f"{kind} {remark}: {_some(some)}" for remark, some in remarks.items() if some]


def _some(names: Sequence[str]) -> str:
    return f"{len(names):,} ({', '.join(names[:3])}{', ...' * (len(names) > 3)})"
