"""Single passes over a factor."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.jit import inlined, share, threaded
from mpinmf.kernels.simd import at, pointer


@threaded
def _extrapolate(part: int, parts: int, current: Array, previous: Array, weight: float, least: float) -> None:
    first, last = share(part, parts, current.size)
    new, old = at(pointer(current), first), at(pointer(previous), first)
    step, kept = current.dtype.type(weight), current.dtype.type(least)
    for i in range(last - first):
        ahead = new[i] + step * (new[i] - old[i])
        old[i] = max(kept * new[i], ahead)


def extrapolate(current: Array, previous: Array, weight: float, least: float = 0.0) -> None:
    """Overwrite `previous` with max(least * current, current + weight * (current - previous))."""
    _extrapolate(4 * current.size, current, previous, weight, least)


@threaded
def _copy(part: int, parts: int, source: Array, target: Array) -> None:
    first, last = share(part, parts, source.size)
    old, new = at(pointer(source), first), at(pointer(target), first)
    for i in range(last - first):
        new[i] = old[i]


def copy(source: Array, target: Array) -> None:
    """Copy between C-contiguous factors, each thread taking the rows that it works on."""
    _copy(4 * source.size, source, target)


@inlined
def _mix(state: np.uint64) -> np.uint64:
    """One step of the SplitMix64 generator."""
    state += np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@threaded
def _fill_uniform(part: int, parts: int, out: Array, rows: Array, key: int) -> None:
    for i in range(*share(part, parts, len(out))):
        stream = _mix(_mix(np.uint64(key)) ^ np.uint64(rows[i]))
        for j in range(out.shape[1]):
            out[i, j] = (np.int64(_mix(stream + np.uint64(j)) >> np.uint64(12)) + 0.5) * 2.0**-52


def fill_uniform(out: Array, rows: Array, key: int) -> None:
    """Fill `out` from (0, 1). An entry depends only on `key`, its column and its number in `rows`."""
    _fill_uniform(16 * out.size, out, rows, key)
