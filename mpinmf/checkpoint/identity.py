"""Telling whether a checkpoint is of this run, however the rows are spread."""

import json
from dataclasses import fields

import numpy as np

import mpinmf
from mpinmf.data.fingerprint import ROUNDING, agree, fingerprint, fingerprint_of_ones
from mpinmf.data.givens import Givens
from mpinmf.data.problem import Problem
from mpinmf.errors import flag
from mpinmf.options import READING_OPTIONS, ROOTS_OWN, Options
from mpinmf.parallel.comm import Communicator
from mpinmf.solvers.checkpointer import Values

# These change no iterate, or only by way of an array, which is compared itself.
_FREE = {
    *READING_OPTIONS,
    *ROOTS_OWN,
    "clustering",
    "sort",
    "time_limit",
    "checkpoint_every",
    "grid",
    "threads",
}
_LIMITS = ("max_iter", "tol")
_ARRAYS = {
    "matrix": "the input",
    "weights": "--weights",
    "W": "--init",
    "H": "--init",
    "fixed_h": "--fixed-h",
    "graph": "--graph",
}
# The entries that --prepare has scaled by sums round differently at another rank count.
_PREPARED_ROUNDINGS = 8


def identity_of(comm: Communicator, problem: Problem, options: Options) -> Values:
    """The release, the options, and a fingerprint of the input and its weights. Communicates."""
    kept = {name: value for name, value in options.recorded().items() if name not in _FREE}
    kept |= {"init": options.named_start or "given", "dtype": problem.dtype.name}
    first, weights = int(problem.bounds[comm.rank]), problem.weights
    identity: Values = {
        "release": mpinmf.__version__,
        "options": json.dumps(kept),
        "shape": np.array(problem.shape),
        "sparse": problem.is_sparse,
        "unit": problem.unit,
        "matrix": comm.allreduce(fingerprint(problem.local, first)),
    }
    if weights is not None:
        listed = comm.allreduce(fingerprint(weights.offsets, first))
        identity["weights"] = listed + weights.base * fingerprint_of_ones(*problem.shape)
    return identity


def identity_of_givens(givens: Givens) -> Values:
    """The rest, in the solver's units."""
    arrays = zip(("W", "H", "fixed_h"), (*(givens.start or (None, None)), givens.fixed), strict=True)
    named = dict(arrays, graph=givens.laplacian)
    return {name: fingerprint(array) for name, array in named.items() if array is not None}


def has_lower_tol(saved: Values, own: Values) -> bool:
    return json.loads(own["options"])["tol"] < json.loads(saved["options"])["tol"]


def difference(saved: Values, own: Values, free_limits: bool = True) -> str | None:
    """What first differs, in words. A run may go on under other limits."""
    before, now = json.loads(saved["options"]), json.loads(own["options"])
    defaults = {option.name: option.default for option in fields(Options)}
    for name, value in now.items():
        # An option that the checkpoint's release lacked had its default.
        if (old := before.get(name, defaults[name])) != value and not (free_limits and name in _LIMITS):
            return f"its {flag(name)} is {old}, not {value}"
    if (saved["shape"] != own["shape"]).any() or saved["sparse"] != own["sparse"]:
        return "its input is {} and {} x {}".format("sparse" if saved["sparse"] else "dense", *saved["shape"])
    if saved["unit"] != own["unit"]:
        return "the input differs"
    rounding = max(ROUNDING, _PREPARED_ROUNDINGS * np.finfo(now["dtype"]).eps if now["prepare"] else 0)
    for name, words in _ARRAYS.items():
        if (name in saved) != (name in own) or (name in own and not agree(saved[name], own[name], rounding)):
            return f"{words} differs"
    return None
