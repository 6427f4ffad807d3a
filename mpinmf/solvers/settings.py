"""What the solvers need of the options."""

from enum import Enum, auto
from typing import NamedTuple

from mpinmf.objectives.penalties import Penalties


class Moves(Enum):
    """When live components may be moved to where they gain more."""

    NEVER = auto()
    ONCE_SETTLED = auto()
    FROM_THE_START = auto()


class Settings(NamedTuple):
    """The penalties are as W sees them, in the units that the matrix has been scaled to."""

    solver: str
    accelerate: bool
    max_iter: int
    tol: float
    penalties: Penalties = Penalties()
    moves: Moves = Moves.NEVER
    warm_up: bool = False
    """Whether the start is first improved without the penalties."""
    sparseness: tuple[float | None, float | None] = (None, None)
    """Hoyer's, of W and of H, where they are constrained."""
