"""What the m x n numbers of a table say of its columns: which are a key, and which are annotation."""

import math
from typing import Literal

import numpy as np

from mpinmf.arrays import Array
from mpinmf.io.formats.tables.cells import is_counter

FEW = 3
"""The most columns that are one key, or one kind of annotation."""
_GRID, _SAMPLED_CELLS, _HEAD = "are a grid", 200_000, 5000
Finding = tuple[list[int], str, Literal["key", "annotation", "entries", "doubtful"]]
"""Columns that look like no data, what their numbers do, and the verdict. The last two are questions."""


def judge(numbers: Array, names: list[str], runs: Array) -> list[Finding]:
    """`names` are those of the rows, if any. `runs` counts the columns of text before each column."""
    (m, n), found = numbers.shape, _key(numbers, names)
    # Some instruments write the coordinates last.
    trailing = _key(numbers[:, ::-1], []) if not found and n > 3 else []
    found += [([n - 1 - j for j in key], what, "key") for key, what, _ in trailing if what == _GRID]
    if is_narrow := is_counter(names) and n <= 2 + FEW:
        if found and len(found[0][0]) == 2 and (n == 3 or found[0][1] != _GRID):
            return [(*found[0][:2], "entries")]
        if not found and are_entries(numbers[:_HEAD], is_bare=False):
            return [([0, 1], "are like pairs of ids", "entries")]
    rows = numbers[:: 1 + m // max(100, _SAMPLED_CELLS // n)].astype(float)
    rows[np.isinf(rows)] = np.nan
    squares = np.nansum(np.square(rows / (np.nanmax(abs(rows), initial=0) or 1)), axis=0)
    for rule in (
        lambda rest: _among_text(rows, squares, np.split(rest, np.flatnonzero(np.diff(runs[rest])) + 1)),
        lambda rest: _constant(numbers, rows, rest),
        lambda rest: _dominant(rows, squares, rest) or _lengths(rows, rest),
    ):
        rest = sorted(set(range(n)).difference(*(columns for columns, *_ in found)))
        found += rule(rest) if rest[1:] else []
    # After two columns of whole numbers and a value, the odd column may be the time of each entry.
    if is_narrow and found and found[0][2] == "doubtful" and found[0][0][0] > 1 and _are_whole(rows[:, :2]):
        return [(*found[0][:2], "entries")]
    return found


def _key(numbers: Array, names: list[str]) -> list[Finding]:
    """The leading columns whose values each repeat, but never together, perhaps with the rows' names.

    Unrelated columns would repeat together in a Poisson number of pairs of rows, as birthdays do.
    """
    m, leading = len(numbers), numbers[:, : min(FEW, numbers.shape[1] - 1)]
    repeating = [np.unique(names, return_inverse=True)[1]] if names and 2 * len(set(names)) <= m else []
    joint, chance, cells, is_sorted = np.zeros(m, np.int64), m * (m - 1) / 2, 1, False
    # Sorting all the rows is slow, and the first ones rule out most tables.
    if m > 10 * _HEAD and not repeating and 2 * len(np.unique(leading[:_HEAD], axis=0)) < _HEAD:
        return []
    for size, codes in enumerate(map(_levels, [*repeating, *leading.T]), 1):
        if len(counts := np.bincount(codes)) == m:
            break
        # Sparse data repeats only its zeros, and its columns may well avoid each other's.
        chance *= _pairs(np.sort(counts)[:-1]) / math.comb(m, 2) if len(counts) > 1 else 1
        is_sorted |= 1 < len(counts) == 1 + np.count_nonzero(np.diff(codes))
        _, joint, together = np.unique(joint * len(counts) + codes, return_inverse=True, return_counts=True)
        key, repeats, cells = list(range(size - len(repeating))), _pairs(together), cells * len(counts)
        is_no_accident = m >= 12 or (is_sorted and (m >= 9 or (numbers[:, key] > 9).any()))
        if not repeats and cells == m and is_no_accident:
            is_flat = len(key) == 2 < leading.shape[1] and not np.ptp(leading[:, 2])
            return [(key + [2] * is_flat, _GRID, "key")]
        # Chance would give this about once in a million tables, or once in a thousand.
        if size > 1 and chance >= 7 + 7 * repeats:
            return [(key, "repeat, but never together", "key" if chance >= 14 else "doubtful")]
        if not repeats:
            break
    return []


def _levels(values: Array) -> Array:
    """A number from 0 for each distinct value. A stage's measured positions scatter about even steps."""
    levels, codes = np.unique(values, return_inverse=True)
    if 2 * len(levels) < max(10, len(values)) or not np.isfinite(levels).all() or _are_whole(levels):
        return codes
    steps = np.diff(levels) / np.diff(levels).max()
    return np.cumsum([0, *(steps > 0.5)])[codes] if ((steps < 0.1) | (steps > 0.8)).all() else codes


def _pairs(counts: Array) -> int:
    return int(counts @ (counts - 1)) // 2


def are_entries(numbers: Array, *, is_bare: bool) -> bool:
    """Whether the first two of a few columns are more like ids than counts. A header asks more of them."""
    ids, values, m = numbers[:, :2], numbers[:, 2:3], len(numbers)
    if not np.isfinite(ids).all() or not _are_whole(ids):
        return False
    nodes, n_distinct = np.unique(ids), np.array([len(np.unique(side)) for side in ids.T])
    is_key, is_sorted = len(np.unique(ids, axis=0)) >= 0.98 * m, (np.diff(ids, axis=0) >= 0).all(axis=0)
    # Ids are drawn evenly from the first one on, which counts are not.
    low, middle, high = np.quantile(ids, [0.02, 0.5, 1], axis=0)
    is_even = (m >= 30) & (low < 0.1 * high) & (middle > 0.35 * high) & (high > 9)
    are_unlike = values.size > 0 and (not _are_whole(values) or 10 * np.median(values) < middle.max())
    if not is_bare or numbers.shape[1] > 3 or not values.all():
        is_grouped = m >= 12 and (is_sorted & (2 * n_distinct <= m) & (is_bare | (n_distinct > 1))).any()
        return is_key and bool(is_grouped or (is_even.any() and are_unlike))
    # A graph's nodes are numbered from the first on, or else far apart and yet used again.
    span = np.ptp(nodes)
    are_nodes = nodes[0] <= 1 if len(nodes) > 0.7 * span else len(nodes) <= min(m + 1, span / 4)
    is_listed = (m >= 5 and (is_sorted & (is_key | (n_distinct > 3))).any()) or is_even.all()
    return bool(is_listed or np.unique(values).size == 1 or (is_key and (are_nodes or are_unlike)))


def _among_text(rows: Array, squares: Array, runs: list[Array]) -> list[Finding]:
    """The data is the last run that is not far shorter than another. Numbers like it are data anywhere."""
    data = next(run for run in reversed(runs) if len(run) >= max(map(len, runs)) // FEW - 1)
    others = [j for run in runs if run is not data for j in run.tolist()]
    if not 0 < len(others) <= 3 * FEW:
        return []
    low, high, are_counts = squares[data].min() / 10, 10 * squares[data].max(), _are_whole(rows[:, data])
    unlike = [j for j in others if not low < squares[j] < high or are_counts > _are_whole(rows[:, j])]
    are_large = (squares[j] > 100 * np.median(squares[data]) and _is_like_ids(rows[:, j]) for j in others)
    # Lists of positions, such as 50;90, have come as NaN.
    is_firm = unlike == others and (any(are_large) or int(np.isnan(rows[:, others]).all(axis=0).sum()) > 1)
    # The interval's length may follow the last text.
    is_length = np.isin(rows[:, [data[0]]] - np.diff(rows[:, others]), (0, 1)).all(axis=0).any()
    others += data[:1].tolist() * bool(is_firm and len(data) > 1 and is_length)
    what = "lie among text, and are unlike the others"
    return [(others, what, "annotation" if is_firm else "doubtful")] * bool(is_firm or squares[unlike].any())


def _constant(numbers: Array, rows: Array, rest: list[int]) -> list[Finding]:
    """A column of a small count table may be constant by chance, but not where all the others vary freely."""
    is_constant = (rows == rows[0]).all(axis=0) & (rows[0] != 0)
    constant, varying = [j for j in rest if is_constant[j]], [j for j in rest if not is_constant[j]]
    if not 0 < len(constant) <= FEW or len(varying) < 2 or (numbers[:, constant] != rows[0, constant]).any():
        return []
    is_at_edge = not any(varying[0] < j < varying[-1] for j in constant)
    is_odd = is_at_edge and len(rows) >= 10 and (rows[1:, varying] != rows[:-1, varying]).mean() > 0.8
    is_large = len(rows) > 2 and not (abs(rows[:, varying]) >= rows[0, constant].min() / 10).any()
    return [(constant, "are constant", "annotation")] * bool(is_odd or is_large)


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
            return [(few, "are the ends of intervals", "annotation")]
        is_at_edge = all(j in rest[:FEW] or j > remaining[-1] for j in few)
        # A large sample rises with the others, and an id does not.
        is_sample = len(rows) >= 10 and _agreement(first, rows[:, remaining].sum(axis=1)) > 0.5
        if ratio > 1e4 or (is_at_edge and np.nanmedian(first) >= 500 and not is_sample):
            return [(few, "hold nearly all of the norm, and look like ids or positions", "doubtful")]
    return []


def _lengths(rows: Array, rest: list[int]) -> list[Finding]:
    """A length or an id before counts, perhaps with its twin. Unlike them, it is large in every row."""
    size = 1 + (len(rest) > 3 and _agreement(*rows[:, rest[:2]].T) > 0.9)
    first, counts = rows[:, rest[0]], np.nan_to_num(rows[:, rest[size : size + 6]])
    if len(rows) < 6 or counts.shape[1] < 2 or not (first > 0).all() or np.median(first) < 200:
        return []
    totals, floors = counts.sum(axis=1), np.quantile(counts, 0.1, axis=0) / (counts.mean(axis=0) + 1e-300)
    least = min(_agreement(column, totals - column) for column in counts.T)
    is_apart = least > 0.5 and _agreement(first, totals) < least - 0.3
    is_high = np.quantile(first, 0.1) / first.mean() > 2 * floors.max()
    is_length = is_high and (is_apart or (len(rows) >= 100 and not floors.any() and _is_like_ids(first, 0.3)))
    return [(rest[:size], "are large in every row, and unlike the others", "doubtful")] * bool(is_length)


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
