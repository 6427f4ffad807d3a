"""PETSc's ParMETIS and PT-Scotch without PETSc or MPI, for a process that must not start either.

MPI_Init joins whatever launch the process has inherited, and PETSc cannot do without it. On one process,
ParMETIS only calls its own METIS, and PETSc only calls serial Scotch. These are the same calls with the
same settings, so they give the same parts.
"""

import ctypes
import os
import re
from contextlib import ExitStack, suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from pathlib import Path
from typing import Any

import numpy as np

from mpinmf.arrays import Array

# PETSc's defaults for how far a part may be from its share.
_PARMETIS_IMBALANCE, _SCOTCH_IMBALANCE = 1.05, 0.01
_METIS_OK, _METIS_NO_MEMORY = 1, -3


class Metis:
    """The METIS within ParMETIS. Raises ImportError or OSError where there is none."""

    def __init__(self) -> None:
        self.library = _load_library("parmetis")
        header = _find("metis.h").read_text()
        bits = dict(re.findall(r"(?m)^\s*#\s*define\s+(IDX|REAL)TYPEWIDTH\s+(\d+)", header))
        if len(bits) < 2:
            raise OSError("metis.h does not give the widths of its types")
        self._integer, self._real = f"int{bits['IDX']}", f"float{bits['REAL']}"

    def bisect(self, offsets: Array, neighbours: Array, edge_weights: Array, vertex_weights: Array) -> Array:
        def integers(values: Any) -> Any:
            return np.ascontiguousarray(values, self._integer).ctypes

        parts = np.zeros(len(vertex_weights), self._integer)
        status = self.library.METIS_PartGraphKway(
            *map(integers, (len(parts), 1, offsets, neighbours, vertex_weights)),
            None,
            *map(integers, (edge_weights, 2)),
            None,
            np.array([_PARMETIS_IMBALANCE], self._real).ctypes,
            None,
            integers(0),
            parts.ctypes,
        )
        if status != _METIS_OK:
            raise (MemoryError if status == _METIS_NO_MEMORY else RuntimeError)(f"METIS returned {status}")
        return parts


class Scotch:
    """The serial Scotch that PETSc links. Raises ImportError or OSError where there is none."""

    def __init__(self) -> None:
        expose_parmetis()
        self.library = library = _load_library("petsc")
        if not hasattr(library, "SCOTCH_graphAlloc"):
            raise OSError("it was built without PT-Scotch")
        library.SCOTCH_graphAlloc.restype = library.SCOTCH_stratAlloc.restype = ctypes.c_void_p
        self._integer = np.dtype(f"i{library.SCOTCH_numSizeof()}")

    def bisect(self, offsets: Array, neighbours: Array, edge_weights: Array, vertex_weights: Array) -> Array:
        number: Any = np.ctypeslib.as_ctypes_type(self._integer)
        arrays = offsets, neighbours, edge_weights, vertex_weights
        starts, targets, costs, loads = (np.ascontiguousarray(each, self._integer).ctypes for each in arrays)
        parts = np.zeros(len(vertex_weights), self._integer)
        with ExitStack() as cleanup:
            graph, strategy = self._new("graph", cleanup), self._new("strat", cleanup)
            vertices = number(0), number(len(parts)), starts, None, loads, None
            self._call("graphBuild", graph, *vertices, number(len(neighbours)), targets, costs)
            self._call(
                "stratGraphMapBuild", strategy, number(0), number(2), ctypes.c_double(_SCOTCH_IMBALANCE)
            )
            self._call("graphPart", graph, number(2), strategy, parts.ctypes)
        return parts

    def _new(self, kind: str, cleanup: ExitStack) -> ctypes.c_void_p:
        item = ctypes.c_void_p(getattr(self.library, f"SCOTCH_{kind}Alloc")())
        cleanup.callback(self.library.SCOTCH_memFree, item)
        self._call(f"{kind}Init", item)
        cleanup.callback(getattr(self.library, f"SCOTCH_{kind}Exit"), item)
        return item

    def _call(self, name: str, *arguments: Any) -> None:
        if getattr(self.library, f"SCOTCH_{name}")(*arguments):
            raise RuntimeError(f"SCOTCH_{name} failed")


@cache
def expose_parmetis() -> None:
    """Call this before PETSc's library is loaded, so that its `parmetis` is the real one.

    PT-Scotch exports an imitation of ParMETIS's entry point, which conda-forge's PETSc links first. Only a
    global symbol that is there when PETSc loads takes precedence over it.
    """
    _bind_pymetis()
    with suppress(OSError):
        if not _is_loaded("petsc"):
            _load_library("parmetis", os.RTLD_GLOBAL)


def _is_loaded(name: str) -> bool:
    try:
        _load_library(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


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


def _load_library(name: str, mode: int = os.RTLD_LOCAL) -> ctypes.CDLL:
    return ctypes.CDLL(str(_find(f"lib{name}.so", f"lib{name}.dylib")), mode)


def _find(*names: str) -> Path:
    """A library or header of PETSc's, or of the packages that it was built with."""
    import petsc4py

    config = petsc4py.get_config()
    root = Path(config["PETSC_DIR"], config.get("PETSC_ARCH", ""))
    settings = (root / "lib/petsc/conf/petscvariables").read_text()
    flags = " ".join(re.findall(r"(?m)^(?:PAR)?METIS_(?:LIB|INCLUDE) =(.*)", settings))
    for folder in (*re.findall(r" -[IL](\S+)", flags), root / "lib", root / "include"):
        for name in names:
            if (path := Path(folder, name)).exists():
                return path
    raise OSError(f"it has no {names[0]}")
