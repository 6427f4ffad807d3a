"""Memory that the ranks of one node share, which spares the copies that messages make."""

import mmap
import os
import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.buffers import CACHE_LINE
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import even_bounds
from mpinmf.runtime.timing import phase

LEAST_BYTES = 1 << 18
"""Less goes by messages, which cost less than setting up shared memory."""
_FOLDER = "/dev/shm"
_MADV_POPULATE_WRITE = 23


def _reserved(descriptor: int, size: int, first: int, last: int) -> mmap.mmap:
    """The whole file, with the pages of this rank's part near it. OSError if there is no room."""
    mapped = mmap.mmap(descriptor, size)
    if first < last:
        try:
            mapped.madvise(_MADV_POPULATE_WRITE, first, last - first)
        except OSError:
            # Before Linux 5.14 there is only this, at which the ranks take turns.
            os.posix_fallocate(descriptor, first, min(last, size) - first)
    return mapped


def _can_share(comm: Communicator) -> bool:
    return comm.on_this_node().size == comm.size and hasattr(os, "posix_fallocate")


def is_worth_sharing(comm: Communicator, smallest: int, total: int) -> bool:
    """Whether arrays of these sizes in bytes would be shared, with as much room again. Communicates."""
    if smallest < LEAST_BYTES or not _can_share(comm):
        return False
    return not comm.any(not os.access(_FOLDER, os.W_OK) or shutil.disk_usage(_FOLDER).free < 2 * total)


def shared_bytes(comm: Communicator, size: int) -> Array | None:
    """`size` bytes that all ranks see, or None on all of them if that cannot be had. Communicates.

    MPI's shared windows end in a bus error where /dev/shm is small, as in a container, and must be freed
    by all ranks at once. A mapped file is reserved first, and lasts as long as any array that uses it.
    """
    if not _can_share(comm):
        return None
    name, mapped = None, None
    with ExitStack() as stack:
        if comm.is_root:
            with suppress(OSError):
                file = stack.enter_context(tempfile.NamedTemporaryFile(dir=_FOLDER, prefix="mpinmf-"))
                file.truncate(size)
                name = file.name
        if name := comm.broadcast(name):
            with suppress(OSError), Path(name).open("r+b") as opened:
                pages = even_bounds(-(-size // mmap.PAGESIZE), comm.size)[comm.rank : comm.rank + 2]
                mapped = _reserved(opened.fileno(), size, *(pages * mmap.PAGESIZE).tolist())
        return None if comm.any(mapped is None) or mapped is None else np.frombuffer(mapped, np.uint8)


class SharedBlocks:
    """`count` arrays of that `height` in shared memory, which is used again for any width and dtype."""

    def __init__(self, comm: Communicator, count: int, height: int) -> None:
        self._comm, self._count, self._height = comm, count, height
        self._memory: Array | None = np.empty(0, np.uint8) if comm.size > 1 else None
        self._form: tuple[int, np.dtype] | None = None
        self._blocks: list[Array] | None = None
        self.flat = np.empty((count, 0))
        """The last blocks, each as one row that is padded to whole cache lines."""

    def like(self, rows: Array) -> list[Array] | None:
        """Blocks as wide as `rows`, or None where they are small or cannot be shared. Communicates."""
        if (form := (rows.shape[1], rows.dtype)) != self._form:
            self._form, self._blocks = form, self._laid_out(*form)
        return self._blocks

    def _laid_out(self, width: int, dtype: np.dtype) -> list[Array] | None:
        size = self._height * width * dtype.itemsize
        if self._memory is None or size < LEAST_BYTES:
            return None
        total = self._count * (size + -size % CACHE_LINE)
        if len(self._memory) < total:
            with phase("distribute"):
                self._memory = shared_bytes(self._comm, total)
        if self._memory is None:
            return None
        self.flat = self._memory[:total].view(dtype).reshape(self._count, -1)
        return [row[: self._height * width].reshape(self._height, width) for row in self.flat]
