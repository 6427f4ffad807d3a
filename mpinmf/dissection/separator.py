"""One step of dissection: divide one kind of a bipartite graph's vertices, so that few of the other kind
touch both sides.

The partitioner bisects a graph of clusters, which is many times smaller than the front. Moves of single
vertices then smooth the cut, and count what matters here: shared vertices, not cut edges.
"""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.dissection.density import are_dense
from mpinmf.dissection.graph import Graph, compact, sum_by
from mpinmf.dissection.partitioners import bisect
from mpinmf.kernels.graph import shrink_separator

_FREE_SPLIT_SHARE = 2 / 3
"""The largest side that is accepted for the sake of an empty separator."""
_SIDE_SHARE = 0.55
"""The largest side that moves of single vertices may make."""
_FEWEST_CLUSTERS = 6
"""A front so light that it has fewer cannot be balanced with them, and is bisected vertex by vertex."""
_PASSES = 3
_PATIENCE = 50
"""Fruitless moves that a pass tries, on top of one for each vertex of the separator."""
_WORTHWHILE = 0.02
"""The share of the separator that a pass must remove for another to follow."""


def find_dense(graph: Graph, n_first: int) -> Array:
    """(n,) bool: the dense rows and columns. The first `n_first` vertices are of one kind.

    No cut avoids a dense line, and its edges would hide the cuts that the rest of the graph has.
    """
    n_edges = len(graph.neighbours) // 2
    counts = (n_first, graph.n_vertices - n_first)
    kinds = zip(np.split(graph.degrees, [n_first]), counts, counts[::-1], strict=True)
    return np.concatenate([are_dense(degrees, n_edges / own, other) for degrees, own, other in kinds])


def choose_sides(graph: Graph, shared: slice, cluster: Array, partitioner: str) -> Array | None:
    """(n,) int8: side 0 or 1 for each vertex to be divided, and no meaning for the `shared` kind.

    `cluster` (n,) labels groups that the partitioner keeps together. Returns None when the best cut
    found separates nothing: dense lines apart, both sides touch every shared vertex.
    """
    n = graph.n_vertices
    is_divided = np.ones(n, dtype=bool)
    is_divided[shared] = False
    weight = graph.degrees * is_divided
    lines = find_dense(graph, shared.start or shared.stop)
    if not lines.any():
        return _cut(graph, shared, weight, cluster, partitioner)

    # Without its dense lines the graph crumbles, and no longer shows which parts belong together.
    local = graph.components()
    if _is_free_split(piece_weight := sum_by(local, weight)):
        return _pack(piece_weight)[local]
    rest = np.flatnonzero(~lines)
    rest_shared = slice(*np.searchsorted(rest, [shared.start, shared.stop]))
    rest_side = _cut(graph.subgraph(rest), rest_shared, weight[rest], cluster[rest], partitioner)
    if rest_side is None:
        return None
    side = np.zeros(n, dtype=np.int8)
    side[rest] = rest_side
    if (lines & is_divided).any():
        _place_dense(graph, shared, weight, np.flatnonzero(lines & is_divided), side)
    return side


def _place_dense(graph: Graph, shared: slice, weight: Array, lines: Array, side: Array) -> None:
    """Move each of the `lines` from side 0 to where most of its neighbours are, as far as balance allows."""
    side[shared] = graph.count_marked(side, shared) > graph.degrees[shared] // 2
    leaning = graph.count_marked(side, slice(0, graph.n_vertices))[lines] / graph.degrees[lines]
    line = lines[np.argsort(-leaning, kind="stable")]
    share_after = (weight @ side + np.cumsum(weight[line])) / weight.sum()
    fewest, most = np.searchsorted(share_after, [1 - _SIDE_SHARE, _SIDE_SHARE])
    side[line[: np.clip(np.count_nonzero(leaning > 0.5), fewest, most)]] = 1


def _cut(graph: Graph, shared: slice, weight: Array, cluster: Array, partitioner: str) -> Array | None:
    label = compact(cluster)
    if label.max() < _FEWEST_CLUSTERS:
        label = np.arange(graph.n_vertices, dtype=np.int32)
    side = bisect_components(graph.contract(label), sum_by(label, weight), partitioner)[label]
    n_separator = _smooth(graph, shared, weight, side)
    return None if 0 < n_separator == np.count_nonzero(graph.degrees[shared]) else side


def bisect_components(graph: Graph, weight: Array, partitioner: str) -> Array:
    """(n,) int8: share out whole components, after cutting the heaviest in two if balance needs that."""
    local = graph.components()
    if not local.any():
        return bisect(graph, np.maximum(weight, 1), partitioner).view(np.int8)
    piece_weight = sum_by(local, weight)
    if not _is_free_split(piece_weight):
        inside = local == piece_weight.argmax()
        heaviest = graph.contract(np.where(inside, np.cumsum(inside) - 1, -1).astype(np.int32))
        moved = bisect(heaviest, np.maximum(weight[inside], 1), partitioner)
        local[np.flatnonzero(inside)[moved]] = len(piece_weight)
        piece_weight = sum_by(local, weight)
    return _pack(piece_weight)[local]


def _is_free_split(piece_weight: Array) -> bool:
    return bool(piece_weight.max() <= _FREE_SPLIT_SHARE * piece_weight.sum())


def _pack(piece_weight: Array) -> Array:
    """int8 sides of about equal weight for two pieces or more."""
    # With the two heaviest pieces at the ends of the line, a light one straddles its middle.
    line = np.roll(np.argsort(piece_weight, kind="stable"), 1)
    ends = np.cumsum(piece_weight[line])
    side = np.zeros(len(line), dtype=np.int8)
    side[line[np.abs(2 * ends[:-1] - ends[-1]).argmin() + 1 :]] = 1
    return side


def _smooth(graph: Graph, shared: slice, weight: Array, side: Array) -> int:
    """Shrink the separator by moves that keep the balance, changing `side` in place; returns its size."""
    n = graph.n_vertices
    counts = np.empty((2, n), dtype=np.int32)
    counts[1, shared] = graph.count_marked(side, shared)
    counts[0, shared] = graph.degrees[shared] - counts[1, shared]
    total, second = weight.sum(), weight @ side
    room = int(_SIDE_SHARE * total) - np.array([total - second, second])
    gain, moves = np.empty((2, n), dtype=np.int32)
    for _ in range(_PASSES):
        separator = shared.start + np.flatnonzero(np.logical_and(*counts[:, shared]))
        queue = np.empty((2, n + 2 * graph.degrees.max() + 1), dtype=np.int32)
        queue[:] = np.arange(queue.shape[1], dtype=np.int32)
        scratch = gain, np.zeros(n, dtype=np.int8), queue, moves
        patience = _PATIENCE + len(separator)
        gained = shrink_separator(
            graph.offsets, graph.neighbours, weight, separator, side, counts, room, patience, *scratch
        )
        if gained <= _WORTHWHILE * len(separator):
            break
    return len(separator) - gained
