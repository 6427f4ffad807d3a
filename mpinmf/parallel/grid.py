"""A matrix on a 2D process grid, as in MPI-FAUN: A never moves, and factors pass along the grid's lines."""

from functools import cached_property

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.kernels.buffers import aligned_empty
from mpinmf.parallel.layout import Deal, Layout
from mpinmf.parallel.rows import count_indices, move_rows
from mpinmf.parallel.team import Team
from mpinmf.solvers.matrix import Matrix, local_matrix
from mpinmf.timing import phase


class _Line:
    """The ranks that share one block of a factor, and this rank's buffer for that block."""

    def __init__(self, team: Team, deal: Deal, group: int) -> None:
        self.owned = deal.owned(group, team.rank)
        self._team, self._offsets = team, deal.offsets(group)
        self._buffer = np.empty((0, 0))

    def block_like(self, share: Array) -> Array:
        """An array for the whole block, of which `share` is this rank's part."""
        shape = (int(self._offsets[-1]), share.shape[1])
        if self._team.size == 1:
            return share
        if self._buffer.shape != shape or self._buffer.dtype != share.dtype:
            self._buffer = aligned_empty(shape, share.dtype)
        return self._buffer

    def gather(self, share: Array) -> Array:
        block = self.block_like(share)
        self._team.allgather_rows(share, block, self._offsets)
        return block

    def reduce(self, block: Array, share: Array) -> None:
        self._team.reduce_scatter_rows(block, share, self._offsets)


class GridMatrix(Matrix):
    """This rank's block of A, and the collectives that make it act as the whole."""

    def __init__(
        self, team: Team, block: Matrix, left: _Line, right: _Line, shape: tuple[int, int], stored: int
    ) -> None:
        self._team, self.block, self._left, self._right = team, block, left, right
        self.shape, self.stored, self.rows = shape, stored, left.owned
        self.dtype, self.is_sparse = block.dtype, block.is_sparse

    @cached_property
    def T(self) -> Matrix:
        return GridMatrix(self._team, self.block.T, self._right, self._left, self.shape[::-1], self.stored)

    def matmul(self, factor: Array, out: Array) -> None:
        partial = self._left.block_like(out)
        self.block.matmul(self._right.gather(factor), partial)
        self._left.reduce(partial, out)

    @cached_property
    def sum_and_squares(self) -> Array:
        return self.total(self.block.sum_and_squares)

    def row_squares(self) -> Array:
        out = np.empty((len(self.rows), 1))
        partial = self._left.block_like(out)
        partial[:, 0] = self.block.row_squares()
        self._left.reduce(partial, out)
        return out[:, 0]

    def squared_error(self, W: Array, H_t: Array) -> float:
        own = self.block.squared_error(self._left.gather(W), self._right.gather(H_t))
        return float(self.total(np.array([own]))[0])

    def whole(self, factor: Array) -> Array:
        return self._right.gather(factor)

    def total(self, array: Array, name: str = "") -> Array:
        return self._team.total(array, name)

    def concatenate(self, array: Array) -> Array:
        return np.concatenate(self._team.allgather(array))


def distribute(team: Team, piece: DenseOrSparse, bounds: Array, grid: tuple[int, int]) -> Matrix:
    """Spread a matrix over a grid. Rank r has its rows bounds[r]:bounds[r + 1] as `piece`. Communicates."""
    if team.size == 1:
        return local_matrix(piece)
    shape = (int(bounds[-1]), piece.shape[1])
    with phase("distribute"):
        if isinstance(piece, np.ndarray):
            layout, stored = Layout.for_dense(shape, grid), shape[0] * shape[1]
        else:
            row_counts = np.concatenate(team.allgather(np.diff(piece.indptr)))
            column_counts = team.total(count_indices(piece.indices, shape[1]), "distribute")
            layout, stored = Layout.for_sparse(row_counts, column_counts, grid), int(column_counts.sum())
        block = move_rows(
            team,
            piece,
            np.arange(bounds[team.rank], bounds[team.rank + 1]),
            lambda rank: layout.rows.block(layout.place(rank)[0]),
            lambda rank: layout.columns.block(layout.place(rank)[1]),
        )
        if isinstance(block, np.ndarray) and (
            (block.size < piece.size and np.may_share_memory(block, piece)) or not block.flags.forc
        ):
            block = block.copy(order="K")  # a view would keep all of `piece` alive
        i, j = layout.place(team.rank)
        left, right = _Line(team.split(i), layout.rows, i), _Line(team.split(j), layout.columns, j)
        return GridMatrix(team, local_matrix(block), left, right, shape, stored)


class Stripes:
    """Whole rows of A on a p x 1 grid and whole columns on a 1 x p grid, for updates that need them whole.

    Each rank has a range of either, with about its share of the entries of `pieces`. Rank r has their rows
    bounds[r]:bounds[r + 1]. Every method communicates.
    """

    def __init__(self, team: Team, pieces: list[DenseOrSparse], bounds: Array) -> None:
        self._team, self._held = team, np.arange(bounds[team.rank], bounds[team.rank + 1])
        m, n = int(bounds[-1]), pieces[0].shape[1]
        row_counts, column_counts = np.ones(len(self._held), np.int64), np.ones(n, np.int64)
        for piece in pieces:
            if team.size > 1 and not isinstance(piece, np.ndarray):
                row_counts += np.diff(piece.indptr)
                column_counts += count_indices(piece.indices, n)
        counts = np.concatenate(team.allgather(row_counts)), team.total(column_counts, "distribute")
        shares = (np.cumsum(side) * team.size // (side.sum() + 1) for side in counts)
        self._deals = [
            Deal(1, team.size, np.arange(count), np.searchsorted(share, np.arange(team.size + 1)))
            for count, share in zip((m, n), shares, strict=True)
        ]

    def cut(self, piece: DenseOrSparse) -> tuple[DenseOrSparse, DenseOrSparse]:
        """This rank's rows of the matrix that `piece` is part of, and its rows of the transpose."""
        team, (rows, columns) = self._team, self._deals
        with phase("distribute"):
            across = move_rows(team, piece, self._held, lambda rank: rows.owned(0, rank))
            down = move_rows(
                team, piece, self._held, lambda _: rows.order, lambda rank: columns.owned(0, rank)
            )
            if team.size > 1 and isinstance(piece, np.ndarray):
                across, down = across.copy(), down.copy()  # a view would keep all of `piece` alive
            return across, down.T if isinstance(down, np.ndarray) else down.T.tocsr()

    def matrix(self, blocks: tuple[DenseOrSparse, DenseOrSparse]) -> Matrix:
        """The matrix that was `cut` into these. On both of its sides, `whole` gives all of a factor."""
        team, stored = self._team, sum(self._team.allgather(blocks[0].size))
        sides = []
        for block, (own, other) in zip(blocks, (self._deals, self._deals[::-1]), strict=True):
            alone = _Line(Team(), Deal(team.size, 1, own.order, own.bounds), team.rank)
            shape = (len(own.order), len(other.order))
            sides.append(GridMatrix(team, local_matrix(block), alone, _Line(team, other, 0), shape, stored))
        sides[0].T, sides[1].T = sides[1], sides[0]
        return sides[0]
