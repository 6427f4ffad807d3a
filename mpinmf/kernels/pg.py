"""Projected gradient steps with an Armijo search along the projection arc, for each row apart."""

from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.jit import helper, inlined
from mpinmf.kernels.scaling import unit_diagonal
from mpinmf.kernels.simd import any_positive, at, maximum, multiply_add, positive_part, where_less, zeros
from mpinmf.kernels.tile_driver import Tiles, get, multiply, put, tile_driver
from mpinmf.kernels.tiles import TILE_VECTORS

_SUFFICIENT = 0.01

FIRST_TRIALS = (1, 3, 1, 9, 1, 3, 1, 24)
"""Where successive searches start, in units of 1 / (the largest eigenvalue), over and over.

The short steps damp what the long ones amplify: |product of (1 - trial * t)| <= 1 for 0 <= t <= 1,
at every point of the cycle. A search that is free to lengthen its steps is chaotic on dense data,
where rounding would then decide the factors.
"""


@inlined
def _excess(tiles: Tiles, gradient: Any, length: Any, weight: Any) -> Any:
    """Positive in the rows where a step of this length does not lower the objective enough.

    Leaves the step in `tiles.spare`, and its change to the gradient in `tiles.product`.
    """
    for j in range(tiles.k):
        x = get(tiles.x, j)
        put(tiles.spare, j, positive_part(x - get(gradient, j) * length) - x)
    multiply(tiles, tiles.spare)
    total = zeros(gradient, TILE_VECTORS)
    for j in range(tiles.k):
        slope = multiply_add(get(gradient, j), 2 * (1 - _SUFFICIENT), get(tiles.product, j))
        total = multiply_add(get(tiles.spare, j) * weight, slope, total)
    return total


@helper
def _project_gradient(tiles: Tiles, peak: Any, steps: int, settings: Any) -> None:
    tiny, safe, first_trials, gradient = settings[0], settings[1], at(settings, 2), tiles.state
    zero = zeros(gradient, TILE_VECTORS)
    scale = maximum(peak, tiny)
    multiply(tiles, tiles.x)
    for j in range(tiles.k):
        scale = maximum(scale, get(tiles.x, j))
        put(gradient, j, get(tiles.product, j) - get(tiles.c, j))
    # Keeps the objective, a square of the row's scale, from underflow.
    weight = (zero + 1) / scale
    for step in range(steps):
        length, searching = zero + first_trials[step], True
        # A row that has found its length repeats that trial until its neighbours have too.
        while searching:
            excess = where_less(safe, length, _excess(tiles, gradient, length, weight), 0)
            length = where_less(0, excess, length * 0.5, length)
            searching = any_positive(excess)
        for j in range(tiles.k):
            put(tiles.x, j, get(tiles.x, j) + get(tiles.spare, j))
            put(gradient, j, get(gradient, j) + get(tiles.product, j))


_run = tile_driver(_project_gradient)


def projected_gradient_steps(factor: Array, gram: Array, cross: Array, steps: int) -> None:
    """Step `factor` (m x k) in place."""
    unit, norms = unit_diagonal(gram)
    largest = np.linalg.eigvalsh(unit)[-1]
    trials = np.resize(FIRST_TRIALS, steps) / largest
    # Lengths up to 2 (1 - _SUFFICIENT) / largest pass, whatever rounding says.
    safe = 2 * (1 - _SUFFICIENT) / largest
    _run(factor, cross, norms, unit, steps, [float(np.finfo(factor.dtype).tiny), safe, *trials])
