"""An Alltoallv whose counts both ends know already, for paths where the number of MPI calls is what costs."""

from time import perf_counter
from typing import TYPE_CHECKING, cast

import numpy as np

from mpinmf.arrays import Array
from mpinmf.parallel.comm import Communicator
from mpinmf.runtime.timing import record_communication

if TYPE_CHECKING:
    from mpinmf.parallel.mpi import MpiCommunicator


def alltoallv_planned(comm: Communicator, items: Array, sent: Array, received: Array) -> Array:
    """`Communicator.alltoallv` of a flat array, in a single call. All ranks give one dtype. Communicates."""
    if comm.size == 1:
        return items
    over_mpi, arrived = cast("MpiCommunicator", comm), np.empty(received.sum(), items.dtype)
    if over_mpi.sleeps:
        comm.synchronize()
    began, own = perf_counter(), int(sent[comm.rank])
    over_mpi._mpi.Alltoallv([items, sent], [arrived, received])
    traffic = (len(items) - own) * items.itemsize, int(np.count_nonzero(sent)) - (own > 0)
    record_communication(began, perf_counter(), *traffic)
    return arrived
