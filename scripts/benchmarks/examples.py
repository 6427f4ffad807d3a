"""The recipes of docs/examples.md against simulated truth, as means of three seeds, and CPU times."""

import runpy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.common import Inputs, header, row
from mpinmf import factorize, top_features

_SIMULATED = runpy.run_path(str(Path(__file__).parents[2] / "tests/fields.py"))
_CELLS = "variable-columns,unit-columns"


def _means(score: Callable[..., list[float]], *arguments: Any, **scene: Any) -> list[float]:
    return np.mean([score(*arguments, seed=seed, **scene) for seed in range(3)], axis=0).tolist()


def _angles(**scene: Any) -> list[float]:
    A, _, H = _SIMULATED["mixtures"](3000, 100, **scene)
    ways: list[dict[str, Any]] = [{}, {"init": "pure", "max_iter": 1}, {"model": "min-volume"}]
    return [_SIMULATED["angles"](factorize(A, len(H), **way).H, H).mean() for way in ways]


def _refit(prune: bool, **scene: Any) -> list[float]:
    A, W, H = _SIMULATED["mutations"](**scene)
    found = factorize(A, len(H), fixed_h=H, loss="kl", prune=prune).W > 0
    return [found.sum() / len(A), (W[found] > 0).mean(), found[W > 0].mean()]


def _programmes(prepare: str, seed: int) -> list[float]:
    A, _, _, activity, markers = _SIMULATED["cells"](2000, 3000, seed=seed)
    result = factorize(A, 7, prepare=prepare)
    usages = result.W / result.W.sum(axis=1, keepdims=True)
    tops = (top_features(result, 30, by).feature for by in ("size", "specificity"))
    return [np.corrcoef(usages.T, activity)[-1, :-1].max(), *(np.isin(top, markers).mean() for top in tops)]


def _clusters(levelled: bool, **scene: Any) -> list[float]:
    A, kind, batch, *_ = _SIMULATED["cells"](1500, 1500, batches=3, **scene)
    labels = factorize(A, 6, prepare=_CELLS, batch_key=batch if levelled else None).labels
    return [adjusted_rand_score(truth, labels) for truth in (kind, batch)]


def _seconds(A: Any, k: int, **options: Any) -> float:
    factorize(A[:100], k, **options)
    started = time.process_time()
    factorize(A, k, **options)
    return time.process_time() - started


def run(inputs: Inputs, cap: float) -> None:
    header("mixtures: degrees", "plain", "pure start, 1 iteration", "min-volume")
    for scene in ({}, {"decibels": 20}, {"k": 6}, {"alpha": 0.3, "shade": 0.3}):
        row(scene, *_means(_angles, **scene))
    header("mutations, pruned", "signatures a sample", "precision", "recall")
    for burden, prune in ((5000, False), (5000, True), (500, True)):
        row((burden, prune), *_means(_refit, prune, burden=burden))
    header("preparation", "correlation with the activity", "markers by size", "by specificity")
    for prepare in ("per-10k,log1p", _CELLS):
        row(prepare, *_means(_programmes, prepare))
    header("levelled, unevenness", "ARI with the type", "with the batch")
    for levelled, unevenness in ((False, 0), (True, 0), (True, 1)):
        row((levelled, unevenness), *_means(_clusters, levelled, unevenness=unevenness))
    header("rows", "plain", "sum-to-one", "min-volume", "a tenth as many, refitted", "and pruned")
    for m in (1000, 50_000):
        A, (counts, _, H) = _SIMULATED["mixtures"](m, 100)[0], _SIMULATED["mutations"](m // 10)
        times = [_seconds(A, 4, **way) for way in ({}, {"sum_to_one": True}, {"model": "min-volume"})]
        row(m, *times, *(_seconds(counts, 78, fixed_h=H, loss="kl", prune=prune) for prune in (False, True)))
