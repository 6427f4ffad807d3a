"""All cores: seconds to the accuracy that the `accuracy` section asks for, dissection included.

The cases are those whose separators hold under a fifth of the columns. The global method gets the better
of its two starts, and scikit-learn a random one. Where a baseline is cut off by the cap, ">" marks a bound.
A star marks a target that comes from the multifrontal run's own end, since the global run had not converged.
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
    found = fit(A, k, method="multifrontal", time_limit=cap)[0]
    baselines = [fit(A, k, method="global", init=start, time_limit=cap) for start in ("nndsvd", "random")]
    # A capped global run would set too easy a target, so the multifrontal method's own end then sets it.
    reference = baselines[0][0] if baselines[0][0].converged else found
    target = accurate_enough(reference.relative_error**2)
    ours = seconds_to(found, target)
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
    return [f"{ours:.3g}{'*' * (reference is found)}", *cells]


def _peer(A: Any, k: int, target: float, cap: float) -> tuple[float, bool]:
    """scikit-learn's seconds, and whether it got there. The iterations are found first, and then timed."""
    start = pair = random_pair(A, k, 0)
    total, iterations = 0.0, 0
    while total < cap:
        pair, seconds = timed(scikit_learn, A, *pair, 1)
        total, iterations = total + seconds, iterations + 1
        if squared_error(A, *pair) <= target:
            return timed(scikit_learn, A, *start, iterations)[1], True
    return total, False
