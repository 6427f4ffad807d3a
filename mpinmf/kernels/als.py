"""The unconstrained minimiser of each row, with its negative entries set to zero."""

from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.jit import helper
from mpinmf.kernels.scaling import least_trusted_eigenvalue, unit_diagonal
from mpinmf.kernels.simd import positive_part
from mpinmf.kernels.tile_driver import Tiles, get, multiply, put, tile_driver


@helper
def _solve_and_clip(tiles: Tiles, peak: Any, steps: int, settings: Any) -> None:
    multiply(tiles, tiles.c)
    for j in range(tiles.k):
        put(tiles.x, j, positive_part(get(tiles.product, j)))


_run = tile_driver(_solve_and_clip)


def clipped_least_squares(factor: Array, gram: Array, cross: Array) -> None:
    """Overwrite `factor` (m x k). Of many minimisers, the shortest in scaled variables is taken."""
    unit, norms = unit_diagonal(gram)
    values, vectors = np.linalg.eigh(unit)
    least = least_trusted_eigenvalue(factor.dtype)
    # Directions fade out of the pseudo-inverse: rounding could carry one across a sharp cut-off.
    inverses = np.clip(2 * values / least - 1, 0, 1) / np.maximum(values, least)
    _run(factor, cross, norms, (vectors * inverses) @ vectors.T)
