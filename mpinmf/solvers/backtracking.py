"""An iterate whose step minimises a model that need not lie above the objective."""

from math import inf

from mpinmf.objectives.loss import Partner
from mpinmf.runtime.slots import State, slots
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.monitor import Fit

_MOST_COUPLING = 2.0**20


class Coupled:
    """Has the weight that holds a step back."""

    coupling = 1.0

    def coupling_state(self) -> State:
        return slots(self, coupling="coupling")


class BacktrackingIterate(Iterate):
    """The coupling of `held_back` doubles whenever a step with no momentum raises the objective."""

    held_back: Coupled
    _before = inf
    _evaluated: tuple[Partner | None, Fit] = None, Fit(inf, inf)

    def advance(self, momentum: float) -> None:
        """Update the sides."""
        raise NotImplementedError

    def evaluate(self) -> Fit:
        if self._evaluated[0] is not self.w.view:
            fit = super().evaluate()
            self._evaluated = self.w.view, fit
        return self._evaluated[1]

    def step(self, momentum: float) -> Fit:
        self._before = self.evaluate().objective
        before = [] if momentum else [side.factor.values.copy() for side in self.sides]
        self._steps += 1
        while True:
            self.advance(momentum)
            if momentum or not self._tighten():
                return self.evaluate()
            for side, values in zip(self.sides, before, strict=True):
                side.factor.assign(values)
                side.measure()

    def retreat(self) -> None:
        super().retreat()
        self._tighten()

    def sharpen(self) -> bool:
        self._evaluated = None, Fit(inf, inf)
        return super().sharpen()

    def _tighten(self) -> bool:
        rose = self.evaluate().objective > self._before + 10 * self.noise
        if tightens := rose and self.held_back.coupling < _MOST_COUPLING:
            self.held_back.coupling *= 2
        return tightens
