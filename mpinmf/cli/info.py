"""`mpinmf info`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mpinmf.cli.facts import Facts
from mpinmf.cli.summary import Line, workers
from mpinmf.runtime.versions import loaded_versions

if TYPE_CHECKING:
    from mpinmf.parallel.comm import Communicator

ABOUT = "show the libraries, ranks and threads that a run would use"


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Start it as you would start `fit`, under the same launcher."


def run(arguments: Namespace, comm: "Communicator", mpi_comm: Any) -> Facts | None:
    """Communicates."""
    from mpinmf.parallel.threads import choose_threads, use_threads

    with use_threads(choose_threads(comm.on_this_node(), None)) as threads:
        return comm.on_root(lambda: {"ranks": comm.size, "threads": threads, **_libraries()})


def _libraries() -> Facts:
    import h5py

    from mpinmf.dissection.partitioners import available_partitioners
    from mpinmf.kernels.cache import cache_folder
    from mpinmf.kernels.simd import VECTOR_BYTES
    from mpinmf.parallel.threads import blas

    # One process runs without an MPI library.
    with suppress(ImportError, RuntimeError):
        import_module("mpi4py.MPI")
    partitioners = available_partitioners()
    versions = loaded_versions() | {"h5py": h5py.__version__, "hdf5": h5py.version.hdf5_version}
    return {
        "mpi": versions.pop("mpi", None),
        "versions": versions,
        "blas": [
            {"name": found["internal_api"], "version": found["version"], "kernel": found.get("architecture")}
            for found in blas().info()
        ],
        "vector_bits": 8 * VECTOR_BYTES,
        "partitioners": partitioners,
        "cache": str(cache_folder()),
    }


def describe(facts: Facts) -> Iterator[Line]:
    yield from facts["versions"].items()
    yield "MPI", facts["mpi"] or "none found, so one process only; for more: python -m pip install mpich"
    yield "would run on", workers(facts)
    for blas in facts["blas"]:
        yield "BLAS", f"{blas['name']} {blas['version']}, kernel {blas['kernel'] or 'not stated'}"
    yield "vectors", f"{facts['vector_bits']} bits"
    yield "partitioners", ", ".join(facts["partitioners"]) or "none"
    yield "kernel cache", facts["cache"]
