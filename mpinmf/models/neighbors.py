"""Distances between samples, and the sparse graph that links each to its nearest."""

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, DenseOrSparse, as_dense, row_squares, transposed
from mpinmf.errors import InputError
from mpinmf.job import Job
from mpinmf.models.similarity import all_samples, replace_problem
from mpinmf.parallel.rows import even_bounds
from mpinmf.timing import phase

BLOCK_ENTRIES = 1 << 20
# Beyond this many features a tree prunes too little to beat matrix products.
_MOST_FEATURES_FOR_A_TREE = 12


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


def use_neighbor_graph(job: Job) -> None:
    """Make the job's problem the graph: 1 between mutual neighbours, 1/2 between others. Communicates."""
    team, asked, m = job.team, job.options.neighbors, job.problem.shape[0]
    if job.options.symmetrize:
        raise InputError("--symmetrize is for a square similarity matrix; a neighbour graph is symmetric.")
    if isinstance(asked, int) and asked >= m:
        raise InputError(f"--neighbors must be less than the number of rows, which is {m}.")
    count = asked if isinstance(asked, int) else _usual_count(m)
    job.require_memory(80 * m * count, "the neighbour graph", "Use fewer --neighbors.")
    with phase("graph", whole=True):
        nearest = np.concatenate(team.allgather(_nearest(all_samples(job), count, team.rank, team.size)))
        links = csr_array((np.full(m * count, 0.5), nearest.ravel(), count * np.arange(m + 1)), (m, m))
        bounds = even_bounds(m, team.size)
        piece = csr_array(links + links.T)[bounds[team.rank] : bounds[team.rank + 1]].sorted_indices()
    replace_problem(job, piece, bounds, f"{count}-neighbour graph")


def _usual_count(m: int) -> int:
    """About log2(m) keeps a cluster connected, and 10 is safer, unless that would reach across the gaps."""
    return min(max(10, m.bit_length()), max(5, m // 20), m // 3 + 1, m - 1)


def _nearest(points: DenseOrSparse, count: int, rank: int, ranks: int) -> Array:
    """The neighbours of this rank's share of the points. Blocks are cut alike at any rank count."""
    m, n = points.shape
    found = [np.empty((0, count), np.int64)]
    if not count:
        return found[0]
    if n <= _MOST_FEATURES_FOR_A_TREE:
        from scipy.spatial import KDTree

        points, own = as_dense(points), np.arange(*even_bounds(m, ranks)[rank : rank + 2])
        near = KDTree(points).query(points[own], count + 1)[1]
        # Among duplicates, a point need not be its own first neighbour.
        return np.take_along_axis(near, np.argsort(near == own[:, None], axis=1, kind="stable")[:, :count], 1)
    samples = Samples(points, centred=True)
    for first in np.array_split(np.arange(0, m, samples.block_rows), ranks)[rank]:
        distances = samples.squared_distances(points[first : first + samples.block_rows])
        # The earlier of two equally distant points wins, where otherwise rounding would decide.
        distances *= np.linspace(1, 1 + 1e-7, m)
        np.fill_diagonal(distances[:, first:], np.inf)
        found.append(np.argpartition(distances, count - 1, axis=1)[:, :count].copy())
    return np.concatenate(found)
