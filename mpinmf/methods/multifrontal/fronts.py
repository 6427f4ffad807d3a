"""The paper's gather step: each rank cuts its rows along the fronts, and sends on the pieces."""

from collections.abc import Iterable

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.dissection.tree import Tree
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.kernels.regroup import cut_fronts
from mpinmf.parallel.assemble import Pieces, assemble_rows
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.schedule import consecutive_owners
from mpinmf.runtime.timing import phase


def front_pieces(local: Sparse, first: int, tree: Tree, leaves: Array) -> Pieces:
    """What the canonical rows from `first` on have of these leaves' fronts, as if those were stacked."""
    fronts = tree.row_offsets, tree.row_indices, tree.column_offsets, tree.column_indices
    scratch = np.full(tree.n_columns, -1, np.int32)
    return Pieces(*cut_fronts(as_csr(local), first, fronts, leaves.astype(np.int64), scratch, local.nnz))


class HeldFronts:
    """The fronts that this rank holds: A[rows][:, columns] for each, in canonical CSR form.

    `local` has the rows from `first` on of the matrix that was dissected, or some of their entries. Each rank
    begins with neighbouring leaves of about equal non-zeros. Construction communicates.
    """

    def __init__(self, comm: Communicator, local: Sparse, first: int, tree: Tree) -> None:
        self.held: dict[int, Sparse] = {}
        self._comm, self._local, self._first, self._tree = comm, local, int(first), tree
        self.holder = np.full(tree.n_leaves, -1)
        self.distribute(consecutive_owners(tree.front_nnz, comm.size))

    def distribute(self, holder: Iterable[int]) -> None:
        """Give each front to its `holder`, unless it is there already. Communicates."""
        comm, tree, before = self._comm, self._tree, self.holder
        self.holder = np.array(list(holder))
        leaves = np.flatnonzero(self.holder != before)
        if not len(leaves):
            return
        self.held = {leaf: front for leaf, front in self.held.items() if self.holder[leaf] == comm.rank}
        leaves = leaves[np.argsort(self.holder[leaves], kind="stable")]
        tops = np.append(0, np.diff(tree.row_offsets)[leaves].cumsum())
        starts = self.holder[leaves].searchsorted(np.arange(comm.size + 1))
        with phase("distribute"):
            pieces = front_pieces(self._local, self._first, tree, leaves)
            indptr, indices, data = assemble_rows(comm, pieces, tops[starts])
            tops -= tops[starts[comm.rank]]
            for place in range(*starts[comm.rank : comm.rank + 2]):
                leaf, offsets = int(leaves[place]), indptr[tops[place] : tops[place + 1] + 1]
                own = slice(offsets[0], offsets[-1])
                self.held[leaf] = as_scipy(
                    (offsets - offsets[0], indices[own], data[own]), len(tree.front(leaf)[1])
                )
                self.held[leaf].has_canonical_format = True
