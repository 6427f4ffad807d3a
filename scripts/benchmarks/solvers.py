"""One core, float64: the nine solvers from one NNDSVD start.

First the seconds to a common error, which is that of scikit-learn's 200 coordinate-descent iterations
plus 0.5% of that squared error or of the explained share, whichever is less. Then textbook iterations
beside scikit-learn's: `mu` against its `mu`, and `anls` against its coordinate descent.
"""

from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks.common import (
    Inputs,
    fastest,
    fit,
    header,
    random_pair,
    row,
    scikit_learn,
    seconds_to,
    squared_error,
)
from mpinmf import factorize
from mpinmf.options import SOLVERS


def run(inputs: Inputs, cap: float) -> None:
    header("matrix", "k", *SOLVERS)
    for names, k in (
        (["20 Newsgroups", "Visium", "powerlaw:10000x5000"], 10),
        (["Jasper Ridge", "Madelon"], 5),
    ):
        for name, A in inputs.each(names):
            row(name, k, *_seconds_to_a_common_error(A, k, cap))
    header("matrix", "k", "solver", "scikit-learn, ms", "mpinmf, ms", "ratio")
    for name, A in inputs.each(["20 Newsgroups", "Visium", "powerlaw:10000x5000"]):
        for k, ours, theirs in ((20, "mu", "mu"), (32, "mu", "mu"), (32, "anls", "cd")):
            row(name, k, ours, *_per_iteration(A, k, ours, theirs))


def _seconds_to_a_common_error(A: Any, k: int, cap: float) -> list[float]:
    # From a random start, the solvers end in different local minima.
    begun = factorize(A, k, method="global", solver="mu", init="nndsvd", accelerate=False, max_iter=1)
    start = (begun.W, begun.H)
    error = squared_error(A, *scikit_learn(A, *start, 200))
    target = error + 0.005 * min(error, 1 - error)
    options = {
        "method": "global",
        "init": start,
        "threads": 1,
        "max_iter": 2000,
        "time_limit": cap / 4,
        "tol": 0,
    }
    options["callback"] = lambda progress: progress.relative_error**2 <= target
    return [seconds_to(fit(A, k, solver=solver, **options)[0], target) for solver in SOLVERS]


def _per_iteration(A: Any, k: int, ours: str, theirs: str) -> list[float]:
    """The difference between runs of 25 and 5 iterations, which leaves out both programs' set-up."""
    start = random_pair(A, k, 0)
    options: dict[str, Any] = {
        "method": "global",
        "solver": ours,
        "init": start,
        "accelerate": False,
        "tol": 0,
    }
    with threadpool_limits(1):
        times = fastest(
            lambda: scikit_learn(A, *start, 25, theirs),
            lambda: scikit_learn(A, *start, 5, theirs),
            lambda: factorize(A, k, max_iter=25, threads=1, **options),
            lambda: factorize(A, k, max_iter=5, threads=1, **options),
            rounds=3,
        )
    peer, own = (times[0] - times[1]) / 20, (times[2] - times[3]) / 20
    return [1e3 * peer, 1e3 * own, peer / own]
