"""Coarsening a graph that is spread over the ranks, in a way that does not depend on how it is spread.

It is the aggregation of algebraic multigrid: scattered seeds, which the other vertices join in synchronous
rounds. Every rank has all labels, and the edges of its own vertices only.
"""

from dataclasses import dataclass

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.dissection.graph import UNWEIGHTED, Graph
from mpinmf.kernels.coarsening import choose_seeds, join_strongest, renumber
from mpinmf.kernels.csr import Csr, as_csr, as_scipy, stack
from mpinmf.kernels.regroup import join_rows
from mpinmf.parallel.assemble import assemble_layers, transposed_pattern
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import even_bounds

_ROUNDS = 2
_SLACK = 3
"""How many times as many clusters as were wanted are few enough."""


@dataclass(frozen=True)
class Kind:
    """One kind of vertices, numbered from `base`, of which rank r has the edges from bounds[r] on.

    A matrix's graph has two kinds, each with neighbours of the other. A coarse graph has one.
    """

    graph: Graph
    bounds: Array
    base: int
    neighbour_base: int

    def own(self, comm: Communicator) -> slice:
        return slice(*(self.base + self.bounds[comm.rank : comm.rank + 2]).tolist())

    def share(self, comm: Communicator, label: Array) -> None:
        """Give every rank the labels that each has written for its own vertices. Communicates."""
        block = label[self.base : self.base + self.bounds[-1], None]
        comm.allgather_rows(label[self.own(comm), None].copy(), block, self.bounds)


def matrix_graph(comm: Communicator, local: Sparse, bounds: Array) -> list[Kind]:
    """The rows and then the columns of a matrix whose rows are spread by `bounds`. Communicates."""
    (m, n), matrix = (int(bounds[-1]), local.shape[1]), as_csr(local)
    column_bounds = np.minimum(-(-n // comm.size) * np.arange(comm.size + 1), n)
    columns = transposed_pattern(comm, matrix, bounds[comm.rank], column_bounds)
    return [
        Kind(Graph(*matrix[:2], UNWEIGHTED), bounds, 0, m),
        Kind(Graph(*columns, UNWEIGHTED), column_bounds, m, 0),
    ]


def coarsen(
    comm: Communicator, kinds: list[Kind], sizes: list[Array], wanted: int
) -> tuple[Csr, Array, list[Array]]:
    """On every rank, a graph of `wanted` clusters or a few times as many, and their sizes. Communicates.

    `sizes` are those of this rank's vertices of each kind. Also returns the clusters of those vertices.
    """
    target = max(1.0, comm.allreduce(np.array([sum(size.sum() for size in sizes)]))[0] / wanted)
    clusters: list[Array] = []
    while True:
        label, count = _aggregate(comm, kinds, sizes, target)
        own = [label[kind.own(comm)] for kind in kinds]
        clusters = [label[before] for before in clusters] or own
        size = comm.allreduce(np.bincount(np.concatenate(own), np.concatenate(sizes), count)).astype(np.int64)
        kinds = [_contract(comm, kinds, label, count)]
        sizes, graph = [size[kinds[0].own(comm)]], kinds[0].graph
        if count <= _SLACK * wanted or count > 0.9 * len(label):
            whole = as_scipy(comm.allgatherv((graph.offsets, graph.neighbours, graph.weights)), count)
            return as_csr(whole.sorted_indices()), size, clusters


def _aggregate(comm: Communicator, kinds: list[Kind], sizes: list[Array], target: float) -> tuple[Array, int]:
    """Each vertex's cluster, and how many there are."""
    label = np.empty(kinds[-1].base + kinds[-1].bounds[-1], np.int32)
    for kind, size in zip(kinds, sizes, strict=True):
        graph, own = kind.graph, kind.own(comm)
        label[own] = choose_seeds(
            graph.offsets, graph.neighbours, own.start, kind.neighbour_base, size, target
        )
        # Vertices with no edges would never merge, so consecutive ones are put in bins.
        alone = np.flatnonzero(graph.degrees == 0)
        ends = size[alone].cumsum()
        before = comm.allreduce(size[alone].sum() * (np.arange(comm.size) > comm.rank))[comm.rank]
        label[own][alone] = len(label) + (before + ends - size[alone]) // target
        if kind is not kinds[0] or len(kinds) == 1:
            kind.share(comm, label)
    for left in reversed(range(_ROUNDS)):
        for kind in kinds:
            graph, own = kind.graph, kind.own(comm)
            mine = label[own].copy()
            join_strongest(graph.offsets, graph.neighbours, graph.weights, label[kind.neighbour_base :], mine)
            label[own] = mine if left else np.where(mine < 0, np.arange(own.start, own.stop), mine)
            kind.share(comm, label)
    return label, renumber(label, np.zeros(label.max() + 1, np.int32))


def _contract(comm: Communicator, kinds: list[Kind], label: Array, count: int) -> Kind:
    numbers, bounds = np.arange(count, dtype=np.int32), even_bounds(count, comm.size)
    parts = [
        kind.graph.contract(label[kind.neighbour_base :], label[kind.own(comm)], count) for kind in kinds
    ]
    edges = stack([(part.offsets, part.neighbours, part.weights) for part in parts])
    if len(parts) > 1:
        edges = join_rows(edges, np.tile(numbers, len(parts)), count)
    first, last = bounds[comm.rank : comm.rank + 2]
    merged = Graph(*assemble_layers(comm, edges, bounds)).contract(numbers, numbers[first:last], count)
    return Kind(Graph(merged.offsets[first : last + 1], merged.neighbours, merged.weights), bounds, 0, 0)
