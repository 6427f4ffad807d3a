"""Losses that need the fitted value of every entry, zeros included. They work on tiles of whole rows."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.kernels.entrywise import DIAGONAL, LOSS, PARTS, Formula, as_tiles, packed_partner
from mpinmf.kernels.entrywise_update import update_tiles
from mpinmf.kernels.moments import gram
from mpinmf.kernels.row_tile import Steps, Terms
from mpinmf.objectives.factor import DenseFactor
from mpinmf.objectives.loss import Partner, Update
from mpinmf.objectives.observed import Observed
from mpinmf.objectives.row_wise import Derivatives, RowMisfits, RowWiseLoss, Whole, _terms

# Sparse rows are expanded this many entries at a time.
_BLOCK_ENTRIES = 1 << 20
_MOST_NEWTON_STEPS = 200


class Entrywise(RowWiseLoss):
    """The loss is that of the data times `scale`, which keeps its powers in range.

    Dense data is copied into tiles once. Sparse data takes as long, but stays sparse.
    """

    is_quadratic = False

    def __init__(self, observed: Observed, unit: float, scale: float = 1.0) -> None:
        super().__init__(observed, unit)
        self.scale = scale
        self._constants: Any = 0.0
        """What the kernel leaves out of each row's loss."""
        self._column_roots: Any = 1.0
        """The root of a typical curvature in each column."""
        self._kept = self._tiles(slice(None)) if isinstance(observed.values, np.ndarray) else None

    @property
    @abstractmethod
    def formula(self) -> Formula: ...

    @abstractmethod
    def begin_rows(self, values: Array, whole: Whole, held: int) -> None:
        """Put the free components where the search for a row's minimum begins. Communicates."""

    def update_rows(
        self, values: Array, previous: Array, whole: Whole, terms: Terms, steps: Steps, measure: bool
    ) -> RowMisfits | None:
        found = self._run(values, previous, whole, terms, steps, LOSS if measure else None)
        if not measure:
            return None
        return RowMisfits(found[:, 0] + self._constants, found[:, 1].sum() / self.scale**2)

    def derivatives(self, values: Array, whole: Whole) -> Derivatives:
        k, none = values.shape[1], _terms(None, values)
        parts, bends = (
            self._run(values, values, whole, none, Steps(), wanted)[:, 2:] for wanted in (PARTS, DIAGONAL)
        )
        return Derivatives(parts[:, :k], parts[:, k:], bends[:, k:])

    def minimise(self, factor: DenseFactor, partner: Partner, update: Update) -> bool:
        X, whole, held = factor.values, self.whole(partner), update.held
        self.begin_rows(X, whole, held)
        precision = float(np.finfo(X.dtype).eps)
        terms = _terms(update.shift, X)
        self.update_rows(X, X, whole, terms, Steps(0, _MOST_NEWTON_STEPS, precision**0.7, held), False)
        before, sizes = X.copy(), np.sqrt(partner.moments.gram.diagonal())
        self.update_rows(X, X, whole, terms, Steps(0, 2, precision**0.7, held), False)
        return not self._total(abs(X - before) @ sizes > precision**0.4 * (X @ sizes))

    def _run(
        self, values: Array, previous: Array, whole: Whole, terms: Terms, steps: Steps, wanted: int | None
    ) -> Array:
        k = values.shape[1]
        correlations = np.zeros((k, k))
        if steps.sweeps == 1:
            products = gram((whole.values * self._column_roots).astype(float, copy=False))
            correlations = over(products, np.outer(*[np.sqrt(products.diagonal())] * 2))
            np.fill_diagonal(correlations, 0)
        partner = packed_partner(whole.values, self.scale), correlations.astype(values.dtype)
        steps, found = steps._replace(multiplicative=0) if whole.signed else steps, []
        for rows, tiles in self._blocks():
            linear, diagonal = (term[rows] if len(term) > 1 else term for term in terms[:2])
            own = Terms(linear, diagonal, terms.coupling)
            found.append(
                update_tiles(tiles, partner, values[rows], previous[rows], own, steps, self.formula, wanted)
            )
        return np.concatenate(found)

    def _blocks(self) -> Iterator[tuple[slice, tuple[Array, Array]]]:
        if self._kept is not None:
            yield slice(None), self._kept
            return
        m, n = self.observed.values.shape
        height = 128 * max(1, _BLOCK_ENTRIES // (128 * n))
        for top in range(0, max(1, m), height):
            yield (rows := slice(top, top + height)), self._tiles(rows)

    def _tiles(self, rows: slice) -> tuple[Array, Array]:
        """Of the scaled data, and of the weights unless they are all 1."""
        observed = self.observed
        data = as_tiles(observed.values[rows], self.scale)
        if observed.base and not observed.offsets.nnz:
            return data, data[:0]
        weights = as_tiles(observed.offsets[rows], 1.0)
        weights += observed.base
        return data, weights
