"""Spreading independent tasks over the ranks by their estimated cost."""

import heapq
from collections.abc import Callable
from math import floor

import numpy as np

from mpinmf.arrays import Array

# What sharing a task between ranks adds to its cost.
_SHARING_OVERHEAD = 1.15


def schedule(costs: Array, ranks: int, least_share: float = np.inf) -> list[range]:
    """The ranks of each task. No rank is in more than one shared task.

    A task that outweighs a rank's fair load is shared, in parts no smaller than `least_share`.
    """
    plans = [_plan(costs, ranks, least_share, rounding) for rounding in (floor, round)]
    return min(plans, key=lambda plan: plan[0])[1]


def _plan(
    costs: Array, ranks: int, least_share: float, rounding: Callable[[float], int]
) -> tuple[float, list[range]]:
    """The fullest rank's load, and the plan: longest task first, each to the emptiest rank."""
    fair = max(float(costs.sum()) / ranks, least_share)
    plan = [range(0)] * len(costs)
    loads: list[tuple[float, int]] = []
    alone = []
    for task in np.argsort(-costs, kind="stable").tolist():
        size = min(rounding(costs[task] / fair), ranks - len(loads)) if fair else 1
        if size > 1:
            plan[task] = range(len(loads), len(loads) + size)
            loads += [(costs[task] * _SHARING_OVERHEAD / size, rank) for rank in plan[task]]
        else:
            alone.append(task)
    loads += [(0.0, rank) for rank in range(len(loads), ranks)]
    heapq.heapify(loads)
    for task in alone:
        load, rank = loads[0]
        heapq.heapreplace(loads, (load + costs[task], rank))
        plan[task] = range(rank, rank + 1)
    return max(loads)[0], plan
