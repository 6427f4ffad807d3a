"""Seconds to the same error as scikit-learn, from the same five random starts, in float64, on all cores.

The target is the median error of scikit-learn's 200 coordinate-descent iterations, plus 0.5% of that squared
error or of the explained share, whichever is less. Each program is timed on a whole call of just enough
iterations, and the error is recomputed from what it returns. A start that never gets there is a miss, and
the median is reported. Use taskset for fewer cores.
"""

from collections.abc import Iterator
from math import inf
from typing import Any

import numpy as np
from scipy.sparse import issparse

from benchmarks.common import Inputs, fit, header, random_pair, row, scikit_learn, squared_error, timed
from mpinmf.arrays import Array

SPARSE = ["20 Newsgroups", "Visium", "kos", "powerlaw:400000x50000,nnz=50000000"]
DENSE = ["Jasper Ridge", "Samson", "Madelon", "leukaemia", "lowrank:50000x5000"]
_STARTS, _ITERATIONS = 5, 200


def cases(inputs: Inputs) -> Iterator[tuple[str, Any, int]]:
    for name, A in inputs.each(SPARSE + DENSE):
        yield from ((name, A, k) for k in inputs.ks or (5, 10, 20, 50, 100) if k < min(A.shape))


def run(inputs: Inputs, cap: float) -> None:
    header("matrix", "k", "scikit-learn, s", "iterations", "mpinmf, s", "iterations", "ratio")
    ratios: dict[bool, list[float]] = {True: [], False: []}
    skipped = {True: 0, False: 0}
    for name, A, k in cases(inputs):
        starts = [random_pair(A, k, seed) for seed in range(_STARTS)]
        if (paths := _peer_paths(A, starts, cap)) is None:
            row(name, k, "over the cap", "", "", "", "")
            skipped[issparse(A)] += 1
            continue
        error = float(np.median([path[-1] for path in paths]))
        target = error + 0.005 * min(error, 1 - error)
        theirs = np.median(
            [_peer(A, start, path, target) for start, path in zip(starts, paths, strict=True)], axis=0
        )
        ours = np.median([_ours(A, start, target) for start in starts], axis=0)
        ratios[issparse(A)].append(theirs[0] / ours[0])
        row(name, k, *theirs, *ours, ratios[issparse(A)][-1])
    header("data", "cases", "geometric mean", "worst", "over the cap, and left out")
    for kind, sparse in (("sparse", True), ("dense", False)):
        if found := ratios[sparse]:
            # A miss has a ratio of 0, and so spoils both figures.
            row(kind, len(found), float(np.prod(found) ** (1 / len(found))), min(found), skipped[sparse])


def _peer_paths(A: Any, starts: list[tuple[Array, Array]], cap: float) -> list[Array] | None:
    """The error after each iteration from each start, or None if one start would take over `cap` seconds."""
    if timed(scikit_learn, A, *starts[0], 2)[1] / 2 * _ITERATIONS > cap:
        return None
    # The error is found sparingly: at every iteration at first, and then at every 10%.
    stops = np.unique(np.geomspace(1, _ITERATIONS, 56).round().astype(int))
    paths = []
    for start in starts:
        pair, path = start, np.full(_ITERATIONS, inf)
        for done, stop in zip([0, *stops], stops, strict=False):
            pair = scikit_learn(A, *pair, stop - done)
            # Crediting the error to the first iteration of the stretch errs in the peer's favour.
            path[done:] = squared_error(A, *pair)
        paths.append(path)
    return paths


def _peer(A: Any, start: tuple[Array, Array], path: Array, target: float) -> tuple[float, float]:
    if path[-1] > target:
        return inf, inf
    iterations = 1 + int(np.argmax(path <= target))
    return timed(scikit_learn, A, *start, iterations)[1], iterations


def _ours(A: Any, start: tuple[Array, Array], target: float) -> tuple[float, float]:
    k, options = len(start[1]), {"init": start, "tol": 0}
    found, _ = fit(A, k, max_iter=_ITERATIONS, callback=lambda p: p.relative_error**2 <= target, **options)
    result, seconds = fit(A, k, max_iter=found.n_iter, **options)
    return (seconds, result.n_iter) if squared_error(A, result.W, result.H) <= target else (inf, inf)
