"""Simulated data of three fields, with the truth."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array


def unit_rows(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def angles(H, truth):
    """In degrees, between each true component and its partner."""
    degrees = np.degrees(np.arccos(np.clip(unit_rows(truth) @ unit_rows(H).T, -1, 1)))
    return degrees[linear_sum_assignment(degrees)]


def mixtures(m=1500, n=60, k=4, alpha=1.0, decibels=30, purest=0.8, shade=0.0, seed=0):
    """Pixels, their shares and the smooth spectra. No share is above `purest`."""
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, n)
    heights, centres, widths = (rng.uniform(*ends, (k, 4, 1)) for ends in ((0.2, 1), (0, 1), (0.04, 0.25)))
    H = 0.1 + (heights * np.exp(-(((x - centres) / widths) ** 2) / 2)).sum(axis=1)
    W = rng.dirichlet([alpha] * k, 30 * m)
    W = W[W.max(axis=1) <= purest][:m]
    A = W @ H * np.exp(shade * rng.normal(size=(m, 1)))
    return (A + rng.normal(size=A.shape) * np.sqrt(np.mean(A**2)) * 10 ** (-decibels / 20)).clip(0), W, H


def mutations(m=40, k=78, present=5, burden=5000, seed=0):
    """Counts of 96 mutation types, the exposures and a catalogue. Some signatures are flat, and some akin."""
    rng = np.random.default_rng(seed)
    H = np.array([rng.dirichlet(np.full(96, alpha)) for alpha in rng.choice([0.05, 0.2, 0.5, 3], k)])
    H[: k // 4] = (H[: k // 4] + H[k - k // 4 :]) / 2
    W = np.zeros((m, k))
    for row in W:
        shares = 0.04 + (1 - 0.04 * present) * rng.dirichlet(np.ones(present))
        row[rng.choice(k, present, replace=False)] = shares * burden * np.exp(0.7 * rng.normal())
    return rng.poisson(W @ H).astype(float), W, H


def cells(m=900, n=800, types=6, batches=1, unevenness=0.0, seed=0):
    """Sparse counts, each cell's type and batch, its use of an activity programme, and each one's markers.

    The last markers are the activity's, which a third of the cells of every type have.
    """
    rng = np.random.default_rng(seed)
    base, markers = rng.lognormal(0, 1.3, n), rng.permutation(n)[: 30 * (types + 1)].reshape(-1, 30)
    H = np.tile(base, (types + 1, 1))
    np.put_along_axis(H, markers, base[markers] * rng.uniform(4, 10, markers.shape), axis=1)
    batch = np.arange(m) % batches
    frequencies = np.exp(unevenness * rng.normal(size=(batches, types)))
    kind = (np.log(frequencies[batch]) + rng.gumbel(size=(m, types))).argmax(axis=1)
    activity = rng.uniform(0.2, 0.7, m) * (rng.random(m) < 1 / 3)
    rates = (1 - activity[:, None]) * H[kind] + activity[:, None] * H[-1]
    rates *= rng.lognormal(0, 0.6 * (batches > 1), (batches, n))[batch]
    rates *= rng.lognormal(np.log(1500), 0.4, (m, 1)) / rates.sum(axis=1, keepdims=True)
    return csr_array(rng.poisson(rates * rng.gamma(10, 0.1, rates.shape))), kind, batch, activity, markers
