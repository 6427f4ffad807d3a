"""All cores: seconds to the accuracy that the `accuracy` section asks for, dissection included.

The cases are those whose separators hold under a fifth of the columns. The global method gets the better
of its two starts, and scikit-learn a random one. Where a baseline is cut off by the cap, ">" marks a bound.
"""

from math import inf
from typing import Any

from benchmarks.accuracy import GENERATED, accurate_enough
from benchmarks.common import (
    Inputs,
    fit,
    header,
    random_pair,
    row,
    scikit_learn,
    seconds_to,
    squared_error,
    timed,
)
from mpinmf import reorder


def run(inputs: Inputs, cap: float) -> None:
    header("matrix", "k", "separators", "multifrontal", "global", "ratio", "scikit-learn", "ratio")
    for name, A in inputs.each([*inputs.suitesparse(), *GENERATED, "neighbours:50000"]):
        for k in (k for k in (256, 1024) if k < min(A.shape)):
            tree = reorder(A, k)
            share = max(tree.row_separator_share, tree.column_separator_share)
            if tree.n_leaves > 1 and share < 0.2:
                row(name, k, f"{share:.0%}", *_compare(A, k, cap))


def _compare(A: Any, k: int, cap: float) -> list[object]:
    runs = [fit(A, k, method="multifrontal", time_limit=cap)[0] for _ in range(3)]
    baselines = [fit(A, k, method="global", init=start, time_limit=cap) for start in ("nndsvd", "random")]
    # A capped global run would set too easy a target, so the multifrontal method's own end then sets it.
    reference = baselines[0][0] if baselines[0][0].converged else runs[0]
    target = accurate_enough(reference.relative_error**2)
    ours = min(seconds_to(result, target) for result in runs)
    whole = min(seconds_to(result, target) for result, _ in baselines)
    outcomes = (
        (whole, True) if whole < inf else (min(seconds for _, seconds in baselines), False),
        _peer(A, k, target, cap),
    )
    cells = [
        f"{'' if reached else '>'}{figure:.3g}"
        for seconds, reached in outcomes
        for figure in (seconds, seconds / ours)
    ]
    return [ours, *cells]


def _peer(A: Any, k: int, target: float, cap: float) -> tuple[float, bool]:
    """scikit-learn's seconds, not counting the checks between its iterations, and whether it got there."""
    pair, total = random_pair(A, k, 0), 0.0
    while total < cap:
        pair, seconds = timed(scikit_learn, A, *pair, 1)
        total += seconds
        if squared_error(A, *pair) <= target:
            return total, True
    return total, False
