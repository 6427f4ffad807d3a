"""Nested dissection of a matrix that is spread by rows. The tree does not depend on the rank count.

The ranks coarsen a large matrix's graph together. Rank 0 bisects the coarse graph, and the bisections of each
further level are dealt out from rank 0 on. Majority votes then smooth the cuts on the whole graph, and rank 0
puts the tree together and broadcasts it.
"""

from dataclasses import replace

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.dissection.coarsen import Kind, coarsen, matrix_graph
from mpinmf.dissection.density import find_dense_lines, without_lines
from mpinmf.dissection.dissect import dissect, resolve_ordering
from mpinmf.dissection.graph import Graph
from mpinmf.dissection.partitioners import default_partitioner, require_partitioner
from mpinmf.dissection.separator import bisect_components
from mpinmf.dissection.sketch import sketch
from mpinmf.dissection.tree import Tree
from mpinmf.kernels.coarsening import induce_part, join_majority, labels_met
from mpinmf.kernels.csr import Csr, as_scipy
from mpinmf.parallel.assemble import assemble_layers
from mpinmf.parallel.budget import require_on_nodes
from mpinmf.parallel.comm import Communicator

LEAST_NONZEROS = 250_000
"""A smaller matrix is dissected on rank 0, vertex by vertex, in a few hundredths of a second."""
_MOST_DENSITY = 0.05
_LEAST_LINES_PER_LEAF = 64
_CLUSTERS_PER_LEAF, _LEAST_CLUSTERS = 12, 1024
_SMOOTHING_ROUNDS = 2
# The peak of a dissection, for each non-zero, row and column.
_GRAPH_BYTES = 40


def dissect_spread(
    comm: Communicator,
    local: Sparse,
    bounds: Array,
    *,
    height: int,
    max_leaves: int,
    ordering: str,
    partitioner: str | None,
) -> Tree:
    """`dissect`, on every rank, where rank r has the rows bounds[r]:bounds[r + 1]. Communicates."""
    (m, n), nonzeros = (int(bounds[-1]), local.shape[1]), sum(comm.allgather(local.nnz))
    ordering, leaves = resolve_ordering(ordering, m, n), min(2 ** min(height, 62), max_leaves)
    is_large = LEAST_NONZEROS <= nonzeros <= _MOST_DENSITY * m * n and m + n < 2**30
    is_shared = is_large and ordering != "alternating" and _LEAST_LINES_PER_LEAF * leaves <= min(m, n)
    need = _GRAPH_BYTES * (local.nnz if is_shared else (nonzeros + m + n) * comm.is_root)
    what = "dissecting the matrix" + ("" if is_shared else " on rank 0")
    require_on_nodes(comm, comm.on_this_node(), need, what, "Use more nodes, or --method global.")
    if not is_shared:
        A = comm.gatherv(local)
        asked = {"height": height, "max_leaves": max_leaves, "ordering": ordering, "partitioner": partitioner}
        return comm.broadcast(comm.on_root(lambda: dissect(A, **asked)))  # type: ignore[arg-type]

    partitioner = partitioner or comm.broadcast(default_partitioner() if comm.is_root else None)
    with comm.agreeing():
        if 2 * comm.rank < leaves:
            require_partitioner(partitioner)
    kinds, divided = matrix_graph(comm, local, bounds), int(ordering == "row")
    # No cut avoids a dense line, and its edges would hide the cuts that the rest of the graph has.
    dense = [lines.numbers for lines in find_dense_lines(comm, local, bounds[comm.rank])]
    rest = without_lines(local, bounds[comm.rank], *dense)
    sizes = [kind.graph.degrees * (side == divided) for side, kind in enumerate(kinds)]
    wanted = max(_CLUSTERS_PER_LEAF * leaves, _LEAST_CLUSTERS)
    graph, size, clusters = coarsen(
        comm, kinds if rest is local else matrix_graph(comm, rest, bounds), sizes, wanted
    )
    parent, leaf_of = _bisect_levels(comm, graph, size, height, leaves, partitioner)

    label, count = np.empty(m + n, np.int32), (len(parent) + 1) // 2
    for rounds in (_SMOOTHING_ROUNDS, 0):
        for kind, cluster in zip(kinds, clusters, strict=True):
            label[kind.own(comm)] = leaf_of[cluster]
        _smooth(comm, kinds[divided], kinds[1 - divided], label, count, rounds)
        front_nnz = comm.allreduce(np.bincount(label[kinds[divided].own(comm)], sizes[divided], count))
        # Smoothing is left out if it would empty a front.
        if front_nnz.all():
            break
    lists = [_members(comm, kind, label, count, side == divided) for side, kind in enumerate(kinds)]
    tree = comm.broadcast(
        Tree(m, n, ordering, partitioner, parent, *lists[0], *lists[1], front_nnz.astype(np.int64))
    )
    return replace(tree, sketch=sketch(comm, local, bounds[comm.rank], tree))


def _bisect_levels(
    comm: Communicator, graph: Csr, size: Array, height: int, most_leaves: int, partitioner: str
) -> tuple[Array, Array]:
    """The tree's parents, in postorder, and each cluster's leaf. A level's heaviest parts are split first."""
    part, place = np.zeros((2, len(size)), np.int32)
    first_child, level = [0], np.zeros(1, int)
    for _ in range(height):
        weights = np.bincount(part, size, len(first_child))
        level = level[np.argsort(-weights[level], kind="stable")][: most_leaves - (len(first_child) + 1) // 2]
        if not len(level):
            break
        side = np.zeros(len(size), np.int32)
        for node in level[comm.rank :: comm.size]:
            members = np.flatnonzero(part == node)
            side[members] = bisect_components(
                Graph(*induce_part(graph, members, part, place)), size[members], partitioner
            )
        side = comm.allreduce(side)
        second = np.bincount(part, size * side, len(first_child))[level]
        level = level[(second > 0) & (second < weights[level])]
        children = np.zeros(len(first_child), np.int32)
        children[level] = len(first_child) + 2 * np.arange(len(level))
        part = np.where(children[part] > 0, children[part] + side, part)
        level = np.arange(len(first_child), len(first_child) + 2 * len(level))
        first_child = np.maximum(first_child, children).tolist() + [0] * len(level)
    # Postorder is the reverse of a preorder that takes the right child first.
    nodes: list[int] = []
    parents, stack = [], [(0, -1)]
    while stack:
        node, above = stack.pop()
        if child := first_child[node]:
            stack += [(child, len(nodes)), (child + 1, len(nodes))]
        nodes.append(node)
        parents.append(above)
    parent = len(nodes) - 1 - np.array(parents[::-1], np.int32)
    parent[-1] = -1
    leaf, leaves = np.zeros(len(nodes), np.int32), [node for node in nodes[::-1] if not first_child[node]]
    leaf[leaves] = np.arange(len(leaves))
    return parent, leaf[part]


def _smooth(comm: Communicator, divided: Kind, shared: Kind, label: Array, count: int, rounds: int) -> None:
    """Let vertices follow most of their neighbours. All ranks get the `divided` kind's leaves."""
    divided.share(comm, label)
    for kind in (shared, divided) * rounds:
        graph, votes = kind.graph, np.zeros(count, np.int32)
        join_majority(
            graph.offsets, graph.neighbours, label[kind.neighbour_base :], label[kind.own(comm)], votes
        )
        kind.share(comm, label)


def _members(
    comm: Communicator, kind: Kind, label: Array, count: int, is_divided: bool
) -> tuple[Array, Array]:
    """On the root, the offsets and the sorted indices of the fronts' rows or columns."""
    graph = kind.graph
    if is_divided:
        leaves = label[kind.own(comm)][graph.degrees > 0]
        met = np.append(0, np.cumsum(graph.degrees > 0)), leaves, np.zeros(len(leaves), np.int8)
    else:
        met = labels_met(graph.offsets, graph.neighbours, label[kind.neighbour_base :], np.full(count, -1))
    by_leaf = as_scipy(met, count).tocsc()
    pieces = by_leaf.indptr.astype(np.int64), by_leaf.indices + np.int32(kind.bounds[comm.rank]), by_leaf.data
    offsets, indices, _ = assemble_layers(comm, pieces, np.array([0] + [count] * comm.size))
    return offsets, indices
