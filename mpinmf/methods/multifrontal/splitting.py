"""From the ranks' fronts to the split matrix that refinement works on.

Rows, and columns, are numbered leaf by leaf, and within a leaf so that a tile's are close together.
A rank owns a stretch of whole tiles, so the tiles do not depend on the rank count. The stretches follow the
runs of leaves that the ranks hold, but for the shift of their ends that evens out the work.
"""

from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.dissection.tree import Tree
from mpinmf.kernels.csr import Csr, as_csr
from mpinmf.kernels.regroup import ball_order, last_holders
from mpinmf.kernels.sparse_tiles import HEIGHT, Tiles, as_tiles
from mpinmf.kernels.transpose import transpose
from mpinmf.parallel.assemble import Pieces, assemble_rows, stacked
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.split import SplitMatrix


class Numbering(NamedTuple):
    """Each row's, or column's, new number, or -1 if it is empty; and where each rank's stretch begins."""

    places: Array
    bounds: Array

    def tiles(self, comm: Communicator, factor: Pieces, k: int) -> Tiles:
        """This rank's tiles of a factor, from any rank's pieces of it. Communicates."""
        (indptr, indices, data), places = factor.rows, self.places[factor.numbers]
        if (places < 0).any():
            kept, lengths = places >= 0, np.diff(indptr)
            entries = np.repeat(kept, lengths)
            indptr, indices, data, places = (
                np.append(0, lengths[kept].cumsum()),
                indices[entries],
                data[entries],
                places[kept],
            )
        rows = indptr, indices, data.astype(np.float64, copy=False)
        return as_tiles(assemble_rows(comm, Pieces(rows, places), self.bounds), k)


def split_fronts(
    comm: Communicator, tree: Tree, fronts: dict[int, Sparse], costs: Array
) -> tuple[tuple[SplitMatrix, SplitMatrix], tuple[Numbering, Numbering]]:
    """A and A^T, and their numberings. It empties `fronts`. Communicates.

    `costs` (2, leaves) are those of updating each leaf's rows, and its columns.
    """
    both = {leaf: _with_transpose(fronts.pop(leaf)) for leaf in sorted(fronts)}
    numberings = _number(comm, tree, both, 0, costs[0]), _number(comm, tree, both, 1, costs[1])
    sides = []
    for side, (own, other) in enumerate((numberings, numberings[::-1])):
        block = assemble_rows(comm, _renumbered(tree, both, side, own.places, other.places), own.bounds)
        first, last = own.bounds[comm.rank : comm.rank + 2]
        mine = np.flatnonzero((own.places - np.int32(first)).view(np.uint32) < last - first)
        numbers = np.empty(len(mine), np.int64)
        numbers[own.places[mine] - first] = mine
        sides.append(SplitMatrix(comm, block, numbers, other.bounds))
    for own_side, other_side, numbering in zip(sides, sides[::-1], numberings, strict=True):
        own_side.lend(other_side.ghosts, numbering.bounds)
    return (sides[0], sides[1]), numberings


def _with_transpose(front: Sparse) -> list[Csr]:
    rows = as_csr(front, np.float64)
    return [rows, transpose(rows, front.shape[1])]


def _renumbered(
    tree: Tree, both: dict[int, list[Csr]], side: int, places: Array, other_places: Array
) -> Pieces:
    """The first of each leaf's two matrices, which it gives up, with the new numbers of rows and columns."""
    parts = []
    for leaf, pair in both.items():
        (indptr, indices, data), lines = pair.pop(0), tree.front(leaf)
        # The front is not needed again, so its indices are overwritten.
        indices[:] = other_places[lines[1 - side]].take(indices)
        parts.append(Pieces((indptr, indices, data), places[lines[side]]))
    return stacked(parts, np.dtype(np.float64))


def _number(comm: Communicator, tree: Tree, both: dict[int, list[Csr]], side: int, costs: Array) -> Numbering:
    """A line that several fronts share is numbered with the last."""
    offsets, indices, count = tree.sides[side]
    home, places = np.full(count, -1, np.int32), np.zeros(count, np.int32)
    firsts = np.append(0, last_holders(offsets, indices, home).cumsum())
    for leaf, pair in both.items():
        lines = tree.front(leaf)[side]
        order = ball_order(pair[side], pair[1 - side], home[lines] == leaf, firsts[leaf])
        places[lines[order]] = np.arange(firsts[leaf] + 1, firsts[leaf + 1] + 1)
    places = comm.allreduce(places, "distribute")
    places -= 1
    loads = np.append(0, np.cumsum(costs))
    cuts = np.interp(np.linspace(0, loads[-1], comm.size + 1)[1:-1], loads, firsts)
    tiles = np.minimum(np.rint(cuts / HEIGHT).astype(np.int64), firsts[-1] // HEIGHT)
    return Numbering(places, np.concatenate(([0], HEIGHT * tiles, firsts[-1:])))
