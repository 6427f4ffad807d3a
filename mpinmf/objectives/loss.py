"""The seam between the iterate and a loss, which each factor sees as a sum over its own rows."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.kernels.moments import add_moments
from mpinmf.kernels.row_tile import Steps
from mpinmf.objectives.penalties import Moments, Shift
from mpinmf.runtime.slots import State
from mpinmf.runtime.timing import phase


class Partner(NamedTuple):
    """A factor as the other's update sees it. Each change makes a new one, so losses cache by identity."""

    values: Any
    """This rank's rows."""
    moments: Moments
    signed: bool = False
    cross: Array | None = None
    """The matrix's product with it, if that is known already."""


class Solver(Protocol):
    """What a loss asks of an update rule. See `solvers.rule.Rule`."""

    def update(self, factor: Array, gram: Array, cross: Array) -> None: ...

    def row_steps(self, is_quadratic: bool, signed: bool) -> Steps | None: ...


@runtime_checkable
class Constrained(Protocol):
    """A `Solver` that keeps to a constraint of its own, which a change of variables must carry along."""

    def in_units(self, scales: Array) -> Solver:
        """For the factor times `scales`, which has its shape."""


class Update(NamedTuple):
    """What is to be done to a factor. Its first `held` components stand still."""

    rule: Solver
    shift: Shift | None = None
    held: int = 0
    momentum: float = 0.0
    measure: bool = False
    """Whether the misfit will be asked for next, so that a kernel may find it on the way."""


class Misfit(NamedTuple):
    """Over all ranks."""

    loss: float
    squared_error: float


class Separable(NamedTuple):
    """For each entry x of a factor, the cost linear x + quadratic x^2 / 2 - logarithmic log(x) + constant.

    The parts broadcast to the factor's shape.
    """

    linear: Array
    quadratic: Array
    logarithmic: Any = 0.0
    constant: Any = 0.0

    def argmin(self) -> Array:
        """Over x >= 0."""
        linear, quadratic, logarithmic, _ = self
        if np.isscalar(logarithmic):
            return over(np.maximum(-linear, 0), quadratic)
        root = np.sqrt(linear * linear + 4 * quadratic * logarithmic)
        return np.where(linear > 0, over(2 * logarithmic, linear + root), over(root - linear, 2 * quadratic))

    def at(self, x: Array) -> Array:
        cost = x * (self.linear + self.quadratic * x / 2) + self.constant
        if np.isscalar(self.logarithmic):
            return cost
        return cost - self.logarithmic * np.log(np.maximum(x, np.finfo(x.dtype).tiny))

    def broadcast_to(self, shape: tuple[int, ...], entries: Any = ...) -> "Separable":
        """With every part that is an array of that shape, or else just those `entries` of it."""
        parts: list[Any] = [
            part if np.isscalar(part) else np.broadcast_to(part, shape)[entries] for part in self
        ]
        return Separable(*parts)

    def plus(self, linear: Array, quadratic: Array) -> "Separable":
        return self._replace(linear=self.linear + linear, quadratic=self.quadratic + quadratic)


class Loss(ABC):
    """The loss of W for the matrix A, or of H^T for A^T. Every method communicates."""

    matrix: Any
    """A `Matrix`, or the `SplitMatrix` of sparse factors."""
    squared_norm: float
    """||A||^2, weighted as the loss is."""
    trivial: float
    """The size of a trivial model's loss, which the objective is a share of."""
    noise: float
    """How much of that share may be rounding."""
    shares_gram: bool
    """Whether every row's problem is least squares with the one Gram matrix of the partner."""
    power: float = 2
    """The power of the data's unit that the loss has."""
    is_quadratic = True
    """Whether it is half a weighted squared error."""
    has_entries = True
    """Whether `squared_error` can do better than expanding the square."""
    strength = 1.0
    """What takes the job's penalties, which suit an unweighted squared error, into this loss's units."""
    is_wide = False
    """Whether moments need float64 products: signed components can grow nearly opposite, and cancel."""

    @property
    def dtype(self) -> np.dtype:
        """That of the factors."""
        return self.matrix.dtype

    @abstractmethod
    def descend(self, factor: Any, partner: Partner, update: Update) -> None:
        """Lower the loss and the shift over the non-negative `Factor`, and then extrapolate it."""

    @abstractmethod
    def measure(self, values: Any, with_sums: bool, partner: Partner | None) -> tuple[Moments, Misfit | None]:
        """A factor's moments and, given its partner, their misfit. Sums may be zero unless asked for."""

    @abstractmethod
    def row_losses(self, values: Any, partner: Partner) -> Array:
        """Each of this rank's rows' loss, or 0 where that is rounding."""

    @abstractmethod
    def squared_error(self, values: Any, other: Any, expanded: float) -> float:
        """To many digits however small it is. `expanded` is a `Misfit`'s, which may be good enough."""

    def minimise(self, factor: Any, partner: Partner, update: Update) -> bool:
        """Put a dense factor's rows at their minimisers, whatever the rule. Returns whether they settled."""
        raise NotImplementedError

    def separable(self, partner: Partner, alone: bool) -> Separable:
        """The loss entry by entry, where a row may have one component `alone`, or else the partner's do."""
        raise NotImplementedError

    def figures(self, values: Any, partner: Partner, may_vanish: bool) -> dict[str, float]:
        """What else to report, in the data's units. `may_vanish` if a fitted value can be forced to zero."""
        return {}

    def recall(self, figures: dict[str, float]) -> None:  # noqa: B027
        """For new rows, take over whatever a fit with these `figures` has estimated."""

    def state(self) -> State:
        """What it estimates as a fit goes."""
        return {}

    def _moments(self, values: Array, with_sums: bool, cross: Array | None) -> tuple[Moments, float]:
        """Of a dense factor, and its inner product with `cross`, in one message."""
        k = values.shape[1]
        with phase("gram"):
            local = np.zeros(k * k + k + 1)
            if self.is_wide:
                values = values.astype(np.float64, copy=False)
                cross = None if cross is None else cross.astype(np.float64, copy=False)
            add_moments(values, cross, local)
            if with_sums:
                local[k * k : -1] = np.einsum("ij->j", values, dtype=np.float64)
        whole = self.matrix.allreduce(local, "allreduce")
        return Moments(whole[: k * k].reshape(k, k), whole[k * k : -1]), whole.item(-1)
