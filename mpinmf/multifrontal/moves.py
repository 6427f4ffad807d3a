"""Moving components from where they do least to where the residual offers more.

The allocation is an estimate, and HALS cannot carry a component across the matrix. So trial
components are grown in the residual from the worst-fitted rows, and each replaces a component
whose removal costs less than the trial gains. Dead components cost nothing.
"""

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, Sparse, column_squares
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.kernels.sparse_rows import multiply
from mpinmf.parallel.split import SplitMatrix
from mpinmf.solvers.penalties import Moments, Penalties
from mpinmf.solvers.ranking import descending
from mpinmf.solvers.revival import largest_rows

_COMPONENTS_PER_TRIAL = 8
# Trials that overlap by more than this cosine are after the same part of the residual.
_MOST_OVERLAP = 0.1

Pair = tuple[Sparse, Sparse]


def move_components(
    A: SplitMatrix,
    factors: Pair,
    moments: tuple[Moments, Moments],
    penalties: Penalties,
    residuals: Array,
    least_gain: float,
) -> Pair | None:
    """New W and H^T, or None unless twice the objective would fall by over `least_gain`. Communicates.

    `residuals` has roughly the squared residual of each of this rank's rows.
    """
    W, H_t = factors
    k = W.shape[1]
    losses, heirs = _losses(*moments)
    losses = np.maximum(0, losses - 2 * penalties.by_component(*moments))
    seeds = largest_rows(A, residuals, min(k, np.count_nonzero(losses == 0) + 4 + k // _COMPONENTS_PER_TRIAL))
    if not len(seeds):
        return None
    U, V, trial_moments = _grow_trials(A, factors, seeds)
    overlaps = trial_moments[0].gram.multiply(trial_moments[1].gram).tocsr()
    gains = overlaps.diagonal() - 2 * penalties.by_component(*trial_moments)
    trials = _apart(overlaps, gains)
    victims = _independent(losses, heirs, len(trials))
    profits = gains[trials[: len(victims)]] - losses[victims]
    # A margin keeps equals from changing places.
    count = np.count_nonzero(profits > 0.05 * losses[victims])
    if not count or profits[:count].sum() <= least_gain:
        return None
    trials, victims = trials[:count], victims[:count]
    stays = np.setdiff1d(np.arange(k), victims)
    kept = csr_array((np.ones(len(stays)), (stays, stays)), (k, k))
    placed = csr_array((np.ones(count), (trials, victims)), (len(seeds), k))
    return W @ kept + U @ placed, H_t @ kept + V @ placed


def _losses(w: Moments, h: Moments) -> tuple[Array, Array]:
    """What the squared error would rise by without each component, and which other would then cover for it.

    At a stationary point it is the component's squared weight, less the part that the most nearly
    parallel component can take on.
    """
    k = len(w.sums)
    squares = w.gram.diagonal() * h.gram.diagonal()
    closeness, heirs = np.zeros(k), np.arange(k)
    for gram in (w.gram.tocoo(), h.gram.tocoo()):
        i, j, diagonal = gram.row, gram.col, gram.diagonal()
        pairs = np.flatnonzero((i != j) & (squares[i] > 0) & (squares[j] > 0))
        i, j = i[pairs], j[pairs]
        cosines = (gram.data[pairs] / diagonal[i]) * (gram.data[pairs] / diagonal[j])
        np.maximum.at(closeness, i, cosines)
        closest = cosines == closeness[i]
        heirs[i[closest]] = j[closest]
    return squares * (1 - closeness), heirs


def _grow_trials(
    A: SplitMatrix, factors: Pair, seeds: Array
) -> tuple[Sparse, Sparse, tuple[Moments, Moments]]:
    """One rank-one fit to the residual per seed row, by three exact alternating steps."""
    count = len(seeds)
    _, own, trial = np.intersect1d(A.rows, seeds, assume_unique=True, return_indices=True)
    latest = csr_array((np.ones(len(own)), (own, trial)), (len(A.rows), count))
    fits, squares = [], np.ones(count)
    for matrix, (factor, other) in ((A.T, factors[::-1]), (A, factors), (A.T, factors[::-1])):
        projection = matrix.inner_products(as_csr(other), as_csr(latest), (other.shape[1], count))
        latest = matrix.times(latest) - as_scipy(multiply(as_csr(factor), as_csr(projection), count), count)
        latest.data = np.maximum(latest.data, 0) / np.where(squares > 0, squares, 1)[latest.indices]
        latest.eliminate_zeros()
        squares = matrix.total(column_squares(latest))
        fits.append((latest, squares))
    (U, u_squares), (V, v_squares) = fits[1:]
    # Both factors get half of the scale.
    balance = np.divide(v_squares, u_squares, out=np.ones(count), where=u_squares * v_squares > 0) ** 0.25
    U.data *= balance[U.indices]
    V.data /= balance[V.indices]
    u, v = (
        Moments(A.inner_products(as_csr(X), as_csr(X), (count, count)), A.total(X.sum(axis=0)))
        for X in (U, V)
    )
    return U, V, (u, v)


def _apart(overlaps: Sparse, gains: Array) -> Array:
    """The trials, best first, without those that overlap a better one."""
    norms, blocked, chosen = np.sqrt(overlaps.diagonal()), gains <= 0, []
    for trial in descending(gains):
        if not blocked[trial]:
            chosen.append(trial)
            entries = slice(*overlaps.indptr[trial : trial + 2])
            others = overlaps.indices[entries]
            blocked[others] |= overlaps.data[entries] > _MOST_OVERLAP * norms[trial] * norms[others]
    return np.array(chosen, int)


def _independent(losses: Array, heirs: Array, count: int) -> Array:
    """Up to `count` components, cheapest first, none of which is counted on to cover for another."""
    chosen: dict[int, int] = {}
    needed = set()
    for component in descending(-losses).tolist():
        if len(chosen) == count:
            break
        if component not in needed and heirs[component] not in chosen:
            chosen[component] = heirs[component]
            needed.add(heirs[component])
    return np.array(list(chosen), int)
