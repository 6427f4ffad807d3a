"""The seam between the loop and a checkpoint."""

from collections.abc import Callable
from typing import Any

from mpinmf.runtime.slots import State

Values = dict[str, Any]
"""Numbers, words and arrays."""


class Checkpointer:
    """Saves a run and resumes it. This base class is for a run without a checkpoint, and keeps nothing."""

    saves = False
    resumes = False
    """Whether the next loop has a saved state, so that any start will do for it."""
    has_lower_tol = False
    """Whether a loop that was saved as converged should go on."""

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

    def resume(self, state: State) -> bool:
        """If it `resumes`, put what was saved in the slots of a loop that is about to start. Communicates.

        Returns whether that was all of its state. A loop that was over, or another release's, has only its
        best.
        """
        return True

    def pause(self, state: State, iteration: int) -> bool:
        """Save between two iterations; returns whether the run is halted. Communicates."""
        return True

    def finish(self, state: State, iteration: int) -> None:
        """Save a loop that has ended. Communicates."""
