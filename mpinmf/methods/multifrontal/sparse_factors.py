"""Sparse factors for the one iterate: their storage, and the squared error at the cost of their non-zeros."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, Sparse
from mpinmf.kernels.csr import Csr, as_csr, as_scipy
from mpinmf.kernels.sparse_gram import diagonal_and_overlap, tile_products
from mpinmf.kernels.sparse_hals import Update as Swept, update_sparse
from mpinmf.kernels.sparse_tiles import Tiles, as_tiles, component_sums, scaled_tiles
from mpinmf.linalg.columns import vanishing
from mpinmf.linalg.matrix import CANCELLATION_LIMIT
from mpinmf.objectives.factor import Factor
from mpinmf.objectives.frobenius import NOISE
from mpinmf.objectives.loss import Loss, Misfit, Partner, Update
from mpinmf.objectives.penalties import Moments, Shift
from mpinmf.parallel.split import Shared, SplitMatrix, Wanted
from mpinmf.runtime.slots import State, slots
from mpinmf.runtime.timing import phase
from mpinmf.solvers.rules.hals import Hals

ROUNDING = 1e-14
"""Entries under this share of their component's norm are lost in its rounding."""
_VANISHING = vanishing(np.dtype(np.float64))


def sweep_terms(diagonal: Array, shift: Shift | None, least: Array | float) -> Array:
    """The `terms` of `update_sparse`, given the diagonal of the Gram matrix."""
    terms, whole = np.zeros((len(diagonal), 5)), diagonal
    if shift is not None:
        terms[:, 1], terms[:, 2] = shift.linear, shift.coupling
        whole = diagonal + shift.diagonal + shift.coupling**2
    np.divide(1, whole, out=terms[:, 0], where=whole > _VANISHING)
    terms[:, 3], terms[:, 4] = diagonal, least
    return terms


def _as_rows(attribute: str) -> property:
    """Tiles of a `SparseStorage`, as the CSR array that a checkpoint has."""

    def get(self: "SparseStorage") -> Sparse:
        return self.matrix.as_rows(getattr(self, attribute), self.k)

    def put(self: "SparseStorage", rows: Sparse) -> None:
        setattr(self, attribute, as_tiles(as_csr(rows, np.float64), self.k))

    return property(get, put)


class SparseStorage(Factor):
    """A factor as `Tiles`. They are never changed, so to keep them costs nothing."""

    rows, unextrapolated_rows, best_rows = _as_rows("values"), _as_rows("unextrapolated"), _as_rows("best")

    def __init__(self, matrix: SplitMatrix, start: Tiles, k: int) -> None:
        self.matrix, self.k = matrix, k
        self.values = self.unextrapolated = self.best = start

    def state(self, rows: Array) -> State:
        return slots(self, rows, current="rows", unextrapolated="unextrapolated_rows", best="best_rows")

    def assign(self, values: Tiles) -> None:
        self.values = self.unextrapolated = values

    def retreat(self) -> None:
        self.values = self.unextrapolated

    def keep(self) -> None:
        self.best = self.values

    def restore(self) -> None:
        self.assign(self.best)

    def scale(self, scales: Array) -> None:
        values = scaled_tiles(self.values, scales)
        is_at_rest = self.unextrapolated is self.values
        self.values, self.unextrapolated = (
            values,
            values if is_at_rest else scaled_tiles(self.unextrapolated, scales),
        )


class SpreadGram(NamedTuple):
    """A Gram matrix of which a rank has the whole diagonal, and the entries that were `shared`."""

    squares: Array
    shared: Shared
    share_again: Callable[[], Shared]

    def diagonal(self) -> Array:
        return self.squares


class SparseFrobenius(Loss):
    """Half the squared error. Its only rule is HALS.

    `precise` gives the squared error of this rank's rows of both factors, where the expansion cancels.
    Only a factor that `is_coupled` by a squared L1 penalty has its whole Gram matrix on every rank.
    """

    shares_gram, noise, dtype = True, NOISE["float64"], np.dtype(np.float64)

    def __init__(
        self, matrix: SplitMatrix, wanted: Wanted, is_coupled: bool, precise: Callable[[Tiles, Tiles], float]
    ) -> None:
        self.matrix, self._precise, self._squares = matrix, precise, matrix.row_squares()
        self.squared_norm = float(matrix.allreduce(np.array([self._squares.sum()]))[0])
        self.trivial, self._wanted, self._k = self.squared_norm / 2, wanted, (k := wanted.table.shape[1])
        self.floor = ROUNDING
        """The share of its component's norm under which an update drops an entry."""
        self.work = np.zeros(4)
        """The `work` of the last update, over all ranks."""
        self._uncoupled = None if is_coupled else csr_array((k, k))
        self._sizes: Array | None = None
        self._last: tuple[Swept, Csr] | None = None

    def descend(self, factor: SparseStorage, partner: Partner, update: Update) -> None:
        assert isinstance(update.rule, Hals)
        own = factor.values, factor.unextrapolated
        self._last = swept, _ = self._sweep(
            own, partner, update.shift, update.rule.next_sweeps(), update.momentum
        )
        factor.values, factor.unextrapolated, self._sizes = swept.ahead, swept.plain, swept.sizes

    def measure(
        self, values: Tiles, with_sums: bool, partner: Partner | None
    ) -> tuple[Moments, Misfit | None]:
        k, last, self._last = self._k, self._last, None
        # The squared norms and sums of the components, the update's work, and the misfit less ||A||^2.
        local = np.zeros(k + k * with_sums + 5)
        with phase("gram"):
            own = tile_products(values, values, (k, k))
            if with_sums:
                component_sums(*values, local[k : 2 * k], np.zeros(k))
            local[-1] = diagonal_and_overlap(own, last[1] if last else own, local[:k])
            if last:
                local[-5:-1] = last[0].work
                local[-1] -= 2 * last[0].figures.sum()
        self._was_updated = last is not None
        share = partial(self.matrix.share, values, own, local, self._wanted)
        whole = (shared := share()).figures
        self._squared_norms, error = whole[:k], self.squared_norm + whole.item(-1)
        if last:
            self.work = whole[-5:-1]
        elif partner is not None:
            fitted = self._sweep((values, values), partner, None, 0, 0.0)[0].figures.sum()
            error = self.squared_norm - self.matrix.allreduce(np.array([fitted])).item()
        coupling = self._uncoupled
        if coupling is None:
            coupling = as_scipy(self.matrix.share(values, own, np.zeros(0)).gram, k)
        sums = whole[k : 2 * k] if with_sums else np.zeros(k)
        moments = Moments(SpreadGram(whole[:k], shared, share), sums, coupling)
        return moments, None if partner is None else Misfit(error / 2, error)

    def row_losses(self, values: Tiles, partner: Partner) -> Array:
        residuals = self._squares - self._sweep((values, values), partner, None, 0, 0.0)[0].figures
        return np.where(residuals < 1e-12 * self._squares, 0, residuals / 2)

    def squared_error(self, values: Tiles, other: Tiles, expanded: float) -> float:
        return expanded if expanded > CANCELLATION_LIMIT * self.squared_norm else self._precise(values, other)

    def _sweep(
        self, own: tuple[Tiles, Tiles], partner: Partner, shift: Shift | None, sweeps: int, momentum: float
    ) -> tuple[Swept, Csr]:
        """The update of the factor that was last measured, and the part of the Gram matrix that it used."""
        theirs = partner.moments.gram
        shared = theirs.shared
        # A factor that was set, and not updated, may have components here whose entries were not sent.
        if not self._was_updated and shared.additions != self._wanted.additions:
            shared = theirs.share_again()
        with phase("refine"):
            terms = sweep_terms(theirs.squares, shift, self.floor * np.sqrt(self._squared_norms))
            operands = self.matrix.block, (partner.values, shared.ghosts), shared.gram
            return update_sparse(own, *operands, terms, sweeps, momentum, self._sizes), shared.gram
