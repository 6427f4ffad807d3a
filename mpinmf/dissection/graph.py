"""Undirected graphs as plain arrays, and the linear-time operations that dissection needs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, Sparse
from mpinmf.errors import InputError
from mpinmf.kernels import graph as loops

UNWEIGHTED = np.empty(0, dtype=np.int32)
_GROWTH = 4
"""How much larger clusters may become in a round; growing in steps keeps them compact."""


@dataclass(frozen=True, eq=False)
class Graph:
    """Every edge is stored from both ends, and none is a loop.

    `offsets` is (n + 1,) int64. `neighbours` and `weights` are int32, one per stored edge; a fine graph
    saves memory by leaving `weights` empty, for ones.
    """

    offsets: Array
    neighbours: Array
    weights: Array

    @property
    def n_vertices(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def degrees(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    def subgraph(self, kept: Array) -> "Graph":
        """The unweighted graph on the vertices `kept`, numbered in that order."""
        renumber = np.full(self.n_vertices, -1, dtype=np.int32)
        renumber[kept] = np.arange(len(kept), dtype=np.int32)
        offsets = np.zeros(len(kept) + 1, dtype=np.int64)
        neighbours = np.empty(self.degrees[kept].sum() + 1, dtype=np.int32)
        loops.induce(self.offsets, self.neighbours, kept, renumber, offsets, neighbours)
        return Graph(offsets, neighbours[: offsets[-1]], UNWEIGHTED)

    def contract(self, label: Array, own: Array | None = None, count: int = 0) -> "Graph":
        """The weighted graph with one vertex per label. `label` is (n,) int32; -1 drops a vertex.

        If these are the edges of only some of a graph's vertices, `own` has their labels, of `count` in all.
        """
        own, count = (label, int(label.max()) + 1) if own is None else (own, count)
        offsets = np.zeros(count + 1, dtype=np.int64)
        neighbours, weights = np.empty((2, min(len(self.neighbours), count * count) + 1), dtype=np.int32)
        scratch = (
            np.full(count, -1, dtype=np.int32),
            np.empty_like(own),
            np.zeros(count + 1, dtype=np.int64),
        )
        loops.contract(
            self.offsets, self.neighbours, self.weights, own, label, *scratch, offsets, neighbours, weights
        )
        return Graph(offsets, neighbours[: offsets[-1]], weights[: offsets[-1]])

    def components(self) -> Array:
        """(n,) int32: the number of each vertex's connected component."""
        label = np.full(self.n_vertices, -1, dtype=np.int32)
        loops.label_components(self.offsets, self.neighbours, label, np.empty_like(label))
        return label

    def count_marked(self, marked: Array, vertices: slice) -> Array:
        """How many neighbours of each of a run of `vertices` have a 1 in `marked`, (n,) int8."""
        counts = np.empty(vertices.stop - vertices.start, dtype=np.int32)
        loops.count_marked(self.offsets[vertices.start :], self.neighbours, marked, counts)
        return counts

    def clusters(self, count: int) -> Array:
        """(n,) int32 labels of tightly knit clusters, none grown beyond 1/count of all degrees."""
        graph, size = self, self.degrees
        cluster = np.arange(self.n_vertices, dtype=np.int32)
        total = int(size.sum())
        largest = total // count
        limit = total // self.n_vertices + 1
        while limit < largest:
            limit = min(limit * _GROWTH, largest)
            label = np.arange(graph.n_vertices, dtype=np.int32)
            scratch = size.copy(), np.zeros_like(label)
            loops.agglomerate(graph.offsets, graph.neighbours, graph.weights, size, limit, label, *scratch)
            label = compact(label)
            cluster = label[cluster]
            if limit < largest:
                graph, size = graph.contract(label), sum_by(label, size)
        return cluster


def bipartite_graph(A: Sparse) -> Graph:
    """A vertex for each of the m rows and then each of the n columns; an edge for each stored entry."""
    m, n = A.shape
    if m + n > np.iinfo(np.int32).max:
        raise InputError(f"a {m} x {n} matrix is too large to dissect: use the method 'global'")
    by_column = csr_array((np.empty(A.nnz, dtype=np.int8), A.indices, A.indptr), shape=A.shape).tocsc()
    offsets = np.concatenate([A.indptr, by_column.indptr[1:].astype(np.int64) + A.nnz])
    neighbours = np.concatenate([A.indices[: A.nnz], by_column.indices], dtype=np.int32)
    neighbours[: A.nnz] += m
    return Graph(offsets, neighbours, UNWEIGHTED)


def compact(label: Array) -> Array:
    """The same groups in the same order, numbered 0, 1, 2, ... as int32."""
    used = np.zeros(label.max() + 1, dtype=bool)
    used[label] = True
    return (np.cumsum(used, dtype=np.int32) - 1)[label]


def sum_by(label: Array, values: Array) -> Array:
    """The int64 sum of the integer `values` under each label."""
    return np.bincount(label, values).astype(np.int64)
