"""HALS on the whole problem, with both factors and their Gram matrices kept sparse."""

from math import inf

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.kernels.sparse_hals import SparseFactor, Update, update_sparse
from mpinmf.methods.multifrontal.costs import sparse_update
from mpinmf.parallel.split import SplitMatrix
from mpinmf.runtime.timing import phase
from mpinmf.solvers.dense_factors import NOISE, product_cost, vanishing
from mpinmf.solvers.loop import Fit, Iterate
from mpinmf.solvers.penalties import Moments, Penalties, Shift
from mpinmf.solvers.reinitialise import move_components
from mpinmf.solvers.rules.hals import Hals
from mpinmf.solvers.state import State, nested, slots

# HALS leaves tails that shrink geometrically away from a component and never reach zero. They would
# fill the factors, so entries end where they are lost in the rounding of their component's norm.
_NEGLIGIBLE = 1e-14


def sweep_terms(gram: Sparse, shift: Shift, norms: Array) -> Array:
    """The `terms` of `update_sparse`, for a factor whose components have these norms."""
    own = gram.diagonal()
    whole = own + shift.diagonal + shift.coupling**2
    inverse = np.divide(1, whole, out=np.zeros(len(own)), where=whole > vanishing(whole.dtype))
    return np.column_stack((inverse, shift.linear, shift.coupling, own, _NEGLIGIBLE * norms))


def _at_rest(factor: Sparse) -> SparseFactor:
    indptr, indices, values = as_csr(factor, np.float64)
    return SparseFactor(indptr, indices, values, values)


class _Side:
    """One tall factor: W with the matrix A, or H^T with A^T."""

    def __init__(self, matrix: SplitMatrix, start: Sparse, rule: Hals, penalties: Penalties) -> None:
        self.matrix, self.penalties, self._rule, self.k = matrix, penalties, rule, start.shape[1]
        self.squares = matrix.row_squares()
        self.replace(start)
        self.best = self.factor

    def state(self) -> State:
        rows = self.matrix.rows
        own = slots(self, rows, current="current", unextrapolated="unextrapolated", best="kept")
        return own | self._rule.state(rows)

    @property
    def current(self) -> Sparse:
        return as_scipy(self.factor.csr, self.k)

    @current.setter
    def current(self, factor: Sparse) -> None:
        self.factor = _at_rest(factor)

    @property
    def unextrapolated(self) -> Sparse:
        """It has the pattern of `current`, so it is set after that."""
        return as_scipy((self.factor.indptr, self.factor.indices, self.factor.unextrapolated), self.k)

    @unextrapolated.setter
    def unextrapolated(self, factor: Sparse) -> None:
        self.factor = self.factor._replace(unextrapolated=as_csr(factor)[2])

    @property
    def kept(self) -> Sparse:
        return as_scipy(self.best.csr, self.k)

    @kept.setter
    def kept(self, factor: Sparse) -> None:
        self.best = _at_rest(factor)

    def replace(self, factor: Sparse) -> None:
        self.current = factor
        self.measure()

    def update(self, other: "_Side", momentum: float) -> float:
        """Returns this rank's part of <A, W H>."""
        with phase("refine"):
            update = self._sweep(other, self._rule.next_sweeps(), momentum)
        self.factor = update.factor
        self.measure()
        return update.overlap

    def explained(self, other: "_Side") -> Array:
        """How much of each row's squared norm is fitted."""
        return self._sweep(other, 0, 0.0).explained

    def _sweep(self, other: "_Side", sweeps: int, momentum: float) -> Update:
        gram, shift = other.moments.gram, self.penalties.shift(self.moments, other.moments)
        terms = sweep_terms(gram, shift, np.sqrt(self.moments.gram.diagonal()))
        operands = self.matrix.operands(other.factor.csr, self.k)
        return update_sparse(self.factor, *operands, as_csr(gram), terms, sweeps, momentum)

    def retreat(self) -> None:
        self.factor = self.factor._replace(values=self.factor.unextrapolated)
        self.measure()

    def measure(self) -> None:
        factor, sums = self.factor, np.zeros(self.k)
        if self.penalties.own.l1:
            sums = self.matrix.allreduce(
                np.bincount(factor.indices, factor.values, self.k) * 1.0, "allreduce"
            )
        self.moments = Moments(self.matrix.inner_products(own := as_scipy(factor.csr, self.k), own), sums)


class SparseFactors(Iterate):
    """It takes the steps of `DenseFactors` with the `Hals` rule, at the cost of the factors' non-zeros.

    It makes every sweep that the rule allows, since those are few where factors are sparse.
    Once an iteration would take longer than `dense_seconds` it gives up, so that dense factors take over.
    """

    def __init__(
        self,
        matrix: SplitMatrix,
        start: tuple[Sparse, Sparse],
        size: tuple[int, int, int],
        accelerate: bool,
        penalties: Penalties,
        dense_seconds: float = inf,
    ) -> None:
        (W, H_t), (m, n, stored), k = start, size, start[0].shape[1]
        self.extrapolates, self.noise = accelerate, NOISE["float64"]
        rules = (Hals(accelerate, product_cost(shape, stored, True, k)) for shape in ((m, n), (n, m)))
        self._w = _Side(matrix, W, next(rules), penalties)
        self._h = _Side(matrix.T, H_t, next(rules), penalties.swapped)
        self._moves = 0
        self.squared_norm = float(matrix.allreduce(np.array([self._w.squares.sum()]))[0])
        self._size, self._dense_seconds = size, dense_seconds
        self.seconds = self._seconds_for(*matrix.allreduce(np.array([W.nnz, H_t.nnz])))

    @property
    def best(self) -> tuple[Sparse, Sparse]:
        """The pair that was last kept."""
        return self._w.kept, self._h.kept

    def state(self) -> State:
        sides = nested(left=self._w.state(), right=self._h.state())
        return sides | slots(self, moves="_moves", cost="seconds")

    def resumed(self) -> None:
        self._w.measure()
        self._h.measure()

    def step(self, momentum: float) -> Fit:
        w, h = self._w, self._h
        w.update(h, momentum)
        overlap = h.update(w, momentum)
        overlap, *sizes = w.matrix.allreduce(
            np.array([overlap, len(w.factor.indices), len(h.factor.indices)]), "allreduce"
        )
        self.seconds = self._seconds_for(*sizes)
        error = self.squared_norm - 2 * overlap + w.moments.gram.multiply(h.moments.gram).sum()
        objective = float(error + 2 * w.penalties.value(w.moments, h.moments))
        return Fit(objective / self.squared_norm, float(error) / self.squared_norm)

    def retreat(self) -> None:
        self._w.retreat()
        self._h.retreat()

    def keep(self) -> None:
        self._w.best, self._h.best = self._w.factor, self._h.factor

    def restore(self) -> None:
        for side, factor in zip((self._w, self._h), self.best, strict=True):
            side.replace(factor)

    def count_dead(self) -> int:
        return int((self._w.moments.gram.diagonal() * self._h.moments.gram.diagonal() == 0).sum())

    def gives_up(self) -> bool:
        return self.seconds > self._dense_seconds

    def on_any_rank(self, flag: bool) -> bool:
        return self._w.matrix.comm.any(flag)

    def _seconds_for(self, in_w: float, in_h: float) -> float:
        """The cost of an iteration, with this many entries in the factors."""
        m, n, stored = self._size
        sides = ((m, in_w, self._h), (n, in_h, self._w))
        return sum(
            sparse_update(rows, stored, entries / rows, other.moments.gram.nnz / other.k)
            for rows, entries, other in sides
        )

    def move(self, least_gain: float | None) -> bool:
        self._moves += 1
        w, h = (self._w, self._h) if self._moves % 2 else (self._h, self._w)
        with phase("move", whole=True):
            factors = w.current, h.current
            residuals: Array = w.squares - w.explained(h)
            residuals[residuals < 1e-12 * w.squares] = 0
            moved = move_components(
                w.matrix,
                factors,
                (w.moments, h.moments),
                w.penalties,
                residuals,
                least_gain and least_gain * self.squared_norm,
            )
            if moved is not None:
                w.replace(moved[0])
                h.replace(moved[1])
        return moved is not None
