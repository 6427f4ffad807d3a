"""The clock and the user's callback: the two things that can end a run from outside."""

from collections.abc import Callable
from math import sqrt
from time import perf_counter
from typing import NamedTuple

import numpy as np

from mpinmf.solvers.checkpointer import Checkpointer


class Fit(NamedTuple):
    """The objective as a share of a trivial model's loss, and the squared error as a share of ||A||^2."""

    objective: float
    squared_error: float


class Progress(NamedTuple):
    """What a callback is given. If it returns True on any rank, the run ends with its best factors."""

    stage: str
    """One of "global" and "refine", which count iterations, or "leaves", which counts this rank's leaves."""
    iteration: int
    total: int
    """The most that `iteration` can reach in this stage."""
    relative_error: float
    """Of the whole matrix; among the leaves, of the one just solved."""
    seconds: float


Callback = Callable[[Progress], bool | None]


class Monitor:
    """One rank's view of a run. `active` must be the same on all ranks; the rest need not be."""

    def __init__(self, callback: Callback | None = None, time_limit: float | None = None) -> None:
        self._callback = callback
        self._time_limit = time_limit
        self._started = perf_counter()
        self._asked_to_stop = False
        self.active = callback is not None or time_limit is not None
        self.checkpointer = Checkpointer()
        self.earlier = 0.0
        """The seconds of the runs that this one resumes, which do not count towards its time limit."""
        self.error_of: Callable[[Fit], float] = lambda fit: sqrt(max(0.0, fit.squared_error))
        """The whole matrix's relative error, where the loop has been given another problem."""

    @property
    def seconds(self) -> float:
        return self.earlier + perf_counter() - self._started

    @property
    def halted(self) -> bool:
        """Whether this rank wants the run to end."""
        limit = self._time_limit
        return self._asked_to_stop or (limit is not None and perf_counter() - self._started >= limit)

    def halt(self) -> None:
        self._asked_to_stop = True

    def report(self, stage: str, iteration: int, total: int, relative_error: float) -> None:
        if self._callback is not None:
            answer: object = self._callback(Progress(stage, iteration, total, relative_error, self.seconds))
            self._asked_to_stop |= answer is True or answer is np.True_
