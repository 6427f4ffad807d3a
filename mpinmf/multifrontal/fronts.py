"""The paper's gather step: cut the frontal matrices out of the whole one."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Sparse
from mpinmf.kernels.graph import select_entries
from mpinmf.multifrontal.tree import Tree


def extract_fronts(A: Sparse, tree: Tree, leaves: Iterable[int]) -> list[Sparse]:
    """A[rows][:, columns] for each leaf's front, as canonical CSR arrays that own their data.

    A (m, n) is the canonical CSR matrix that was dissected. A call costs O(m + n) once, and then about the
    size of what it extracts, so ask for many leaves at a time.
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
        # scipy widens the indices to match the offsets.
        if nnz <= np.iinfo(np.int32).max:
            new_offsets = new_offsets.astype(np.int32)
        front = csr_array((A.data[positions], new_indices, new_offsets), shape=(len(rows), len(columns)))
        front.has_canonical_format = True
        fronts.append(front)
    return fronts
