"""Telling whether a checkpoint is of this run, however the rows are spread."""

import json
import math
from dataclasses import fields

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse, row_squares
from mpinmf.data.job import Job
from mpinmf.options import READING_OPTIONS, ROOTS_OWN, Options, flag
from mpinmf.solvers.state import Values

# These change no iterate, or only by way of an array, which is compared itself.
_FREE = {*READING_OPTIONS, *ROOTS_OWN, "clustering", "time_limit", "checkpoint_every", "grid", "threads"}
_ARRAYS = {
    "matrix": "the input",
    "weights": "--weights",
    "W": "--init",
    "H": "--init",
    "fixed_h": "--fixed-h",
}
# Checkpoints hold sums that follow from these, so they must never change.
_FREQUENCIES = np.sqrt([[2, 3, 5, 7], [11, 13, 17, 19]])
_BLOCK_ENTRIES = 1 << 20
# Sums round differently at another rank count, and so do the entries that --prepare has scaled by sums.
_ROUNDING, _PREPARED_ROUNDINGS = 1e-11, 8


def identity_of(job: Job) -> Values:
    """The options and a few sums of each given array. It is complete on the root. Communicates."""
    comm, problem, options = job.comm, job.problem, job.options
    kept = {name: value for name, value in options.recorded().items() if name not in _FREE}
    kept |= {"init": options.named_start or "given", "dtype": problem.dtype.name}
    first, (m, n) = int(problem.bounds[comm.rank]), problem.shape
    identity: Values = {
        "options": json.dumps(kept),
        "shape": np.array([m, n]),
        "sparse": problem.is_sparse,
        "unit": problem.unit,
        "matrix": comm.allreduce(_sums(problem.local, first)),
    }
    if problem.weights is not None:
        ones = np.append(_waves(0, m, 0).sum(axis=0) * _waves(0, n, 1).sum(axis=0), m * n)
        identity["weights"] = (
            comm.allreduce(_sums(problem.weights.offsets, first)) + problem.weights.base * ones
        )
    given = zip(("W", "H", "fixed_h"), (*(job.start or (None, None)), job.fixed), strict=True)
    return identity | {name: _sums(array, 0) for name, array in given if array is not None}


def difference(saved: Values, own: Values) -> str | None:
    """What first differs, in words."""
    before, now = json.loads(saved["options"]), json.loads(own["options"])
    defaults = {option.name: option.default for option in fields(Options)}
    for name, value in now.items():
        # An option that the checkpoint's release lacked had its default.
        if (old := before.get(name, defaults[name])) != value:
            return f"its {flag(name)} is {old}, not {value}"
    if (saved["shape"] != own["shape"]).any() or saved["sparse"] != own["sparse"]:
        return "its input is {} and {} x {}".format("sparse" if saved["sparse"] else "dense", *saved["shape"])
    if saved["unit"] != own["unit"]:
        return "the input differs"
    rounding = max(_ROUNDING, _PREPARED_ROUNDINGS * np.finfo(now["dtype"]).eps if now["prepare"] else 0)
    for name, words in _ARRAYS.items():
        if (name in saved) != (name in own) or (name in own and not _agree(saved[name], own[name], rounding)):
            return f"{words} differs"
    return None


def _agree(saved: Array, own: Array, rounding: float) -> bool:
    return bool(abs(saved - own)[:-1].max() <= rounding * math.sqrt(own[-1]))


def _waves(first: int, count: int, axis: int) -> Array:
    return np.cos(np.outer(np.arange(first + 1, first + 1 + count), _FREQUENCIES[axis]))


def _sums(local: DenseOrSparse, first: int) -> Array:
    """u^T A v for four pairs of waves, and ||A||^2, over rows that begin at number `first`."""
    sums, right = np.zeros(5), _waves(0, local.shape[1], 1)
    step = max(1, _BLOCK_ENTRIES * local.shape[0] // max(local.size, local.shape[0], 1))
    for top in range(0, local.shape[0], step):
        block = local[top : top + step].astype(np.float64, copy=False)
        sums[:4] += (_waves(first + top, block.shape[0], 0) * (block @ right)).sum(axis=0)
        sums[4] += row_squares(block).sum()
    return sums
