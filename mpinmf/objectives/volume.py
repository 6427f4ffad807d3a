"""The volume that the components span, for minimum-volume NMF.

The term is weight * (log det(I + H H^T / delta) / 2 + k * the mean row sum of W). The determinant is that of
Fu et al. (2016) and of Leplat, Ang and Gillis (2019). The sum fixes each component's scale by its mean share,
as Fu, Huang and Sidiropoulos (2018) do, so that rows need not sum to one and shade does no harm.
"""

from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array


class Volume(NamedTuple):
    """For the squared error of one row, and components that the average row has 1 / k of."""

    weight: float
    delta: float

    @classmethod
    def for_noise(cls, variance: float, k: int) -> "Volume":
        """Given the noise's variance along one direction.

        A row that is drawn evenly from a simplex has the likelihood exp(-error / (2 variance)) / volume.
        That would put the faces inside the true ones, which a quarter of the weight meets if the shares are
        even, and more if many lie on the faces. `delta` is the squared width that noise gives a simplex.
        """
        return cls(variance / 2, k * k * variance)

    def of_components(self, gram: Array) -> float:
        return self.weight * float(np.log1p(np.linalg.eigvalsh(gram).clip(0) / self.delta).sum()) / 2

    def curvature(self, gram: Array) -> Array:
        """Z, where the tangent trace(Z H H^T) / 2 lies above the concave `of_components`."""
        squares, axes = np.linalg.eigh(gram)
        return (axes * (self.weight / (squares.clip(0) + self.delta))) @ axes.T
