"""`mpinmf info`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from mpinmf.cli.arguments import add_options, given_options
from mpinmf.cli.facts import Facts
from mpinmf.cli.summary import Line, counted, table, workers
from mpinmf.errors import InputError
from mpinmf.options import READING_OPTIONS, Options, flag
from mpinmf.runtime.versions import load_mpi_library, loaded_versions

if TYPE_CHECKING:
    from mpinmf.parallel.comm import Communicator

ABOUT = "show how an input is read or, without one, the libraries, ranks and threads that a run would use"
_SHOWN_ROWS, _SHOWN_COLUMNS, _LONGEST_NAME = 5, 6, 24


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", nargs="?", help="a matrix file, as for `fit`")
    add_options(parser, READING_OPTIONS)
    parser.epilog = "Start it as you would start `fit`, under the same launcher."


def run(arguments: Namespace, comm: "Communicator", mpi_comm: Any) -> Facts | None:
    """Communicates."""
    from mpinmf.parallel.threads import choose_threads, use_threads

    options = given_options(arguments)
    if arguments.input is not None:
        return comm.on_root(lambda: _input(arguments.input, options))
    if options:
        raise InputError(f"{flag(next(iter(options)))} needs an INPUT.")
    with use_threads(choose_threads(comm.on_this_node(), None)) as threads:
        return comm.on_root(lambda: {"ranks": comm.size, "threads": threads, **_libraries()})


def _input(source: str, options: dict[str, Any]) -> Facts:
    import numpy as np

    from mpinmf.arrays import as_dense
    from mpinmf.data.diagnostics import input_notes
    from mpinmf.io.reading import read
    from mpinmf.parallel.comm import Communicator

    data = read(source, **Options(k=1, **options).reading)
    matrix, is_dense = data.matrix, isinstance(data.matrix, np.ndarray)
    if matrix.dtype.kind == "c":
        raise InputError(f"{source}: complex matrices are not supported.")
    values: Any = matrix if is_dense else matrix.data
    return {
        "input": source,
        "description": data.description,
        "shape": matrix.shape,
        "nnz": None if is_dense else int(np.count_nonzero(values)),
        "dtype": matrix.dtype.name,
        "range": [float(end.reduce(values, axis=None)) for end in (np.fmin, np.fmax)]
        if values.size
        else None,
        "n_missing": int(np.isnan(values).sum()),
        "row_names": data.row_names and data.row_names[:_SHOWN_ROWS],
        "column_names": data.column_names and data.column_names[:_SHOWN_COLUMNS],
        "first_rows": as_dense(matrix[:_SHOWN_ROWS, :_SHOWN_COLUMNS]).astype(float).tolist(),
        "n_classes": None if data.labels is None else len(set(data.labels.tolist())),
        "image_shape": data.image_shape,
        "notes": [*data.notes, *input_notes(Communicator(), matrix, matrix.shape, None, data.column_names)],
    }


def _input_lines(facts: Facts) -> Iterator[Line]:
    from mpinmf.analysis.text import shown

    (m, n), rows = facts["shape"], facts["first_rows"]
    yield "input", facts["input"]
    yield "read as", shown(facts["description"], 1000)
    stored = "dense" if facts["nnz"] is None else counted(facts["nnz"], "non-zero")
    yield "shape", f"{m:,} x {n:,} (samples x features), {stored}, {facts['dtype']}"
    if facts["range"]:
        yield "values", "{:g} to {:g}, {:,} missing".format(*facts["range"], facts["n_missing"])
    yield "names", " and ".join(f"{side}s" for side in ("row", "column") if facts[f"{side}_names"]) or "none"
    if facts["n_classes"]:
        yield "labels", counted(facts["n_classes"], "class", "classes")
    if facts["image_shape"]:
        yield "image", "{} x {}".format(*facts["image_shape"])
    row_names, headings = (
        [shown(name, _LONGEST_NAME) for name in facts[f"{side}_names"] or range(1, count + 1)]
        for side, count in (("row", len(rows)), ("column", len(rows[0])))
    )
    more = ["..."] * (n > len(headings))
    lines = [
        [name, *(f"{value:g}" for value in row), *more] for name, row in zip(row_names, rows, strict=True)
    ]
    yield from table("first rows", [["", *headings, *more], *lines])
    yield from (("note", shown(note, 1000)) for note in facts["notes"])


def _libraries() -> Facts:
    import h5py

    from mpinmf.dissection.partitioners import available_partitioners
    from mpinmf.kernels.cache import cache_folder
    from mpinmf.kernels.simd import VECTOR_BYTES
    from mpinmf.parallel.threads import blas

    load_mpi_library()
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
    if "input" in facts:
        yield from _input_lines(facts)
        return
    yield from facts["versions"].items()
    yield "MPI", facts["mpi"] or "none found, so one process only; for more: python -m pip install mpich"
    yield "would run on", workers(facts)
    for blas in facts["blas"]:
        yield "BLAS", f"{blas['name']} {blas['version']}, kernel {blas['kernel'] or 'not stated'}"
    yield "vectors", f"{facts['vector_bits']} bits"
    yield "partitioners", ", ".join(facts["partitioners"]) or "none"
    yield "kernel cache", facts["cache"]
