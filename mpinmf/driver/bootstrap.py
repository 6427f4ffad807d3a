"""Percentile intervals for W and H (Efron, 1979), from refits of resampled data that the ranks share out.

Counts are drawn again from Poisson distributions, which keeps them sparse. Other data is the fit plus its
residuals with random signs: the wild bootstrap (Wu, 1986), which lets each entry keep its own noise. Under
beta <= 0 the noise is a factor, so the ratios of data to fit are drawn instead. A refit starts from the
fit, so the intervals show the effect of noise, and not that of other minima.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, triu

from mpinmf.arrays import Array, as_dense, densified
from mpinmf.data.problem import load_problem
from mpinmf.driver.fit import Call, fit_once, transform_once
from mpinmf.driver.restarts import fit_best, read_once, shared_out, side_by_side
from mpinmf.errors import InputError, flag
from mpinmf.io.dataset import Dataset
from mpinmf.models.combinations import require, takes_signed_data
from mpinmf.models.model import Need
from mpinmf.options import DIVERGENCES, ROOTS_OWN, Options
from mpinmf.parallel.comm import Communicator
from mpinmf.result import Result

_TAIL = 0.025
# From here on every float is a whole number, so that being one says nothing.
_ALL_WHOLE = 2.0**52


class _Tails:
    """The smallest and largest values so far of each entry, which are all that its interval depends on."""

    def __init__(self, draws: int) -> None:
        # The convention under which draw i of n has the probability i / (n + 1) below it.
        self._place = max(0.0, _TAIL * (draws + 1) - 1)
        self._kept, self._count = np.empty(0), math.ceil(self._place) + 1

    def add(self, draw: Array) -> None:
        both = np.stack((draw, -draw))[None]
        self._kept = np.sort(np.concatenate((self._kept, both)) if len(self._kept) else both, axis=0)
        self._kept = self._kept[: self._count]

    def interval(self) -> tuple[Array, Array]:
        below, above = self._kept[math.floor(self._place)], self._kept[-1]
        lower, upper = below + (self._place % 1) * (above - below)
        return lower, 0 - upper


def with_intervals(comm: Communicator, call: Call, fitted: Result | None, is_transform: bool) -> Result:
    """A fit, or a transform by the root's `fitted` result, with intervals in its parts. Communicates."""
    if comm.size > 1 and (call.gather == "none" or call.distributed):
        raise InputError('bootstrap resamples on rank 0, so it cannot go with distributed or gather="none".')
    recorded, draws, gather = call.options.recorded(), call.options.bootstrap, call.gather
    call = read_once(comm, call)
    call = call._replace(options=replace(call.options, bootstrap=0), gather="root")
    if call.options.model == "symmetric":
        comm.on_root(lambda: _require_own_entries(call))
    if is_transform:
        result = transform_once(comm, call, fitted)
    else:
        result = (fit_once if call.options.restarts == 1 else fit_best)(comm, call)
    try:
        parts, note = _intervals(comm, call, draws, result, fitted, is_transform)
    except InputError as error:
        parts, note = {}, f"there are no intervals, since the resamples could not be fitted: {error}"
    if comm.is_root:
        own = {name: result.options[name] for name in ("dtype", "fixed_components")}
        result = replace(
            result, options=recorded | own, parts=result.parts | parts, notes=[*result.notes, note]
        )
    return shared_out(comm, result if comm.is_root else None, gather)


def _intervals(
    comm: Communicator, call: Call, draws: int, result: Result, fitted: Result | None, is_transform: bool
) -> tuple[dict[str, Array], str]:
    """On the root, the bounds by name and how they were found. Communicates."""
    found = comm.on_root(lambda: _resampler(call, result, fitted))
    nothing: Any = (None, None, None)
    data, options, resample = found or nothing
    plain = comm.broadcast(options and _without_arrays(options))
    groups, call = side_by_side(comm, Call(data, options or plain, call.threads), draws)
    resample, fitted = groups.to_leaders((resample, fitted)) or nothing[:2]

    def work(draw: int) -> Any:
        seed = np.random.default_rng([call.options.seed, draw])
        own = call._replace(data=resample(call.data, seed) if groups.own.is_root else None)
        if not groups.own.is_root:
            own = own._replace(options=plain)
        elif plain.model == "symmetric" and not plain.symmetrize:
            own = own._replace(data=_mirrored(own.data))
        refit = transform_once(groups.own, own, fitted) if is_transform else fit_once(groups.own, own)
        return refit.W, refit.H

    tails = _Tails(draws), _Tails(draws)
    for finished in groups.run(range(draws), work):
        for _, factors in finished:
            for tail, factor in zip(tails, factors, strict=True):
                tail.add(factor)
    parts = {
        f"{name}_{end}": bound
        for name, tail in zip("W" if is_transform else "WH", tails if comm.is_root else (), strict=False)
        for end, bound in zip(("lower", "upper"), tail.interval(), strict=True)
    }
    how = "counts drawn again" if resample is _counts_again else resample and resample.words
    return parts, f"the 95% intervals come from {draws} refits, to {how}"


def _require_own_entries(call: Call) -> None:
    if call.options.scaling == "ncut":
        raise InputError(
            f"{flag('bootstrap')} needs {Need.ENTRIES.value}, but {flag('scaling', 'ncut')} fits other ones."
        )
    rows, columns = np.shape(call.data.matrix)
    if rows != columns:
        require(replace(call.options, neighbors="auto"), flag("bootstrap"), Need.ENTRIES)


def _without_arrays(options: Options) -> Options:
    """As they are on a rank that is not the root."""
    recorded = options.recorded()
    return replace(options, **{name: recorded[name] for name in ROOTS_OWN})


def _resampler(
    call: Call, result: Result, fitted: Result | None
) -> tuple[Dataset, Options, Callable[[Dataset, np.random.Generator], Dataset]]:
    """The data that draws are made from, with no names; the refits' options; and what makes a draw."""
    options, serial, signed = call.options, Communicator(), takes_signed_data(call.options)
    data = replace(call.data, labels=None)
    raw = replace(options, prepare=None)
    problem = load_problem(serial, replace(data, batches=None), raw, False, fitted, signed)
    values: Any = problem.local.data if problem.is_sparse else problem.local
    is_prepared = bool(options.steps) or data.batches is not None
    suits = options.loss == "kl" or is_prepared or (problem.is_sparse and not options.is_weighted)
    # No draw may have a zero, whose divergence would be infinite.
    is_positive = options.loss in DIVERGENCES and options.loss != "kl" and (options.beta or 0) <= 0
    suits = suits and not is_positive
    in_range = values.min(initial=0) >= 0 and values.max(initial=0) < _ALL_WHOLE
    are_counts = suits and problem.unit == 1 and in_range and not np.any(values % 1)
    if is_prepared and not are_counts:
        problem, options = load_problem(serial, data, options, False, fitted, signed), raw
    A, weights = problem.local * problem.unit, None
    if (listed := problem.weights) is not None:
        weights = listed.base + as_dense(listed.offsets) if listed.base else listed.offsets
    changes: dict[str, Any] = {
        "missing": None,
        "weights": weights,
        "negatives": "error" if signed else "clip",
    }
    if fitted is None:
        fixed, start = result.options["fixed_components"], replace(result, row_names=None, column_names=None)
        changes |= {"init": start, "fixed_h": result.H[:fixed] if fixed else None, "sort": False}
        changes |= {"restarts": 1, "checkpoint": None, "grid": None}
    names = problem.about.row_names
    if are_counts:
        return Dataset(A, names, batches=data.batches), replace(options, **changes), _counts_again
    # A fit absorbs some of the noise, which its residuals then lack.
    entries = A.shape[0] * A.shape[1] if weights is None else int((weights != 0).sum())
    free = result.nonzeros[0] + (fitted is None) * np.count_nonzero(
        result.H[result.options["fixed_components"] :]
    )
    gain = math.sqrt(entries / max(entries - free, entries / 4))
    H = result.H if result.S is None else result.S @ result.H
    if issparse(weights):
        at = csr_array(weights).nonzero()
        centre = csr_array((result.predict(*at), at), A.shape)
        residuals = csr_array((np.asarray(A[at]) - centre.data, at), A.shape)
    else:
        centre = result.W @ H
        residuals = densified(A, "the residual", f"{flag('bootstrap')} keeps only counts sparse.") - centre
    if is_positive:
        at = A.nonzero()
        ratios = (np.asarray(A[at]) / result.predict(*at)) ** gain
        return Dataset(centre, names), replace(options, **changes), _WithRatios(ratios)
    return Dataset(gain * residuals, names), replace(options, **changes), _WithSigns(centre)


def _counts_again(data: Dataset, rng: np.random.Generator) -> Dataset:
    A = data.matrix.copy()
    values = A if isinstance(A, np.ndarray) else A.data
    values[...] = rng.poisson(values)
    return replace(data, matrix=A)


class _WithSigns:
    words = "residuals with random signs"

    def __init__(self, centre: Any) -> None:
        self._centre = centre

    def __call__(self, residuals: Dataset, rng: np.random.Generator) -> Dataset:
        A = residuals.matrix.copy()
        values = A if isinstance(A, np.ndarray) else A.data
        values *= 2 * rng.integers(0, 2, values.shape, np.int8) - 1
        return replace(residuals, matrix=A + self._centre)


class _WithRatios:
    words = "ratios of data to fit, drawn again"

    def __init__(self, ratios: Array) -> None:
        self._ratios = ratios / ratios.mean()

    def __call__(self, fit: Dataset, rng: np.random.Generator) -> Dataset:
        A = fit.matrix.copy()
        values = A if isinstance(A, np.ndarray) else A.data
        values *= rng.choice(self._ratios, values.shape)
        return replace(fit, matrix=A)


def _mirrored(data: Dataset) -> Dataset:
    """A similarity matrix has one draw for each pair."""
    upper = triu if issparse(data.matrix) else np.triu
    return replace(data, matrix=upper(data.matrix) + upper(data.matrix, 1).T)
