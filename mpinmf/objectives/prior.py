"""The hierarchical prior, as the rows of one factor see it (Lim and Teh, 2007; Salakhutdinov and Mnih, 2008).

The rows of W are drawn from one Gaussian and those of H^T from another, and each entry has noise. Variational
Bayes gives each row a Gaussian posterior, whose mean is the factor's row and is kept non-negative. A row then
pays for the loss that it can expect, given the other factor's covariances, and for straying from the prior.

Under the divergence the noise is the dispersion of a quasi-Poisson likelihood. The loss that a covariance
adds is taken to second order, with the curvature of a fixed rank-one fit, so that sparse data stays sparse.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from mpinmf.arrays import Array, over
from mpinmf.kernels.posterior import Quadratic, invert_triangles, update_means
from mpinmf.objectives.covariances import Covariances, outer_squares, traces
from mpinmf.objectives.loss import Partner
from mpinmf.objectives.penalties import Moments, Shift
from mpinmf.objectives.row_wise import RowWiseLoss, Whole

# A covariance gets this share of each component's mean square, so that its inverse has some good digits.
_JITTER = 1e-10
_LEVEL_ROUNDS = 3


class Gaussian(NamedTuple):
    """Of a factor's rows. What it says of held components is not used."""

    mean: Array
    covariance: Array

    def widened(self) -> "Gaussian":
        squares = self.covariance.diagonal() + self.mean**2
        return Gaussian(self.mean, self.covariance + np.diag(_JITTER * squares))

    def whitening(self, held: int) -> Array:
        """(k - held) x k: its rows' outer squares add up to the precision."""
        rows = np.linalg.inv(np.linalg.cholesky(self.covariance[held:, held:]))
        return np.pad(rows, ((0, 0), (held, 0)))


class Belief(NamedTuple):
    """What one update of a factor's rows takes as known."""

    prior: Gaussian
    noise: float
    """Twice the loss to expect of an entry of weight 1."""
    spread: Covariances
    """For each row, the other factor's covariances, summed over the row's entries."""
    least: Array
    """Under the divergence, the least that each component's mean may fall to."""


class Learned(NamedTuple):
    """This rank's rows' covariances, and what the free energy needs of them."""

    covariances: Covariances
    losses: Array
    """What both factors' covariances add to each row's loss, times its precision."""
    log_determinants: float
    """Their sum."""


class RowPosteriors:
    """The updates of this rank's rows under a `loss`. Only those that take a `Partner` communicate.

    An entry's loss has the curvature of its weight over the product of its row's and its column's `levels`.
    It also counts with any `precisions` that the caller sets: of this rank's rows, and of all columns.
    """

    def __init__(self, loss: RowWiseLoss, levels: tuple[Array, Array] | None, held: int = 0) -> None:
        self.loss, self.held = loss, held
        self._inverse_levels = [1 / each for each in levels] if levels else [None, None]
        self.precisions: list[Array | None] = [None, None]
        self.is_seen = loss.observed.counts > 0
        self.curvatures = self.summed(np.ones((loss.matrix.shape[1], 1)))[:, 0] * self.is_seen
        indptr, indices, entries = loss.entries
        self._entries = indptr, indices, entries.astype(np.float64, copy=False)

    def summed(self, values: Array) -> Array:
        """For each row, the sum over its entries of their curvature times their column's row of `values`."""
        (own, other), (own_level, other_level) = self.precisions, self._inverse_levels
        sums = self.loss.weighted_sums(_scaled(_scaled(values, other), other_level))
        return _scaled(_scaled(sums, own), own_level)

    def spread(self, other: Covariances) -> Covariances:
        """`Belief.spread`, from the covariances of all the other factor's rows."""
        return other._replace(values=self.summed(other.values))

    def least(self, partner: Partner, noise: float) -> Array:
        """What gives a component 1 / k of a count in the average row (Perks, 1947).

        A posterior on the half-line has no mean of zero, which would call an unseen count impossible.
        """
        sums, observed = partner.moments.sums, self.loss.observed
        k, share = len(sums), observed.total_weight / math.prod(observed.matrix.shape)
        return np.zeros(k) if self.loss.is_quadratic else over(noise / k / share, sums)

    def update_means(
        self, X: Array, partner: Partner, belief: Belief, shift: Shift | None, signed: bool
    ) -> None:
        """In place: to each row's minimiser, or under the divergence by one Newton step."""
        loss, whole, (m, k) = self.loss, self.loss.whole(partner), X.shape
        other, means = (array.astype(np.float64, copy=False) for array in (whole.values, X))
        (of_rows, of_columns), (indptr, indices, entries) = self.precisions, self._entries
        if of_columns is not None:
            weighted, entries = _scaled(other, of_columns), entries * of_columns[indices]
            moments = Moments(other.T @ weighted, weighted.sum(axis=0))
            whole = Whole(weighted.astype(X.dtype, copy=False), moments, whole.signed)
        if of_rows is not None:
            entries = entries * np.repeat(of_rows, np.diff(indptr))
        unlisted = np.zeros((k, k))
        if loss.is_quadratic and loss.observed.base:
            unlisted = other.T @ _scaled(other, of_columns)

        whitening, shift = belief.prior.whitening(self.held), shift or Shift(*np.zeros((3, k)))
        precision = belief.noise * whitening.T @ whitening
        linear = np.empty((m, k))
        np.add(
            _scaled(loss.linear_terms(whole), of_rows),
            shift.linear - precision @ belief.prior.mean,
            out=linear,
        )
        shared, scales = (
            shift._replace(diagonal=np.zeros(k)).added_to(precision),
            np.ones(m) if of_rows is None else of_rows,
        )
        quadratic = Quadratic(
            shared, unlisted, scales, np.atleast_2d(shift.diagonal).astype(float), *belief.spread
        )
        floor = 0.0 if loss.is_quadratic else loss.floor
        update_means(
            (indptr, indices, entries),
            other,
            means,
            linear,
            quadratic,
            belief.least,
            floor,
            self.held,
            signed,
        )
        if means is not X:
            X[:] = means

    def covariances(self, X: Array, partner: Partner, belief: Belief, typical: Array) -> Learned:
        """The best for the means X. Compact ones lie along the axes that suit the `typical` Gram matrix."""
        other, spread = self.loss.whole(partner).values.astype(np.float64, copy=False), belief.spread
        whitening, k, loss = belief.prior.whitening(self.held), X.shape[1], spread.quadratic_forms(X)
        if spread.is_whole:
            curvatures, lower = self.summed(outer_squares(other)) + spread.values, np.tril_indices(k)
            free = np.flatnonzero(lower[1] >= self.held)
            triangles = curvatures.take(free, axis=1) / belief.noise + (whitening.T @ whitening)[lower][free]
            logarithms, values = -invert_triangles(triangles, k - self.held), np.zeros_like(curvatures)
            values[:, free] = triangles
            loss += traces(values, curvatures, k)
            return Learned(Covariances(values, spread.axes), loss / 2, float(logarithms @ self.is_seen))
        # Both the prior and the typical row's curvature are diagonal along these.
        root = np.linalg.inv(whitening[:, self.held :])
        turn, axes = eigh(root.T @ typical[self.held :, self.held :] @ root)[1], np.zeros((k, k))
        axes[self.held :, self.held :] = (root @ turn).T
        curvatures = self.summed(np.square(other @ axes.T))
        curvatures += spread.values @ np.square(spread.axes @ axes.T)
        values = np.maximum(curvatures, 0)
        values += belief.noise
        np.divide(belief.noise, values, out=values)
        volume = 2 * np.log(root.diagonal()).sum() * self.is_seen.sum()
        loss += np.einsum("ij,ij->i", values, curvatures)
        return Learned(Covariances(values, axes), loss / 2, volume + (self.is_seen @ np.log(values)).sum())


def _scaled(X: Array, scales: Array | None) -> Array:
    return X if scales is None else X * scales[:, None]


def row_levels(loss: RowWiseLoss, of_columns: Array, weight: float) -> Array:
    """Each of this rank's rows' multiple of all the columns' levels, given an average entry more."""
    one_more, sums = weight * of_columns.mean(), np.asarray(loss.observed.weighted.sum(axis=1, dtype=float))
    return (sums + one_more) / (loss.weighted_sums(of_columns[:, None])[:, 0].clip(0) + one_more)


def fit_levels(rows: RowWiseLoss, columns: RowWiseLoss) -> tuple[Array, Array]:
    """A positive rank-one fit of non-negative data, whole. The rows' levels are near 1. Communicates."""
    mean = rows.matrix.sum_and_squares[0] / rows.observed.total_weight
    of_rows, weight = np.ones(rows.matrix.shape[0]), rows.observed.mean_weight
    for _ in range(_LEVEL_ROUNDS):
        of_columns = mean * rows.gathered(row_levels(columns, mean * of_rows, weight)[:, None])[:, 0]
        of_rows = columns.gathered(row_levels(rows, of_columns, weight)[:, None])[:, 0].copy()
    return of_rows, of_columns
