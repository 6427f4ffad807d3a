"""Multiplicative steps x * max(0, c) / (gram @ x), which never leave an entry stuck at zero.

An entry that should grow may instead take half of the gradient step that gram's row sum allows, as
in Lin (2007). Each of the two moves minimises a diagonal bound on the objective, which leaves room
to make both at once without a rise.
"""

from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.jit import helper
from mpinmf.kernels.scaling import unit_diagonal
from mpinmf.kernels.simd import at, maximum, where_less
from mpinmf.kernels.tile_driver import Tiles, get, multiply, put, tile_driver


@helper
def _multiplicative(tiles: Tiles, peak: Any, steps: int, settings: Any) -> None:
    tiny, floor, lift_below, lift = settings[0], peak * settings[1], settings[2], at(settings, 3)
    for _ in range(steps):
        multiply(tiles, tiles.x)
        for j in range(tiles.k):
            x, c, fitted = get(tiles.x, j), get(tiles.c, j), get(tiles.product, j)
            # x <= fitted, so this order cannot overflow.
            new = x / maximum(fitted, tiny) * c
            new = maximum(maximum(new, floor), where_less(x, lift_below, (c - fitted) * lift[j], 0))
            put(tiles.x, j, where_less(c, tiny, 0, new))


_run = tile_driver(_multiplicative)


def multiplicative_steps(factor: Array, gram: Array, cross: Array, steps: int, lift_all: bool) -> None:
    """Step `factor` (m x k) in place. Only its zeros take the gradient step, unless `lift_all`."""
    unit, norms = unit_diagonal(gram)
    tiny = float(np.finfo(factor.dtype).tiny)
    # Products of a few entries at this share of their row's scale stay clear of slow denormals.
    floor = tiny**0.25
    settings = np.concatenate([[tiny, floor, np.inf if lift_all else tiny], 0.5 / unit.sum(axis=1)])
    _run(factor, cross, norms, unit, steps, settings)
