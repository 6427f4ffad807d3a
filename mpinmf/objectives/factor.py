"""How a factor is stored: its present value, that before extrapolation, and the best so far."""

from abc import ABC, abstractmethod
from typing import Any

from mpinmf.arrays import Array
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.elementwise import copy, extrapolate
from mpinmf.runtime.slots import State, slots


class Factor(ABC):
    """This rank's rows of W or of H^T, dense or sparse. Nothing here communicates."""

    values: Any
    unextrapolated: Any
    best: Any

    def state(self, rows: Array) -> State:
        """With "best" alone, a `restore` must suffice to go on."""
        return slots(self, rows, current="values", unextrapolated="unextrapolated", best="best")

    @abstractmethod
    def assign(self, values: Any) -> None: ...

    @abstractmethod
    def retreat(self) -> None:
        """Take back the last extrapolation."""

    @abstractmethod
    def keep(self) -> None:
        """Remember the present value as the best."""

    @abstractmethod
    def restore(self) -> None:
        """Go back to the value that was last kept."""

    @abstractmethod
    def scale(self, scales: Array) -> None:
        """Multiply each component."""


class DenseFactor(Factor):
    """It takes over `start`, a C-contiguous array."""

    def __init__(self, start: Array, extrapolates: bool = False) -> None:
        self.values = start
        self.unextrapolated = aligned_copy(start) if extrapolates else None
        self.best: Array | None = None

    def carry_on(self, momentum: float, least: float = 0.0) -> None:
        """Extrapolate after an update. Each entry keeps at least that share of its value."""
        if self.unextrapolated is not None:
            extrapolate(self.values, self.unextrapolated, momentum, least)
            self.values, self.unextrapolated = self.unextrapolated, self.values

    def assign(self, values: Array) -> None:
        self.values[:] = values

    def retreat(self) -> None:
        if self.unextrapolated is not None:
            copy(self.unextrapolated, self.values)

    def keep(self) -> None:
        if self.best is None:
            self.best = aligned_copy(self.values)
        else:
            copy(self.values, self.best)

    def restore(self) -> None:
        if self.best is not None:
            copy(self.best, self.values)

    def scale(self, scales: Array) -> None:
        for array in (self.values, self.unextrapolated):
            if array is not None:
                array[:] *= scales
