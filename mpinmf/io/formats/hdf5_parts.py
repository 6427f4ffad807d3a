"""Reading one rank's part of an HDF5 dataset, or of a sparse group in AnnData's encoding."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import DenseOrSparse, Sparse
from mpinmf.io.canonical import NUMERIC_KINDS, canonical_csr
from mpinmf.io.formats.hdf5_foreign import encoding_of, open_file
from mpinmf.io.unread import Runs, Unread, UnreadArray, is_large, require_share
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.entries import balanced_bounds, rows_of_transpose


def left_unread(path: Path, item: Any) -> Unread | None:
    """None for what is small or out of order: reading it whole then gives the matrix, or says why not."""
    if isinstance(item, h5py.Dataset):
        if item.ndim not in (2, 3) or item.dtype.kind not in NUMERIC_KINDS or not is_large(item.nbytes):
            return None
        return _Dataset(sides=item.shape, path=path, n_bytes=item.nbytes, name=item.name)
    if encoding_of(item) not in ("csr_matrix", "csc_matrix"):
        return None
    return compressed_unread(
        path, item, tuple(item.attrs["shape"].tolist()), encoding_of(item) == "csc_matrix"
    )


def compressed_unread(path: Path, item: Any, sides: tuple[int, ...], by_columns: bool) -> Unread | None:
    """The same for a group of `data`, `indices` and `indptr`."""
    if not is_large(12 * item["data"].size):
        return None
    data, indptr = item["data"], item["indptr"][()]
    in_order = (
        (len(sides), data.ndim) == (2, 1)
        and data.shape == item["indices"].shape
        and indptr.shape == (sides[by_columns] + 1,)
        and indptr[0] == 0 <= indptr[-1] <= data.size
        and (indptr[1:] >= indptr[:-1]).all()
    )
    if not in_order:
        return None
    sides = sides[::-1] if by_columns else sides
    return _Compressed(sides=sides, path=path, transposed=by_columns, stored=data.size, name=item.name)


@dataclass(frozen=True, kw_only=True)
class _Dataset(UnreadArray):
    name: str

    @contextmanager
    def opened(self) -> Iterator[Any]:
        with open_file(self.path) as file:
            yield file[self.name]


@dataclass(frozen=True, kw_only=True)
class _Compressed(Unread):
    """CSR, or CSC as the transpose of that."""

    name: str
    stored: int

    def own_rows(self, comm: Communicator) -> DenseOrSparse:
        need = (28 if self.transposed else 12) * self.stored
        require_share(comm, need, f"reading {self.stored:,} entries", 24 * self.sides[0])
        return rows_of_transpose(comm, self._as_stored(comm)) if self.transposed else self._as_stored(comm)

    @property
    def can_take(self) -> bool:
        return not self.transposed

    def _take(self, runs: Runs) -> DenseOrSparse:
        with open_file(self.path) as file:
            data, indices, indptr = (file[self.name][name] for name in ("data", "indices", "indptr"))
            bounds = [indptr[first : last + 1] for first, last in runs]
            parts = [np.concatenate([item[run[0] : run[-1]] for run in bounds]) for item in (data, indices)]
        offsets = np.concatenate([[0], *map(np.diff, bounds)], dtype=np.int64).cumsum()
        return canonical_csr(csr_array((*parts, offsets), shape=(len(offsets) - 1, self.sides[1])))

    def _as_stored(self, comm: Communicator) -> Sparse:
        with self.reading(comm), open_file(self.path) as file:
            group = file[self.name]
            indptr = group["indptr"][()]
            first, last = balanced_bounds(np.diff(indptr).astype(np.int64), comm.size)[comm.rank :][:2]
            data, indices = (group[name][indptr[first] : indptr[last]] for name in ("data", "indices"))
            offsets = indptr[first : last + 1] - indptr[first]
            return canonical_csr(csr_array((data, indices, offsets), shape=(last - first, self.sides[1])))
