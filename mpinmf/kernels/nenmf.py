"""Nesterov's optimal gradient method, with the step 1 / (the largest eigenvalue)."""

import math
from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.jit import helper
from mpinmf.kernels.scaling import unit_diagonal
from mpinmf.kernels.simd import multiply_add, positive_part
from mpinmf.kernels.tile_driver import Tiles, get, multiply, put, tile_driver


@helper
def _optimal_gradient(tiles: Tiles, peak: Any, steps: int, settings: Any) -> None:
    length, ahead, weight = settings[0], tiles.x, 1.0
    for _ in range(steps):
        multiply(tiles, ahead)
        previous, weight = weight, (1 + math.sqrt(4 * weight * weight + 1)) / 2
        momentum = (previous - 1) / weight
        for j in range(tiles.k):
            new = positive_part(multiply_add(get(tiles.c, j) - get(tiles.product, j), length, get(ahead, j)))
            put(tiles.spare, j, multiply_add(new - get(tiles.x, j), momentum, new))
            put(tiles.x, j, new)
        ahead = tiles.spare


_run = tile_driver(_optimal_gradient)


def nesterov_steps(factor: Array, gram: Array, cross: Array, steps: int) -> None:
    """Step `factor` (m x k) in place. Momentum starts from rest, so no row ends above its start."""
    unit, norms = unit_diagonal(gram)
    _run(factor, cross, norms, unit, steps, [1 / np.linalg.eigvalsh(unit)[-1]])
