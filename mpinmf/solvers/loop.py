"""The one iteration loop: extrapolation with restarts, revival, the best iterate and when to stop."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.solvers.relocation import Relocation
from mpinmf.solvers.settings import Settings
from mpinmf.solvers.watch import Watch

HISTORY = np.dtype(
    [("iteration", np.int64), ("seconds", float), ("relative_error", float), ("objective", float)]
)

_WINDOW = 5


class Fit(NamedTuple):
    """Twice the objective, and the squared error, both as shares of ||A||^2."""

    objective: float
    squared_error: float


class Iterate(ABC):
    """A pair of factors that the loop can drive. Every figure is the same on all ranks."""

    extrapolates: bool
    noise: float
    """How much of a `Fit` may be rounding."""

    @abstractmethod
    def step(self, momentum: float) -> Fit:
        """Update both factors, carrying each on by `momentum` times its change and clipping at zero."""

    @abstractmethod
    def retreat(self) -> None:
        """Take back what momentum added in the last step."""

    @abstractmethod
    def keep(self) -> None:
        """Remember the factors that the last step's `Fit` describes."""

    @abstractmethod
    def restore(self) -> None:
        """Go back to the factors that were last kept."""

    @abstractmethod
    def count_dead(self) -> int:
        """How many components contribute nothing."""

    @abstractmethod
    def move(self, least_gain: float | None) -> bool:
        """Apply `move_components`, with a gain in the units of a `Fit`; returns whether anything moved."""

    @abstractmethod
    def on_any_rank(self, flag: bool) -> bool:
        """Whether `flag` is set anywhere."""

    def gives_up(self) -> bool:
        """Whether another kind of solver should go on from here."""
        return False


@dataclass(frozen=True)
class Run:
    """How a solve went. `fit` describes the factors that were kept."""

    fit: Fit
    converged: bool
    history: Array


class _Momentum:
    """The weight of Ang and Gillis (2019): it grows while steps succeed, and is cut when one fails."""

    def __init__(self, enabled: bool) -> None:
        self.weight = 0.5 if enabled else 0.0
        self._ceiling = 1.0

    def succeed(self) -> None:
        self.weight = min(self._ceiling, 1.05 * self.weight)
        self._ceiling = min(1.0, 1.01 * self._ceiling)

    def fail(self) -> None:
        self._ceiling = self.weight
        self.weight /= 1.5


def _least_gain(objective: float, tol: float) -> float:
    """What a window of iterations must gain for the run to go on: `tol` each.

    That is relative to what is left or to what has been explained, whichever is less, so a matrix
    whose error stays near 1 is not stopped early.
    """
    return _WINDOW * tol * max(0.0, min(objective, 1 - objective))


def joined_histories(first: Array, second: Array) -> Array:
    history = np.concatenate((first, second))
    history["iteration"] = np.arange(1, len(history) + 1)
    return history


def iterate(factors: Iterate, settings: Settings, watch: Watch, stage: str | None) -> Run:
    """Improve `factors`, leaving the best pair kept. Communicates. Only a named `stage` is reported."""
    momentum, relocation = _Momentum(factors.extrapolates), Relocation(factors.move, settings.moves)
    max_iter, tol = settings.max_iter, settings.tol
    best, last = Fit(inf, inf), inf
    lowest: list[float] = []
    history = []
    fresh, converged = True, False
    interrupted_at = inf
    for iteration in range(1, max_iter + 1):
        # At an all but exact fit, a step that momentum spoilt could not be told from a good one.
        fresh = fresh or last < 10 * factors.noise
        fit = factors.step(0.0 if fresh else momentum.weight)
        if not np.isfinite(fit.objective):
            raise FloatingPointError(f"the objective is {fit.objective} at iteration {iteration}")
        floor = min(lowest[-1] if lowest else inf, fit.objective)
        lowest.append(floor)
        if fit.objective <= floor + factors.noise:
            factors.keep()
            best = fit
        if factors.extrapolates and not fresh:
            if fit.objective > last + factors.noise:
                momentum.fail()
                factors.retreat()
            else:
                momentum.succeed()
        last = fit.objective

        # A step that momentum spoilt is taken back, so it is no part of the history.
        shown = best if factors.extrapolates else fit
        error = sqrt(max(0.0, shown.squared_error))
        history.append((iteration, watch.seconds, error, shown.objective))
        if stage:
            watch.report(stage, iteration, max_iter, error)

        least_gain = _least_gain(floor, tol)
        converged = tol > 0 and len(lowest) > _WINDOW and lowest[-1 - _WINDOW] - floor <= least_gain
        if converged and not factors.extrapolates:
            # ALS and ADMM can climb for a while and then fall further than before.
            converged = bool(
                np.ptp([entry[-1] for entry in history[-1 - _WINDOW :]]) <= least_gain + 2 * factors.noise
            )
        if iteration == max_iter or (watch.active and factors.on_any_rank(watch.halted)):
            break
        if converged and floor >= interrupted_at:
            # The run has only stalled because the last move did not pay.
            factors.restore()
            fresh, interrupted_at = True, inf
        elif fresh := floor > 10 * factors.noise and relocation.consider(
            iteration, factors.count_dead(), floor, max(least_gain, factors.noise), converged
        ):
            interrupted_at = inf if converged else floor
        if fresh:
            converged, lowest = False, [floor]
        if converged or factors.gives_up():
            break
    return Run(best, converged, np.array(history, HISTORY))
