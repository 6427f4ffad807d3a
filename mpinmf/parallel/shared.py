"""Memory that the ranks of one node share, which spares the copies that messages make."""

import mmap
import os
import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from mpinmf.arrays import Array
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import even_bounds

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
