"""PETSc's graph partitioning on one process, started so that it disturbs neither the program nor the job."""

import ctypes
import sys
from contextlib import ExitStack
from functools import cache
from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.dissection.serial import expose_parmetis
from mpinmf.runtime.openmp import was_forked

_PARMETIS_ENTRY = "ParMETIS_V3_PartKway"
_PREFIX = "mpinmf_"
_OPTIONS = {"mat_partitioning_nparts": "2", "mat_partitioning_use_edge_weights": "true"}


class Petsc:
    """The running PETSc. `library` reaches its C functions, and those of the libraries that it links."""

    def __init__(self) -> None:
        import petsc4py
        from mpi4py import MPI

        expose_parmetis()
        # The default communicator would wait for ranks that never come, and the default arguments are the
        # program's own. The call does nothing if the user has started PETSc already.
        petsc4py.init(["mpinmf", "-no_signal_handler", "-skip_petscrc"], comm=MPI.COMM_SELF)
        self.api: Any = sys.modules["petsc4py.PETSc"]
        self.library = ctypes.CDLL(self.api.__file__)

    def runs(self, package: str, library: ctypes.CDLL) -> bool:
        """Whether PETSc has `package`, and would run the one in `library` and no imitation of it."""
        linked = _parmetis_entry(ctypes.CDLL(None)) or _parmetis_entry(self.library)
        is_real = package != "parmetis" or linked == _parmetis_entry(library)
        return is_real and self.api.Sys.hasExternalPackage(package)

    def bisect(
        self, package: str, offsets: Array, neighbours: Array, edge_weights: Array, vertex_weights: Array
    ) -> Array:
        """Each vertex's part, 0 or 1, as `package` finds it. Each vertex's neighbours are in order."""
        api, n = self.api, len(vertex_weights)
        csr = offsets, neighbours, edge_weights.astype(api.ScalarType)
        options = api.Options(_PREFIX)
        for name, value in _OPTIONS.items():
            options[name] = value
        with ExitStack() as cleanup:
            matrix, partitioning, parts = api.Mat(), api.MatPartitioning(), api.IS()
            for item in (matrix, partitioning, parts):
                cleanup.callback(item.destroy)
            matrix.createAIJWithArrays((n, n), csr, comm=api.COMM_SELF)
            partitioning.create(api.COMM_SELF)
            partitioning.setOptionsPrefix(_PREFIX)
            partitioning.setAdjacency(matrix)
            partitioning.setType(package)
            partitioning.setFromOptions()
            self._set_vertex_weights(partitioning, vertex_weights)
            partitioning.apply(parts)
            return np.array(parts.getIndices())

    def _set_vertex_weights(self, partitioning: Any, weights: Array) -> None:
        """petsc4py does not wrap this call. PETSc frees the array, so it must come from PETSc's allocator."""
        weights = np.ascontiguousarray(weights, dtype=self.api.IntType)
        memory = ctypes.c_void_p()
        size = ctypes.c_size_t(weights.nbytes)
        if self.library.PetscMallocA(1, 0, 0, b"bisect", b"mpinmf", size, ctypes.byref(memory)):
            raise MemoryError(f"PETSc could not allocate {weights.nbytes} bytes")
        ctypes.memmove(memory, weights.ctypes.data, weights.nbytes)
        if code := self.library.MatPartitioningSetVertexWeights(ctypes.c_void_p(partitioning.handle), memory):
            raise self.api.Error(code)


def petsc_if_mpi_runs() -> Petsc | None:
    """PETSc, started on first use, but only where the program has started MPI and this thread may call it."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not mpi.Is_initialized() or mpi.Is_finalized() or was_forked():
        return None
    return _start() if mpi.Is_thread_main() else None


@cache
def _start() -> Petsc:
    return Petsc()


def _parmetis_entry(library: ctypes.CDLL) -> int | None:
    """The address that a search from `library` finds for ParMETIS's entry point."""
    function = getattr(library, _PARMETIS_ENTRY, None)
    return None if function is None else ctypes.cast(function, ctypes.c_void_p).value
