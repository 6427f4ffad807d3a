"""One core: mini-batches of 1,024 rows, in CPU seconds of a whole call.

"Share" is what one pass explains of the squared norm, over what a full fit does. scikit-learn's MiniBatchNMF
has its defaults. Ours runs just enough passes "to its error", and then with its own "defaults".
"""

import warnings
from collections.abc import Iterator
from time import process_time
from typing import Any

from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfTransformer
from threadpoolctl import threadpool_limits

from benchmarks.common import Inputs, header, row
from mpinmf import MiniBatchNMF, factorize, read

_K, _MOST_PASSES = 20, 20


def run(inputs: Inputs, cap: float) -> None:
    header("input", "share", "scikit-learn", "its error", "to its error", "ratio", "defaults", "their error")
    for name, A in _matrices(inputs):
        if inputs.only in name:
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                row(name, *_compare(A))


def _matrices(inputs: Inputs) -> Iterator[tuple[str, Any]]:
    yield "digits", load_digits().data
    for spec in ("lowrank:50000x400,rank=20", "powerlaw:100000x10000,nnz=4000000"):
        yield spec, read(spec).matrix
    if inputs.folder and (path := inputs.folder / "text/20Newsgroups.mat").exists():
        counts = read(path, variable="fea").matrix.astype(float)
        yield "20 Newsgroups, counts", counts
        yield "20 Newsgroups, tf-idf", TfidfTransformer().fit_transform(counts)


def _compare(A: Any) -> list[object]:
    full = factorize(A, _K, method="global", threads=1)

    def fitted(kind: Any, **parameters: Any) -> tuple[float, float]:
        began = process_time()
        model = kind(_K, random_state=0, **parameters).fit(A)
        return model.reconstruction_err_ / full.norm, process_time() - began

    one_pass = fitted(MiniBatchNMF, max_iter=1, threads=1)[0]
    target, theirs = fitted(decomposition.MiniBatchNMF)
    runs = (fitted(MiniBatchNMF, max_iter=passes, tol=0, threads=1) for passes in range(1, _MOST_PASSES))
    ours = next((seconds for error, seconds in runs if error <= target), float("inf"))
    error, seconds = fitted(MiniBatchNMF, threads=1)
    share = (1 - one_pass**2) / (1 - full.relative_error**2)
    return [f"{share:.3f}", theirs, f"{target:.4f}", ours, theirs / ours, seconds, f"{error:.4f}"]
