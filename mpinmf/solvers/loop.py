"""The one iteration loop: extrapolation with restarts, revival, the best iterate and when to stop."""

from dataclasses import dataclass
from math import inf, isfinite, sqrt

import numpy as np

from mpinmf.arrays import Array
from mpinmf.runtime.slots import State, nested, slots
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.monitor import Fit, Monitor
from mpinmf.solvers.relocation import Relocation
from mpinmf.solvers.settings import Settings

HISTORY = np.dtype(
    [("iteration", np.int64), ("seconds", float), ("relative_error", float), ("objective", float)]
)

_WINDOW = 5
# A gain must be this many times the rounding, for its absence to mean that a run has converged.
_LEGIBLE = 30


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


class _Course:
    """Where a loop has got to, between two iterations."""

    def __init__(self, factors: Iterate, settings: Settings) -> None:
        self._factors, self._max_iter, self._tol = factors, settings.max_iter, settings.tol
        self._momentum = _Momentum(factors.extrapolates)
        self._relocation = Relocation(factors.move, settings.moves)
        self.best, self._last, self._interrupted_at = Fit(inf, inf), inf, inf
        self.entries: list[tuple[int, float, float, float]] = []
        self._lowest: list[float] = []
        self._fresh, self.converged = True, False

    @property
    def history(self) -> Array:
        return np.array(self.entries, HISTORY)

    @history.setter
    def history(self, entries: list[tuple[int, float, float, float]]) -> None:
        self.entries = entries

    @property
    def is_over(self) -> bool:
        return self.converged or len(self.entries) >= self._max_iter

    def state(self) -> State:
        state = nested(
            stopping=slots(
                self,
                history="history",
                best_fit="best",
                last="_last",
                lowest="_lowest",
                fresh="_fresh",
                converged="converged",
                interrupted_at="_interrupted_at",
            ),
            momentum=slots(self._momentum, weight="weight", ceiling="_ceiling"),
            relocation=self._relocation.state(),
            factors=self._factors.state(),
        )
        # Of its tall arrays, a loop that is over needs only the result.
        over = self.is_over
        return {name: slot for name, slot in state.items() if not over or slot.rows is None or "best" in name}

    def step(self, monitor: Monitor) -> Fit:
        """One iteration; returns the fit that the history shows."""
        factors, momentum, lowest, entries = self._factors, self._momentum, self._lowest, self.entries
        iteration = len(entries) + 1
        # At an all but exact fit, a step that momentum spoilt could not be told from a good one.
        fresh = self._fresh or self._last < 10 * factors.noise
        fit = factors.step(0.0 if fresh else momentum.weight)
        if not isfinite(fit.objective):
            raise FloatingPointError(f"the objective is {fit.objective} at iteration {iteration}")
        floor = min(lowest[-1] if lowest else inf, fit.objective)
        lowest.append(floor)
        if fit.objective <= floor + factors.noise:
            factors.keep()
            self.best = fit
        if factors.extrapolates and not fresh:
            if fit.objective > self._last + factors.noise:
                momentum.fail()
                factors.retreat()
            else:
                momentum.succeed()
        self._last = fit.objective

        # A step that momentum spoilt is taken back, so it is no part of the history.
        shown = self.best if factors.extrapolates else fit
        error = sqrt(max(0.0, shown.squared_error))
        entries.append((iteration, monitor.seconds, error, shown.objective))

        self._least_gain = least_gain = _least_gain(floor, self._tol)
        self.converged = bool(
            self._tol > 0 and len(lowest) > _WINDOW and lowest[-1 - _WINDOW] - floor <= least_gain
        )
        if self.converged and not factors.extrapolates:
            # ALS and ADMM can climb for a while and then fall further than before.
            self.converged = bool(
                np.ptp([entry[-1] for entry in entries[-1 - _WINDOW :]]) <= least_gain + 2 * factors.noise
            )
        return shown

    def reopen(self) -> None:
        """Go on from the best factors, and trust no objective that was found before."""
        self._factors.restore()
        self.best = self._factors.evaluate()
        self._lowest, self._last, self._interrupted_at, self._fresh = [self.best.objective], inf, inf, True

    def prepare_next(self) -> None:
        """Move components, or take a move back. Either one opens a new window."""
        factors, floor, converged = self._factors, self._lowest[-1], self.converged
        if converged and self._least_gain < _LEGIBLE * factors.noise and factors.sharpen():
            self.reopen()
            fresh, floor = True, self.best.objective
        elif converged and floor >= self._interrupted_at:
            # The run has only stalled because the last move did not pay.
            factors.restore()
            fresh, self._interrupted_at = True, inf
        elif fresh := bool(floor > 10 * factors.noise) and self._relocation.consider(
            len(self.entries), factors.count_dead(), floor, max(self._least_gain, factors.noise), converged
        ):
            self._interrupted_at = inf if converged else floor
        self._fresh = fresh
        if fresh:
            self.converged, self._lowest = False, [floor]


def run_loop(factors: Iterate, settings: Settings, monitor: Monitor, stage: str | None) -> Run:
    """Improve `factors`, leaving the best pair kept. Communicates. Only a named `stage` is reported."""
    course, checkpointer, max_iter = _Course(factors, settings), monitor.checkpointer, settings.max_iter
    if checkpointer.resumes:
        if checkpointer.resume(course.state()):
            factors.resumed()
        else:
            course.reopen()
        course.converged &= not checkpointer.has_lower_tol
        if course.is_over or factors.gives_up():
            return Run(course.best, course.converged, course.history)
    for iteration in range(len(course.entries) + 1, max_iter + 1):
        fit = course.step(monitor)
        if stage:
            monitor.report(stage, iteration, max_iter, monitor.error_of(fit))
        if iteration == max_iter:
            break
        called = monitor.active and factors.on_any_rank(monitor.halted or checkpointer.due)
        if called and not checkpointer.saves:
            break
        course.prepare_next()
        if (
            course.converged
            or factors.gives_up()
            or (called and checkpointer.pause(course.state(), iteration))
        ):
            break
    if checkpointer.saves:
        checkpointer.finish(course.state(), len(course.entries))
    return Run(course.best, course.converged, course.history)
