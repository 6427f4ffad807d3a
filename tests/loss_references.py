"""Plain numpy versions of the weighted losses, and awkward problems to try them on."""

import numpy as np
from hypothesis import strategies as st
from references import dense
from scipy.special import kl_div


def loss_of(loss, A, W, H, weights=1.0):
    A, fitted = dense(A), dense(W) @ dense(H)
    terms = kl_div(A, fitted) if loss == "kl" else (A - fitted) ** 2 / 2
    return float((weights * np.where(np.asarray(weights) > 0, terms, 0)).sum())


def gradient_parts(loss, A, W, H, weights):
    """The gradient with respect to W H is the first less the second."""
    A, fitted = dense(A), W @ H
    if loss == "kl":
        return weights * np.ones(A.shape), weights * A / np.maximum(fitted, 1e-300)
    return weights * fitted, weights * A


def stationarity(loss, A, W, H, weights=1.0, l1_w=0, l1_h=0, l2_w=0, l2_h=0, squared_l1_w=0):
    """For W and for H, the largest entry of the projected gradient, relative to the gradient's terms."""
    up, down = gradient_parts(loss, A, W, H, weights)
    sides = (
        (W, up @ H.T + l1_w + l2_w * W + squared_l1_w * W.sum(axis=1, keepdims=True), down @ H.T),
        (H, W.T @ up + l1_h + l2_h * H, W.T @ down),
    )
    return [abs(np.minimum(X / X.max(), (plus - minus) / plus.max())).max() for X, plus, minus in sides]


def counts(m, n, k, seed=0, rate=3.0):
    rng = np.random.default_rng(seed)
    return rng.poisson(rate * rng.gamma(0.5, size=(m, k)) @ rng.gamma(0.5, size=(k, n))).astype(float)


@st.composite
def awkward_problems(draw):
    """A small matrix, often nearly empty or badly scaled, a mask for it, and k."""
    m, n, k = (draw(st.integers(1, most)) for most in (9, 9, 11))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    filled, seen = (draw(st.sampled_from([1, 0.6, 0.2, 0])) for _ in range(2))
    A = rng.lognormal(0, draw(st.sampled_from([0, 1, 4])), (m, n)) * (rng.random((m, n)) < filled)
    return A * draw(st.sampled_from([1, 1e-25, 1e-6, 1e6, 1e25])), rng.random((m, n)) < seen, k
