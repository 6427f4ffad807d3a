"""From a caller's mpi4py communicator to a `Communicator`, without loading MPI where there is none."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mpinmf.parallel.comm import Communicator


@contextmanager
def joined(comm: Any) -> Iterator[Communicator]:
    """The ranks of an mpi4py communicator, or this process for None.

    An exception that only some ranks raise ends the whole job, since the rest would wait for ever.
    """
    if comm is None:
        yield Communicator()
        return
    from mpinmf.parallel.mpi import joined_over_mpi

    with joined_over_mpi(comm) as comm:
        yield comm
