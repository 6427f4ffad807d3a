"""The shape of a process grid, and which of its rows and columns get which of a sparse matrix's."""

from heapq import heapreplace
from math import inf

import numpy as np

from mpinmf.arrays import Array
from mpinmf.parallel.comm import Communicator

Grid = tuple[int, int]

MOST_IMBALANCE = 1.05
"""How far the fullest rank may be above the mean before rows are moved."""
# A grid may leave one rank in so many idle, where the rank count has no good divisors.
_RANKS_PER_IDLE = 10
_HEAVY_PER_GROUP = 8


def traffic(m: int, n: int, grid: Grid) -> int:
    """The factor rows that all ranks send for one product with dense collectives."""
    return (grid[0] - 1) * n + (grid[1] - 1) * m


def choose_grid(m: int, n: int, ranks: int, work: float = inf) -> Grid:
    """The grid whose ranks each send and multiply least (Kannan, Ballard and Park, 2018).

    `work` is a product's time, as the factor rows that could be sent in it. Without it no rank is idle.
    """
    least = ranks - ranks // _RANKS_PER_IDLE if work < inf else ranks
    grids = [(rows, ranks // rows) for rows in range(ranks, 0, -1) if ranks // rows * rows >= least]
    return min(grids, key=lambda grid: (traffic(m, n, grid) + (work < inf and work)) / (grid[0] * grid[1]))


def partition(weights: Array, groups: int, seed: int) -> Array:
    """A group for each item, such that all have nearly equal numbers and weights: heaviest first, to and fro.

    Equal weights come in random order, so that no pattern in A lines up with the groups. The `seed` also says
    which group is served first, so that partitions of several ranges add up to an even one.
    """
    shuffled = np.random.default_rng(seed).permutation(len(weights))
    lap, place = np.divmod(np.arange(len(weights)), groups)
    owners = np.empty(len(weights), np.int32)
    by_weight = shuffled[np.argsort(-weights[shuffled], kind="stable")]
    owners[by_weight] = (np.where(lap % 2, groups - 1 - place, place) + seed) % groups
    return owners


def partition_together(comm: Communicator, weights: Array, groups: int) -> Array:
    """`partition` for `weights` that all ranks have, of which each takes a range. Communicates.

    The few heaviest come last, each to the group that is then lightest (Graham, 1969).
    """
    owners = np.zeros(len(weights), np.int32)
    if groups == 1:
        return owners
    count = min(_HEAVY_PER_GROUP * groups, len(weights) // _HEAVY_PER_GROUP)
    is_light = weights <= np.partition(weights, -count - 1)[-count - 1]
    light, heavy = np.flatnonzero(is_light), np.flatnonzero(~is_light)
    own = np.array_split(light, comm.size)[comm.rank]
    owners[light] = comm.allgatherv(partition(weights[own], groups, comm.size + comm.rank))
    loads = sorted(zip(np.bincount(owners, weights * is_light, groups).tolist(), range(groups), strict=True))
    for item in heavy[np.argsort(-weights[heavy], kind="stable")]:
        load, owners[item] = loads[0]
        heapreplace(loads, (load + int(weights[item]), loads[0][1]))
    return owners
