"""Moving components from where they do least to where the residual offers more.

An update cannot carry a component across the matrix, nor bring back a dead one. So trial components
are grown in the residual from the worst-fitted rows, and each replaces a component whose removal
costs less than the trial gains. The factors may be dense or sparse.
"""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array

from mpinmf.arrays import Array, DenseOrSparse, Pair, Sparse, as_dense, column_squares, scale_columns
from mpinmf.linalg.ranking import descending, largest_rows
from mpinmf.objectives.penalties import Moments, Penalties

_COMPONENTS_PER_TRIAL = 4
# Trials that overlap by more than this cosine are after the same part of the residual.
_MOST_OVERLAP = 0.1
# Gain over loss. The first margin keeps equals from changing places. Both figures are rough, so when no
# move is sure to pay, a few of the likeliest are tried, which the loop can take back.
_SURE, _WORTH_A_TRY = 1.02, 0.5
_COMPONENTS_PER_TRY = 128


class Operator(Protocol):
    """What `Matrix` and the sparse factors' matrix have in common."""

    rows: Array

    @property
    def T(self) -> "Operator": ...

    def times(self, factor: Any) -> Any: ...

    def inner_products(self, left: Any, right: Any) -> Any: ...

    def allreduce(self, array: Array) -> Array: ...

    def concatenate(self, array: Array) -> Array: ...


def move_components(
    A: Operator,
    factors: Pair,
    moments: tuple[Moments, Moments],
    penalties: Penalties,
    residuals: Array,
    least_gain: float | None,
) -> Pair | None:
    """New W and H^T, or None if no move could gain `least_gain` in squared error. Communicates.

    `residuals` has the squared residual of each of this rank's rows. With a `least_gain` of None only
    dead components move.
    """
    k = factors[0].shape[1]
    losses, covers = _losses(*moments)
    dead = losses == 0
    losses = np.maximum(0, losses - 2 * penalties.by_component(*moments))
    movable = np.flatnonzero((dead | (least_gain is not None)) & (np.arange(k) >= penalties.fixed))
    seeds = largest_rows(A, residuals, min(k, 2 * int(dead.sum()) + 4 + k // _COMPONENTS_PER_TRIAL))
    if not len(seeds):
        return None
    penalties = replace(penalties, fixed=0)
    trials = _grow_trials(A, factors, seeds, penalties)
    u, v = (Moments(A.inner_products(X, X), A.allreduce(X.sum(axis=0, dtype=float))) for X in trials)
    overlaps = csr_array(u.gram * v.gram)
    gains = overlaps.diagonal() - 2 * penalties.by_component(u, v)
    # A trial that is nearly parallel to a component gains more, once that one has adapted to it.
    cosines = (_closeness(A, *side) for side in zip(factors, trials, moments, (u, v), strict=True))
    gains /= 1 - np.minimum(np.maximum(*cosines), 0.8)
    chosen = _apart(overlaps, gains)
    replaced = _independent(movable[descending(-losses[movable])], covers, len(chosen))
    gains, losses = gains[chosen[: len(replaced)]], losses[replaced]
    count = int((gains > _SURE * losses).sum())
    if count and (gains - losses)[:count].sum() <= (least_gain or 0):
        return None
    if not count:
        count = min(int((gains > _WORTH_A_TRY * losses).sum()), 1 + k // _COMPONENTS_PER_TRY)
    if not count or gains[0] <= (least_gain or 0):
        return None
    stays = np.ones(k)
    stays[replaced[:count]] = 0
    placed = csr_array(
        (np.ones(count, factors[0].dtype), (chosen[:count], replaced[:count])), (len(seeds), k)
    )
    W, H_t = (scale_columns(old, stays) + new @ placed for old, new in zip(factors, trials, strict=True))
    return W, H_t


def _losses(w: Moments, h: Moments) -> tuple[Array, Array]:
    """What the squared error would rise by without each component, and which other would cover for it.

    At a stationary point it is the component's squared weight, less the part that the most nearly
    parallel component can take on.
    """
    k = len(w.sums)
    squares = w.gram.diagonal() * h.gram.diagonal()
    closeness, covers = np.zeros(k), np.arange(k)
    for gram in (coo_array(w.gram), coo_array(h.gram)):
        i, j, diagonal = gram.row, gram.col, gram.diagonal()
        pairs = np.flatnonzero((i != j) & (squares[i] > 0) & (squares[j] > 0))
        i, j = i[pairs], j[pairs]
        cosines = (gram.data[pairs] / diagonal[i]) * (gram.data[pairs] / diagonal[j])
        # Rounded, so that near ties fall the same way at any rank count.
        cosines = np.minimum(cosines.round(9), 1 - 1e-9)
        np.maximum.at(closeness, i, cosines)
        closest = cosines == closeness[i]
        covers[i[closest]] = j[closest]
    return squares * (1 - closeness), covers


def _grow_trials(A: Operator, factors: Pair, seeds: Array, penalties: Penalties) -> Pair:
    """One rank-one fit to the residual per seed row, by three alternating steps.

    The first is spared the penalties, under which a single row would rarely be worth anything.
    """
    count, dtype = len(seeds), factors[0].dtype
    _, own, trial = np.intersect1d(A.rows, seeds, assume_unique=True, return_indices=True)
    chosen = csr_array((np.ones(len(own), dtype), (own, trial)), (len(A.rows), count))
    trials: list[Any] = [as_dense(chosen) if isinstance(factors[0], np.ndarray) else chosen, None]
    for side in (1, 0, 1):
        matrix, other = (A.T if side else A), trials[1 - side]
        fit = matrix.times(other) - factors[side] @ matrix.inner_products(factors[1 - side], other).astype(
            dtype
        )
        other_squares = curvature = A.allreduce(column_squares(other))
        if penalties and trials[side] is not None:
            alone = (_moments_alone(A, X) for X in (trials[side], other))
            shift = (penalties.swapped if side else penalties).shift(*alone)
            fit = fit - scale_columns((fit > 0).astype(dtype), shift.linear)
            curvature = curvature + shift.diagonal + shift.coupling**2
        fit = scale_columns(fit * (fit > 0), 1 / np.where(curvature > 0, curvature, 1))
        # Both factors get half of the scale.
        squares = A.allreduce(column_squares(fit))
        balance = (
            np.divide(other_squares, squares, out=np.ones(count), where=squares * other_squares > 0) ** 0.25
        )
        trials[side], trials[1 - side] = scale_columns(fit, balance), scale_columns(other, 1 / balance)
    return trials[0], trials[1]


def _moments_alone(A: Operator, trials: DenseOrSparse) -> Moments:
    """As if no trial overlapped another."""
    return Moments(
        diags_array(A.allreduce(column_squares(trials))), A.allreduce(trials.sum(axis=0, dtype=float))
    )


def _closeness(
    A: Operator, factor: DenseOrSparse, trials: DenseOrSparse, old: Moments, new: Moments
) -> Array:
    """Each trial's largest squared cosine with a component."""
    products = coo_array(A.inner_products(factor, trials))
    squares = old.gram.diagonal()[products.row] * new.gram.diagonal()[products.col]
    closeness = np.zeros(trials.shape[1])
    np.maximum.at(closeness, products.col, products.data**2 / np.where(squares > 0, squares, np.inf))
    return closeness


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


def _independent(candidates: Array, covers: Array, count: int) -> Array:
    """The first `count` candidates such that none is counted on to cover for another."""
    chosen: dict[int, int] = {}
    needed = set()
    for component in candidates.tolist():
        if len(chosen) == count:
            break
        if component not in needed and covers[component] not in chosen:
            chosen[component] = covers[component]
            needed.add(covers[component])
    return np.array(list(chosen), int)
