"""The seam between the loop and a checkpoint: what a run must remember, and who keeps it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mpinmf.arrays import Array


class Slot(NamedTuple):
    """An attribute that a resumed run needs. It is left out while it is None."""

    owner: object
    attribute: str
    rows: Array | None
    """The numbers of this rank's rows of a tall array, or None for a small value that all ranks share."""


State = dict[str, Slot]
"""By the names that checkpoints use, which must stay as they are when the code changes."""

Values = dict[str, Any]
"""Numbers, words and arrays."""


def slots(owner: object, rows: Array | None = None, /, **attributes: str) -> State:
    """Each keyword is a name in the file, and its value is the attribute of `owner`."""
    return {name: Slot(owner, attribute, rows) for name, attribute in attributes.items()}


def nested(**states: State) -> State:
    return {f"{group}/{name}": slot for group, state in states.items() for name, slot in state.items()}


class Checkpointer:
    """Saves a run and resumes it. This base class is for a run without a checkpoint, and keeps nothing."""

    saves = False
    resumes = False
    """Whether the next loop has a saved state, so that any start will do for it."""

    @property
    def due(self) -> bool:
        """Whether this rank wants a save."""
        return False

    def has(self, name: str) -> bool:
        """Whether `settled` already has values of that name."""
        return False

    def settled(self, name: str, make: Callable[[], Values]) -> Values:
        """What the root's `make()` gave when the run first came this way."""
        return make()

    def resume(self, state: State) -> None:
        """If it `resumes`, put what was saved in the slots of a loop that is about to start. Communicates."""

    def pause(self, state: State, iteration: int) -> bool:
        """Save between two iterations; returns whether the run is halted. Communicates."""
        return True

    def finish(self, state: State, iteration: int) -> None:
        """Save a loop that has ended. Communicates."""
