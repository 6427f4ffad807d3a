"""Rows whose curvatures differ on the diagonal, under rules that need one Gram matrix for all."""

from mpinmf.arrays import Array, over
from mpinmf.kernels.buffers import aligned_empty
from mpinmf.kernels.dense_product import dense_product
from mpinmf.kernels.jit import share, threaded


@threaded
def _damp(
    part: int, parts: int, out: Array, X: Array, cross: Array, diagonal: Array, shared: Array, inverse: Array
) -> None:
    for i in range(*share(part, parts, len(X))):
        curvature = 1.0
        for j in range(X.shape[1]):
            curvature = max(curvature, diagonal[i, j] * inverse[j])
        rate = 1 / curvature
        for j in range(X.shape[1]):
            out[i, j] += rate * (cross[i, j] - out[i, j] - (diagonal[i, j] - shared[j]) * X[i, j])


def damped_cross(X: Array, gram: Array, cross: Array, diagonal: Array, shared: Array) -> Array:
    """The `cross` for a `gram` that has the `shared` diagonal in place of each row's own `diagonal`.

    A row whose own is at most s times that takes 1 / s of its step from X, and so descends.
    """
    out = aligned_empty(X.shape, X.dtype)
    dense_product(X, gram.astype(X.dtype, order="C"), out)
    _damp(8 * X.size, out, X, cross, diagonal, shared, over(1, shared))
    return out
