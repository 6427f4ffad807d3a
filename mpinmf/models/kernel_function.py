"""The kernels, and the width that one gets when none is asked for."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse, row_squares
from mpinmf.models.neighbors import Samples
from mpinmf.options import Options

_SAMPLE = 1000
_FEWEST_NEIGHBORS, _NEIGHBOR_SHARE = 2, 0.015
# Smaller values change nothing, and products of them are denormal, which is slow.
_LEAST_EXPONENT = -40


class Kernel:
    """k(x, y) for fixed samples y. All points are in units of the width, which is 1 / sqrt(gamma)."""

    def __init__(self, options: Options, points: DenseOrSparse) -> None:
        self._options, self._samples = options, Samples(points, centred=options.kernel == "rbf")

    def blocks(self, points: DenseOrSparse) -> Iterator[tuple[slice, Array]]:
        """Some rows of `points` at a time, with their rows of the kernel matrix."""
        for first in range(0, points.shape[0], self._samples.block_rows):
            rows = slice(first, first + self._samples.block_rows)
            if self._options.kernel == "rbf":
                exponents = -self._samples.squared_distances(points[rows])
                yield rows, np.exp(exponents, out=np.zeros_like(exponents), where=exponents > _LEAST_EXPONENT)
            else:
                yield rows, self._of_products(self._samples.products(points[rows]))

    def diagonal(self, points: DenseOrSparse) -> Array:
        if self._options.kernel == "rbf":
            return np.ones(points.shape[0])
        with np.errstate(over="ignore"):
            return self._of_products(row_squares(points))

    def _of_products(self, products: Array) -> Array:
        options = self._options
        return products if options.kernel == "linear" else (products + options.coef0) ** options.degree


def choose_width(options: Options, points: DenseOrSparse, unit: float) -> float:
    """For `points`, which are the data over `unit`, and in their units.

    An RBF kernel reaches a typical point's near neighbours, so that it follows curved clusters.
    """
    m = points.shape[0]
    if options.gamma is not None:
        return 1 / sqrt(options.gamma) / unit
    if options.kernel == "linear":
        return 1.0
    if options.kernel == "polynomial":
        return sqrt(row_squares(points).mean()) or 1.0
    sample = points[np.random.default_rng(0).permutation(m)[:_SAMPLE]]
    distances = Samples(sample, centred=True).squared_distances(sample)
    # Duplicates say nothing of the scale.
    distances[distances <= 1e-13 * distances.max()] = np.inf
    count = min(_FEWEST_NEIGHBORS + int(_NEIGHBOR_SHARE * len(distances)), len(distances) // 4 + 1)
    near = np.sort(distances, axis=1)[:, :count]
    reach = np.max(near, axis=1, where=np.isfinite(near), initial=0)
    return sqrt(np.median(reach)) or 1.0
