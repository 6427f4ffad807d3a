"""Planted problems for the models, and plain numpy versions of what each one approximates."""

import numpy as np
from references import dense
from scipy.spatial.distance import cdist

CASES = {
    "semi": {"model": "semi"},
    "convex": {"model": "convex"},
    "orthogonal W": {"model": "orthogonal"},
    "orthogonal H": {"model": "orthogonal", "orthogonal": "H"},
    "tri": {"model": "tri", "column_clusters": 2},
    "symmetric": {"model": "symmetric"},
    "neighbours": {"model": "symmetric", "neighbors": "auto"},
    "rbf": {"model": "kernel"},
    "polynomial": {"model": "kernel", "kernel": "polynomial"},
    "linear": {"model": "kernel", "kernel": "linear"},
    "precomputed": {"model": "kernel", "kernel": "precomputed"},
}


def input_for(case, A):
    """A, or for the cases that take similarities, its rows' inner products."""
    return A @ A.T if case in ("symmetric", "precomputed") else A


def approximation(result):
    W, H = dense(result.W), dense(result.H)
    return W @ H if result.S is None else W @ result.S @ H


def error_in_feature_space(K, result):
    rest = np.eye(len(K)) - approximation(result)
    return np.sqrt(np.trace(rest @ K @ rest.T) / np.trace(K))


def rbf(X, gamma):
    return np.exp(-gamma * cdist(X, X, "sqeuclidean"))


def rings(m=240, seed=0):
    rng, labels = np.random.default_rng(seed), np.arange(m) % 2
    angles = np.linspace(0, 2 * np.pi, m, endpoint=False)
    points = np.column_stack((np.cos(angles), np.sin(angles))) * np.where(labels, 1, 0.45)[:, None]
    return points + 0.04 * rng.normal(size=(m, 2)), labels


def signed_clusters(m=90, n=8, k=3, seed=0):
    """Centres that differ only in their signs."""
    rng, labels = np.random.default_rng(seed), np.arange(m) % k
    return rng.choice([-1.0, 1.0], (k, n))[labels] + 0.1 * rng.normal(size=(m, n)), labels


def checkerboard(m=80, n=60, seed=0):
    rng, rows, columns = np.random.default_rng(seed), np.arange(m) % 4, np.arange(n) % 3
    levels = np.array([[9.0, 2, 2], [2, 9, 2], [8, 8, 2], [5, 5, 9]])
    return levels[np.ix_(rows, columns)] + rng.random((m, n)), rows, columns


def same_clusters(found, planted):
    return len(set(zip(found, planted, strict=True))) == len(set(found)) == len(set(planted))


def ring_graph(m):
    """Each row is linked to the next, and the first to every fourth, so that the degrees are uneven."""
    links = np.roll(np.eye(m), 1, axis=1)
    links[0, 4::4] = 2
    return links + links.T


def further_cases(m):
    """Options for the terms, constraints and models that go with any loss, for m rows."""
    return {
        "neighbour penalty": {"graph_penalty": 1, "neighbors": 4},
        "graph": {"graph": ring_graph(m), "l1_w": 0.01},
        "sparse W": {"sparseness_w": 0.5},
        "sparse H": {"sparseness_h": 0.6},
        "projective": {"model": "projective"},
        "deep": {"model": "deep", "layers": (7, 5)},
    }


def sparseness(columns):
    root = np.sqrt(len(columns))
    return (root - abs(columns).sum(axis=0) / np.linalg.norm(columns, axis=0)) / (root - 1)
