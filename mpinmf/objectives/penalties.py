"""Penalties, which reach a solver only as shifts of `gram` and `cross`.

The objective is ||A - W H||^2 / 2 plus, for X = W and for X = H^T,

    l1 * sum |X|  +  l2 * ||X||^2 / 2  +  squared_l1 * (sum over rows x of (sum |x|)^2) / 2.

A penalty on one factor alone could be dodged by growing the other, so the other's components are
then held at unit norm. Instead of imposing that, the penalty is taken on X with each component
multiplied by its partner's norm, which no rescaling changes. For the partner's update the norm is
bounded by the parabola that touches it at the current value; that adds to the diagonal of `gram`,
and the objective still falls. The Gram matrices here may be dense or sparse.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array, over


class Moments(NamedTuple):
    """What the objective needs to know of a factor X: X^T X and, if under an L1 penalty, the sums of |X|."""

    gram: Any
    sums: Array
    magnitudes: Any = None
    """|X|^T |X|, if X is signed and under an L1 penalty."""


class Shift(NamedTuple):
    """For one update, each row x also pays linear . x + x @ Q @ x / 2, where

        Q = diag(diagonal) + outer(coupling, coupling) + gram.

    `linear` and `diagonal` may have a row for each of the factor's.
    """

    linear: Array
    diagonal: Array
    coupling: Array
    gram: Array | None = None

    def added_to(self, gram: Array) -> Array:
        shifted = gram + np.diag(self.diagonal) + np.outer(self.coupling, self.coupling)
        return shifted if self.gram is None else shifted + self.gram

    def plus(self, other: "Shift") -> "Shift":
        if self.coupling.any() and other.coupling.any():
            other = other._uncoupled()
        grams = [shift.gram for shift in (self, other) if shift.gram is not None]
        terms = self.linear + other.linear, self.diagonal + other.diagonal, self.coupling + other.coupling
        return Shift(*terms, np.sum(grams, axis=0) if grams else None)

    def times(self, strength: float) -> "Shift":
        gram = None if self.gram is None else strength * self.gram
        return Shift(strength * self.linear, strength * self.diagonal, strength**0.5 * self.coupling, gram)

    def without_gram(self, X: Array) -> "Shift":
        """A bound that touches this one at the rows X, with a diagonal in the place of `gram`."""
        if self.gram is None:
            return self
        norms = np.sqrt(self.gram.diagonal())
        bound = norms * (abs(self.gram) @ over(1, norms))
        return Shift(self.linear + X @ self.gram - X * bound, self.diagonal + bound, self.coupling)

    def separable(self, X: Array) -> tuple[Array, Array]:
        """The linear and diagonal terms of a bound that touches this one at X, and couples nothing."""
        return (self._uncoupled() if self.coupling.any() else self).without_gram(X)[:2]

    def alone(self) -> tuple[Array, Array]:
        """The linear and diagonal terms for rows that have one component only."""
        return self.linear, self.diagonal + self.coupling**2 + (
            0 if self.gram is None else self.gram.diagonal()
        )

    def _uncoupled(self) -> "Shift":
        gram = np.outer(self.coupling, self.coupling) + (0 if self.gram is None else self.gram)
        return Shift(self.linear, self.diagonal, 0 * self.coupling, gram)


@dataclass(frozen=True)
class Penalty:
    """The weights on one factor."""

    l1: float = 0.0
    l2: float = 0.0
    squared_l1: float = 0.0
    counts: bool = False
    """Makes this a penalty even with no weights, so that its factor is not held at unit norm."""

    def __bool__(self) -> bool:
        return bool(self.l1 or self.l2 or self.squared_l1 or self.counts)

    def rescaled(self, own_unit: float, other_unit: float) -> "Penalty":
        """The same penalty once this factor and the other have been divided by these units."""
        quadratic = (self.l2 / other_unit / other_unit, self.squared_l1 / other_unit / other_unit)
        return Penalty(self.l1 / own_unit / other_unit / other_unit, *quadratic, self.counts)


@dataclass(frozen=True)
class Penalties:
    """The penalties as one factor sees them. The first `fixed` components keep their scale."""

    own: Penalty = Penalty()
    other: Penalty = Penalty()
    fixed: int = 0
    own_is_h: bool = False

    def __bool__(self) -> bool:
        return bool(self.own or self.other)

    @property
    def swapped(self) -> "Penalties":
        return Penalties(self.other, self.own, self.fixed, not self.own_is_h)

    def shared(self) -> "Penalties":
        """For two factors that are one: each bears half of both penalties."""
        own, other = self.own, self.other
        weights = (own.l1 + other.l1) / 2, (own.l2 + other.l2) / 2, (own.squared_l1 + other.squared_l1) / 2
        return replace(self, own=Penalty(*weights), other=Penalty(*weights))

    def rescaled(self, own_unit: float, other_unit: float) -> "Penalties":
        """The same penalties once the two factors have been divided by these units."""
        if self.own and self.other:
            own, other = self.own.rescaled(own_unit, other_unit), self.other.rescaled(other_unit, own_unit)
        else:
            own, other = (penalty.rescaled(own_unit * other_unit, 1) for penalty in (self.own, self.other))
        return replace(self, own=own, other=other)

    def normalisers(self, own_norms: Array, other_norms: Array, own_is_unit: bool) -> tuple[Array, Array]:
        """What to multiply each component of the two factors by, to put a result in its standard form.

        The unpenalised factor gets unit norm; with no penalties, the one asked for. Dead components become
        zero.
        """
        alive = (own_norms > 0) & (other_norms > 0)
        scale = np.ones(len(alive))
        if not (self.own and self.other):
            scale[alive] = (
                1 / own_norms[alive] if self.other or (own_is_unit and not self) else other_norms[alive]
            )
        own, other = scale * alive, alive / scale
        own[: self.fixed] = other[: self.fixed] = 1
        return own, other

    def value(self, own: Moments, other: Moments) -> float:
        """What both factors' penalties add to the objective."""
        return float(self.by_component(own, other).sum()) if self else 0.0

    def by_component(self, own: Moments, other: Moments) -> Array:
        """Each component's part of `value`."""
        return self._own_values(own, other) + self.swapped._own_values(other, own)

    def shift(self, own: Moments, other: Moments) -> Shift:
        """How the penalties enter this factor's update."""
        weights = self._weights(other)
        diagonal = self.own.l2 * weights**2
        if self.other and not self.own:
            norms = self.swapped._weights(own)
            linear, quadratic = self.swapped._slopes(other, norms)
            np.divide(linear + quadratic, norms, out=diagonal, where=norms > 0)
            diagonal[: self.fixed] = 0
        return Shift(self.own.l1 * weights, diagonal, np.sqrt(self.own.squared_l1) * weights)

    def _weights(self, other: Moments) -> Array:
        """What each of this factor's components is multiplied by before it is penalised."""
        weights = np.ones(len(other.sums)) if self.other else np.sqrt(other.gram.diagonal())
        # A penalty on fixed rows of H would only add a constant, which could swamp the objective.
        weights[: self.fixed] = not self.own_is_h
        return weights

    def _slopes(self, own: Moments, weights: Array) -> tuple[Array, Array]:
        """The derivatives of the linear and the quadratic terms with respect to the weights."""
        sizes = own.gram if own.magnitudes is None else own.magnitudes
        quadratic = self.own.l2 * own.gram.diagonal() * weights + self.own.squared_l1 * (sizes @ weights)
        return self.own.l1 * own.sums, quadratic

    def _own_values(self, own: Moments, other: Moments) -> Array:
        if not self.own:
            return np.zeros(len(own.sums))
        weights = self._weights(other)
        linear, quadratic = self._slopes(own, weights)
        return weights * (linear + quadratic / 2)
