"""A table's totals, summaries and footers."""

import re
from collections.abc import Collection

import numpy as np

from mpinmf.arrays import Array

_TOTAL = re.compile(r"(?:.*[ _.])?(?:totals?|sums?|all)(?:[ _.:].*)?", re.IGNORECASE)
_FOOTER = re.compile(r"[*#©]|(?:source|note)s?\b|.*: ", re.IGNORECASE)
# HTSeq's and STAR's.
_SUMMARY = re.compile("__[a-z]|N_(?:unmapped|multimapping|noFeature|ambiguous)$")
_MOST_DECIMALS = 6


def without_margins(
    numbers: Array,
    rows: list[str] | None,
    columns: list[str],
    kept_rows: Collection[str],
    kept_columns: Collection[str],
    notes: list[str],
) -> tuple[slice, slice]:
    """The rows and columns that are data. Each that is not is noted."""
    bottom, rows = len(numbers), rows or []
    while rows and bottom and _FOOTER.match(rows[bottom - 1]) and np.isnan(numbers[bottom - 1]).all():
        bottom -= 1
        notes.append(f"a footer skipped: {rows[bottom][:60]}")
    rows, numbers = rows[:bottom], numbers[:bottom]
    sides = ("row", rows, kept_rows, numbers), ("column", columns, kept_columns, numbers.T)
    # pandas' margins may be means of the raw records, which the table cannot confirm.
    are_margins = all(names[1:] and names[-1] == "All" and "All" not in kept for _, names, kept, _ in sides)
    staying = []
    for kind, names, kept, lines in sides:
        start, stop = 0, len(lines)
        if names and names[-1] not in kept and (are_margins or _is_total(names[-1], lines[-1], lines[:-1])):
            stop -= 1
        elif names and names[0] not in kept and _is_total(names[0], lines[0], lines[1:]):
            start = 1
        if stop - start < len(lines):
            notes.append(f"totals left out: {kind} {names[start - 1]}")
        if marked := _summaries(names[:stop], lines[:stop], kept):
            start, stop = (start, marked.start) if marked.start else (marked.stop, stop)
            notes.append(f"counts of unassigned reads left out: {kind} {', '.join(names[i] for i in marked)}")
        staying.append(slice(start, stop))
    return staying[0], staying[1]


def _summaries(names: list[str], lines: Array, kept: Collection[str]) -> range:
    """The few lines at one end that alone have a counting program's mark, and far exceed a usual line."""
    if not any(map(_SUMMARY.match, names[:1] + names[-1:])):
        return range(0)
    marked = [i for i, name in enumerate(names) if _SUMMARY.match(name) and name not in kept]
    run, sums = range(min(marked, default=0), max(marked, default=-1) + 1), np.nansum(lines, axis=1)
    is_few = 0 < len(marked) == len(run) <= min(6, len(names) - 2)
    return run if is_few and sums[run].max() > 5 * np.median(np.delete(sums, run)) else range(0)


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
