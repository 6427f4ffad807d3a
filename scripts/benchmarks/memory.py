"""Peak resident memory of `mpinmf fit` at k = 32, in MB, less that of the same run on a tiny matrix.

The limit for one rank is 3 times the matrix, plus the factors.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import h5py
from scipy.io import mmwrite

import mpinmf
from benchmarks.common import Inputs, header, row
from mpinmf.io.store.hdf5 import write_matrix

_SPEC, _TINY, _K = "powerlaw:400000x50000,nnz=50000000", "powerlaw:2000x1000", 32
# getrusage would count the memory of the process that started this one.
_REPORTING = """
import pathlib, re, sys, tempfile
from mpinmf.cli.main import main
status = main(sys.argv[2:])
with tempfile.NamedTemporaryFile("w", suffix=".peak", dir=sys.argv[1], delete=False) as file:
    file.write(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
sys.exit(status)
"""


def run(inputs: Inputs, cap: float) -> None:
    header("input", "matrix", "factors", "1 rank", "limit", "largest of 4 ranks", "share")
    # The first run may compile.
    idle = {ranks: min(min(_peaks(_TINY, ranks)[0]) for _ in range(2)) for ranks in (1, 4)}
    for name, source in _sources(inputs.only):
        (one,), facts = _peaks(source, 1)
        one, four = one - idle[1], max(_peaks(source, 4)[0]) - idle[4]
        matrix, factors = 12e-6 * facts["nnz"], 8e-6 * _K * sum(facts["shape"])
        row(name, *map(round, (matrix, factors, one, 3 * matrix + factors, four)), f"{four / one:.0%}")


def _sources(only: str) -> Iterator[tuple[str, str]]:
    if re.search(only, _SPEC):
        yield _SPEC, _SPEC
    for name in ("A.h5", "A.mtx"):
        if re.search(only, name):
            with tempfile.TemporaryDirectory() as folder:
                _save(Path(folder, name))
                yield f"the same as {name}", str(Path(folder, name))


def _save(path: Path) -> None:
    A = mpinmf.read(_SPEC).matrix
    if path.suffix == ".mtx":
        mmwrite(path, A)
        return
    with h5py.File(path, "w") as file:
        write_matrix(file, "A", A)


def _peaks(source: str, ranks: int) -> tuple[list[float], dict]:
    """Each rank's peak in MB, and the run's summary."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["-k", _K, "--threads", 1, "--max-iter", 5, "-o", Path(folder, "result.h5"), "--json"]
        words = ["mpirun", "-n", ranks, sys.executable, "-c", _REPORTING, folder, "fit", source, *options]
        summary = subprocess.check_output([*map(str, words), "--quiet"])
        return [1.024e-3 * int(path.read_text()) for path in Path(folder).glob("*.peak")], json.loads(summary)
