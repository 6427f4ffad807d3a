"""One step of dissection: divide one kind of a bipartite graph's vertices, so that few of the other kind
touch both sides.

The partitioner bisects a graph of clusters, which is many times smaller than the front. Moves of single
vertices then smooth the cut, and count what matters here: shared vertices, not cut edges.
"""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.graph import shrink_separator
from mpinmf.multifrontal.graph import Graph, compact, sum_by
from mpinmf.multifrontal.partitioners import bisect

_HUB_FACTOR = 10
_FREE_SPLIT_SHARE = 2 / 3
"""The largest side that is accepted for the sake of an empty separator."""
_SIDE_SHARE = 0.55
"""The largest side that moves of single vertices may make."""
_FEWEST_CLUSTERS = 8
"""A front so light that it has fewer cannot be balanced with them, and is bisected vertex by vertex."""
_PASSES = 3
_PATIENCE = 50


def find_hubs(graph: Graph, n_first: int) -> Array:
    """(n,) bool: the dense rows and columns. The first `n_first` vertices are of one kind.

    No cut avoids a hub, and its edges would hide the cuts that the rest of the graph has.
    """
    n_edges = len(graph.neighbours) // 2
    counts = (n_first, graph.n_vertices - n_first)
    limits = [max(_HUB_FACTOR * n_edges / own, other**0.5) for own, other in (counts, counts[::-1])]
    return graph.degrees > np.repeat(limits, counts)


def choose_sides(graph: Graph, divided: range, cluster: Array, partitioner: str) -> Array:
    """(n,) int8: side 0 or 1 for the vertices `divided`, which are all those of one kind.

    The other entries mean nothing. `cluster` (n,) labels groups that the partitioner keeps together.
    """
    n = graph.n_vertices
    is_divided = np.zeros(n, dtype=bool)
    is_divided[divided.start : divided.stop] = True
    weight = graph.degrees * is_divided
    hubs = find_hubs(graph, divided.start or divided.stop)
    if not hubs.any():
        return _cut(graph, weight, cluster, partitioner)

    rest = np.flatnonzero(~hubs)
    side = np.zeros(n, dtype=np.int8)
    side[rest] = _cut(graph.subgraph(rest), weight[rest], cluster[rest], partitioner)
    # A hub goes where most of its neighbours' neighbours are.
    for voters in (~is_divided, hubs & is_divided):
        side[voters] = (2 * graph.count_marked(side, 0, n).astype(np.int64) > graph.degrees)[voters]
    return side


def _cut(graph: Graph, weight: Array, cluster: Array, partitioner: str) -> Array:
    """(n,) int8: sides for the vertices of positive weight."""
    label = compact(cluster)
    if label.max() < _FEWEST_CLUSTERS:
        label = np.arange(graph.n_vertices, dtype=np.int32)
    coarse_side = _bisect_components(graph.contract(label), sum_by(label, weight), partitioner)
    side = coarse_side.view(np.int8)[label]
    _smooth(graph, weight, side)
    return side


def _bisect_components(graph: Graph, weight: Array, partitioner: str) -> Array:
    """(n,) bool: deal out whole components, after cutting the heaviest in two if balance needs that."""
    piece = graph.components()
    if not piece.any():
        return bisect(graph, np.maximum(weight, 1), partitioner)
    piece_weight = sum_by(piece, weight)
    if piece_weight.max() > _FREE_SPLIT_SHARE * piece_weight.sum():
        inside = piece == piece_weight.argmax()
        heaviest = graph.contract(np.where(inside, np.cumsum(inside) - 1, -1).astype(np.int32))
        moved = bisect(heaviest, np.maximum(weight[inside], 1), partitioner)
        piece[np.flatnonzero(inside)[moved]] = len(piece_weight)
        piece_weight = sum_by(piece, weight)
    # With the two heaviest pieces at the ends of the line, a light one straddles its middle.
    line = np.roll(np.argsort(piece_weight, kind="stable"), 1)
    ends = np.cumsum(piece_weight[line])
    side = np.zeros(len(line), dtype=bool)
    side[line[np.abs(2 * ends[:-1] - ends[-1]).argmin() + 1 :]] = True
    return side[piece]


def _smooth(graph: Graph, weight: Array, side: Array) -> None:
    """Change `side` in place by moves that shrink the separator and keep the balance."""
    n = graph.n_vertices
    counts = np.empty((2, n), dtype=np.int32)
    counts[1] = graph.count_marked(side, 0, n)
    counts[0] = graph.degrees - counts[1]
    total, second = weight.sum(), weight @ side
    room = int(_SIDE_SHARE * total) - np.array([total - second, second])
    gain, moves = np.empty((2, n), dtype=np.int32)
    for _ in range(_PASSES):
        separator = np.flatnonzero((counts[0] > 0) & (counts[1] > 0) & (weight == 0))
        queue = np.empty((2, n + 2 * graph.degrees.max() + 1), dtype=np.int32)
        queue[:] = np.arange(queue.shape[1], dtype=np.int32)
        scratch = gain, np.zeros(n, dtype=np.int8), queue, moves
        patience = _PATIENCE + len(separator)
        gained = shrink_separator(
            graph.offsets, graph.neighbours, weight, separator, side, counts, room, patience, *scratch
        )
        if gained * 50 <= len(separator):
            break
