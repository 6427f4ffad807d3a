"""A table's rows and columns of totals."""

import re

import numpy as np

from mpinmf.arrays import Array
from mpinmf.io.dataset import Request

_TOTAL = re.compile(r"(?:.*[ _.])?(?:totals?|sums?|all)(?:[ _.:].*)?", re.IGNORECASE)
_MOST_DECIMALS = 6


def without_totals(
    numbers: Array, rows: list[str] | None, columns: list[str] | None, request: Request, notes: list[str]
) -> tuple[Array, slice]:
    """The numbers without a first or last row or column of totals, and the rows that stay.

    The name of a total is removed from its list, and noted.
    """
    sides = ("row", rows, request.kept_rows, numbers), ("column", columns, request.kept_columns, numbers.T)
    # pandas' margins may be means of the raw records, which the table cannot confirm.
    are_margins = all(
        names and len(names) > 1 and names[-1] == "All" and "All" not in kept for _, names, kept, _ in sides
    )
    staying = []
    for kind, names, kept, lines in sides:
        start, stop = 0, len(lines)
        if names and names[-1] not in kept and (are_margins or _is_total(names[-1], lines[-1], lines[:-1])):
            notes.append(f"totals left out: {kind} {names.pop()}")
            stop -= 1
        elif names and names[0] not in kept and _is_total(names[0], lines[0], lines[1:]):
            notes.append(f"totals left out: {kind} {names.pop(0)}")
            start = 1
        staying.append(slice(start, stop))
    return numbers[staying[0], staying[1]], staying[0]


def _is_total(name: str, line: Array, others: Array) -> bool:
    """Whether a line is named as the sum of the others, and is, to the rounding of their digits."""
    if len(others) < 2 or not _TOTAL.fullmatch(name):
        return False
    known = np.isfinite(line)
    gaps = abs(np.nansum(others, axis=0, dtype=np.float64) - line)[known]
    sizes = abs(line[known].astype(np.float64))
    # Rounding alone would let any small count pass for the sum of many others.
    if not sizes.any() or not gaps.sum() <= 0.01 * sizes.sum():
        return False
    # Many programs write six significant digits.
    gaps -= 1e-5 * sizes
    if (gaps <= 0).all():
        return True
    return bool((gaps <= (_rounding(line) + sum(map(_rounding, others)))[known]).all())


def _rounding(values: Array) -> Array:
    """Half a unit in the last decimal place of each."""
    values = np.nan_to_num(values.astype(np.float64))
    halves = np.zeros(len(values))
    for decimals in range(_MOST_DECIMALS, -1, -1):
        halves[np.isclose(values.round(decimals), values, rtol=1e-7, atol=0)] = 0.5 * 10.0**-decimals
    return halves
