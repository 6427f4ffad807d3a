"""Inputs, clocks and tables for every section."""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import scipy
import sklearn
from scipy.sparse import csr_array, save_npz
from sklearn.decomposition import non_negative_factorization
from sklearn.feature_extraction.text import TfidfTransformer
from threadpoolctl import threadpool_info

import mpinmf
from mpinmf.arrays import Array
from mpinmf.data.validation import prepare
from mpinmf.kernels.simd import VECTOR_BYTES
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.threads import choose_threads
from mpinmf.runtime.timing import keep_ledger


def _log1p(A: Any) -> Any:
    return csr_array(A.T).log1p()


def _tfidf(A: Any) -> Any:
    return csr_array(TfidfTransformer().fit_transform(A))


# Name: file, variable, preparation.
_NAMED: dict[str, tuple[str, str | None, Callable[[Any], Any]]] = {
    "20 Newsgroups": ("text/20Newsgroups.mat", "fea", _tfidf),
    "classic3": ("text/classic3.mat", "A", _tfidf),
    "Visium": ("singlecell/visium_10x/matrix.mtx.gz", None, _log1p),
    "Jasper Ridge": ("hyperspectral/jasperRidge2_R198.mat", "Y", lambda Y: np.ascontiguousarray(Y.T)),
    "Samson": ("hyperspectral/Samson.mat", "SamSon", np.ascontiguousarray),
    "leukaemia": ("expression/ALL_AML_data.txt", None, np.ascontiguousarray),
    "kos": ("text/docword.kos.txt", None, csr_array),
    "Madelon": ("survey/madelon.mat", "X", np.ascontiguousarray),
}


@dataclass(frozen=True)
class Inputs:
    """Matrices by name, as float64 absolute values. Those whose files are absent are skipped."""

    folder: Path | None
    only: str
    ks: list[int] | None = None
    starts: int = 5
    kept: Path | None = None
    """A folder for plots, and for figures that a later run need not find again."""

    def suitesparse(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("suitesparse/*")) if self.folder else []

    def each(self, names: Iterable[str]) -> Iterator[tuple[str, Any]]:
        for name in names:
            if re.search(self.only, name) and (matrix := self._read(name)) is not None:
                yield name, prepare(matrix, negatives="abs", dtype="float64").matrix

    def _read(self, name: str) -> Any:
        if ":" in name:
            return mpinmf.read(name).matrix
        pattern, variable, finish = _NAMED.get(name, (f"suitesparse/{name}.*", None, lambda A: A))
        path = next(self.folder.glob(pattern), None) if self.folder else None
        return path and finish(mpinmf.read(path, variable=variable).matrix.astype(float))


def describe_machine() -> str:
    blas = next(library for library in threadpool_info() if library["user_api"] == "blas")
    return (
        f"{platform.machine()}, {len(os.sched_getaffinity(0))} cores, {8 * VECTOR_BYTES}-bit vectors; "
        f"{blas['num_threads']} BLAS and "
        f"{choose_threads(Communicator(), None)} mpinmf threads; "
        f"{blas['internal_api']} {blas['version']} ({blas.get('architecture')} kernel); "
        f"scipy {scipy.__version__}, scikit-learn {sklearn.__version__}, mpinmf {mpinmf.__version__}"
    )


def header(*columns: str) -> None:
    print()
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells: object) -> None:
    """Floats get three digits, and infinity stands for a target that was not reached."""
    texts = (
        "miss" if cell == inf else f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell)
        for cell in cells
    )
    print("|", " | ".join(texts), "|", flush=True)


def timed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(*arguments, **keywords), time.perf_counter() - started


def median_seconds(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    """What a call returns, and the median time of up to 9 calls, which stop after a second.

    A first call warms up, unless it takes so long, 5 seconds, that it can stand alone.
    """
    with keep_ledger() as ledger:
        returned, first = timed(work, *arguments, **keywords)
    stands_alone = first > 5 and ledger.seconds["compile"] < first / 50
    times: list[float] = []
    while not stands_alone and len(times) < 9 and sum(times) < 1:
        times.append(timed(work, *arguments, **keywords)[1])
    return returned, float(np.median(times or first))


def fastest(*works: Callable[[], object], rounds: int = 9) -> list[float]:
    """Each one's least time. They take turns, so that noise falls on all of them alike."""
    return np.min([[timed(work)[1] for work in works] for _ in range(rounds)], axis=0).tolist()


def fit(A: Any, k: int, **options: Any) -> tuple[mpinmf.Result, float]:
    """A result and its whole time, from a run that did not have to load any kernel."""
    result, seconds = timed(mpinmf.factorize, A, k, **options)
    return fit(A, k, **options) if "compile" in result.timings else (result, seconds)


def seconds_per_iteration(result: mpinmf.Result) -> float:
    return float(np.median(np.diff(result.history["seconds"])))


def seconds_to(result: mpinmf.Result, squared_error: float) -> float:
    """When a run first had an error that low."""
    return float(
        result.history["seconds"][result.history["relative_error"] ** 2 <= squared_error].min(initial=inf)
    )


def squared_error(A: Any, W: Array, H: Array) -> float:
    """As a share of ||A||^2, with none of mpinmf's code."""
    whole = float((A * A).sum())
    return float(1 + (np.vdot(W.T @ W, H @ H.T) - 2 * np.vdot(W, A @ H.T)) / whole)


def random_pair(A: Any, k: int, seed: int) -> tuple[Array, Array]:
    """A start for both programs, drawn as scikit-learn draws its own."""
    rng, scale = np.random.default_rng(seed), np.sqrt(A.mean() / k)
    return scale * abs(rng.normal(size=(A.shape[0], k))), scale * abs(rng.normal(size=(k, A.shape[1])))


def scikit_learn(A: Any, W: Array, H: Array, iterations: int, solver: str = "cd") -> tuple[Array, Array]:
    """Exactly that many iterations from a copy of W and H."""
    with warnings.catch_warnings(action="ignore"):
        options = {"init": "custom", "solver": solver, "tol": 0, "max_iter": iterations}
        return non_negative_factorization(A, W.copy(), H.copy(), len(H), **options)[:2]


def command(A: Any, ranks: int, *options: object) -> tuple[dict[str, Any], mpinmf.Result]:
    """Run `mpinmf fit`, under mpirun unless `ranks` is 0; returns its summary and its result."""
    with tempfile.TemporaryDirectory() as folder:
        source = A if isinstance(A, str) else Path(folder, "A.npy" if isinstance(A, np.ndarray) else "A.npz")
        if isinstance(A, np.ndarray):
            np.save(source, A)
        elif not isinstance(A, str):
            save_npz(source, A, compressed=False)
        output = Path(folder, "result.h5")
        launcher = ["mpirun", "-n", ranks] if ranks else []
        words = [*launcher, sys.executable, "-m", "mpinmf", "fit", source, "-o", output, *options]
        run = subprocess.run([*map(str, words), "--json", "--quiet"], stdout=subprocess.PIPE, check=True)
        return json.loads(run.stdout), mpinmf.load(output)
