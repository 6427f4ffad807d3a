"""What each rank would hold and send at any rank count, counted with the plans that a real run makes."""

from dataclasses import dataclass, replace
from math import ceil, log2
from typing import NamedTuple

import numpy as np

from mpinmf import Result
from mpinmf.arrays import Array, Sparse
from mpinmf.methods.multifrontal.allocate import equal_shares
from mpinmf.methods.multifrontal.costs import LOOP_SECONDS, dense_iteration
from mpinmf.methods.multifrontal.leaves import LEAST_SHARE_SECONDS
from mpinmf.methods.multifrontal.refine import refinement_orders
from mpinmf.parallel.layout import Layout, Partition, choose_grid
from mpinmf.parallel.schedule import schedule
from mpinmf.parallel.split import Splitter

# A sparse row travels as a value and an index for each entry, and one offset.
_ENTRY_BYTES, _ROW_BYTES = 12, 8
_GRAM_ENTRY_BYTES = 16
_COPY_SECONDS = 1e-9


class Traffic(NamedTuple):
    """What a rank sends in one iteration."""

    mean_bytes: float
    most_bytes: float
    messages: float


@dataclass(frozen=True)
class Fronts:
    """A multifrontal run: figures for each leaf, and then for each rank in refinement."""

    leaf_entries: Array
    leaf_costs: Array
    entries: Array
    halo_bytes: Array
    neighbours: Array
    gram_entries: Array


@dataclass(frozen=True)
class Counts:
    ranks: int
    shape: tuple[int, int]
    entries: float
    fullest_block: float
    """The most entries that a rank of the 2D grid holds."""
    fronts: Fronts | None

    def grown(self, ranks: int, shape: tuple[int, int]) -> "Counts":
        """A weak-scaling input that is too large to make: each rank's own part is taken to stay as it is."""
        factor, fronts = ranks / self.ranks, self.fronts
        if fronts:
            fronts = replace(
                fronts, leaf_entries=fronts.leaf_entries * factor, leaf_costs=fronts.leaf_costs * factor
            )
        return replace(self, ranks=ranks, shape=shape, entries=self.entries * factor, fronts=fronts)

    def loads(self, k: int) -> dict[str, float]:
        """For each phase that computes, what the time of its busiest rank is taken to grow with."""
        (m, n), (down, across) = self.shape, choose_grid(*self.shape, self.ranks)
        block = 2 * self.fullest_block + m / down + n / across
        loads = dict.fromkeys(("product", "transpose", "move", "finish"), block)
        owned = ceil(m / self.ranks) + ceil(n / self.ranks)
        loads |= dict.fromkeys(("start", "update", "gram"), owned)
        if self.fronts:
            loads |= dict.fromkeys(("dissect", "broadcast"), self.entries)
            loads["allocate"] = _busiest(self.fronts.leaf_entries, self.ranks, np.inf)
            loads["leaves"] = _busiest(LOOP_SECONDS + self.fronts.leaf_costs, self.ranks, LEAST_SHARE_SECONDS)
            loads["refine"] = self.fronts.entries.max()
        else:
            # The interpreter's time stays, while copies of the factors shrink.
            loads["other"] = LOOP_SECONDS + _COPY_SECONDS * k * owned
        return loads

    def on_grid(self, k: int, itemsize: int) -> Traffic:
        """An allgather and a reduce-scatter along each axis, and two Gram matrices summed over all ranks."""
        (m, n), ranks = self.shape, self.ranks
        down, across = choose_grid(m, n, ranks)
        factors = 2 * k * itemsize * ((down - 1) * n + (across - 1) * m) / ranks
        sent = factors + 4 * 8 * (k * k + k + 1) * (ranks - 1) / ranks
        return Traffic(sent, sent, 2 * (down - 1 + across - 1) + 4 * ceil(log2(ranks)))

    def along_tree(self) -> Traffic:
        """Two exchanges with the neighbours, two allgathers of sparse Gram matrices, and one small sum."""
        assert self.fronts
        grams = _GRAM_ENTRY_BYTES * self.fronts.gram_entries.mean() * (self.ranks - 1)
        messages = 2 * int(self.fronts.neighbours.max()) + 5 * ceil(log2(self.ranks))
        return Traffic(self.fronts.halo_bytes.mean() + grams, self.fronts.halo_bytes.max() + grams, messages)


def count(shape: tuple[int, int], A: Sparse | None, result: Result | None, ranks: int) -> Counts:
    """`A` is None for a dense matrix on the grid, and `result` is that of a multifrontal run."""
    grid = choose_grid(*shape, ranks)
    if A is None:
        fullest = ceil(shape[0] / grid[0]) * ceil(shape[1] / grid[1])
        return Counts(ranks, shape, shape[0] * shape[1], fullest, None)
    heights = np.diff(A.indptr)
    layout = Layout.for_sparse(heights, np.bincount(A.indices, minlength=shape[1]), grid)
    holders = np.repeat(_groups(layout.rows) * grid[1], heights) + _groups(layout.columns)[A.indices]
    fullest = int(np.bincount(holders, minlength=1).max())
    return Counts(ranks, shape, A.nnz, fullest, None if result is None else _count_fronts(A, result, ranks))


def _groups(partition: Partition) -> Array:
    groups = np.empty(len(partition.order), np.int32)
    for group in range(partition.groups):
        groups[partition.block(group)] = group
    return groups


def _busiest(costs: Array, ranks: int, least_share: float) -> float:
    loads = np.zeros(ranks)
    for cost, own in zip(costs, schedule(costs, ranks, least_share), strict=True):
        loads[own] += cost / len(own)
    return loads.max()


def _count_fronts(A: Sparse, result: Result, ranks: int) -> Fronts:
    """Every iteration is counted with the final factors, and every leaf with an equal share of k."""
    tree, W, H_t = result.tree, result.W_sparse, result.H_sparse.T.tocsr()
    assert tree
    orders = refinement_orders(tree, W, H_t)
    if tree.ordering == "row":
        A, W, H_t, orders = A.T.tocsr(), H_t, W, orders[::-1]
    splitter, by_rank = Splitter(A, *orders, ranks), []
    for rank in range(ranks):
        block, rows, columns, _, wanted = splitter.share(rank)
        ghosts = np.concatenate([columns[:0], *wanted.values()])
        travelling = H_t[ghosts].nnz + (block[:, len(columns) :].T @ W[rows]).nnz
        halo_bytes = _ENTRY_BYTES * travelling + 2 * _ROW_BYTES * len(ghosts)
        gram_entries = sum((own.T @ own).nnz for own in (W[rows], H_t[columns]))
        by_rank.append((block.nnz + len(rows), halo_bytes, len(wanted), gram_entries))
    sides = np.diff(tree.row_offsets) + np.diff(tree.column_offsets)
    costs = dense_iteration(sides, tree.front_nnz, equal_shares(tree, result.k))
    return Fronts(tree.front_nnz.astype(float), costs, *np.transpose(by_rank))
