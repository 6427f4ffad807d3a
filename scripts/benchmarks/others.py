"""All cores, k = 20: whole calls at two sizes, in seconds and in iterations of a plain fit.

Fits make 10 iterations, their start included. `select-k` tries k = 5 and 10. A tenth of a dense matrix is
missing.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import mpinmf
from benchmarks.common import Inputs, header, median_seconds, row, seconds_per_iteration
from mpinmf.options import MODELS, SOLVERS

_SIZES = (("powerlaw:2000x1000", "powerlaw:50000x10000"), ("lowrank:1000x200", "lowrank:20000x1000"))
# These two work on all pairs of rows; `variants` times them.
_ON_PAIRS = ("symmetric", "kernel")


def run(inputs: Inputs, cap: float) -> None:
    for names in _SIZES:
        with tempfile.TemporaryDirectory() as folder:
            tables = {name: _measure(A, Path(folder)) for name, A in inputs.each(names)}
        if tables:
            header("call", *(cell for name in tables for cell in (f"{name}, s", "iterations")))
            for call in next(iter(tables.values())):
                row(call, *(cell for table in tables.values() for cell in table[call]))


def _measure(A: Any, folder: Path) -> dict[str, tuple[float, float]]:
    fit = partial(mpinmf.factorize, k=20, max_iter=10, tol=0)
    result = fit(A, method="global")
    calls: dict[str, Callable[[], object]] = {name: partial(fit, A, solver=name) for name in SOLVERS}
    calls |= {name: partial(fit, A, model=name) for name in MODELS if name not in ("nmf", *_ON_PAIRS)}
    calls["kl"] = partial(fit, A, loss="kl")
    if isinstance(A, np.ndarray):
        hidden = np.random.default_rng(0).random(A.shape) < 0.1
        calls["missing"] = partial(fit, np.where(hidden, np.nan, A), missing="nan")
    else:
        calls["missing (unstored)"] = partial(fit, A, missing="unstored")
    calls["transform"] = partial(mpinmf.transform, result, A)
    calls["select-k"] = partial(mpinmf.select_k, A, (5, 10), max_iter=10, tol=0)
    calls["report"] = partial(mpinmf.write_report, result, folder / "report.html", force=True)
    unit = seconds_per_iteration(result)
    return {name: (seconds := median_seconds(call)[1], seconds / unit) for name, call in calls.items()}
