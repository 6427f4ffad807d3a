"""What the text in a cell is: a number and in which convention, a missing value, or a name."""

import re
from collections.abc import Sequence

import numpy as np

from mpinmf.arrays import Array

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "None"})

_SPACES = " '\u00a0\u202f\u2019"
_NUMBERS = {
    mark: re.compile(
        rf"[-+\u2212]?(?:(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{_SPACES}][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)|true|false",
        re.IGNORECASE,
    )
    for mark, group in (".,", ",.")
}
_TO_PYTHON = {mark: str.maketrans(f"{mark}\u2212", ".-", group + _SPACES) for mark, group in (".,", ",.")}
_QUANTITY = re.compile(r"[-+(<>~=$€£¥ ]*[0-9][0-9.,' ]*[\s%$€£¥)*-]*")
_IDENTIFIER = re.compile(
    r"(?i:(?:.*[ _.-])?(?:ids?|index|idx|names?)|unnamed: \d+|\.\.\.1|#|no\.?|row\.?names|year|date|"
    r"(?:sample|gene|cell|user|item|doc|document|patient|subject|node|row|country|barcode|feature)(?:s|id)?)"
    r"|.*[a-z]I[dD]"
)


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _NUMBERS.values())


def is_text(cell: str) -> bool:
    """Amounts such as 5% or $3 do not count: they are refused, where text would be taken for names."""
    is_plain = cell.replace(".", "", 1).isdecimal()
    return not (is_plain or cell in MISSING or _QUANTITY.fullmatch(cell) or is_number(cell))


def holds_numbers(cells: Sequence[str]) -> bool:
    return any(cells) and 2 * sum(map(is_text, cells)) <= sum(cell not in MISSING for cell in cells)


def is_whole(cell: str) -> bool:
    return cell.removeprefix("-").isdecimal() and cell.isascii() and len(cell) < 19


def is_plain_whole(cell: str) -> bool:
    """Whether nothing is lost by keeping it as a number. As numbers, 007 and 7 would be one id."""
    return is_whole(cell) and str(int(cell)) == cell


def as_ids(cells: list[str]) -> list[str]:
    """Without the `.0` that whole numbers get from a program that held them all as floats."""
    are_floats = all(cell in MISSING or (cell.endswith(".0") and is_whole(cell[:-2])) for cell in cells)
    return [cell.removesuffix(".0") for cell in cells] if are_floats else cells


def could_name(cells: list[str]) -> bool:
    return all(cell in MISSING or is_whole(cell) or is_text(cell) for cell in as_ids(cells))


def is_identifier(heading: str) -> bool:
    return _IDENTIFIER.fullmatch(heading) is not None


def is_counter(cells: Sequence[str]) -> bool:
    """Whether the cells count up from 0 or 1."""
    return any(all(cell == str(i) for i, cell in enumerate(cells, start)) for start in (0, 1))


def as_floats(cells: Sequence[str]) -> Array:
    """Rough values, before the decimal mark is settled. Text is NaN."""
    return np.array([to_number(cell, ".") or to_number(cell, ",") for cell in cells], float)


def direction(cells: Sequence[str]) -> int:
    """1 if the cells are rising numbers, -1 if falling ones, and else 0."""
    values = as_floats(cells)
    return int((values[1:] > values[:-1]).all()) or -int((values[1:] < values[:-1]).all())


def are_years(cells: Sequence[str]) -> bool:
    return all(is_whole(cell) and 1800 <= int(cell) <= 2100 for cell in cells) and bool(direction(cells))


def to_number(cell: str, decimal: str) -> float | None:
    """The value, or None if the cell is not a number with that decimal mark."""
    if not _NUMBERS[decimal].fullmatch(cell):
        return float("nan") if cell in MISSING else None
    return float({"true": "1", "false": "0"}.get(cell.lower()) or cell.translate(_TO_PYTHON[decimal]))


def decimal_marks(cell: str) -> list[str]:
    """Those with which a cell that has a point or a comma is a number."""
    return [mark for mark in ".," if _NUMBERS[mark].fullmatch(cell)] if "." in cell or "," in cell else []
