"""The shape of a process grid, and which of its rows and columns get which of a sparse matrix's."""

from math import inf

import numpy as np

from mpinmf.arrays import Array

Grid = tuple[int, int]

# A grid may leave one rank in so many idle, where the rank count has no good divisors.
_RANKS_PER_IDLE = 10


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


def deal(weights: Array, groups: int, seed: int) -> Array:
    """A group for each item, such that all have nearly equal numbers and weights: heaviest first, to and fro.

    Equal weights come in random order, so that no pattern in A lines up with the deal. The `seed` also says
    which group is served first, so that deals of several ranges add up to an even one.
    """
    shuffled = np.random.default_rng(seed).permutation(len(weights))
    lap, place = np.divmod(np.arange(len(weights)), groups)
    dealt = np.empty(len(weights), np.int32)
    by_weight = shuffled[np.argsort(-weights[shuffled], kind="stable")]
    dealt[by_weight] = (np.where(lap % 2, groups - 1 - place, place) + seed) % groups
    return dealt
