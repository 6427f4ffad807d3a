"""Nested dissection of a sparse matrix into a tree of fronts (Sao and Kannan, section 3.1).

It works on the bipartite graph of rows and columns, because one dense row would make A^T A full. It runs
on one process and does not communicate.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.dissection.graph import Graph, bipartite_graph
from mpinmf.dissection.partitioners import default_partitioner, require_partitioner
from mpinmf.dissection.separator import choose_sides, find_dense
from mpinmf.dissection.sketch import sketch
from mpinmf.dissection.tree import Tree
from mpinmf.errors import InputError
from mpinmf.parallel.comm import Communicator

ORDERINGS = ("auto", "column", "row", "alternating")

_CLUSTERS_PER_LEAF = 8
_MIN_CLUSTERS = 128


@dataclass(eq=False)
class _Node:
    """A front: its rows and then its columns, as vertices of the whole matrix's graph."""

    vertices: Array
    n_rows: int
    nnz: int
    graph: Graph | None = None
    """The front's own graph, held only while the node waits to be split."""
    children: list["_Node"] = field(default_factory=list)


def dissect(
    A: Sparse, *, height: int, max_leaves: int | None, ordering: str, partitioner: str | None
) -> Tree:
    """Split the canonical CSR matrix A (m, n), which is left unchanged, into at most 2^height fronts.

    `column` divides the rows and shares the separator columns; `row` does the opposite; `alternating` is
    `column` at the root, `row` below it, and so on; `auto` is `row` for a wide matrix and else `column`.
    Sides are balanced by stored entries, whatever their values. When `max_leaves` cuts a level short, its
    heaviest fronts are split. A front stays a leaf if the best cut found separates nothing.
    """
    m, n = A.shape
    ordering = resolve_ordering(ordering, m, n)
    partitioner = default_partitioner() if partitioner is None else partitioner
    require_partitioner(partitioner)
    leaf_limit = min(2 ** min(height, 62), A.nnz if max_leaves is None else min(A.nnz, max_leaves))

    graph = bipartite_graph(A)
    vertices = np.flatnonzero(graph.degrees)
    root = _Node(vertices, int(np.searchsorted(vertices, m)), A.nnz)
    if leaf_limit > 1:
        if len(vertices) < m + n:
            graph = graph.subgraph(vertices)
        cluster = np.empty(m + n, dtype=np.int32)
        cluster[vertices] = label = _clusters(graph, root.n_rows, leaf_limit)
        # With a cluster's vertices side by side, every later pass finds its neighbours in the cache.
        key = label + (vertices >= m) * (label.max() + 1)
        order = np.argsort(key.astype(np.min_scalar_type(key.max())), kind="stable")
        root.vertices, root.graph = vertices[order], graph.subgraph(order)
        del graph
        _grow(root, cluster, height, leaf_limit, ordering, partitioner)
    tree = _flatten(root, m, n, ordering, partitioner)
    return replace(tree, sketch=sketch(Communicator(), A, 0, tree))


def resolve_ordering(ordering: str, m: int, n: int) -> str:
    if ordering not in ORDERINGS:
        raise InputError(f"unknown ordering {ordering!r}: choose from {', '.join(ORDERINGS)}")
    return ("row" if n > m else "column") if ordering == "auto" else ordering


def _clusters(graph: Graph, n_rows: int, n_leaves: int) -> Array:
    """Coarsen once for the whole tree, so that no bisection has to. A dense line is its own cluster."""
    count = max(_CLUSTERS_PER_LEAF * n_leaves, _MIN_CLUSTERS)
    lines = find_dense(graph, n_rows)
    if not lines.any():
        return graph.clusters(count)
    rest = np.flatnonzero(~lines)
    cluster = np.empty(graph.n_vertices, dtype=np.int32)
    cluster[rest] = graph.subgraph(rest).clusters(count)
    cluster[lines] = cluster[rest].max() + 1 + np.arange(np.count_nonzero(lines))
    return cluster


def _grow(root: _Node, cluster: Array, height: int, leaf_limit: int, ordering: str, partitioner: str) -> None:
    """Split the leaves level by level, heaviest first."""
    level, n_leaves = [root], 1
    for depth in range(height):
        divide_rows = ordering == "column" or (ordering == "alternating" and depth % 2 == 0)
        for node in sorted(level, key=lambda node: -node.nnz):
            _split(node, divide_rows, cluster, partitioner, last=depth == height - 1)
            n_leaves += bool(node.children)
            if n_leaves == leaf_limit:
                return
        level = [child for node in level for child in node.children]
        if not level:
            return


def _split(node: _Node, divide_rows: bool, cluster: Array, partitioner: str, *, last: bool) -> None:
    """Give the node two children, unless it will not split. Those of the `last` level get no graphs."""
    graph, node.graph = node.graph, None
    assert graph is not None
    if node.n_rows < 2 or graph.n_vertices - node.n_rows < 2:
        return
    shared = slice(node.n_rows, graph.n_vertices) if divide_rows else slice(0, node.n_rows)
    side = choose_sides(graph, shared, cluster[node.vertices], partitioner)
    if side is None:
        return
    on_second = graph.count_marked(side, shared)
    on_first = graph.degrees[shared] - on_second
    if not (on_first.any() and on_second.any()):
        return
    for which, entries in enumerate((on_first, on_second)):
        inside = side == which
        inside[shared] = entries > 0
        kept = np.flatnonzero(inside)
        n_rows = int(np.searchsorted(kept, node.n_rows))
        subgraph = None if last else graph.subgraph(kept)
        node.children.append(_Node(node.vertices[kept], n_rows, int(entries.sum()), subgraph))
    node.vertices = node.vertices[:0].copy()


def _flatten(root: _Node, m: int, n: int, ordering: str, partitioner: str) -> Tree:
    # Postorder is the reverse of a preorder that takes the right child first.
    nodes, stack = [], [root]
    while stack:
        nodes.append(stack.pop())
        stack += nodes[-1].children
    nodes.reverse()
    parent_of = {child: index for index, node in enumerate(nodes) for child in node.children}
    leaves = [node for node in nodes if not node.children]
    rows = [np.sort(leaf.vertices[: leaf.n_rows]) for leaf in leaves]
    columns = [np.sort(leaf.vertices[leaf.n_rows :]) - m for leaf in leaves]
    return Tree(
        n_rows=int(m),
        n_columns=int(n),
        ordering=ordering,
        partitioner=partitioner,
        parent=np.array([parent_of.get(node, -1) for node in nodes], dtype=np.int32),
        row_offsets=np.cumsum([0, *map(len, rows)], dtype=np.int64),
        row_indices=np.concatenate(rows, dtype=np.int32),
        column_offsets=np.cumsum([0, *map(len, columns)], dtype=np.int64),
        column_indices=np.concatenate(columns, dtype=np.int32),
        front_nnz=np.array([leaf.nnz for leaf in leaves], dtype=np.int64),
    )
