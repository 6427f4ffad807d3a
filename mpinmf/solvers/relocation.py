"""When to move components, which costs a few iterations' time whether or not any moves."""

from collections.abc import Callable
from math import inf

# A dead component often comes back by itself within this many iterations, at no cost.
_PATIENCE = 3
# A move unsettles the run for many iterations, so it must gain this many times what keeps a run going.
_HURDLE = 30


class Relocation:
    """Dead components are always moved; live ones only if `live` is set."""

    def __init__(self, move: Callable[[float | None], bool], live: bool) -> None:
        self._move, self._live = move, live
        self._dead_for, self._dead_at_last_try = 0, inf
        self._next_try, self._objective_at_last_try = _PATIENCE, inf

    def consider(self, iteration: int, dead: int, objective: float, least_gain: float, settled: bool) -> bool:
        """Returns whether anything was moved."""
        if self._live and (settled or iteration >= self._next_try):
            # Early on, again soon while it pays, ever more rarely otherwise, and at the end.
            least_gain *= _HURDLE
            moved = objective < self._objective_at_last_try - least_gain and self._move(least_gain)
            self._objective_at_last_try = objective
            self._next_try = iteration + _PATIENCE if moved else 4 * iteration
            if moved:
                return True
        self._dead_for = self._dead_for + 1 if dead else 0
        if not dead:
            self._dead_at_last_try = inf
        # Another try needs the last one to have left fewer components dead.
        if not 0 < dead < self._dead_at_last_try or (self._dead_for < _PATIENCE and not settled):
            return False
        self._dead_for, self._dead_at_last_try = 0, dead
        return self._move(None)
