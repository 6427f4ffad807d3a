"""When to move components, which costs a few iterations' time whether or not any moves."""

from collections.abc import Callable
from math import inf

from mpinmf.runtime.slots import State, slots
from mpinmf.solvers.settings import Moves

# A dead component often comes back by itself within this many iterations, at no cost.
_PATIENCE = 3
# A move unsettles the run for many iterations, so it must gain this many times what keeps a run going.
_HURDLE = 30


class Relocation:
    """Dead components are always moved; live ones when `live` says.

    `move` seeds its trials from rows and from columns in turn, so it takes two failures to give up.
    """

    def __init__(self, move: Callable[[float | None], bool], live: Moves) -> None:
        self._move, self._live = move, live
        self._dead_for, self._fewest_dead, self._revivals_left = 0, inf, 2
        self._next_try, self._objective_at_last_try, self._moves_left = _PATIENCE, inf, 2

    def state(self) -> State:
        return slots(
            self,
            dead_for="_dead_for",
            fewest_dead="_fewest_dead",
            revivals_left="_revivals_left",
            next_try="_next_try",
            objective_at_last_try="_objective_at_last_try",
            moves_left="_moves_left",
        )

    def consider(self, iteration: int, dead: int, objective: float, least_gain: float, settled: bool) -> bool:
        """Returns whether anything was moved."""
        is_time = self._live is Moves.FROM_THE_START and iteration >= self._next_try
        due = is_time or (settled and self._live is not Moves.NEVER)
        if due and self._move_live(iteration, objective, _HURDLE * least_gain, settled):
            return True
        return self._revive(dead, at_once=settled or objective >= 1 - 1e-9)

    def _move_live(self, iteration: int, objective: float, least_gain: float, settled: bool) -> bool:
        """Early on, again soon while it pays, ever more rarely otherwise, and at the end."""
        paid = objective < self._objective_at_last_try - least_gain
        self._objective_at_last_try = objective
        self._moves_left = 2 if paid else self._moves_left
        moved = False
        while self._moves_left and not moved and (paid or settled):
            moved, paid = self._move(least_gain), False
            self._moves_left -= 1
        self._next_try = iteration + _PATIENCE if moved else 4 * iteration
        return moved

    def _revive(self, dead: int, at_once: bool) -> bool:
        self._dead_for = self._dead_for + 1 if dead else 0
        if not dead:
            self._fewest_dead = inf
        if not dead or (self._dead_for < _PATIENCE and not at_once):
            return False
        if dead < self._fewest_dead:
            self._fewest_dead, self._revivals_left = dead, 2
        self._dead_for, moved = 0, False
        while self._revivals_left and not moved:
            moved = self._move(None)
            self._revivals_left -= 1
        return moved
