"""From the solved leaves of all ranks to one solution on the root."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from mpinmf.arrays import Array, Sparse
from mpinmf.data.job import Job
from mpinmf.solvers.loop import HISTORY
from mpinmf.solvers.solve import Solution

Entries = tuple[Array, Array, Array]


class SolvedLeaf(NamedTuple):
    """One rank's part of one leaf, with factors as (values, rows, components) in the whole problem."""

    leaf: int
    W: Entries
    H_t: Entries
    weights: Array
    squared_norm: float
    squared_error: float
    converged: bool
    history: Array


def join_leaves(job: Job, by_rank: list[list[SolvedLeaf]], firsts: Array, started: float) -> Solution:
    """Fronts are disjoint, and each component lies within one, so the errors add up. Communicates."""
    comm, k, dtype = job.comm, job.options.k, job.problem.dtype
    m, n = job.problem.shape if comm.is_root else (0, 0)
    parts = sorted((part for own in by_rank for part in own), key=lambda part: part.leaf)
    W = _from_entries([part.W for part in parts], (m, k), dtype)
    H_t = _from_entries([part.H_t for part in parts], (n, k), dtype)
    figures = None
    if comm.is_root:
        leaves = list({part.leaf: part for part in parts}.values())
        weights = np.zeros(k)
        for leaf in leaves:
            weights[firsts[leaf.leaf] : firsts[leaf.leaf] + len(leaf.weights)] = leaf.weights
        squared_norm = sum(leaf.squared_norm for leaf in leaves)
        squared_error = sum(leaf.squared_error for leaf in leaves)
        history = _joint_history(leaves, by_rank, squared_norm, started)
        history["seconds"] = history["seconds"].clip(max=job.monitor.seconds)
        figures = (weights, squared_norm, squared_error, all(leaf.converged for leaf in leaves), history)
    return Solution(W, H_t, np.arange(m), np.arange(n), *comm.broadcast(figures))


def _from_entries(parts: list[Entries], shape: tuple[int, int], dtype: np.dtype) -> Sparse:
    if not parts:
        return csr_array(shape, dtype=dtype)
    values, rows, components = map(np.concatenate, zip(*parts, strict=True))
    return coo_array((values, (rows, components)), shape).tocsr()


def _joint_history(
    leaves: list[SolvedLeaf], by_rank: list[list[SolvedLeaf]], squared_norm: float, started: float
) -> Array:
    """As if the leaves had iterated side by side, each staying at its last value once it has stopped."""
    history = np.zeros(max(len(leaf.history) for leaf in leaves), HISTORY)
    steps = np.arange(len(history))

    def column(leaf: SolvedLeaf, name: str, if_unsolved: float) -> Array:
        own = leaf.history[name]
        return own[np.minimum(steps, len(own) - 1)] if len(own) else np.full(len(steps), if_unsolved)

    shares = [leaf.squared_norm / (squared_norm or 1) for leaf in leaves]
    history["iteration"] = steps + 1
    history["objective"] = np.dot(shares, [column(leaf, "objective", 1) for leaf in leaves])
    history["relative_error"] = np.sqrt(
        np.dot(shares, [column(leaf, "relative_error", 1) ** 2 for leaf in leaves])
    )
    busy = [np.sum([column(part, "seconds", 0) for part in own], axis=0) for own in by_rank if own]
    history["seconds"] = started + np.max(busy, axis=0)
    return history
