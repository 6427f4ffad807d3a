"""Preparing data without filling in its zeros, and bringing new rows into line with a fitted result."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from mpinmf.arrays import Array, DenseOrSparse, column_squares, row_squares
from mpinmf.errors import InputError
from mpinmf.io.canonical import canonical_csr
from mpinmf.io.dataset import Dataset
from mpinmf.parallel.comm import Communicator


def _values(local: DenseOrSparse) -> Array:
    return local if isinstance(local, np.ndarray) else local.data


def _with_values(local: DenseOrSparse, values: Array) -> DenseOrSparse:
    """The same pattern, whose index arrays are shared."""
    if isinstance(local, np.ndarray):
        return values
    return csr_array((values, local.indices, local.indptr), shape=local.shape)


def _known(local: DenseOrSparse) -> DenseOrSparse:
    """Missing entries add nothing to a statistic."""
    missing = np.isnan(_values(local))
    return _with_values(local, np.where(missing, 0, _values(local))) if missing.any() else local


def _inverse(sizes: Array) -> Array:
    return 1 / np.where(sizes > 0, sizes, 1)


def _idf(comm: Communicator, local: DenseOrSparse) -> Array:
    present = _known(local) != 0
    counts = comm.allreduce(np.append(present.sum(axis=0), local.shape[0]).astype(np.float64), "prepare")
    return np.log((1 + counts[-1]) / (1 + counts[:-1])) + 1


def _inverse_column_norms(comm: Communicator, local: DenseOrSparse) -> Array:
    return _inverse(np.sqrt(comm.allreduce(column_squares(_known(local)), "prepare")))


def _scaled(local: DenseOrSparse, scales: Array, axis: int) -> DenseOrSparse:
    """Each row (axis 0) or column (axis 1) times its scale, which float32 alone might not hold."""
    if isinstance(local, np.ndarray):
        spread = np.expand_dims(scales, 1 - axis)
    else:
        spread = scales[local.indices] if axis else np.repeat(scales, np.diff(local.indptr))
    return _with_values(local, np.multiply(_values(local), spread, out=np.empty_like(_values(local))))


def _unit_rows(local: DenseOrSparse) -> DenseOrSparse:
    wide = _known(local).astype(np.float64, copy=False) if issparse(local) else _known(local)
    return _scaled(local, _inverse(np.sqrt(row_squares(wide))), 0)


def _proportions(local: DenseOrSparse) -> DenseOrSparse:
    return _scaled(local, _inverse(abs(_known(local)).sum(axis=1, dtype=np.float64)), 0)


def _per_10k(local: DenseOrSparse) -> DenseOrSparse:
    return _proportions(local) * local.dtype.type(10_000)


def _log1p(local: DenseOrSparse) -> DenseOrSparse:
    if (_values(local) <= -1).any():
        raise InputError("log1p needs entries above -1. See --negatives.")
    return _with_values(local, np.log1p(_values(local)))


class _Step(NamedTuple):
    """Columns are scaled by what `learn` found, and then `finish` treats each row on its own."""

    learn: Callable[[Communicator, DenseOrSparse], Array] | None = None
    finish: Callable[[DenseOrSparse], DenseOrSparse] = lambda local: local


_STEPS = {
    "tfidf": _Step(_idf, _unit_rows),
    "log1p": _Step(finish=_log1p),
    "unit-rows": _Step(finish=_unit_rows),
    "proportions": _Step(finish=_proportions),
    "per-10k": _Step(finish=_per_10k),
    "unit-columns": _Step(_inverse_column_norms),
}


def fit_steps(
    comm: Communicator, local: DenseOrSparse, steps: Sequence[str]
) -> tuple[DenseOrSparse, dict[str, Array]]:
    """Apply `steps` in order to this rank's rows: a float array or canonical CSR, m_r x n. Communicates.

    Returns new rows of the same type, and the n column weights of each step that has any, under keys
    such as `0-tfidf`. Those are the same on every rank. NaN stays NaN, and `local` is not changed.
    """
    learned = {}
    for key, step in _keyed(steps):
        if step.learn:
            learned[key] = step.learn(comm, local)
        with comm.agreeing():
            local = _apply(local, step, learned.get(key))
    return local, learned


def apply_steps(local: DenseOrSparse, steps: Sequence[str], learned: Mapping[str, Array]) -> DenseOrSparse:
    """New rows, prepared with the weights that `fit_steps` learned."""
    for key, step in _keyed(steps):
        local = _apply(local, step, learned[key] if step.learn else None)
    return local


def _keyed(steps: Sequence[str]) -> list[tuple[str, _Step]]:
    if unknown := [name for name in steps if name not in _STEPS]:
        raise InputError(f"unknown preparation {unknown[0]!r}; there are {', '.join(_STEPS)}.")
    return [(f"{position}-{name}", _STEPS[name]) for position, name in enumerate(steps)]


def _apply(local: DenseOrSparse, step: _Step, weights: Array | None) -> DenseOrSparse:
    if weights is not None and len(weights) != local.shape[1]:
        raise InputError(f"the rows have {local.shape[1]:,} columns, but {len(weights):,} were prepared.")
    return step.finish(local if weights is None else _scaled(local, weights, 1))


def match_columns(dataset: Dataset, names: Sequence[str] | None) -> tuple[Dataset, list[str]]:
    """`dataset` with the columns `names`, in that order, and notes on what that took.

    Extra columns are dropped. Absent ones are zero in a sparse matrix, which lists only what occurs, and
    refused in a dense one. A repeated name is matched in order, and must be as frequent on both sides.
    If either side has no names, columns are taken by position.
    """
    own = dataset.column_names
    if names is None or own is None:
        return dataset, ["the input has no column names, so columns are taken by position"] * (
            names is not None
        )
    if list(names) == list(own):
        return dataset, []
    wanted, held = Counter(names), Counter(own)
    if unequal := [name for name in wanted if held[name] not in (0, wanted[name])]:
        raise InputError(
            f"{held[unequal[0]]} of the input's columns and {wanted[unequal[0]]} of the result's are named "
            f"{unequal[0]!r}, so they cannot be matched. Give distinct names with --column-names."
        )
    absent, extra = [name for name in names if name not in held], [name for name in own if name not in wanted]
    if len(absent) == len(names) or (absent and not issparse(dataset.matrix)):
        raise InputError(
            f"the input lacks {_some(absent)} of the result's {len(names):,} columns; its own start with "
            f"{', '.join(own[:3])}. Add them, or see --column-names and --transpose."
        )

    places: dict[str, list[int]] = {}
    for j in reversed(range(len(own))):
        places.setdefault(own[j], []).append(j)
    order = np.array([places[name].pop() if name in places else len(own) for name in names])
    if issparse(dataset.matrix):
        checked = canonical_csr(dataset.matrix)
        # Absent names all take one more column, which is empty.
        parts = checked.data, checked.indices, checked.indptr
        matrix = csr_array(parts, shape=(checked.shape[0], len(own) + 1))[:, order]
        matrix.sort_indices()
    else:
        matrix = np.asanyarray(dataset.matrix)[:, order]
    repeated = [name for name in wanted if held[name] > 1]
    remarks = {"absent, and taken as zero": absent, "not in the result, and left out": extra}
    remarks["with repeated names, and matched in order"] = repeated
    notes = ["columns were matched to the result's by name"]
    notes += [f"columns {remark}: {_some(some)}" for remark, some in remarks.items() if some]
    return dataclasses.replace(dataset, matrix=matrix, column_names=list(names)), notes


def _some(names: list[str]) -> str:
    return f"{len(names):,} ({', '.join(names[:3])}{', ...' * (len(names) > 3)})"
