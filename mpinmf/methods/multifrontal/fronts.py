"""The paper's gather step: cut the frontal matrices out of the whole one, and deal them to the ranks."""

from collections.abc import Iterable

import numpy as np

from mpinmf.arrays import Sparse
from mpinmf.dissection.tree import Tree
from mpinmf.kernels.csr import as_scipy
from mpinmf.kernels.graph import select_entries
from mpinmf.parallel.comm import Communicator
from mpinmf.runtime.timing import phase


def extract_fronts(A: Sparse, tree: Tree, leaves: Iterable[int]) -> list[Sparse]:
    """A[rows][:, columns] for each leaf's front, as canonical CSR arrays that own their data.

    A (m, n) is the canonical CSR matrix that was dissected, or some of its entries. A call costs O(m + n)
    once, and then about the size of what it extracts, so ask for many leaves at a time.
    """
    offsets, indices = A.indptr.astype(np.int64), np.require(A.indices, np.int32, ["C", "W"])
    renumber = np.full(tree.n_columns, -1, dtype=np.int32)
    fronts = []
    for leaf in leaves:
        rows, columns = tree.front(leaf)
        nnz = tree.front_nnz[leaf]
        new_offsets = np.zeros(len(rows) + 1, dtype=np.int64)
        new_indices, positions = np.empty(nnz, dtype=np.int32), np.empty(nnz, dtype=np.int64)
        renumber[columns] = np.arange(len(columns), dtype=np.int32)
        select_entries(offsets, indices, rows, columns, renumber, new_offsets, new_indices, positions)
        renumber[columns] = -1
        end = new_offsets[-1]
        front = as_scipy((new_offsets, new_indices[:end], A.data[positions[:end]]), len(columns))
        front.has_canonical_format = True
        fronts.append(front)
    return fronts


class HeldFronts:
    """The fronts that this rank holds. The root cuts them from A, and sends each only where it is missing."""

    def __init__(self, comm: Communicator, A: Sparse, tree: Tree) -> None:
        self.held: dict[int, Sparse] = {}
        self._comm, self._matrix, self._tree = comm, A, tree
        self._holder = np.full(tree.n_leaves, -1)

    def deal(self, plan: list[range]) -> None:
        """Put each front on the first of its ranks. Communicates."""
        holder = np.array([ranks[0] for ranks in plan])
        self.held = {leaf: front for leaf, front in self.held.items() if holder[leaf] == self._comm.rank}

        def missing(rank: int) -> dict[int, Sparse]:
            leaves = np.flatnonzero((holder == rank) & (self._holder != rank)).tolist()
            return dict(zip(leaves, extract_fronts(self._matrix, self._tree, leaves), strict=True))

        with phase("distribute"):
            self.held |= self._comm.scatter(missing)
        self._holder = holder
