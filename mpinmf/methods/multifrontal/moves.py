"""The algebra of trial components, for sparse factors."""

from typing import Any

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.kernels.csr import as_scipy
from mpinmf.kernels.sparse_gram import closest_entries, tile_products
from mpinmf.kernels.sparse_hals import update_sparse
from mpinmf.kernels.sparse_tiles import Tiles, as_tiles, combine_tiles, component_sums, no_tiles, scaled_tiles
from mpinmf.parallel.split import Shared
from mpinmf.solvers.reinitialise import Trials
from mpinmf.solvers.side import Side


class SparseTrials(Trials):
    """Trials are tiles too, whose components are numbered on from the factor's k."""

    def __init__(self, side: Side) -> None:
        super().__init__(side)
        self._k = self._width = len(side.squares)

    def overlaps(self) -> tuple[Array, Array, Array]:
        gram = self.side.view.moments.gram
        own = closest_entries(gram.shared.gram, gram.squares)
        i, j, products = self.matrix.concatenate(own).T
        return i.astype(int), j.astype(int), products

    def seed(self, rows: Array, trials: Array, count: int) -> None:
        self._width, indptr = self._k + count, np.zeros(len(self.matrix.rows) + 1, np.int64)
        indptr[rows + 1] = 1
        self.values = as_tiles(
            (indptr.cumsum(), (self._k + trials).astype(np.int32), np.ones(len(rows))), self._width
        )

    def meet(self) -> None:
        self._met = self._shared(self.factor)

    def _shared(self, right: Tiles) -> Shared:
        """The trials' ghosts, and their inner products with the components of `right`."""
        products = tile_products(self.values, right, (self._width, self._width))
        return self.matrix.share(self.values, products, np.zeros(0))

    @property
    def products(self) -> Sparse:
        indptr, indices, data = self._met.gram
        return as_scipy((indptr[self._k :], indices, data), self._k)

    def fit(self, other: Any, linear: Array, scales: Array) -> None:
        """It is one sweep of HALS over the trials, from zero, with the factor's own components held."""
        k, self._width = self._k, other._width
        terms = np.zeros((self._width, 5))
        terms[k:, 0], terms[k:, 1] = scales, linear
        partner = other.values, other._met.ghosts
        own = self.factor, no_tiles(len(self.factor.starts))
        self.values = update_sparse(
            own, self.matrix.block, partner, other._met.gram, terms, 1, 0.0, held=k
        ).plain

    def scale(self, scales: Array) -> None:
        self.values = scaled_tiles(self.values, np.append(np.zeros(self._k), scales))

    def squares_and_sums(self) -> Array:
        own = np.zeros((2, self._width))
        component_sums(*self.values, own[1], own[0])
        return self.matrix.allreduce(own[:, self._k :])

    def gram(self) -> Sparse:
        k, width = self._k, self._width
        indptr, indices, data = self._shared(self.values).gram
        return as_scipy((indptr[k:], indices - np.int32(k), data), width - k)

    def replace(self, components: Array, trials: Array) -> None:
        stays, targets = np.ones(self._k), np.full(self._width, -1)
        stays[components], targets[self._k + trials] = 0, components
        self.side.factor.assign(Tiles(*combine_tiles(self.factor, stays, self.values, targets)))
