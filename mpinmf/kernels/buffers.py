"""Arrays that start on a cache line, so that a factor's rows touch as few lines as they can."""

import numpy as np
from numpy.typing import DTypeLike

from mpinmf.arrays import Array

CACHE_LINE = 64


def aligned_empty(shape: tuple[int, int], dtype: DTypeLike) -> Array:
    """An uninitialised C-contiguous array."""
    size = shape[0] * shape[1]
    store = np.empty(size + CACHE_LINE, dtype)
    first = -store.__array_interface__["data"][0] % CACHE_LINE // store.itemsize
    return store[first : first + size].reshape(shape)


def aligned_copy(array: Array, dtype: DTypeLike | None = None) -> Array:
    """A C-contiguous copy of a two-dimensional array."""
    copy = aligned_empty((array.shape[0], array.shape[1]), dtype or array.dtype)
    copy[...] = array
    return copy


def aligned(array: Array, dtype: DTypeLike) -> Array:
    """The array itself, if it is as `aligned_copy` would make it."""
    is_so = (
        array.dtype == dtype
        and array.flags.c_contiguous
        and not array.__array_interface__["data"][0] % CACHE_LINE
    )
    return array if is_so else aligned_copy(array, dtype)
