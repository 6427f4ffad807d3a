"""A table's totals, summaries and footers."""

import re
from collections.abc import Collection

import numpy as np

from mpinmf.arrays import Array

_TOTAL = re.compile(r"(?:.*[ _.])?(?:totals?|sums?|all)(?:[ _.:].*)?", re.IGNORECASE)
_REMARK = re.compile(r"[*#©]|(?:source|note)s?\b|.*: |\S+ \S+ \S", re.IGNORECASE)
# HTSeq and STAR list the reads that they gave to no gene.
_UNASSIGNED = re.compile("__[a-zA-Z_]*[a-z]$|N_(?:unmapped|multimapping|noFeature|ambiguous)$")


def without_margins(
    numbers: Array, rows: list[str], columns: list[str], kept: tuple[Collection[str], ...], notes: list[str]
) -> tuple[slice, slice]:
    """The rows and columns that are data. Each that is not is noted. Those with `kept` names all stay."""
    while rows and _REMARK.match(rows[-1]) and np.isnan(numbers[len(rows) - 1]).all():
        notes.append(f"a footer skipped: {rows[-1][:60]}")
        rows, numbers = rows[:-1], numbers[:-1]
    sides = ("row", rows, kept[0], numbers), ("column", columns, kept[1], numbers.T)
    # pandas' margins may be means of the raw records, which the table cannot confirm.
    are_margins = all(names[1:] and names[-1] == "All" and "All" not in own for _, names, own, _ in sides)
    staying = []
    for kind, names, own, lines in sides:
        is_last = names and names[-1] not in own and (are_margins or _is_total(names[-1], lines[::-1]))
        is_first = names and names[0] not in own and not is_last and _is_total(names[0], lines)
        start, stop = int(bool(is_first)), len(lines) - bool(is_last)
        notes += [f"totals left out: {kind} {names[start - 1]}"] if is_first or is_last else []
        marked = [i for i, name in enumerate(names) if _UNASSIGNED.match(name) and name not in own]
        if 1 < len(marked) < min(7, stop) and marked in ([*range(len(marked))], [*range(marked[0], stop)]):
            start, stop = (start, marked[0]) if marked[0] else (len(marked), stop)
            notes.append(f"counts of unassigned reads left out: {kind} {', '.join(names[i] for i in marked)}")
        staying.append(slice(start, stop))
    return staying[0], staying[1]


def _is_total(name: str, lines: Array) -> bool:
    """Whether the first line is named as the sum of the others, and is, to the rounding of their digits."""
    if len(lines) < 3 or not _TOTAL.fullmatch(name):
        return False
    lines = np.nan_to_num(lines[:, np.isfinite(lines[0])].astype(np.float64))
    gaps, sizes, halves = abs(lines[1:].sum(axis=0) - lines[0]), abs(lines[0]), np.zeros(lines.shape)
    for decimals in range(6, -1, -1):
        halves[np.isclose(lines.round(decimals), lines, rtol=1e-7, atol=0)] = 0.5 * 10.0**-decimals
    # Many programs write six digits. Rounding alone would let any small count pass for a long sum.
    return bool(gaps.sum() < 0.01 * sizes.sum() and (gaps <= 1e-5 * sizes + halves.sum(axis=0)).all())
