"""A start for the prior, which would shrink a faint component to nothing before it had found its place.

The `levels` are those of a rank-one fit, for all rows and all columns. Every function communicates.
"""

import math

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.linalg.columns import uniform
from mpinmf.objectives.loss import Partner
from mpinmf.solvers.iterate import Iterate

# A given start is taken as it is, unless its norm or a component's is off by these factors.
_WRONG_SCALE, _EMPTY = 4, 1e-6


def baseline_loss(plain: Iterate, levels: tuple[Array, Array] | None) -> float:
    """Of the rank-one fit, or for signed data of none."""
    if levels is None:
        return plain.loss.trivial
    dtype = plain.loss.matrix.dtype
    W, H_t = (
        aligned_copy(each[side.rows, None], dtype) for each, side in zip(levels, plain.sides, strict=True)
    )
    misfit = plain.loss.measure(W, True, Partner(H_t, plain.h.loss.measure(H_t, True, None)[0]))[1]
    assert misfit is not None
    return misfit.loss


def bring_to_scale(plain: Iterate, total_weight: float) -> None:
    """Multiply W, if W H has nothing like the data's size."""
    w, h = plain.w, plain.h
    squares = np.vdot(w.view.moments.gram, h.view.moments.gram) / math.prod(w.loss.matrix.shape)
    ratio = math.sqrt(w.loss.squared_norm / total_weight / squares) if squares > 0 else 1.0
    if max(ratio, 1 / ratio) > _WRONG_SCALE:
        w.factor.scale(np.full(len(w.squares), ratio))
        w.measure()


def even_out(plain: Iterate, levels: tuple[Array, Array], seed: int, every: bool) -> None:
    """Give each empty component, or `every` free one, an equal share of the data.

    Half of that is the component as it was, and half the rank-one fit, disturbed at random.
    """
    weights = np.sqrt(plain.w.squares) * np.sqrt(plain.h.squares)
    k, held = len(weights), plain.h.held
    chosen = held + np.flatnonzero(every | (weights[held:] < _EMPTY * weights.max()))
    half = math.sqrt(levels[0].mean() * levels[1].mean() / k) / 2
    for name, side, level in zip("WH", plain.sides, levels, strict=True):
        X, draws = side.factor.values, uniform(side.loss.matrix, k, seed, "even", name)[:, chosen] + 0.5
        X[:, chosen] *= over(half * len(level), side.view.moments.sums[chosen])
        X[:, chosen] += draws * (half * level[side.rows, None] / level.mean())
        side.measure()
