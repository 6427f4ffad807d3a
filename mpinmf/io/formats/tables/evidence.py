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
_SAMPLED_CELLS, _HEAD = 200_000, 5000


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
    head = numbers[:_HEAD, : min(FEW, n - 1)]
    # Sorting all the rows is slow, and the first ones rule out most tables.
    if m > 10 * _HEAD and not names:
        is_measured = not _are_whole(head[:, 0]) and len(np.unique(head[:, 0])) == _HEAD
        if is_measured or 2 * len(np.unique(head, axis=0)) < _HEAD:
            return None
    repeating = [np.array(names)] if names and 2 * len(set(names)) <= m else []
    joint, chance, cells, is_sorted = np.zeros(m, np.int64), m * (m - 1) / 2, 1, False
    for size, values in enumerate([*repeating, *numbers.T[: min(FEW, n - 1)]], 1):
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) == m:
            return None
        # Sparse data repeats only its zeros, and its columns may well avoid each other's.
        chance *= _pairs(np.sort(counts)[:-1]) / math.comb(m, 2) if len(counts) > 1 else 1
        cells *= len(counts)
        is_sorted |= 1 < len(counts) == 1 + np.count_nonzero(np.diff(codes))
        _, joint, together = np.unique(joint * len(counts) + codes, return_inverse=True, return_counts=True)
        key, repeats = list(range(size - len(repeating))), _pairs(together)
        is_no_accident = m >= 12 or (is_sorted and (m >= 9 or (numbers[:, key] > 9).any()))
        if not repeats and cells == m and is_no_accident:
            return Finding(key, GRID, True)
        # Chance would give this about once in a million tables, or once in a thousand.
        if size > 1 and chance >= 7 + 7 * repeats:
            return Finding(key, "repeat, but never together", chance >= 14)
        if len(key) == size == 2 and 50 * repeats < m and _are_sparse_entries(numbers):
            return Finding(key, "are spread like ids, and hardly repeat together", False)
        if not repeats:
            return None
    return None


def trailing_grid(numbers: Array) -> Finding | None:
    """Some instruments write the coordinates last."""
    key, n = find_key(numbers[:, ::-1], None), numbers.shape[1]
    return (
        key._replace(columns=[n - 1 - j for j in key.columns]) if key and key.what == GRID and n > 3 else None
    )


def _pairs(counts: Array) -> int:
    return int(counts @ (counts - 1)) // 2


def _are_sparse_entries(numbers: Array) -> bool:
    """Ids are drawn evenly from the first one on, which counts are not, and the values are unlike them."""
    ids, values = numbers[:, :2], numbers[:, 2]
    if len(ids) < 30 or numbers.shape[1] > 2 + FEW or not _are_whole(ids):
        return False
    low, middle, high = np.quantile(ids, [0.02, 0.5, 1], axis=0)
    is_even = (low < 0.1 * high) & (middle > 0.35 * high)
    return bool(is_even.any() and (not _are_whole(values) or 10 * np.median(values) < middle.min()))


def find_annotation(numbers: Array, runs: list[list[int]]) -> Iterator[Finding]:
    """Columns unlike the rest. Text divides the columns into `runs`. No column is found twice."""
    m, n = numbers.shape
    rows = numbers[:: 1 + m // max(100, _SAMPLED_CELLS // n)].astype(float)
    rows[np.isinf(rows)] = np.nan
    squares = np.nansum(np.square(rows / (np.nanmax(abs(rows), initial=0) or 1)), axis=0)
    rest = list(range(n))
    for finding in _among_text(rows, squares, runs):
        yield finding
        rest = [j for j in rest if j not in finding.columns]
    if m >= 3 and (constant := _constant(numbers, rows, rest)):
        yield Finding(constant, "are constant", True)
        rest = [j for j in rest if j not in constant]
    if m >= 3 and len(rest) > 1:
        yield from _dominant(rows, squares, rest) or _odd_first(rows, rest)


def _among_text(rows: Array, squares: Array, runs: list[list[int]]) -> list[Finding]:
    """The data is the last run that is not far shorter than another. Numbers like it are data anywhere."""
    data = next(run for run in reversed(runs) if len(run) >= max(map(len, runs)) // FEW - 1)
    others = [j for run in runs if run is not data for j in run]
    if not 0 < len(others) <= 3 * FEW:
        return []
    low, high, are_counts = squares[data].min(), squares[data].max(), _are_whole(rows[:, data])
    unlike = [
        j
        for j in others
        if not low / 10 < squares[j] < 10 * high or (are_counts and not _are_whole(rows[:, j]))
    ]
    are_large = (squares[j] > 100 * np.median(squares[data]) and _is_like_ids(rows[:, j]) for j in others)
    # Lists of positions, such as 50;90, have come as NaN.
    is_firm = unlike == others and (any(are_large) or int(np.isnan(rows[:, others]).all(axis=0).sum()) > 1)
    # The interval's length may follow the last text.
    spans = rows[:, [data[0]]] - np.diff(rows[:, others])
    length = data[:1] * (len(data) > 1 and bool(np.isin(spans, (0, 1)).all(axis=0).any()))
    what = "lie among text, and are unlike the other numbers"
    return [Finding(others + length * is_firm, what, is_firm)] if squares[unlike].any() or is_firm else []


def _constant(numbers: Array, rows: Array, rest: list[int]) -> list[int]:
    """A column of a small count table may be constant by chance, but not where all the others vary freely."""
    is_constant = (rows == rows[0]).all(axis=0) & (rows[0] != 0)
    constant, varying = [j for j in rest if is_constant[j]], [j for j in rest if not is_constant[j]]
    if not 0 < len(constant) <= FEW or len(varying) < 2 or (numbers[:, constant] != rows[0, constant]).any():
        return []
    is_at_edge = not any(varying[0] < j < varying[-1] for j in constant)
    is_odd = is_at_edge and len(rows) >= 10 and (rows[1:, varying] != rows[:-1, varying]).mean() > 0.8
    return constant if is_odd or not (abs(rows[:, varying]) >= rows[0, constant].min() / 10).any() else []


def _dominant(rows: Array, squares: Array, rest: list[int]) -> list[Finding]:
    """A few columns like ids that each outweigh the rest fifty times at an edge, or far more elsewhere."""
    largest = sorted(rest, key=lambda j: -squares[j])[: min(FEW, len(rest) - 1)]
    for few in (sorted(largest[:size]) for size in range(len(largest), 0, -1)):
        remaining = [j for j in rest if j not in few]
        ratio = squares[few].min() / (squares[remaining].sum() or math.inf)
        if ratio <= 50 or not all(_is_like_ids(rows[:, j]) for j in few):
            continue
        first, gaps = rows[:, few[0]], rows[:, few[-1]] - rows[:, few[0]]
        if few == rest[:2] and ratio > 1e4 and gaps.min() > 0 and 10 * gaps.sum() < first.sum():
            return [Finding(few, "are the ends of intervals", True)]
        is_at_edge = all(j in rest[:FEW] or j > remaining[-1] for j in few)
        # A large sample rises with the others, and an id does not.
        is_sample = len(rows) >= 10 and _agreement(first, rows[:, remaining].sum(axis=1)) > 0.5
        if ratio > 1e4 or (is_at_edge and np.nanmedian(first) >= 500 and not is_sample):
            return [Finding(few, "hold nearly all of the norm, and look like ids or positions", False)]
    return []


def _odd_first(rows: Array, rest: list[int]) -> list[Finding]:
    """A length or an id before counts, which may outweigh it. Unlike them, it is large in every row."""
    first, counts = rows[:, rest[0]], rows[:, rest[1:6]]
    if len(rows) < 30 or len(rest) < 3 or not _is_like_ids(first, 0.3) or np.nanmedian(first) < 200:
        return []
    totals = counts.sum(axis=1)
    least = min(_agreement(column, totals - column) for column in counts.T)
    is_apart = (
        least > 0.5
        and _agreement(first, totals) < least - 0.3
        and np.nanmedian(first) > 2 * np.median(counts)
    )
    has_no_zeros = len(rows) >= 100 and (rows[:, rest[1:]] == 0).mean(axis=0).min() > 0.05
    return [Finding(rest[:1], "are large in every row, and unlike the others", False)] * bool(
        is_apart or has_no_zeros
    )


def _is_like_ids(column: Array, distinct: float = 0.8) -> bool:
    """Whether the numbers are whole and mostly different, or too long to be counts, or in order."""
    values = column[np.isfinite(column)][:1000]
    if len(values) >= 3 and _are_whole(values) and values.min() > 0:
        return np.median(values) >= 1e6 or len(np.unique(values)) >= distinct * len(values)
    return len(values) >= 8 and bool((np.diff(values) >= 0).all()) and values[0] < values[-1]


def _are_whole(values: Array) -> bool:
    return bool(((values == np.rint(values)) | np.isnan(values)).all())


def _agreement(first: Array, second: Array) -> float:
    """Spearman's correlation, with ties in the order of the rows."""
    ranks = np.argsort(np.argsort([first, second], kind="stable"))
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1])
