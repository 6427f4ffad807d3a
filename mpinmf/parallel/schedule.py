"""Spreading independent tasks over the ranks by their estimated cost."""

import heapq
from bisect import bisect
from collections.abc import Callable
from math import floor

import numpy as np

from mpinmf.arrays import Array

# What sharing a task between ranks adds to its cost.
_SHARING_OVERHEAD = 1.15
# And what moving the tasks does.
_MOVING_OVERHEAD = 1.3
_HALVINGS = 6


def consecutive_owners(costs: Array, ranks: int) -> Array:
    """Each task's rank, where ranks get consecutive tasks and the greatest load is about least."""
    ends = np.cumsum(costs, dtype=float)
    low = max(ends[-1] / ranks, costs.max())
    high = low + costs.max()
    for last in reversed(range(_HALVINGS)):
        limit, cuts = (low + high) / 2 if last else high, [0]
        while len(cuts) <= ranks and cuts[-1] < len(ends):
            cuts.append(bisect(ends, limit + (ends[cuts[-1] - 1] if cuts[-1] else 0)))
        low, high = (low, limit) if cuts[-1] == len(ends) else (limit, high)
    return np.searchsorted(cuts[1:-1], np.arange(len(ends)), side="right")


def schedule(costs: Array, present: Array, ranks: int, least_share: float = np.inf) -> list[range]:
    """The ranks of each task, which are the `present` ones unless others are clearly better.

    A task that outweighs a rank's fair load is shared, in parts no smaller than `least_share`.
    No rank is in more than one shared task.
    """
    plans = [_plan(costs, ranks, least_share, rounding) for rounding in (floor, round)]
    load, plan = min(plans, key=lambda plan: plan[0])
    if np.bincount(present, costs).max() <= _MOVING_OVERHEAD * load:
        return [range(rank, rank + 1) for rank in present.tolist()]
    return plan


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
