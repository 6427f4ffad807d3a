"""One core: seconds to the divergence of scikit-learn's 200 multiplicative iterations on counts, and memory.

Both programs get the same random start; "own start" is mpinmf's default one. Times are those of a whole call
that runs just enough iterations. Memory is the call's peak, in bytes per unit of nnz + (m + n) k.
"""

import tracemalloc
import warnings
from math import inf
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.special import xlogy
from sklearn.decomposition import non_negative_factorization
from threadpoolctl import threadpool_limits

from benchmarks.common import Inputs, fit, header, random_pair, row, timed
from mpinmf import read
from mpinmf.arrays import Array

_K = 20
_COUNTS = {"20 Newsgroups": ("text/20Newsgroups.mat", "fea"), "classic3": ("text/classic3.mat", "A")}


def run(inputs: Inputs, cap: float) -> None:
    header(
        "counts", "divergence", "scikit-learn", "newton", "ratio", "own start", "mu", "MB", "bytes per unit"
    )
    for name, (file, variable) in _COUNTS.items():
        if inputs.folder and inputs.only in name and (inputs.folder / file).exists():
            A = read(inputs.folder / file, variable=variable).matrix.astype(float)
            with threadpool_limits(1):
                row(name, *_compare(A, cap))


def _compare(A: Any, cap: float) -> list[object]:
    start = random_pair(A, _K, 0)
    options = {"init": "custom", "solver": "mu", "beta_loss": "kullback-leibler", "tol": 0, "max_iter": 200}
    with warnings.catch_warnings(action="ignore"):
        (W, H, _), theirs = timed(non_negative_factorization, A, *(X.copy() for X in start), _K, **options)
    target = _divergence(A, W, H)
    newton, own, mu = (
        _seconds_to(A, target, cap, **ours) for ours in ({"init": start}, {}, {"init": start, "solver": "mu"})
    )
    tracemalloc.start()
    fit(A, _K, loss="kl", threads=1, max_iter=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [
        f"{target:.0f}",
        theirs,
        newton,
        theirs / newton,
        own,
        mu,
        peak / 1e6,
        peak / (A.nnz + sum(A.shape) * _K),
    ]


def _seconds_to(A: Any, target: float, cap: float, **options: Any) -> float:
    options |= {"loss": "kl", "threads": 1, "tol": 0}
    scout = fit(A, _K, max_iter=200, time_limit=cap, **options)[0]
    objectives = scout.history["objective"]
    reached = np.flatnonzero(objectives * scout.figures["divergence"] / objectives[-1] <= target)
    if not len(reached):
        return inf
    result, seconds = fit(A, _K, max_iter=int(reached[0]) + 1, **options)
    return seconds if _divergence(A, result.W, result.H) <= target else inf


def _divergence(A: Any, W: Array, H: Array) -> float:
    """With none of mpinmf's code."""
    entries = coo_array(A)
    fitted = sum(w[entries.row] * h[entries.col] for w, h in zip(W.T, H, strict=True))
    return float(
        (xlogy(entries.data, entries.data / fitted) - entries.data).sum() + W.sum(axis=0) @ H.sum(axis=1)
    )
