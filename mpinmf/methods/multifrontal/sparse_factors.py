"""HALS on the whole problem, with both factors and their Gram matrices kept sparse."""

from collections.abc import Callable
from math import inf

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.kernels.sparse_hals import SparseFactor, Update as Swept, update_sparse
from mpinmf.linalg.columns import vanishing
from mpinmf.linalg.matrix import CANCELLATION_LIMIT
from mpinmf.methods.multifrontal.costs import sparse_update
from mpinmf.objectives.factor import Factor
from mpinmf.objectives.frobenius import NOISE
from mpinmf.objectives.loss import Loss, Misfit, Partner, Update
from mpinmf.objectives.penalties import Moments, Shift
from mpinmf.parallel.split import SplitMatrix
from mpinmf.runtime.slots import State, slots
from mpinmf.runtime.timing import phase
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.monitor import Fit
from mpinmf.solvers.rule import product_cost
from mpinmf.solvers.rules.hals import Hals
from mpinmf.solvers.settings import Settings
from mpinmf.solvers.side import Side

# HALS leaves tails that shrink geometrically away from a component and never reach zero. They would
# fill the factors, so entries end where they are lost in the rounding of their component's norm.
_NEGLIGIBLE = 1e-14


def sweep_terms(gram: Sparse, shift: Shift | None, norms: Array) -> Array:
    """The `terms` of `update_sparse`, for a factor whose components have these norms."""
    own = gram.diagonal()
    shift = shift or Shift(*np.zeros((3, len(own))))
    whole = own + shift.diagonal + shift.coupling**2
    inverse = np.divide(1, whole, out=np.zeros(len(own)), where=whole > vanishing(whole.dtype))
    return np.column_stack((inverse, shift.linear, shift.coupling, own, _NEGLIGIBLE * norms))


def _at_rest(factor: Sparse) -> SparseFactor:
    indptr, indices, values = as_csr(factor, np.float64)
    return SparseFactor(indptr, indices, values, values)


class SparseStorage(Factor):
    """A factor in float64 CSR form. No array is ever changed, so to keep one costs nothing."""

    def __init__(self, start: Sparse) -> None:
        self._k = start.shape[1]
        self.arrays = self._best = _at_rest(start)

    @property
    def values(self) -> Sparse:
        return as_scipy(self.arrays.csr, self._k)

    @values.setter
    def values(self, factor: Sparse) -> None:
        self.arrays = _at_rest(factor)

    @property
    def unextrapolated(self) -> Sparse:
        """It has the pattern of `values`, so it is set after that."""
        return as_scipy((self.arrays.indptr, self.arrays.indices, self.arrays.unextrapolated), self._k)

    @unextrapolated.setter
    def unextrapolated(self, factor: Sparse) -> None:
        self.arrays = self.arrays._replace(unextrapolated=as_csr(factor)[2])

    @property
    def best(self) -> Sparse:
        return as_scipy(self._best.csr, self._k)

    @best.setter
    def best(self, factor: Sparse) -> None:
        self._best = _at_rest(factor)

    def assign(self, values: Sparse) -> None:
        self.values = values

    def retreat(self) -> None:
        self.arrays = self.arrays._replace(values=self.arrays.unextrapolated)

    def keep(self) -> None:
        self._best = self.arrays

    def restore(self) -> None:
        self.values = self.best

    def scale(self, scales: Array) -> None:
        indptr, indices, *both = self.arrays
        self.arrays = SparseFactor(indptr, indices, *(values * scales[indices] for values in both))


class SparseFrobenius(Loss):
    """Half the squared error, at the cost of the factors' non-zeros. Its only rule is HALS.

    `precise` gives the squared error of this rank's rows of both factors, where the expansion cancels.
    """

    shares_gram, noise, dtype = True, NOISE["float64"], np.dtype(np.float64)

    def __init__(self, matrix: SplitMatrix, precise: Callable[[Sparse, Sparse], float]) -> None:
        self.matrix, self._precise, self._squares = matrix, precise, matrix.row_squares()
        self.squared_norm = float(matrix.allreduce(np.array([self._squares.sum()]))[0])
        self.trivial, self._norms = self.squared_norm / 2, np.zeros(0)
        self._overlap: float | None = None

    def descend(self, factor: SparseStorage, partner: Partner, update: Update) -> None:
        assert isinstance(update.rule, Hals)
        with phase("refine"):
            swept = self._sweep(
                factor.arrays, partner, update.shift, update.rule.next_sweeps(), update.momentum
            )
        factor.arrays, self._overlap = swept.factor, swept.overlap

    def measure(
        self, values: Sparse, with_sums: bool, partner: Partner | None
    ) -> tuple[Moments, Misfit | None]:
        k, overlap, self._overlap = values.shape[1], self._overlap, None
        sums = np.zeros(k)
        if with_sums:
            sums = self.matrix.allreduce(np.bincount(values.indices, values.data, k) * 1.0, "allreduce")
        moments = Moments(self.matrix.inner_products(values, values), sums)
        self._norms = np.sqrt(moments.gram.diagonal())
        if partner is None:
            return moments, None
        if overlap is None:
            overlap = self._sweep(_at_rest(values), partner, None, 0, 0.0).overlap
        overlap = self.matrix.allreduce(np.array([overlap]), "allreduce")[0]
        error = float(self.squared_norm - 2 * overlap + moments.gram.multiply(partner.moments.gram).sum())
        return moments, Misfit(error / 2, error)

    def row_losses(self, values: Sparse, partner: Partner) -> Array:
        residuals = self._squares - self._sweep(_at_rest(values), partner, None, 0, 0.0).explained
        return np.where(residuals < 1e-12 * self._squares, 0, residuals / 2)

    def squared_error(self, values: Sparse, other: Sparse, expanded: float) -> float:
        return expanded if expanded > CANCELLATION_LIMIT * self.squared_norm else self._precise(values, other)

    def _sweep(
        self, own: SparseFactor, partner: Partner, shift: Shift | None, sweeps: int, momentum: float
    ) -> Swept:
        gram = partner.moments.gram
        A, other = self.matrix.operands(as_csr(partner.values), gram.shape[0])
        return update_sparse(
            own, A, other, as_csr(gram), sweep_terms(gram, shift, self._norms), sweeps, momentum
        )


class Refinement(Iterate):
    """The one iterate, with sparse storage. It makes every sweep that HALS allows, since those are few here.

    `size` is A's m, n and non-zeros. Once an iteration would take longer than `dense_seconds` it gives up.
    """

    def __init__(
        self,
        losses: tuple[SparseFrobenius, SparseFrobenius],
        start: tuple[Sparse, Sparse],
        size: tuple[int, int, int],
        settings: Settings,
        dense_seconds: float = inf,
    ) -> None:
        (m, n, stored), k, penalties = size, start[0].shape[1], settings.penalties
        rules = (
            Hals(settings.accelerate, product_cost(shape, stored, True, k)) for shape in ((m, n), (n, m))
        )
        super().__init__(
            *(
                Side(loss, SparseStorage(X), rule, own, extrapolates=settings.accelerate)
                for loss, X, rule, own in zip(
                    losses, start, rules, (penalties, penalties.swapped), strict=True
                )
            )
        )
        self._size, self._dense_seconds = size, dense_seconds
        self.seconds = self._cost()

    def state(self) -> State:
        return super().state() | slots(self, cost="seconds")

    def step(self, momentum: float) -> Fit:
        fit, self.seconds = super().step(momentum), self._cost()
        return fit

    def gives_up(self) -> bool:
        return self.seconds > self._dense_seconds

    def _cost(self) -> float:
        """The cost of an iteration, with the factors as full as they are. Communicates."""
        m, n, stored = self._size
        entries = self.loss.matrix.allreduce(
            np.array([side.view.values.nnz for side in self.sides]), "allreduce"
        )
        return sum(
            sparse_update(rows, stored, count / rows, other.view.moments.gram.nnz / len(other.squares))
            for rows, count, other in zip((m, n), entries, self.sides[::-1], strict=True)
        )
