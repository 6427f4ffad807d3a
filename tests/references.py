"""Plain numpy versions of what the package computes, and small problems to try them on."""

import numpy as np
from scipy.sparse import csr_array, issparse, random_array


def dense(matrix):
    return (matrix.toarray() if issparse(matrix) else np.asarray(matrix)).astype(np.float64)


def relative_error(A, W, H):
    """In extended precision where the platform has it."""
    A, W, H = (dense(matrix).astype(np.longdouble) for matrix in (A, W, H))
    scale = A.max()
    return float(np.sqrt((((A - W @ H) / scale) ** 2).sum() / ((A / scale) ** 2).sum()))


def hals_sweep(factor, gram, cross):
    for j in range(factor.shape[1]):
        if gram[j, j] > 0:
            factor[:, j] = np.maximum(0, factor[:, j] + (cross[:, j] - factor @ gram[:, j]) / gram[j, j])


def plain_hals(A, W, H, iterations):
    A, W, H_t = dense(A), dense(W), dense(H).T.copy()
    for _ in range(iterations):
        hals_sweep(W, H_t.T @ H_t, A @ H_t)
        hals_sweep(H_t, W.T @ W, A.T @ W)
    return W, H_t.T


def objective(A, W, H, l1_w=0, l1_h=0, l2_w=0, l2_h=0, squared_l1_w=0, squared_l1_h=0):
    value = ((dense(A) - W @ H) ** 2).sum() / 2 + l1_w * W.sum() + l1_h * H.sum()
    value += (l2_w * (W**2).sum() + l2_h * (H**2).sum()) / 2
    return value + (squared_l1_w * (W.sum(axis=1) ** 2).sum() + squared_l1_h * (H.sum(axis=0) ** 2).sum()) / 2


def kkt_residual(A, W, H):
    """The largest entry of the projected gradient, relative to the gradient's terms."""
    A = dense(A)
    worst = 0.0
    for factor, other, data in ((W, H, A), (H.T, W.T, A.T)):
        cross = data @ other.T
        gradient = factor @ (other @ other.T) - cross
        scaled = factor * (other**2).sum(axis=1)
        worst = max(worst, abs(np.minimum(scaled, gradient)).max() / cross.max())
    return worst


def planted(m, n, k, seed=0, noise=0.0):
    """A, W and H, where the factors are sparse enough to be the only exact ones."""
    rng = np.random.default_rng(seed)
    W, H = (rng.random(shape) * (rng.random(shape) < 0.4) for shape in ((m, k), (k, n)))
    W[:k], H[:, :k] = np.eye(k), np.eye(k)
    return W @ H + noise * rng.random((m, n)), W, H


def scattered(m, n, density=0.1, seed=0):
    return csr_array(random_array((m, n), density=density, rng=np.random.default_rng(seed)))


def banded(m, n, width=3, seed=0):
    """A matrix with small separators and no ties."""
    rng = np.random.default_rng(seed)
    rows = np.repeat(np.arange(m), width)
    columns = np.clip(rows * n // m + rng.integers(-width, width + 1, len(rows)), 0, n - 1)
    return csr_array((rng.random(len(rows)) + 0.1, (rows, columns)), (m, n))


def assert_same_factors(result, expected, tolerance=1e-7):
    for name in ("W", "H"):
        wanted = getattr(expected, name)
        np.testing.assert_allclose(getattr(result, name), wanted, rtol=0, atol=tolerance * abs(wanted).max())
    np.testing.assert_allclose(result.relative_error, expected.relative_error, rtol=tolerance)
