"""PETSc's graph partitioning on one process, started so that it disturbs neither the program nor the job."""

import ctypes
import os
import sys
from contextlib import ExitStack, suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from pathlib import Path
from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.errors import InputError

_CURE = "use the partitioner 'metis', or scripts/run, or: conda install -c conda-forge petsc4py"
_PARMETIS_ENTRY = "ParMETIS_V3_PartKway"
_PREFIX = "mpinmf_"
_OPTIONS = {"mat_partitioning_nparts": "2", "mat_partitioning_use_edge_weights": "true"}


class Petsc:
    """The running PETSc. `library` reaches its C functions, and those of the libraries that it links."""

    def __init__(self) -> None:
        import petsc4py
        from mpi4py import MPI

        _bind_pymetis()
        # PT-Scotch exports an imitation of ParMETIS's entry point, which conda-forge's PETSc links first.
        # Only a global symbol that is there when PETSc loads takes precedence over it.
        config = petsc4py.get_config()
        folder = Path(config["PETSC_DIR"], config.get("PETSC_ARCH", ""), "lib")
        paths = [path for suffix in ("so", "dylib") if (path := folder / f"libparmetis.{suffix}").exists()]
        scope = os.RTLD_LOCAL if "petsc4py.PETSc" in sys.modules else os.RTLD_GLOBAL
        parmetis = ctypes.CDLL(str(paths[0]), mode=scope) if paths else None

        # The default communicator would wait for ranks that never come, and the default arguments are the
        # program's own. The call does nothing if the user has started PETSc already.
        petsc4py.init(["mpinmf", "-no_signal_handler", "-skip_petscrc"], comm=MPI.COMM_SELF)
        self.api: Any = sys.modules["petsc4py.PETSc"]
        self.library = ctypes.CDLL(self.api.__file__)
        linked = _parmetis_entry(ctypes.CDLL(None)) or _parmetis_entry(self.library)
        self.has_real_parmetis = parmetis is None or linked == _parmetis_entry(parmetis)

    def bisect(
        self, package: str, offsets: Array, neighbours: Array, edge_weights: Array, vertex_weights: Array
    ) -> Array:
        """Each vertex's part, 0 or 1, as `package` finds it. All arrays are int32."""
        api, n = self.api, len(vertex_weights)
        # PETSc wants each vertex's neighbours in order.
        order = np.argsort(np.arange(0, n * n, n).repeat(np.diff(offsets)) + neighbours)
        csr = offsets, neighbours[order], edge_weights[order].astype(api.ScalarType)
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


def load_petsc(package: str) -> Petsc:
    """PETSc, started on first use. Raises InputError unless it is installed and built with `package`."""
    try:
        petsc = _start()
    except (ImportError, OSError, RuntimeError) as error:
        raise InputError(f"the partitioner '{package}' needs PETSc ({error}): {_CURE}") from error
    if not petsc.api.Sys.hasExternalPackage(package):
        raise InputError(f"this PETSc was built without '{package}': {_CURE}")
    return petsc


@cache
def _start() -> Petsc:
    return Petsc()


def _bind_pymetis() -> None:
    """Link pymetis's extension to its own METIS now, without importing it.

    ParMETIS exports a copy of METIS, which would capture the calls of a pymetis loaded after it. PyPI's
    pymetis has 64-bit integers where that copy has 32.
    """
    spec = PathFinder.find_spec("pymetis")
    for folder in (spec and spec.submodule_search_locations) or []:
        for path in Path(folder).glob(f"*{EXTENSION_SUFFIXES[-1]}"):
            # A broken pymetis is reported to whoever asks for it, and is no reason to go without PETSc.
            with suppress(OSError):
                ctypes.CDLL(str(path))


def _parmetis_entry(library: ctypes.CDLL) -> int | None:
    """The address that a search from `library` finds for ParMETIS's entry point."""
    function = getattr(library, _PARMETIS_ENTRY, None)
    return None if function is None else ctypes.cast(function, ctypes.c_void_p).value
