"""How an object names what a checkpoint must keep of it."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Slot(NamedTuple):
    """An attribute that a resumed run needs. It is left out while it is None."""

    owner: object
    attribute: str
    rows: NDArray[Any] | None
    """The numbers of this rank's rows of a tall array, or None for a small value that all ranks share."""


State = dict[str, Slot]
"""By the names in the file. Another release reads only a loop's history and its factors' "best"."""


def slots(owner: object, rows: NDArray[Any] | None = None, /, **attributes: str) -> State:
    """Each keyword is a name in the file, and its value is the attribute of `owner`."""
    return {name: Slot(owner, attribute, rows) for name, attribute in attributes.items()}


def nested(**states: State) -> State:
    return {f"{group}/{name}": slot for group, state in states.items() for name, slot in state.items()}
