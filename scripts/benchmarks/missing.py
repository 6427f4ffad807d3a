"""Held-out error under the prior, as a multiple of that of column means or of biases, whichever is less.

Tables have 30% hidden, in five ways: a cell has the mean and the worst. Ratings are simulated, with long
tails of users and of items, and a tenth hidden. The last table has over nine million, at k = 20.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from sklearn import datasets

from benchmarks.common import Inputs, header, row, timed
from mpinmf import factorize
from mpinmf.arrays import Array

_KS, _LOSSES = (1, 2, 3, 6, 12, 20), ("frobenius", "kl")
Split = tuple[Any, Any]
"""The entries to fit and those to test on, as sparse matrices."""


def run(inputs: Inputs, cap: float) -> None:
    header("data", "loss", *(f"k = {k}" for k in _KS))
    for name, splits in _cases():
        for loss in _LOSSES if inputs.only in name else ():
            ratios = [[_ratio(split, _fit(split, k, loss)) for split in splits] for k in _KS]
            row(
                name,
                loss,
                *(f"{np.mean(each):.2f}" + f", {max(each):.2f}" * (len(each) > 1) for each in ratios),
            )
    if inputs.only in "large":
        header("ratings", "loss", "error", "iterations", "seconds", "CPU seconds")
        split = _ratings(70_000, 10_700, 12_000_000)
        for loss in _LOSSES:
            _fit(_ratings(3000, 1000, 100_000), 20, loss)
            began = time.process_time()
            result, seconds = timed(_fit, split, 20, loss)
            spent = time.process_time() - began
            row(f"{split[0].nnz:,}", loss, _ratio(split, result), result.n_iter, seconds, spent)


def _cases() -> Iterator[tuple[str, list[Split]]]:
    rng = np.random.default_rng(0)
    drifts = rng.normal(size=(500, 2)) @ rng.normal(size=(2, 5)) + 0.6 * rng.normal(size=(500, 5))
    tables = {
        "air pressure": np.column_stack(
            (rng.uniform(988, 1038, 500), np.abs([15, 60, 4, 1, 0.3] * (1 + drifts / 4)))
        )
    }
    tables |= {name: getattr(datasets, f"load_{name}")().data for name in ("wine", "breast_cancer", "digits")}
    for name, table in tables.items():
        entries = (table.ravel(), np.indices(table.shape).reshape(2, -1), table.shape)
        yield name, [_split(*entries, 0.3, seed) for seed in range(5)]
    yield "ratings, 610 x 9,000", [_ratings(610, 9000, 130_000)]
    yield "ratings, 6,000 x 3,700", [_ratings(6000, 3700, 500_000)]


def _ratings(m: int, n: int, draws: int) -> Split:
    """Half stars, from two biases, twelve tastes of falling strength, and each user's own noise."""
    rng = np.random.default_rng(0)
    activity, popularity = rng.lognormal(0, 1.1, m), 1 / (np.arange(n) + n / 300)
    users, items = (rng.choice(len(p), draws, p=p / p.sum()) for p in (activity, popularity))
    users, items = np.divmod(np.unique(users * n + items), n)
    values = 3.5 + 0.4 * rng.normal(size=m)[users] + 0.4 * rng.normal(size=n)[items]
    for strength in 0.28 * np.arange(1, 13) ** -0.6:
        values += strength * rng.normal(size=m)[users] * rng.normal(size=n)[items]
    values += 0.7 * rng.lognormal(0, 0.25, m)[users] * rng.normal(size=len(users))
    return _split(np.clip(np.round(2 * values) / 2, 0.5, 5), np.array([users, items]), (m, n), 0.1, 0)


def _split(values: Array, places: Array, shape: Any, share: float, seed: int) -> Split:
    hidden = np.random.default_rng(seed).random(len(values)) < share
    seen, tested = (coo_array((values[part], tuple(places[:, part])), shape) for part in (~hidden, hidden))
    return seen.tocsr(), tested


def _fit(split: Split, k: int, loss: str) -> Any:
    return factorize(split[0], k, missing="unstored", loss=loss)


def _ratio(split: Split, result: Any) -> float:
    """The biases are regularised as strongly as suits the hidden entries best."""
    seen, tested = split[0].tocoo(), split[1]
    (i, j), (m, n), mean = seen.coords, seen.shape, seen.data.mean()
    rest, errors, in_rows, in_columns = (
        seen.data - mean,
        [],
        np.bincount(i, minlength=m),
        np.bincount(j, minlength=n),
    )
    for ridge, rounds in ((1e-9, 0), (1e-9, 8), (2, 8), (5, 8), (10, 8)):
        of_rows, of_columns = np.zeros(m), np.bincount(j, rest, n) / (in_columns + ridge)
        for _ in range(rounds):
            of_rows = np.bincount(i, rest - of_columns[j], m) / (in_rows + ridge)
            of_columns = np.bincount(j, rest - of_rows[i], n) / (in_columns + ridge)
        errors.append(np.linalg.norm(mean + of_rows[tested.row] + of_columns[tested.col] - tested.data))
    return float(np.linalg.norm(result.predict(*tested.coords) - tested.data) / min(errors))
