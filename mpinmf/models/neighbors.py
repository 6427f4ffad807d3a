"""Distances between samples, and the sparse graph that links each to its nearest."""

from hashlib import blake2b
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from mpinmf.arrays import Array, DenseOrSparse, Sparse, as_dense, row_squares, transposed
from mpinmf.data.job import Job
from mpinmf.data.problem import Problem
from mpinmf.errors import InputError, flag
from mpinmf.models.similarity import all_samples, made_from_samples
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import even_bounds
from mpinmf.runtime.timing import phase

BLOCK_ENTRIES = 1 << 20
# Beyond this many features a tree prunes too little to beat matrix products.
_MOST_FEATURES_FOR_A_TREE = 12
_LINKS_TO_COPIES = 4


class Samples:
    """Float64 points that others are compared with, a block at a time."""

    def __init__(self, points: DenseOrSparse, centred: bool) -> None:
        """Centring changes no distance, but keeps it from cancelling far from the origin."""
        self._origin = points.mean(axis=0) if centred and isinstance(points, np.ndarray) else None
        points = self._moved(points)
        self._columns, self._squares = transposed(points), row_squares(points)
        self.block_rows = max(16, BLOCK_ENTRIES // points.shape[0])

    def products(self, others: DenseOrSparse) -> Array:
        return as_dense(self._moved(others) @ self._columns)

    def squared_distances(self, others: DenseOrSparse) -> Array:
        distances = self.products(others)
        distances *= -2
        distances += self._squares
        distances += row_squares(self._moved(others))[:, None]
        return np.maximum(distances, 0, out=distances)

    def _moved(self, points: DenseOrSparse) -> DenseOrSparse:
        return points if self._origin is None else as_dense(points) - self._origin


def neighbor_graph(job: Job) -> tuple[Problem, Array]:
    """The problem of `neighbor_links`, and its numbers for the samples. Communicates."""
    comm, bounds = job.comm, even_bounds(job.problem.shape[0], job.comm.size)
    if job.options.symmetrize:
        raise InputError(
            f"{flag('symmetrize')} is for a square similarity matrix; a neighbour graph is symmetric."
        )
    links, kinds, count = neighbor_links(job)
    local = links[bounds[comm.rank] : bounds[comm.rank + 1]].sorted_indices()
    return made_from_samples(job, local, bounds, f"{count}-neighbour graph"), kinds


def neighbor_links(job: Job) -> tuple[Sparse, Array, int]:
    """The samples' whole graph: 1 between mutual neighbours, 1/2 between others. Communicates.

    Also returns a number for each sample, which only its copies share, and the count of neighbours.
    """
    comm, asked, m, k = job.comm, job.options.neighbors, job.problem.shape[0], job.options.k
    if isinstance(asked, int) and asked >= m:
        raise InputError(f"{flag('neighbors')} must be less than the number of rows, which is {m}.")
    count = asked if isinstance(asked, int) else _usual_count(m)
    job.require_memory(80 * m * count, "the neighbour graph", f"Use fewer {flag('neighbors')}.")
    with phase("graph", whole=True):
        # Copies would be each other's only neighbours, so the search is among distinct samples.
        points = all_samples(job)
        kinds = _kinds(points)
        firsts = np.unique(kinds, return_index=True)[1]
        count = min(asked, len(firsts) - 1) if isinstance(asked, int) else _count_among(len(firsts), m, k)
        links = _between_groups(comm, points if len(firsts) == m else points[firsts], kinds, count)
        links = links.maximum(_within_groups(kinds))
        # Tight clumps do the same, and leave far more pieces than there are clusters.
        found, pieces = connected_components(links, directed=False)
        if found >= 2 * k > 2:
            centres = averaging(pieces) @ points
            links = links + _between_groups(comm, centres, pieces, _count_among(found, m, k))
        return csr_array(links + links.T), kinds, count


def averaging(groups: Array) -> Sparse:
    """The matrix that takes the mean of each group's rows."""
    return csr_array((1 / np.bincount(groups)[groups], (groups, np.arange(len(groups)))))


def _kinds(points: DenseOrSparse) -> Array:
    """Numbers the distinct rows in the order in which they first appear."""
    if isinstance(points, np.ndarray):
        # The sum makes -0 into 0.
        rows = ((row + 0.0).tobytes() for row in points)
    else:
        spans = (slice(*ends) for ends in pairwise(points.indptr))
        rows = (points.indices[span].tobytes() + points.data[span].tobytes() for span in spans)
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault(blake2b(row, digest_size=16).digest(), len(seen)) for row in rows])


def _members(groups: Array) -> tuple[Array, Array, Array, Array]:
    """The samples group by group, where each group begins, its size, and each sample's place in its own."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    begins = np.cumsum(sizes) - sizes
    return order, begins, sizes, np.argsort(order) - begins[groups]


def _between_groups(comm: Communicator, centres: DenseOrSparse, groups: Array, count: int) -> Sparse:
    """Links from each group to its nearest, one for each member of the smaller. Communicates."""
    nearest = comm.allgatherv(_nearest(centres, count, comm.rank, comm.size))
    order, begins, sizes, places = _members(groups)
    # Each pair of groups turns its members by another amount, which spreads the links over them.
    targets = nearest[groups]
    turned = (places[:, None] + targets + groups[:, None]) % sizes[groups][:, None]
    sources, slots = np.nonzero(turned < sizes[targets])
    return _links(sources, order[begins[targets[sources, slots]] + turned[sources, slots]], len(groups))


def _within_groups(groups: Array) -> Sparse:
    """Links at random among the members of each group, which leave it no weak place to be cut at."""
    order, begins, sizes, places = _members(groups)
    sources = np.repeat(np.flatnonzero(sizes[groups] > 1), _LINKS_TO_COPIES)
    size = sizes[groups[sources]]
    strides = np.random.default_rng(0).integers(1, size)
    strides[::_LINKS_TO_COPIES] = 1
    return _links(sources, order[begins[groups[sources]] + (places[sources] + strides) % size], len(groups))


def _links(sources: Array, targets: Array, m: int) -> Sparse:
    return csr_array((np.ones(len(sources), bool), (sources, targets)), (m, m)) * 0.5


def _count_among(groups: int, m: int, k: int) -> int:
    """Groups of several samples may be so few that the usual count would reach beyond a cluster."""
    return min(_usual_count(groups), groups // (2 * k) if 2 * groups <= m else m)


def _usual_count(m: int) -> int:
    """About log2(m) keeps a cluster connected, and 10 is safer, unless that would reach across the gaps."""
    return min(max(10, m.bit_length()), max(5, m // 20), m // 3 + 1, m - 1)


def _nearest(points: DenseOrSparse, count: int, rank: int, ranks: int) -> Array:
    """The neighbours of this rank's share of the points. Blocks are cut alike at any rank count."""
    m, n = points.shape
    if not count:
        return np.empty((0 if rank else m, 0), np.int64)
    if n <= _MOST_FEATURES_FOR_A_TREE:
        from scipy.spatial import KDTree

        points, own = as_dense(points), np.arange(*even_bounds(m, ranks)[rank : rank + 2])
        near = KDTree(points).query(points[own], count + 1)[1]
        # Where distances underflow, a point need not be its own first neighbour.
        return np.take_along_axis(near, np.argsort(near == own[:, None], axis=1, kind="stable")[:, :count], 1)
    samples, found = Samples(points, centred=True), [np.empty((0, count), np.int64)]
    for first in np.array_split(np.arange(0, m, samples.block_rows), ranks)[rank]:
        distances = samples.squared_distances(points[first : first + samples.block_rows])
        # The earlier of two equally distant points wins, where otherwise rounding would decide.
        distances *= np.linspace(1, 1 + 1e-7, m)
        np.fill_diagonal(distances[:, first:], np.inf)
        found.append(np.argpartition(distances, count - 1, axis=1)[:, :count].copy())
    return np.concatenate(found)
