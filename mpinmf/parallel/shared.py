"""Memory that the ranks of one node share, which spares the copies that messages make."""

import mmap
import os
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from mpinmf.arrays import Array
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import even_bounds

_FOLDER = "/dev/shm"


def shared_bytes(comm: Communicator, size: int) -> Array | None:
    """`size` bytes that all ranks see, or None on all of them if that cannot be had. Communicates.

    MPI's shared windows end in a bus error where /dev/shm is small, as in a container, and must be freed
    by all ranks at once. A mapped file is reserved first, and lasts as long as any array that uses it.
    """
    if comm.on_this_node().size < comm.size or not hasattr(os, "posix_fallocate"):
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
                # Pages lie near the rank that reserves them.
                first, last = even_bounds(size, comm.size)[comm.rank : comm.rank + 2].tolist()
                os.posix_fallocate(opened.fileno(), first, last - first)
                mapped = mmap.mmap(opened.fileno(), size)
        return None if comm.any(mapped is None) or mapped is None else np.frombuffer(mapped, np.uint8)
