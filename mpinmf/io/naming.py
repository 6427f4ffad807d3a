"""Names and labels that come from beside the matrix: a sequence, a side file or a vector of the source."""

import csv
import dataclasses
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from mpinmf.arrays import Array, as_dense
from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Dataset
from mpinmf.io.formats.tables.cells import is_counter, is_identifier, is_plain_whole, is_whole
from mpinmf.io.formats.text import as_names, open_text
from mpinmf.io.spreadsheet import unescaped

_HEADING = re.compile(r"(?i)x|v1|(?:label|class|cluster|group|term|word|symbol|type|category)(?:e?s)?")


def annotate(
    dataset: Dataset, given: dict[str, Any], contents: Contents, encoding: str | None, transposed: bool
) -> Dataset:
    """`dataset` with each of `row_names`, `column_names`, `labels` and `batch_key` that is in `given`."""
    source = dataset
    for field, value in given.items():
        # Labels may refer to the rows by the names just given, or by those in the source.
        attribute = "column_names" if field == "column_names" else "row_names"
        known = [names for each in (dataset, source) if (names := getattr(each, attribute))]
        m, n = dataset.matrix.shape
        count, other, side = (n, m, "columns") if field == "column_names" else (m, n, "rows")
        origin = os.fspath(value) if isinstance(value, str | os.PathLike) else None
        option = f"--{field.replace('_', '-')} {origin or ''}".rstrip()
        of_columns = contents.column_vectors if (field == "column_names") != transposed else {}
        own = dataclasses.replace(contents, vectors=contents.vectors | of_columns)
        kind = "labels" if field == "batch_key" else field
        try:
            values, remark = _values(value, kind, count, known, dataset, own, encoding)
        except InputError as error:
            raise InputError(f"{option}: {error}") from error
        except (OSError, EOFError, ValueError, csv.Error) as error:
            raise InputError(f"{option}: cannot be read ({error}).") from error
        if len(values) != count:
            hint = " If it has a header line, remove that." if len(values) == count + 1 else ""
            if len(values) - other in (0, 1):
                hint += " It would fit the other side. Names and labels apply after --transpose."
            raise InputError(f"{option} has {len(values):,} entries, but there are {count:,} {side}.{hint}")
        changes: dict[str, Any] = {
            "batches" if field == "batch_key" else field: (_as_labels if kind == "labels" else as_names)(
                values
            )
        }
        if origin:
            changes["description"] = f"{dataset.description}; {field.replace('_', ' ')} from {origin}{remark}"
        dataset = dataclasses.replace(dataset, **changes)
    return dataset


def _values(
    value: Any,
    field: str,
    count: int,
    known: list[list[str]],
    dataset: Dataset,
    contents: Contents,
    encoding: str | None,
) -> tuple[Any, str]:
    if not isinstance(value, str | os.PathLike):
        return _aligned(_flat(value, dataset.image_shape), value, known, field == "labels"), ""
    if isinstance(value, str) and value in contents.vectors:
        return _flat(contents.vectors[value], dataset.image_shape), ""
    path = Path(value)
    if path.suffix.lower() == ".npy":
        return _flat(np.load(path), dataset.image_shape), ""
    rows = [list(map(unescaped, row)) for row in _rows(path, encoding)]
    if matched := _matched(rows, known, field):
        return matched, " (matched by name)"
    remark = ""
    if len(rows) == count + 1 and _has_header(rows):
        rows, remark = rows[1:], " (below its header)"
    elif len(rows) > count and contents.numbered_columns:
        rows, remark = rows[:count], f" (the first {count:,} of {len(rows):,} lines)"
    if not rows or len(rows[0]) == 1:
        return [row[0] for row in rows], remark
    counted = is_counter([row[0] for row in rows])
    if field == "labels" and not counted and len(rows) == count:
        raise InputError("its first column neither names every row of the matrix nor counts the rows.")
    if field == "labels" and len(rows[0]) > 2 and len(rows) == count:
        raise _several_labels(rows[0][1:])
    keys = {row[0] for row in rows}
    if not counted and any(keys & set(names) and not keys >= set(names) for names in known):
        raise InputError("its first column holds some of the matrix's names, but not all.")
    return [row[1 if counted else 0] for row in rows], remark


def _flat(value: Any, image_shape: tuple[int, int] | None) -> Array:
    array = as_dense(value) if hasattr(value, "toarray") else np.asarray(value)
    if sum(side > 1 for side in array.shape) > 1 and array.shape != image_shape:
        raise InputError(f"expected a vector, but its shape is {array.shape}.")
    return array.ravel()


def _rows(path: Path, encoding: str | None) -> list[list[str]]:
    """The cells of each line. Names may hold commas and spaces, so a separator must split all lines alike."""
    with open_text(path, encoding) as file:
        # Some programs pad a file with zero bytes.
        lines = [line for line in file.read().rstrip("\0").split("\n") if line.strip("\t,; ")]
    for separator in "\t,;":
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator)]
        if len(rows) == len(lines) and len({len(row) for row in rows}) == 1 and len(rows[0]) > 1:
            width = max((j for row in rows for j, cell in enumerate(row, 1) if cell), default=1)
            return [row[:width] for row in rows]
    words = [line.split() for line in lines]
    if all(len(row) == 2 for row in words) and all(is_whole(row[0]) for row in words[1:] or words):
        return words
    names = (line.partition("\t")[0].strip() for line in lines)
    return [[next(csv.reader([name]))[0] if name[:1] == name[-1:] == '"' else name] for name in names]


def _has_header(rows: list[list[str]]) -> bool:
    first, rest = rows[0], rows[1:]
    above_numbers = not is_whole(first[-1]) and all(is_whole(row[-1]) for row in rest)
    # pandas heads an unnamed series with 0.
    above_names = first == ["0"] and not any(is_whole(row[0]) for row in rest)
    is_heading = any(is_identifier(cell) or _HEADING.fullmatch(cell) for cell in first)
    return is_heading or not first[0] or above_numbers or above_names


def _order(keys: list[str], known: list[list[str]]) -> list[int] | None:
    """Where each name of the matrix is among the keys, if these are distinct and hold them all."""
    places = {key: i for i, key in enumerate(keys)}
    for names in known:
        if len(places) == len(keys) and places.keys() >= set(names):
            return [places[name] for name in names]
    return None


def _aligned(values: Array, given: Any, known: list[list[str]], are_labels: bool) -> Array:
    """The values of a pandas Series or one-column DataFrame, in the order of the names in its index."""
    if not hasattr(given, "iloc") or len(given) != len(values) or (keys := as_names(given.index)) in known:
        return values
    if order := _order(keys, known):
        return values[order]
    if not is_counter(keys) and any(are_labels or set(keys) & set(names) for names in known):
        raise InputError(
            "its index repeats or lacks some of the matrix's names. To go by position, pass its .to_numpy()."
        )
    return values


def _matched(rows: list[list[str]], known: list[list[str]], field: str) -> list[str] | None:
    """The cell beside each of the matrix's names, if a column holds them all."""
    is_split = bool(rows) and len(rows[0]) == 1
    if is_split:
        rows = [row[0].split(maxsplit=1) for row in rows]
    if not rows or min(map(len, rows)) < 2:
        return None
    columns = [list(cells) for cells in zip(*rows, strict=True)]
    # pandas and R write their own row numbers first.
    is_index = not rows[0][0] or is_counter(columns[0]) or is_counter(columns[0][1:])
    for key in [0] if is_split else [*range(is_index, len(columns)), 0]:
        rest = [j for j in range(is_index, len(columns)) if j != key]
        if rest and (order := _order(columns[key], known)):
            if field == "labels" and len(rest) > 1:
                raise _several_labels([rows[0][j] for j in rest])
            return [columns[rest[0]][i] for i in order]
    return None


def _several_labels(cells: list[str]) -> InputError:
    return InputError(
        f"several columns could be the labels ({', '.join(cells[:6])}). Keep only one, "
        "alone or beside the matrix's row names."
    )


def _as_labels(values: Any) -> Array:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biu":
        return values.copy()
    names = as_names(values)
    if all(map(is_plain_whole, set(names))):
        return np.array(names, dtype=np.int64)
    return np.array(names)
