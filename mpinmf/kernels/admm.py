"""ADMM on the split z = x, where z minimises the objective and x >= 0.

With the multiplier y, in the variables of `scaling`, a step is
    z = (unit + penalty I)^-1 (c + y + penalty x),
    x = max(0, z - y / penalty),
    y = y + penalty (x - z).
At a minimiser y is the gradient, and no entry has both x and y positive.
"""

from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.jit import helper
from mpinmf.kernels.scaling import unit_diagonal
from mpinmf.kernels.simd import multiply_add, positive_part, where_less
from mpinmf.kernels.tile_driver import Tiles, get, multiply, put, tile_driver

# The eigenvalues of `unit` average 1. Times vary little from 0.1 to 0.3, and double at 1.
PENALTY = 0.2


@helper
def _alternate_directions(tiles: Tiles, peak: Any, steps: int, settings: Any) -> None:
    multiplier = tiles.state
    for j in range(tiles.k):
        x = get(tiles.x, j)
        # A step leaves no multiplier on a positive entry, so this one has been replaced since.
        y = where_less(0, x, 0, get(multiplier, j))
        put(multiplier, j, y)
        put(tiles.spare, j, multiply_add(x, PENALTY, get(tiles.c, j) + y))
    for _ in range(steps):
        multiply(tiles, tiles.spare)
        for j in range(tiles.k):
            unclipped = get(tiles.product, j) - get(multiplier, j) * (1 / PENALTY)
            x = positive_part(unclipped)
            y = (x - unclipped) * PENALTY
            put(tiles.x, j, x)
            put(multiplier, j, y)
            put(tiles.spare, j, multiply_add(x, PENALTY, get(tiles.c, j) + y))


_run = tile_driver(_alternate_directions)


def admm_steps(factor: Array, multiplier: Array, gram: Array, cross: Array, steps: int) -> None:
    """Step `factor` and `multiplier` (both m x k) in place."""
    unit, norms = unit_diagonal(gram)
    inverse = np.linalg.inv(unit + PENALTY * np.eye(len(unit)))
    _run(factor, cross, norms, inverse, steps, state=multiplier)
