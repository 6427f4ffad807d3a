"""Graph bisection by ParMETIS, PT-Scotch or METIS, on one process, behind one interface.

Nothing here communicates or starts MPI. A library is loaded when it is first asked for.
"""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib.util import find_spec
from typing import TypeAlias

import numpy as np

from mpinmf.arrays import Array
from mpinmf.dissection.graph import Graph
from mpinmf.dissection.petsc import petsc_if_mpi_runs
from mpinmf.dissection.serial import Metis, Scotch
from mpinmf.errors import InputError

_Backend: TypeAlias = Callable[[Array, Array, Array, Array], Array]
"""(offsets, neighbours, edge weights, vertex weights), all int32, to each vertex's part, 0 or 1."""

_INDEX_LIMIT = 2**31 - 1
_WEIGHT_LIMIT = 2**29
# The libraries, and their random generators, have one state for the whole process.
_one_at_a_time = threading.Lock()


def available_partitioners() -> list[str]:
    """The partitioners that work in this process, the preferred one first. Loads them all."""
    return [name for name in PARTITIONERS if _is_available(name)]


def has_partitioner() -> bool:
    """Whether `default_partitioner` works. pip leaves pymetis out on ARM Linux."""
    return find_spec("pymetis") is not None or _is_available("parmetis")


def default_partitioner() -> str:
    """`parmetis`, or `metis` where PETSc or its ParMETIS is absent."""
    return "parmetis" if _is_available("parmetis") else "metis"


def require_partitioner(name: str) -> None:
    """Raise InputError, with the cure, unless the partitioner works in this process."""
    _backend(name)


def bisect(graph: Graph, vertex_weights: Array, partitioner: str) -> Array:
    """Split the vertices into two sides of about equal weight, cutting little edge weight.

    `vertex_weights` (n,) holds positive integers. Returns (n,) bool: the side of each vertex. With two
    vertices or more neither side is empty. The same input gives the same sides.
    """
    backend = _backend(partitioner)
    if graph.offsets[-1] > _INDEX_LIMIT:
        raise InputError(
            f"a graph of {graph.offsets[-1] // 2} edges is too large for the 32-bit indices of "
            f"'{partitioner}': use a smaller height"
        )
    n = graph.n_vertices
    if n < 2:
        return np.zeros(n, dtype=bool)
    if graph.neighbours.size == 0:
        # There is nothing to cut, and the libraries take an empty array for a missing one.
        side = 2 * np.cumsum(vertex_weights) - vertex_weights > vertex_weights.sum()
    else:
        weights = _narrow(graph.weights), _narrow(vertex_weights)
        with _one_at_a_time:
            side = backend(graph.offsets.astype(np.int32), graph.neighbours, *weights) == 1
    if np.count_nonzero(side) in (0, n):
        # The libraries give up on balance when the graph is tiny or one vertex outweighs the rest.
        side = np.arange(n) == np.argmax(vertex_weights)
    return side


def _narrow(weights: Array) -> Array:
    """Positive weights as int32, scaled down where their sum would overflow inside the libraries."""
    divisor = int(weights.sum(dtype=np.int64)) // _WEIGHT_LIMIT + 1
    return (weights if divisor == 1 else np.maximum(weights // divisor, 1)).astype(np.int32, copy=False)


def _is_available(name: str) -> bool:
    try:
        _backend(name)
    except InputError:
        return False
    return True


@cache
def _backend(name: str) -> _Backend:
    if name not in _LOADERS:
        raise InputError(f"unknown partitioner {name!r}: choose from {', '.join(PARTITIONERS)}")
    with _one_at_a_time:
        return _LOADERS[name]()


def _load_metis() -> _Backend:
    try:
        import pymetis
    except ImportError as error:
        cure = "pip install pymetis, which on ARM Linux needs a C++ compiler; or use --method global"
        raise InputError(f"the partitioner 'metis' needs pymetis ({error}): {cure}") from error

    def backend(offsets: Array, neighbours: Array, edge_weights: Array, vertex_weights: Array) -> Array:
        adjacency = pymetis.CSRAdjacency(offsets, neighbours)
        options = pymetis.Options(seed=0, ufactor=50)
        result = pymetis.part_graph(
            2, adjacency, vweights=vertex_weights, eweights=edge_weights, options=options
        )
        return np.asarray(result.vertex_part)

    return backend


def _load_parmetis() -> _Backend:
    with _needing_petsc("parmetis"):
        return partial(_with_petscs_package, "parmetis", Metis())


def _load_ptscotch() -> _Backend:
    with _needing_petsc("ptscotch"):
        scotch = Scotch()

    def backend(*graph: Array) -> Array:
        # Scotch's generator runs on from call to call, and its threads race.
        scotch.library.SCOTCH_randomSeed(ctypes.c_int64(1))
        scotch.library.SCOTCH_randomReset()
        with _environment("SCOTCH_PTHREAD_NUMBER", "1"):
            return _with_petscs_package("ptscotch", scotch, *graph)

    return backend


def _with_petscs_package(
    package: str, serial: Metis | Scotch, offsets: Array, neighbours: Array, costs: Array, weights: Array
) -> Array:
    """Through PETSc where MPI is running, and otherwise by the call that PETSc would end in."""
    # PETSc wants each vertex's neighbours in order.
    n = len(weights)
    order = np.argsort(np.arange(0, n * n, n).repeat(np.diff(offsets)) + neighbours)
    graph = offsets, neighbours[order], costs[order], weights
    petsc = petsc_if_mpi_runs()
    if petsc and petsc.runs(package, serial.library):
        return petsc.bisect(package, *graph)
    return serial.bisect(*graph)


@contextmanager
def _needing_petsc(package: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError) as error:
        raise InputError(
            f"the partitioner '{package}' needs a PETSc that has it ({error}): use the partitioner 'metis', "
            "or scripts/run, or: conda install -c conda-forge petsc4py"
        ) from error


_LOADERS = {"parmetis": _load_parmetis, "ptscotch": _load_ptscotch, "metis": _load_metis}
PARTITIONERS = tuple(_LOADERS)


@contextmanager
def _environment(name: str, value: str) -> Iterator[None]:
    previous = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if previous is None:
            del os.environ[name]
        else:
            os.environ[name] = previous
