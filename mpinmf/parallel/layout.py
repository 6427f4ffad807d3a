"""Which rank of a 2D grid holds which block of A, and owns which rows of the factors."""

from dataclasses import dataclass

import numpy as np

from mpinmf.arrays import Array
from mpinmf.parallel.rows import even_bounds


def choose_grid(m: int, n: int, ranks: int) -> tuple[int, int]:
    """The grid rows and columns that move the fewest words per iteration (Kannan, Ballard and Park, 2018)."""
    grids = [(rows, ranks // rows) for rows in range(ranks, 0, -1) if ranks % rows == 0]
    return min(grids, key=lambda grid: (grid[0] - 1) * n + (grid[1] - 1) * m)


@dataclass(frozen=True)
class Partition:
    """One side of A, dealt into `groups` blocks, each of which is divided among `members` owners."""

    groups: int
    members: int
    order: Array
    """The indices, by group, then by member, then ascending."""
    bounds: Array

    @classmethod
    def consecutive(cls, count: int, groups: int, members: int) -> "Partition":
        return cls(groups, members, np.arange(count), even_bounds(count, groups * members))

    @classmethod
    def balanced(cls, weights: Array, groups: int, members: int, seed: int) -> "Partition":
        """Equal numbers of indices and nearly equal weights: heaviest first, to and fro over the owners.

        Equal weights come in random order, so that no pattern in A lines up with the deal.
        """
        shuffled = np.random.default_rng(seed).permutation(len(weights))
        by_weight = shuffled[np.argsort(-weights[shuffled], kind="stable")]
        lap, place = np.divmod(np.arange(len(weights)), groups)
        group = np.where(lap % 2, groups - 1 - place, place)
        owner = np.empty(len(weights), np.int64)
        owner[by_weight] = group * members + lap % members
        bounds = np.concatenate(([0], np.cumsum(np.bincount(owner, minlength=groups * members))))
        return cls(groups, members, np.argsort(owner, kind="stable"), bounds)

    def block(self, group: int) -> Array:
        return self.order[self.bounds[group * self.members] : self.bounds[(group + 1) * self.members]]

    def owned(self, group: int, member: int) -> Array:
        owner = group * self.members + member
        return self.order[self.bounds[owner] : self.bounds[owner + 1]]

    def offsets(self, group: int) -> Array:
        """Where each member's indices begin within the group's block, and where the last one's end."""
        bounds = self.bounds[group * self.members : (group + 1) * self.members + 1]
        return bounds - bounds[0]


@dataclass(frozen=True)
class Layout:
    """Rank i * pc + j holds block (i, j). It owns share j of W's block i, and share i of H's block j."""

    rows: Partition
    columns: Partition

    @classmethod
    def for_dense(cls, shape: tuple[int, int], grid: tuple[int, int]) -> "Layout":
        return cls(Partition.consecutive(shape[0], *grid), Partition.consecutive(shape[1], *grid[::-1]))

    @classmethod
    def for_sparse(cls, row_counts: Array, column_counts: Array, grid: tuple[int, int]) -> "Layout":
        """Balanced by the non-zeros in each row and column. A side that is not cut keeps its order."""
        rows, columns = (
            Partition.balanced(counts, groups, members, seed)
            if groups > 1
            else Partition.consecutive(len(counts), groups, members)
            for seed, (counts, (groups, members)) in enumerate(
                ((row_counts, grid), (column_counts, grid[::-1]))
            )
        )
        return cls(rows, columns)

    def place(self, rank: int) -> tuple[int, int]:
        return divmod(rank, self.columns.groups)
