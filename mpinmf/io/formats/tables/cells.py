"""What the text in a cell is: a number and in which convention, a missing value, or a name."""

import itertools
import re
from collections.abc import Iterable, Sequence

from mpinmf.errors import InputError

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
_WHOLE = re.compile(r"-?[0-9]{1,18}")
_IDENTIFIER = re.compile(
    r"(?i:(?:.*[ _.])?(?:ids?|index|idx|names?)|unnamed: 0|\.\.\.1|#|no\.?|row\.?names|year|date|"
    r"(?:sample|gene|cell|user|item|doc|document|patient|subject|node|row|country|barcode|feature)(?:s|id)?)"
    r"|.*[a-z]I[dD]"
)
_UNIT = re.compile(
    r"\(.*\)|\[.*\]|°.*|[%‰$€£¥]|"
    r"(?i:pp[mbt]|counts?|percent|deg ?[cf]|days?|years?|usd|eur|tpm|cpm|a\.?u\.?)|"
    r"(?:[kMGdcmuµμnp]?(?:[gmsLlMNJWVK]|mol|Pa|Hz|Wh|cal|bar)|h|hr|min|ha|lb|ft|dB|mmHg|1(?=/))"
    r"(?:\^?[23]|[²³])?(?:[/·].+| \w+-\d)?"
)
# What statistics offices print in place of a value that is withheld or does not apply.
_WITHHELD = re.compile(r"[(\[](?:(?i:n\.?/?[ads]\.?|[xz])|[DSc])[)\]]")
_HEADING = re.compile(r"(?i:x|v1|(?:label|class|cluster|group|term|word|symbol|type|category)(?:e?s)?)")


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _NUMBERS.values())


def is_text(cell: str) -> bool:
    """Amounts such as 5% or $3 do not count: they are refused, where text would be taken for names."""
    is_plain = cell.replace(".", "", 1).isdecimal()
    return not (is_plain or cell in MISSING or _QUANTITY.fullmatch(cell) or is_number(cell))


def holds_numbers(cells: Sequence[str]) -> bool:
    if not any(map(is_text, cells)):
        return any(cells)
    filled = [cell for cell in cells if cell not in MISSING]
    return 2 * sum(map(is_text, filled)) <= len(filled)


def are_units(row: Sequence[str], numeric: Sequence[int]) -> bool:
    """Whether a row is one of units. Its cells at `numeric` lie above numbers. A named row is data."""
    cells = [row[j] for j in numeric if j < len(row)]
    words = [cell for cell in cells if cell not in MISSING and cell != "-"]
    names = (row[j].strip("#()[]:- ") for j in sorted(set(range(len(row))).difference(numeric)))
    name = next(filter(None, names), "")
    if (name or row[0].strip("#()[]: ")).lower() in ("unit", "units"):
        return any(map(is_text, words))
    if name or any(map(_WITHHELD.fullmatch, words)):
        return False
    if not words:
        return not row[0] and "-" in cells
    if 0 in numeric and row[0] in words and not _UNIT.fullmatch(row[0]):
        return False
    return all(map(is_text, words)) and 2 * sum(bool(_UNIT.fullmatch(word)) for word in words) > len(words)


def is_whole(cell: str) -> bool:
    return _WHOLE.fullmatch(cell) is not None


def is_plain_whole(cell: str) -> bool:
    """Whether nothing is lost by keeping it as a number. As numbers, 007 and 7 would be one id."""
    return is_whole(cell) and str(int(cell)) == cell


def as_ids(cells: list[str]) -> list[str]:
    """Without the `.0` that whole numbers get from a program that held them all as floats."""
    are_floats = all(cell in MISSING or (cell.endswith(".0") and is_whole(cell[:-2])) for cell in cells)
    return [cell.removesuffix(".0") for cell in cells] if are_floats else cells


def could_name(cells: list[str]) -> bool:
    """Whether each cell is text, a whole number or missing."""
    return all(cell in MISSING or is_whole(cell) or is_text(cell) for cell in as_ids(cells))


def is_identifier(heading: str) -> bool:
    """Whether a column's heading says that it identifies the rows."""
    return _IDENTIFIER.fullmatch(heading) is not None


def names_one(heading: str) -> bool:
    """A column headed `users` or `cells` may count them, where `user` identifies one."""
    is_plural = heading.lower().endswith("s") and not heading.lower().endswith(("ids", "names"))
    return is_identifier(heading) and not is_plural


def is_heading(cell: str) -> bool:
    """Whether the first line of a list is a word that heads such lists."""
    return is_identifier(cell) or _HEADING.fullmatch(cell) is not None


def is_counter(cells: Sequence[str]) -> bool:
    """Whether the cells count up from 0 or 1."""
    return any(all(cell == str(i) for i, cell in enumerate(cells, start)) for start in (0, 1))


def is_rising(cells: Sequence[str]) -> bool:
    try:
        return all(a < b for a, b in itertools.pairwise(float(cell.replace(",", ".")) for cell in cells))
    except ValueError:
        return False


def is_monotone(cells: list[str]) -> bool:
    return is_rising(cells) or is_rising(cells[::-1])


def as_floats(cells: list[str]) -> list[float]:
    """Rough values, before the decimal mark is settled."""
    values = (to_number(cell, ".") or to_number(cell, ",") for cell in cells if is_number(cell))
    return [value or 0.0 for value in values]


def are_years(cells: Sequence[str]) -> bool:
    in_range = all(is_whole(cell) and 1800 <= int(cell) <= 2100 for cell in cells)
    return in_range and (is_rising(cells) or is_rising(cells[::-1]))


def to_number(cell: str, decimal: str) -> float | None:
    """The value, NaN if it is missing, or None if the cell is not a number with that decimal mark."""
    if cell in MISSING:
        return float("nan")
    if not _NUMBERS[decimal].fullmatch(cell):
        return None
    return float({"true": "1", "false": "0"}.get(cell.lower()) or cell.translate(_TO_PYTHON[decimal]))


def proven_decimal(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first number that can be read in only one way."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
    return None


def settle_decimal(cells: Sequence[str]) -> str:
    """The decimal mark of all these cells. Raises InputError if they could have either."""
    if mark := proven_decimal(cells):
        return mark
    for cell in cells:
        if ("." in cell or "," in cell) and is_number(cell):
            raise InputError(
                f"{cell} could be {to_number(cell, '.'):g} or {to_number(cell, ','):g}, and no other number "
                "tells. Give the decimal mark with --decimal . or --decimal ,"
            )
    return "."
