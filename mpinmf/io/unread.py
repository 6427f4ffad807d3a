"""A matrix that the root has found and measured, for every rank to read its own rows of."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from mmap import mmap
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.io.faults import expecting_damage, explaining
from mpinmf.parallel.budget import require_on_nodes
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.entries import rows_of_transpose
from mpinmf.parallel.rows import even_bounds

SMALL_BYTES = 8 << 20
"""Less than this is read by the root alone, which spares the other ranks the imports and the messages."""


Runs = list[tuple[int, int]]


def is_large(n_bytes: int) -> bool:
    return n_bytes >= SMALL_BYTES


@dataclass(frozen=True, kw_only=True)
class Unread(ABC):
    """Small enough to broadcast. It stands in for the matrix while names and labels are attached."""

    sides: tuple[int, ...]
    """Of the matrix or cube as it is stored."""
    path: Path | None = None
    title: str = ""
    """Of the file's format."""
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        m, n = math.prod(self.sides[:-1]), self.sides[-1]
        return (n, m) if self.transposed else (m, n)

    @property
    def T(self) -> Self:
        return replace(self, transposed=not self.transposed)

    def located(self, title: str) -> Self:
        return replace(self, path=self.path and self.path.absolute(), title=title)

    @abstractmethod
    def own_rows(self, comm: Communicator) -> DenseOrSparse:
        """This rank's range of rows, which is never empty. Communicates."""

    @property
    def can_take(self) -> bool:
        """Whether any few rows can be read without the rest."""
        return False

    def take(self, runs: Runs) -> DenseOrSparse:
        """If it `can_take`, those ranges of rows, one after another."""
        with explaining(), expecting_damage(f"a {self.title} file"):
            return self._take(runs)

    def _take(self, runs: Runs) -> DenseOrSparse:
        raise NotImplementedError

    def suits(self, comm: Communicator) -> bool:
        """Whether each rank can have a row, and sees the file: a disk may be local. Communicates."""
        if min(self.shape[0], math.prod(self.sides[:-1])) < comm.size:
            return False
        try:
            status = self.path and self.path.stat()
        except OSError:
            status = None
        return len(set(comm.allgather(status and (status.st_size, status.st_mtime_ns)))) == 1

    @contextmanager
    def reading(self, comm: Communicator) -> Iterator[None]:
        """A block that does not communicate. The first rank's fault in it is raised on all of them."""
        with comm.agreeing(), explaining(), expecting_damage(f"a {self.title} file"):
            yield


@dataclass(frozen=True, kw_only=True)
class UnreadArray(Unread):
    """A dense matrix or cube in a file that can be sliced."""

    n_bytes: int

    @abstractmethod
    def opened(self) -> AbstractContextManager[Any]:
        """Something that gives an ndarray for a slice."""

    def own_rows(self, comm: Communicator) -> DenseOrSparse:
        require_share(comm, self.n_bytes, "reading it")
        first, last = own_range(comm, self.shape[0])
        with self.reading(comm), self.opened() as stored:
            return self._rows(stored, first, last)

    @property
    def can_take(self) -> bool:
        return True

    def _take(self, runs: Runs) -> DenseOrSparse:
        # Closing a map after each batch keeps its pages out of the process's memory.
        with self.opened() as stored:
            blocks = [self._rows(stored, *run) for run in runs]
            if issparse(blocks[0]):
                return csr_array(vstack(blocks, format="csr"))
            return np.concatenate(blocks) if len(blocks) > 1 else blocks[0]

    def _rows(self, stored: Any, first: int, last: int) -> Any:
        if self.transposed:
            return stored[..., first:last].reshape(-1, last - first).T
        if len(self.sides) == 2:
            return stored[first:last]
        width = math.prod(self.sides[1:-1])
        lines = stored[first // width : -(-last // width)].reshape(-1, self.sides[-1])
        return lines[first % width :][: last - first]


@dataclass(frozen=True, kw_only=True)
class Backed(UnreadArray):
    """A caller's object whose matrix is in a file. Only the rank that has the object can read it."""

    array: Any = None

    @classmethod
    def of(cls, array: Any) -> "Backed | None":
        """For a dataset of h5py or zarr, or a backed sparse matrix of AnnData's; otherwise None."""
        library = type(array).__module__.partition(".")[0]
        if library not in ("h5py", "zarr", "anndata") or not hasattr(array, "dtype"):
            return None
        if isinstance(array, np.ndarray) or issparse(array) or len(array.shape) != 2:
            return None
        return cls(sides=array.shape, n_bytes=0, array=array, title=library)

    @classmethod
    def unless_in_memory(cls, matrix: Any) -> Unread | None:
        """For what is unread already, or a large view of a memory map; otherwise None."""
        if isinstance(matrix, Unread):
            return matrix
        base = matrix
        while isinstance(base, np.ndarray):
            base = base.base
        if not (isinstance(base, mmap) and matrix.ndim == 2 and is_large(matrix.nbytes)):
            return None
        return cls(sides=matrix.shape, n_bytes=matrix.nbytes, array=matrix, title="memory-mapped")

    @property
    def can_take(self) -> bool:
        layout = getattr(self.array, "format", None)
        return layout is None or (layout == "csr" and not self.transposed)

    def opened(self) -> AbstractContextManager[Any]:
        return nullcontext(self.array)


@dataclass(frozen=True, kw_only=True)
class SomeColumns(Unread):
    """The columns `kept` of a sparse matrix."""

    whole: Unread
    kept: Array

    def located(self, title: str) -> Self:
        return replace(super().located(title), whole=self.whole.located(title))

    def own_rows(self, comm: Communicator) -> DenseOrSparse:
        rows = self.whole.own_rows(comm)[:, self.kept]
        return rows_of_transpose(comm, rows) if self.transposed else rows

    @property
    def can_take(self) -> bool:
        return self.whole.can_take and not self.transposed

    def _take(self, runs: Runs) -> DenseOrSparse:
        return self.whole.take(runs)[:, self.kept]


def own_range(comm: Communicator, count: int) -> list[int]:
    """Where this rank's even share of `count` items begins and ends."""
    return even_bounds(count, comm.size)[comm.rank : comm.rank + 2].tolist()


def require_share(
    comm: Communicator, n_bytes: int, what: str, each: int = 0, advice: str = "Use more nodes."
) -> None:
    """Refuse unless every rank can hold its share of `n_bytes`, and `each` besides. Communicates."""
    require_on_nodes(comm, comm.on_this_node(), n_bytes // comm.size + each, what, advice)
