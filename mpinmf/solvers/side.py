"""One factor, with all that says how it is updated."""

from collections.abc import Sequence
from typing import Any

from mpinmf.arrays import Array
from mpinmf.kernels.buffers import aligned
from mpinmf.objectives.constraints import NonNegative
from mpinmf.objectives.factor import DenseFactor, Factor
from mpinmf.objectives.loss import Loss, Misfit, Partner, Update
from mpinmf.objectives.penalties import Penalties, Shift
from mpinmf.objectives.sparseness import Sparseness
from mpinmf.runtime.slots import State
from mpinmf.solvers.rule import Rule, product_cost, rule_named
from mpinmf.solvers.settings import Settings


class Regulariser:
    """A term of the objective beside the `Penalties`, in the loss's units. Its methods may communicate."""

    needs_sums = False
    """Whether it reads the sums of its factor's moments."""

    def shift(self, own: Partner, other: Partner) -> Shift:
        """A quadratic that lies above the term, and touches it at the factor `own`."""
        raise NotImplementedError

    def value(self, own: Partner, other: Partner) -> float:
        return 0.0

    def state(self, rows: Array) -> State:
        return {}


class Side:
    """W with the loss of A, or H^T with that of A^T. Its first `held` components stand still.

    Construction and every method communicate. After any change, `view` is the factor as it then is.
    """

    def __init__(
        self,
        loss: Loss,
        factor: Factor,
        rule: Rule,
        penalties: Penalties,
        constraint: NonNegative | None = None,
        held: int = 0,
        regularisers: Sequence[Regulariser] = (),
        extrapolates: bool = False,
    ) -> None:
        self.loss, self.factor, self.rule, self.penalties = loss, factor, rule, penalties
        self.constraint, self.held = constraint or NonNegative(), held
        self.regularisers, self.extrapolates = list(regularisers), extrapolates
        self.rows, self.is_penalised = self.constraint.rows(loss), bool(penalties)
        self._needs_sums = bool(penalties.own.l1 or penalties.own.squared_l1)
        self.misfit: Misfit | None = None
        """After `minimise`, where it costs next to nothing."""
        self.measure()

    def add(self, regulariser: Regulariser) -> None:
        self.regularisers.append(regulariser)
        self._needs_sums |= regulariser.needs_sums
        self.measure()

    def state(self) -> State:
        state = self.factor.state(self.rows) | self.rule.state(self.rows) | self.constraint.state()
        state |= self.loss.state()
        for regulariser in self.regularisers:
            state |= regulariser.state(self.rows)
        return state

    def update(
        self, partner: Partner, momentum: float = 0.0, measure: bool = False, rule: Rule | None = None
    ) -> Any:
        """One step of the rule. With `measure`, returns the `Misfit` after it."""
        update = Update(rule or self.rule, self._shift(partner), self.held, momentum, measure)
        self.constraint.update(self.loss, self.factor, partner, update)
        return self.measure(partner if measure else None)

    def minimise(self, partner: Partner, shift: Shift | None = None) -> bool:
        """Solve for this factor, under that `shift` or the penalties'. Returns whether it settled."""
        update = Update(self.rule, shift or self._shift(partner), self.held)
        settled = self.constraint.minimise(self.loss, self.factor, partner, update)
        self.misfit = self.measure(partner if self.loss.shares_gram else None)
        return settled

    def measure(self, partner: Partner | None = None) -> Misfit | None:
        """Renew `view`. Given the partner, returns their misfit."""
        self.view, misfit = self.constraint.measure(self.loss, self.factor.values, self._needs_sums, partner)
        # As a list, whose extremes cost a small problem far less than an array's.
        self.squares: list[float] = self.view.moments.gram.diagonal().tolist()
        """The squared norm of each component."""
        return misfit

    def expanded(self) -> Any:
        """The factor itself, whatever is stored."""
        return self.constraint.expand(self.factor.values)

    def _shift(self, partner: Partner) -> Shift | None:
        shift = None
        if self.is_penalised:
            shift = self.penalties.shift(self.view.moments, partner.moments)
            shift = shift if self.loss.strength == 1 else shift.times(self.loss.strength)
        for regulariser in self.regularisers:
            added = regulariser.shift(self.view, partner)
            shift = added if shift is None else shift.plus(added)
        return shift


def dense_side(
    loss: Loss,
    start: Array,
    settings: Settings,
    is_h: bool,
    constraint: NonNegative | None = None,
    held: int | None = None,
    may_extrapolate: bool = True,
) -> Side:
    """It takes over `start`.

    Unless `held` is given, H holds the fixed components and W none. Communicates.
    """
    matrix, penalties, constraint = loss.matrix, settings.penalties, constraint or NonNegative()
    start = aligned(start, matrix.dtype)
    held = penalties.fixed * is_h if held is None else held
    if (sparseness := settings.sparseness[is_h]) is not None:
        constraint = Sparseness(matrix, sparseness)
        constraint.impose(loss, start, held)
    cost = product_cost(matrix.shape, matrix.stored, matrix.is_sparse, start.shape[1])
    rule = rule_named(settings.solver)(settings.accelerate, cost)
    extrapolates = may_extrapolate and settings.accelerate and rule.extrapolates and constraint.extrapolates
    return Side(
        loss,
        DenseFactor(start, extrapolates),
        rule,
        penalties.swapped if is_h else penalties,
        constraint,
        held,
        extrapolates=extrapolates,
    )
