"""What a table's own numbers say of its columns: which are a key, and which are annotation.

Columns are numbered here as in the m x n array of numbers. A heading is no evidence.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array

FEW = 3
"""The most columns that are one key, or one kind of annotation."""
GRID = "are a grid"
_SAMPLED_CELLS = 200_000


class Finding(NamedTuple):
    """Columns that look like no data. Firm evidence sets them aside, and any other is a question."""

    columns: list[int]
    what: str
    is_firm: bool


def find_key(numbers: Array, names: Sequence[str] | None) -> Finding | None:
    """The leading columns whose values each repeat, but never together, perhaps with the rows' names.

    Unrelated columns would repeat together in a Poisson number of pairs of rows, as birthdays do.
    """
    m, n = numbers.shape
    repeating = [np.array(names)] if names and 2 * len(set(names)) <= m else []
    joint, chance, cells, is_sorted = np.zeros(m, np.int64), m * (m - 1) / 2, 1, False
    for size, values in enumerate([*repeating, *numbers.T[: min(FEW, n - 1)]], 1):
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) == m:
            return None
        chance, cells = chance * _pairs(counts) / math.comb(m, 2), cells * len(counts)
        is_sorted |= 1 < len(counts) == 1 + np.count_nonzero(np.diff(codes))
        _, joint, together = np.unique(joint * len(counts) + codes, return_inverse=True, return_counts=True)
        key, repeats = list(range(size - len(repeating))), _pairs(together)
        if not repeats and cells == m and is_sorted and (m >= 9 or np.nanmax(abs(numbers[:, key])) > 9):
            return Finding(key, GRID, True)
        # Chance would give this about once in a million tables, or once in a thousand.
        if size > 1 and chance >= 7 + 7 * repeats:
            return Finding(key, "repeat, but never together", chance >= 14)
        if not repeats:
            return None
    return None


def _pairs(counts: Array) -> int:
    return int(counts @ (counts - 1)) // 2


def find_annotation(numbers: Array, runs: list[list[int]]) -> Iterator[Finding]:
    """Columns unlike the rest. Text divides the columns into `runs`. No column is found twice."""
    m, n = numbers.shape
    rows = np.nan_to_num(abs(numbers[:: 1 + m // max(100, _SAMPLED_CELLS // n)]).astype(float), posinf=0)
    rows /= rows.max() or 1
    squares = np.einsum("ij,ij->j", rows, rows)
    longest = max(map(len, runs))
    rest = next(run for run in reversed(runs) if len(run) >= min(longest, max(1, longest // FEW - 1)))
    others = [j for run in runs if run is not rest for j in run]
    usual = np.median(squares[rest])
    if len(others) <= 3 * FEW and any(
        not squares[j] or (squares[j] > 100 * usual and is_like_ids(numbers[:, j])) for j in others
    ):
        yield Finding(others, "lie among text, and are unlike the other numbers", True)
    else:
        rest = list(range(n))

    if m < 3 or len(rest) < 2:
        return
    is_constant = (rows == rows[0]).all(axis=0) & (squares > 0)
    constant = [j for j in rest if is_constant[j]]
    if 0 < len(constant) <= min(FEW, len(rest) - 2) and (numbers[:, constant] == numbers[0, constant]).all():
        varying = [j for j in rest if not is_constant[j]]
        # A column of a small count table may be constant by chance, but not where all the others vary freely.
        is_odd = m >= 10 and not any(varying[0] < j < varying[-1] for j in constant)
        is_odd = is_odd and (rows[1:, varying] != rows[:-1, varying]).mean() > 0.8
        if is_odd or rows[0, constant].min() > 10 * rows[:, varying].max():
            yield Finding(constant, "are constant", True)
            rest = varying

    largest = sorted(rest, key=lambda j: -squares[j])[: min(FEW, len(rest) - 1)] if len(rest) > 1 else []
    for few in (sorted(largest[:size]) for size in range(len(largest), 0, -1)):
        remaining = [j for j in rest if j not in few]
        ratio = squares[few].min() / (squares[remaining].sum() or math.inf)
        is_at_edge = all(j in rest[:FEW] or j > remaining[-1] for j in few)
        if ratio > (50 if is_at_edge else 1e4) and all(is_like_ids(numbers[:, j]) for j in few):
            gaps = rows[:, few[-1]] - rows[:, few[0]]
            if few == rest[:2] and ratio > 1e4 and gaps.min() > 0 and 10 * gaps.sum() < rows[:, few[0]].sum():
                yield Finding(few, "are the ends of intervals", True)
                return
            if ratio > 1e4 or not _follows(rows[:, few[0]], rows[:, remaining].sum(axis=1)):
                yield Finding(few, "hold nearly all of the norm, and look like ids or positions", False)
                return
    # A length or an id is there for every row, where counts are not.
    zeros = (rows[:, rest] == 0).mean(axis=0)
    is_odd = len(rows) >= 100 and len(rest) > 2 and zeros[0] == 0 and zeros[1:].min() > 0.05
    if is_odd and is_like_ids(numbers[:, rest[0]], distinct=0.3):
        yield Finding(rest[:1], "are never zero, where every other column often is", False)


def is_like_ids(column: Array, distinct: float = 0.8) -> bool:
    """Whether the numbers are whole and mostly different, or too long to be counts, or in order."""
    values = column[np.isfinite(column)]
    if len(values) < 3:
        return False
    if (values == np.rint(values)).all() and values.min() > 0:
        return np.median(values) >= 1e6 or len(np.unique(values[:1000])) >= distinct * min(len(values), 1000)
    return len(values) >= 8 and bool((np.diff(values) >= 0).all())


def _follows(column: Array, totals: Array) -> bool:
    """Whether a column rises with the others, as a large sample does and an id does not (Spearman)."""
    ranks = [values.argsort().argsort() for values in (column, totals)]
    return len(column) >= 10 and bool(np.corrcoef(ranks[0], ranks[1])[0, 1] > 0.5)
