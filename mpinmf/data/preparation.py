"""The steps of `--prepare`, which fill in no zeros and take no gap for one."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from mpinmf.arrays import Array, DenseOrSparse, column_squares, over, row_squares
from mpinmf.data.gaps import Gaps, column_totals, row_totals
from mpinmf.errors import InputError
from mpinmf.linalg.ranking import descending
from mpinmf.parallel.comm import Communicator

_VARIABLE_COLUMNS, _LEAST_DETECTED = 2000, 0.01


def _values(local: DenseOrSparse) -> Array:
    return local if isinstance(local, np.ndarray) else local.data


def _with_values(local: DenseOrSparse, values: Array) -> DenseOrSparse:
    """The same pattern, whose index arrays are shared."""
    if isinstance(local, np.ndarray):
        return values
    return csr_array((values, local.indices, local.indptr), shape=local.shape)


def _inverse(sizes: Array) -> Array:
    return 1 / np.where(sizes > 0, sizes, 1)


def _sums(local: DenseOrSparse, power: int, axis: int) -> Array:
    """Of the magnitudes (power 1) or squares (power 2) in each row (axis 0) or column (axis 1)."""
    if power == 1:
        signless = abs(local) if _values(local).min(initial=0) < 0 else local
        return signless.sum(axis=1 - axis, dtype=np.float64)
    wide = local.astype(np.float64, copy=False) if issparse(local) else local
    return column_squares(wide) if axis else row_squares(wide)


def _column_totals(comm: Communicator, local: DenseOrSparse, gaps: Gaps | None, power: int) -> Array:
    if gaps is None:
        return comm.allreduce(_sums(local, power, 1), "prepare")
    return column_totals(comm, _sums(local, power, 0), _sums(local, power, 1), gaps)


def _idf(comm: Communicator, local: DenseOrSparse, gaps: Gaps | None) -> Array:
    m, n = local.shape
    observed = np.full(n, m) if gaps is None else gaps.observed(np.ones(m), 1)
    counts = comm.allreduce(np.array([observed, (local != 0).sum(axis=0)], np.float64), "prepare")
    return np.log((1 + counts[0]) / (1 + counts[1])) + 1


def _inverse_column_norms(comm: Communicator, local: DenseOrSparse, gaps: Gaps | None) -> Array:
    return _inverse(np.sqrt(_column_totals(comm, local, gaps, 2)))


def _most_variable(comm: Communicator, local: DenseOrSparse, gaps: Gaps | None) -> Array:
    """1 for the columns of counts whose Pearson residuals vary most (Lause, Berens and Kobak, 2021), else 0.

    A count is expected to be its row's total times its column's share. As in scanpy, no squared residual
    counts for more than m, and as in cNMF 2,000 columns are kept. Those in under 1% of the rows never are.
    """
    if gaps is not None:
        raise InputError("variable-columns compares whole rows of counts, so no entry may be left out.")
    entries, (m, n) = abs(csr_array(local)), local.shape
    columns, of_rows = entries.indices, np.repeat(_sums(entries, 1, 0), np.diff(entries.indptr))
    own = [np.full(n, m), _sums(entries, 1, 1), np.bincount(columns, entries.data > 0, n)]
    rows, totals, detected = comm.allreduce(np.array(own, np.float64), "prepare")
    expected = of_rows * over(totals, totals.sum(keepdims=True))[columns]
    # A zero's squared residual is its expected count, and a column's expected counts add up to its total.
    excess = np.minimum(over((entries.data - expected) ** 2, expected), rows[0]) - expected
    variation = (comm.allreduce(np.bincount(columns, excess, n).astype(float), "prepare") + totals).clip(0)
    is_common = detected >= _LEAST_DETECTED * rows
    return is_common * np.isin(np.arange(n), descending(variation * is_common)[:_VARIABLE_COLUMNS]).astype(
        float
    )


def _without_zeros(local: DenseOrSparse) -> DenseOrSparse:
    if not isinstance(local, np.ndarray):
        local = local.copy()
        local.eliminate_zeros()
    return local


def _scaled(local: DenseOrSparse, scales: Array, axis: int) -> DenseOrSparse:
    """Each row (axis 0) or column (axis 1) times its scale, which float32 alone might not hold."""
    if isinstance(local, np.ndarray):
        spread = np.expand_dims(scales, 1 - axis)
    else:
        spread = scales[local.indices] if axis else np.repeat(scales, np.diff(local.indptr))
    return _with_values(local, np.multiply(_values(local), spread, out=np.empty_like(_values(local))))


def _log1p(local: DenseOrSparse) -> DenseOrSparse:
    if (_values(local) <= -1).any():
        raise InputError("log1p needs entries above -1. See --negatives.")
    return _with_values(local, np.log1p(_values(local)))


class _Step(NamedTuple):
    """Columns are scaled by what `weigh` finds, entries go through `change`, and rows get the norm `size`."""

    words: str
    weigh: Callable[[Communicator, DenseOrSparse, Gaps | None], Array] | None = None
    change: Callable[[DenseOrSparse], DenseOrSparse] = lambda local: local
    power: int | None = None
    """Of the rows' norm; None leaves them as they are."""
    size: float = 1.0


_STEPS = {
    "tfidf": _Step("terms weighted by rarity, and rows scaled to norm 1", _idf, power=2),
    "log1p": _Step("each entry x replaced by log(1 + x)", change=_log1p),
    "unit-rows": _Step("rows scaled to norm 1", power=2),
    "proportions": _Step("rows scaled to sum to 1", power=1),
    "per-10k": _Step("rows scaled to sum to 10,000", power=1, size=10_000),
    "unit-columns": _Step("columns scaled to norm 1", _inverse_column_norms),
    "variable-columns": _Step("all but the most variable columns set to 0", _most_variable, _without_zeros),
}


def described(step: str) -> str:
    return f"{_STEPS[step].words} ({step})" if step in _STEPS else step


def around_batches(steps: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """The steps before the batches are levelled, and after: a last one that sets the columns' norms."""
    place = len(steps) - (list(steps[-1:]) == ["unit-columns"])
    return steps[:place], steps[place:]


def fit_steps(
    comm: Communicator, local: DenseOrSparse, steps: Sequence[str], gaps: Gaps | None = None, first: int = 0
) -> tuple[DenseOrSparse, dict[str, Array]]:
    """Apply `steps` in order to this rank's rows: a float array or canonical CSR, m_r x n. Communicates.

    Returns new rows of the same type, and what new rows will need, which is the same on every rank: a step's
    n column weights under a key such as `0-tfidf`, and the n column totals that stand in for a row's gaps
    under `0-tfidf-totals`. `gaps` is None on all ranks or on none. `local` is not changed.
    The keys count from `first`.
    """
    learned = {}
    for key, step in _keyed(steps, first):
        if step.weigh:
            learned[key] = step.weigh(comm, local, gaps)
        with comm.agreeing():
            local = _changed(local, step, learned.get(key))
        if step.power:
            learned[f"{key}-totals"] = _column_totals(comm, local, gaps, step.power)
        local = _with_row_norms(local, step, learned.get(f"{key}-totals"), gaps)
    return local, learned


def apply_steps(
    local: DenseOrSparse,
    steps: Sequence[str],
    learned: Mapping[str, Array],
    gaps: Gaps | None = None,
    first: int = 0,
) -> DenseOrSparse:
    """New rows, prepared with what `fit_steps` learned."""
    for key, step in _keyed(steps, first):
        local = _changed(local, step, learned[key] if step.weigh else None)
        local = _with_row_norms(local, step, learned.get(f"{key}-totals"), gaps)
    return local


def _keyed(steps: Sequence[str], first: int) -> list[tuple[str, _Step]]:
    if unknown := [name for name in steps if name not in _STEPS]:
        raise InputError(f"unknown preparation {unknown[0]!r}; there are {', '.join(_STEPS)}.")
    return [(f"{position}-{name}", _STEPS[name]) for position, name in enumerate(steps, first)]


def _changed(local: DenseOrSparse, step: _Step, weights: Array | None) -> DenseOrSparse:
    return step.change(local if weights is None else _scaled(local, _one_each(weights, local), 1))


def _with_row_norms(
    local: DenseOrSparse, step: _Step, totals: Array | None, gaps: Gaps | None
) -> DenseOrSparse:
    """A result of release 0.1.0 has no `totals`, so its columns count alike."""
    if step.power is None:
        return local
    sums = _sums(local, step.power, 0)
    if gaps is not None:
        sums = row_totals(sums, np.ones(local.shape[1]) if totals is None else _one_each(totals, local), gaps)
    return _scaled(local, step.size * _inverse(sums ** (1 / step.power)), 0)


def _one_each(learned: Array, local: DenseOrSparse) -> Array:
    if len(learned) != local.shape[1]:
        raise InputError(f"the rows have {local.shape[1]:,} columns, but {len(learned):,} were prepared.")
    return learned
