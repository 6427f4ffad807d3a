"""Moving components from where they do least to where the residual offers more.

An update cannot carry a component across the matrix, nor bring back a dead one. So trial components
are grown in the residual from the worst-fitted rows, and each replaces a component whose removal
costs less than the trial gains.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array

from mpinmf.arrays import Array, Sparse, column_squares, scale_columns
from mpinmf.linalg.ranking import descending, largest_rows
from mpinmf.objectives.penalties import Moments, Penalties
from mpinmf.solvers.side import Side

_COMPONENTS_PER_TRIAL = 4
# Trials that overlap by more than this cosine are after the same part of the residual.
_MOST_OVERLAP = 0.1
# Gain over loss. The first margin keeps equals from changing places. Both figures are rough, so when no
# move is sure to pay, a few of the likeliest are tried, which the loop can take back.
_SURE, _WORTH_A_TRY = 1.02, 0.5
_COMPONENTS_PER_TRY = 128


class Trials:
    """One side's part of the trial components, for a dense factor. Every method may communicate."""

    values: Any
    products: Any
    """(trials, k): their inner products with the factor's components, once `meet` has found them."""

    def __init__(self, side: Side) -> None:
        self.side, self.matrix, self.factor = side, side.loss.matrix, side.factor.values

    def overlaps(self) -> tuple[Array, Array, Array]:
        """Entries (i, j, value) of the factor's Gram matrix: at least each i's most nearly parallel j."""
        gram = self.side.view.moments.gram
        return *(places := np.nonzero(gram)), gram[places]

    def seed(self, rows: Array, trials: Array, count: int) -> None:
        """Start `count` trials, of which `trials` are 1 in this rank's `rows`."""
        self.values = np.zeros((len(self.factor), count), self.factor.dtype)
        self.values[rows, trials] = 1

    def meet(self) -> None:
        self.products = self.matrix.inner_products(self.values, self.factor)

    def fit(self, other: "Trials", linear: Array, scales: Array) -> None:
        """Become the scaled positive part of the residual times the `other` side's, less `linear`."""
        fit = self.matrix.times(other.values) - self.factor @ other.products.T.astype(self.factor.dtype)
        self.values = scale_columns(np.maximum(fit - linear.astype(fit.dtype), 0), scales)

    def scale(self, scales: Array) -> None:
        self.values = scale_columns(self.values, scales)

    def squares_and_sums(self) -> Array:
        own = column_squares(self.values), self.values.sum(axis=0, dtype=float)
        return self.matrix.allreduce(np.array(own))

    def gram(self) -> Any:
        return self.matrix.inner_products(self.values, self.values)

    def replace(self, components: Array, trials: Array) -> None:
        """Put these trials in the place of these components of the side's factor."""
        self.factor[:, components] = self.values[:, trials]


def move_components(own: Trials, other: Trials, least_gain: float | None) -> bool:
    """Returns False if no move could gain `least_gain` in squared error. Communicates.

    Trials begin in the rows of `own`. With a `least_gain` of None only dead components move.
    """
    sides, penalties, k = (own.side, other.side), own.side.penalties, len(own.side.squares)
    moments = [side.view.moments for side in sides]
    losses, covers = _losses((own, other))
    dead = losses == 0
    if penalties:
        losses = np.maximum(0, losses - 2 * penalties.by_component(*moments))
    movable = np.flatnonzero((dead | (least_gain is not None)) & (np.arange(k) >= penalties.fixed))
    residuals = own.side.loss.row_losses(own.factor, other.side.view)
    seeds = largest_rows(own.matrix, residuals, min(k, 2 * int(dead.sum()) + 4 + k // _COMPONENTS_PER_TRIAL))
    if not len(seeds):
        return False
    penalties = replace(penalties, fixed=0)
    sums = _grow_trials((own, other), seeds, penalties)
    u, v = (Moments(trials.gram(), total) for trials, total in zip((own, other), sums, strict=True))
    overlaps = csr_array(u.gram * v.gram)
    gains = overlaps.diagonal() - 2 * penalties.by_component(u, v)
    # A trial that is nearly parallel to a component gains more, once that one has adapted to it.
    gains /= 1 - np.minimum(np.maximum(_closeness(own, u), _closeness(other, v)), 0.8)
    chosen = _apart(overlaps, gains)
    replaced = _independent(movable[descending(-losses[movable])], covers, len(chosen))
    gains, losses = gains[chosen[: len(replaced)]], losses[replaced]
    count = int((gains > _SURE * losses).sum())
    if count and (gains - losses)[:count].sum() <= (least_gain or 0):
        return False
    if not count:
        count = min(int((gains > _WORTH_A_TRY * losses).sum()), 1 + k // _COMPONENTS_PER_TRY)
    if not count or gains[0] <= (least_gain or 0):
        return False
    for trials in (own, other):
        trials.replace(replaced[:count], chosen[:count])
        trials.side.measure()
    return True


def _losses(both: tuple[Trials, Trials]) -> tuple[Array, Array]:
    """What the squared error would rise by without each component, and which other would cover for it.

    At a stationary point it is the component's squared weight, less the part that the most nearly
    parallel component can take on.
    """
    diagonals = [trials.side.view.moments.gram.diagonal() for trials in both]
    squares = diagonals[0] * diagonals[1]
    closeness, covers = np.zeros(len(squares)), np.arange(len(squares))
    for trials, diagonal in zip(both, diagonals, strict=True):
        i, j, products = trials.overlaps()
        pairs = np.flatnonzero((i != j) & (squares[i] > 0) & (squares[j] > 0))
        i, j = i[pairs], j[pairs]
        cosines = (products[pairs] / diagonal[i]) * (products[pairs] / diagonal[j])
        # Rounded, so that near ties fall the same way at any rank count.
        cosines = np.minimum(cosines.round(9), 1 - 1e-9)
        np.maximum.at(closeness, i, cosines)
        closest = cosines == closeness[i]
        covers[i[closest]] = 0
        np.maximum.at(covers, i[closest], j[closest])
    return squares * (1 - closeness), covers


def _grow_trials(both: tuple[Trials, Trials], seeds: Array, penalties: Penalties) -> Array:
    """One rank-one fit to the residual per seed row, by three alternating steps. Returns both sides' sums.

    The first is spared the penalties, under which a single row would rarely be worth anything.
    """
    count, rows = len(seeds), both[0].matrix.rows
    own, by_number = np.flatnonzero(np.isin(rows, seeds)), np.argsort(seeds)
    both[0].seed(own, by_number[seeds.searchsorted(rows[own], sorter=by_number)], count)
    squares, sums = np.ones((2, 2, count))
    for step, side in enumerate((1, 0, 1)):
        trials, other = both[side], both[1 - side]
        linear, curvature = np.zeros(count), squares[1 - side]
        if penalties and step:
            # As if no trial overlapped another.
            alone = (Moments(diags_array(squares[which]), sums[which]) for which in (side, 1 - side))
            linear, diagonal = (penalties.swapped if side else penalties).shift(*alone).alone()
            curvature = curvature + diagonal
        other.meet()
        trials.fit(other, linear, 1 / np.where(curvature > 0, curvature, 1))
        squares[side], sums[side] = trials.squares_and_sums()
        # Both factors get half of the scale.
        ratio = np.divide(
            squares[1 - side], squares[side], out=np.ones(count), where=squares.prod(axis=0) > 0
        )
        for which, scales in ((side, ratio**0.25), (1 - side, ratio**-0.25)):
            both[which].scale(scales)
            squares[which], sums[which] = squares[which] * scales**2, sums[which] * scales
    return sums


def _closeness(trials: Trials, new: Moments) -> Array:
    """Each trial's largest squared cosine with a component."""
    trials.meet()
    products, closeness = coo_array(trials.products), np.zeros(len(new.sums))
    squares = new.gram.diagonal()[products.row] * trials.side.view.moments.gram.diagonal()[products.col]
    np.maximum.at(closeness, products.row, products.data**2 / np.where(squares > 0, squares, np.inf))
    return closeness


def _apart(overlaps: Sparse, gains: Array) -> Array:
    """The trials, best first, without those that overlap a better one."""
    norms, rows = np.sqrt(overlaps.diagonal()), np.repeat(np.arange(len(gains)), np.diff(overlaps.indptr))
    close = overlaps.data > _MOST_OVERLAP * norms[rows] * norms[overlaps.indices]
    starts, others = (
        rows[close].searchsorted(np.arange(len(gains) + 1)).tolist(),
        overlaps.indices[close].tolist(),
    )
    blocked, chosen = set(np.flatnonzero(gains <= 0).tolist()), []
    for trial in descending(gains).tolist():
        if trial not in blocked:
            chosen.append(trial)
            blocked.update(others[starts[trial] : starts[trial + 1]])
    return np.array(chosen, int)


def _independent(candidates: Array, covers: Array, count: int) -> Array:
    """The first `count` candidates such that none is counted on to cover for another."""
    chosen: dict[int, int] = {}
    needed, cover = set(), covers.tolist()
    for component in candidates.tolist():
        if len(chosen) == count:
            break
        if component not in needed and cover[component] not in chosen:
            chosen[component] = cover[component]
            needed.add(cover[component])
    return np.array(list(chosen), int)
