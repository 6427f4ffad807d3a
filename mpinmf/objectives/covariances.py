"""A symmetric k x k matrix for each row of a factor: whole where that is cheap, and otherwise k numbers."""

from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array

# Whole matrices are kept up to so many numbers for both factors, and multiply-adds for one product.
_MOST_NUMBERS, _MOST_WORK = 1 << 20, 1 << 25


def are_cheap(lines: int, listed: float, k: int) -> bool:
    """Whether so many rows and columns, with so many listed entries, can afford whole matrices."""
    size = k * (k + 1) // 2
    return size <= 2 * k or (lines * size <= _MOST_NUMBERS and listed * size <= _MOST_WORK)


class Covariances(NamedTuple):
    """In float64. Both forms are linear in `values`, so a weighted sum of rows is one of matrices."""

    values: Array
    """For each row its lower triangle, by rows; or a multiple of the outer square of each of the `axes`."""
    axes: Array
    """k x k with an axis in each row; or 0 x k for triangles."""

    @classmethod
    def zeros(cls, rows: int, k: int, whole: bool) -> "Covariances":
        return cls(np.zeros((rows, k * (k + 1) // 2 if whole else k)), np.zeros((0 if whole else k, k)))

    @property
    def is_whole(self) -> bool:
        return not len(self.axes)

    @property
    def k(self) -> int:
        return self.axes.shape[1]

    def total(self, weights: Array) -> Array:
        """The rows' matrices, weighted and summed."""
        sums = weights @ self.values
        return sums[_places(self.k)] if self.is_whole else (self.axes.T * sums) @ self.axes

    def quadratic_forms(self, X: Array) -> Array:
        """x S x, for each row x of X and its own matrix S."""
        if self.is_whole:
            return traces(self.values, outer_squares(X), self.k)
        along = X @ self.axes.T
        return np.einsum("ij,ij,ij->i", along, along, self.values)

    def of(self, order: Array, scales: Array) -> "Covariances":
        """For the components in that `order`, once each has been multiplied by its scale."""
        if not self.is_whole:
            return Covariances(self.values, np.ascontiguousarray((self.axes * scales)[:, order]))
        a, b = (order[index] for index in np.tril_indices(self.k))
        values = self.values[:, _places(self.k)[a, b]] * (scales[a] * scales[b])
        return Covariances(np.ascontiguousarray(values), self.axes)


def outer_squares(X: Array) -> Array:
    """The lower triangle of each row's outer square."""
    a, b = np.tril_indices(X.shape[1])
    return X.take(a, axis=1) * X.take(b, axis=1)


def traces(left: Array, right: Array, k: int) -> Array:
    """tr(L R), for each row's pair of triangles."""
    return np.einsum("ij,ij,j->i", left, right, np.bincount(_places(k).ravel()).astype(float))


def _places(k: int) -> Array:
    """Where a triangle has each entry of its matrix."""
    larger, smaller = (pick.outer(np.arange(k), np.arange(k)) for pick in (np.maximum, np.minimum))
    return larger * (larger + 1) // 2 + smaller
