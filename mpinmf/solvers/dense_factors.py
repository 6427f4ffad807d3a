"""Alternating updates of two dense factors, for any matrix and any update rule."""

from functools import cached_property
from math import frexp

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.buffers import aligned_copy, aligned_empty
from mpinmf.kernels.elementwise import copy, extrapolate
from mpinmf.kernels.moments import add_moments
from mpinmf.linalg.matrix import Matrix
from mpinmf.runtime.timing import phase
from mpinmf.solvers.loop import Fit, Iterate
from mpinmf.solvers.penalties import Moments, Penalties
from mpinmf.solvers.reinitialise import move_components
from mpinmf.solvers.rule import Rule
from mpinmf.solvers.state import State, nested, slots

# What one entry of A costs in a product, in multiply-adds of a dense kernel.
_SPARSE_ENTRY_COST = 4
_STEPS_BETWEEN_BALANCING = 4
_MOST_LEAD = 30
# Rounding in the objective. Float32 errors average out in the float64 sums; float64 errors do not.
NOISE = {"float32": 1e-8, "float64": 2e-15}


def vanishing(dtype: np.dtype) -> float:
    """The squared norm below which a component counts as zero, since dividing by it could overflow."""
    return float(np.finfo(dtype).tiny / np.finfo(dtype).eps)


def product_cost(shape: tuple[int, int], stored: int, is_sparse: bool, k: int) -> float:
    """See `Rule`."""
    entries = stored * (_SPARSE_ENTRY_COST if is_sparse else 1)
    return (entries + shape[1] * k / 2) / (shape[0] * k)


class Side:
    """One tall factor: W with the matrix A, or H^T with A^T. Its first `held` components stand still."""

    _add_moments = staticmethod(add_moments)

    def __init__(
        self,
        matrix: Matrix,
        start: Array,
        rule: type[Rule],
        accelerate: bool,
        penalties: Penalties,
        held: int,
    ) -> None:
        k = start.shape[1]
        self.matrix, self.penalties, self.factor = matrix, penalties, start
        self._rule = rule(accelerate, product_cost(matrix.shape, matrix.stored, matrix.is_sparse, k))
        self._held, self.is_penalised = start[:, :held].copy(), bool(penalties)
        self._vanishing = vanishing(matrix.dtype)
        self.cross = aligned_empty((len(start), k), start.dtype)
        self._linear: Array | None = None
        self._unextrapolated = aligned_copy(start) if accelerate and rule.extrapolates else None
        self.best = aligned_copy(start)
        self.measure()

    def state(self) -> State:
        rows = self.matrix.rows
        own = slots(self, rows, current="factor", unextrapolated="_unextrapolated", best="best")
        return own | self._rule.state(rows)

    def update(self, other: "Side", momentum: float) -> None:
        self.matrix.matmul(other.factor, self.cross)
        self.improve(other.moments, momentum)

    def improve(self, other: Moments, momentum: float) -> None:
        """The update, once `cross` holds the product with a partner that has these moments."""
        with phase("update"):
            self.partner = other
            self._solve(self._penalise(other))
            self.carry_on(momentum)

    def carry_on(self, momentum: float) -> None:
        """Extrapolate a factor that has just been updated."""
        if self._unextrapolated is not None:
            extrapolate(self.factor, self._unextrapolated, momentum)
            self.factor, self._unextrapolated = self._unextrapolated, self.factor

    def retreat(self) -> None:
        if self._unextrapolated is not None:
            copy(self._unextrapolated, self.factor)
            self.measure()

    def measure(self, with_overlap: bool = False) -> float:
        """Refresh `moments`. Just after an update it can also give <A, W H>, in the same message."""
        k = self.factor.shape[1]
        with phase("gram"):
            local = np.zeros(k * k + k + 1)
            self._add_moments(self.factor, self.cross if with_overlap else None, local)
            if self.penalties.own.l1:
                local[k * k : -1] = sums = self.factor.sum(axis=0, dtype=np.float64)
                if with_overlap and self._linear is not None:
                    local[-1] += self._linear @ sums
        whole = self.matrix.allreduce(local, "allreduce")
        self.moments = Moments(whole[: k * k].reshape(k, k), whole[k * k : -1])
        # As a list, whose extremes cost a small problem far less than an array's.
        self.norms: list[float] = whole[: k * k : k + 1].tolist()
        """The squared norm of each component."""
        return whole.item(-1)

    def scale(self, exponents: Array) -> None:
        for array in (self.factor, self._unextrapolated):
            if array is not None:
                np.ldexp(array, exponents, out=array)
        self.measure()

    @cached_property
    def squares(self) -> Array:
        """The squared norm of each of the matrix's rows. The first use communicates."""
        return self.matrix.row_squares()

    def residuals(self, gram: Array, cross: Array) -> Array:
        """Each row's squared error, or 0 where that is rounding. The first use communicates."""
        gradient = self.factor @ gram.astype(self.factor.dtype) - 2 * cross
        residuals = self.squares + np.einsum("ij,ij->i", self.factor, gradient, dtype=np.float64)
        residuals[residuals < 64 * np.finfo(gradient.dtype).eps * self.squares] = 0
        return residuals

    @property
    def has_dead(self) -> bool:
        return min(self.norms) <= self._vanishing

    def dead(self) -> Array:
        return self.moments.gram.diagonal() <= self._vanishing

    def _penalise(self, other: Moments) -> Array:
        """Shift `cross` in place, and return the shifted Gram matrix."""
        if not self.is_penalised:
            return other.gram
        shift = self.penalties.shift(self.moments, other)
        if self.penalties.own.l1:
            self._linear = shift.linear.astype(self.cross.dtype)
            self.cross -= self._linear
        return shift.added_to(other.gram)

    def _solve(self, gram: Array) -> None:
        """Apply the rule, around the components that are held or that have no partner to fit with."""
        held = self._held.shape[1]
        if not held and min(gram.diagonal().tolist()) > self._vanishing:
            self._rule.update(self.factor, gram, self.cross)
            return
        still = gram.diagonal() <= self._vanishing
        if self.penalties.own.l1 and self.penalties.other:
            self.factor[:, still] = 0
        elif still[held:].any():
            self.factor[self.squares == 0] = 0
        still[:held] = True
        self.factor[:, :held] = self._held
        values = self.factor[:, still]
        # Cut loose from the rest, and with themselves as their target, they stay where they are.
        cross = self.cross - self._held @ gram[:held].astype(self._held.dtype)
        cross[:, still] = values
        gram = gram * np.outer(~still, ~still) + np.diag(still)
        self._rule.update(self.factor, gram, cross)
        self.factor[:, still] = values


class Alternation(Iterate):
    """An iterate whose whole state is the factors of its `sides`."""

    sides: tuple[Side, ...]

    def state(self) -> State:
        return nested(
            **{name: side.state() for name, side in zip(("left", "right"), self.sides, strict=False)}
        )

    def resumed(self) -> None:
        for side in self.sides:
            side.measure()

    def retreat(self) -> None:
        for side in self.sides:
            side.retreat()

    def keep(self) -> None:
        for side in self.sides:
            copy(side.factor, side.best)

    def restore(self) -> None:
        for side in self.sides:
            copy(side.best, side.factor)
            side.measure()

    def on_any_rank(self, flag: bool) -> bool:
        return bool(self.sides[0].matrix.allreduce(np.array([float(flag)]))[0])


class DenseFactors(Alternation):
    """W and H^T as dense arrays of this rank's rows. They are overwritten."""

    def __init__(
        self, matrix: Matrix, W: Array, H_t: Array, rule: type[Rule], accelerate: bool, penalties: Penalties
    ) -> None:
        self.squared_norm = float(matrix.sum_and_squares[1])
        self.extrapolates = accelerate and rule.extrapolates
        self.noise = NOISE[matrix.dtype.name]
        self._steps = 0
        self._w = Side(matrix, W, rule, accelerate, penalties, held=0)
        self._h = Side(matrix.T, H_t, rule, accelerate, penalties.swapped, held=penalties.fixed)
        self.sides = (self._w, self._h)
        self._moves = 0

    @property
    def best(self) -> tuple[Array, Array]:
        """The pair that was last kept."""
        return self._w.best, self._h.best

    def state(self) -> State:
        return super().state() | slots(self, steps="_steps", moves="_moves")

    def step(self, momentum: float) -> Fit:
        w, h = self._w, self._h
        if self._steps % _STEPS_BETWEEN_BALANCING == 0:
            self._balance()
        self._steps += 1
        w.update(h, momentum)
        w.measure()
        h.update(w, momentum)
        overlap = h.measure(with_overlap=True)
        error = self.squared_norm - 2 * overlap + float(np.vdot(w.moments.gram, h.moments.gram))
        penalty = w.penalties.value(w.moments, h.moments) if w.is_penalised else 0.0
        return Fit((error + 2 * penalty) / self.squared_norm, error / self.squared_norm)

    def count_dead(self) -> int:
        return int(np.count_nonzero(self._dead())) if self._w.has_dead or self._h.has_dead else 0

    def move(self, least_gain: float | None) -> bool:
        self._moves += 1
        w, h = (self._w, self._h) if self._moves % 2 else (self._h, self._w)
        with phase("move", whole=True):
            residuals = w.residuals(h.moments.gram, w.matrix.times(h.factor))
            gain = least_gain and least_gain * self.squared_norm
            moved = move_components(
                w.matrix, (w.factor, h.factor), (w.moments, h.moments), w.penalties, residuals, gain
            )
            if moved is not None:
                for side, factor in zip((w, h), moved, strict=True):
                    side.factor[:] = factor
                    side.measure()
        return moved is not None

    def _balance(self) -> None:
        """Stop scale from drifting between the factors until one overflows, as it can under ALS."""
        w, h = self._w, self._h
        lead = [frexp(right)[1] - frexp(left)[1] for left, right in zip(w.norms, h.norms, strict=True)]
        if max(map(abs, lead)) > _MOST_LEAD and not (w.penalties.own and w.penalties.other):
            # Powers of two change no digit of any later iterate.
            exponents = np.where(self._dead(), 0, np.array(lead) // 4)
            exponents[: w.penalties.fixed] = 0
            if exponents.any():
                w.scale(exponents)
                h.scale(-exponents)

    def _dead(self) -> Array:
        dead = self._w.dead() | self._h.dead()
        dead[: self._w.penalties.fixed] = False
        return dead
