"""A short mark by which to recognise a matrix."""

import zlib
from typing import Any

import numpy as np

_BLOCK = 1 << 20


def fingerprint(matrix: Any) -> str:
    """Equal for equal arrays in one sparse format or memory order. It takes one pass."""
    if isinstance(matrix, np.ndarray):
        arrays = [matrix]
    else:
        stored = matrix if matrix.format in ("csr", "csc") else matrix.tocoo()
        arrays = [
            stored.data,
            *(stored.coords if stored.format == "coo" else (stored.indices, stored.indptr)),
        ]
    total = 0
    for array in arrays:
        flat = array.ravel(order="K")
        for start in range(0, 0 if flat.dtype == object else flat.size, _BLOCK):
            total = zlib.crc32(flat[start : start + _BLOCK].tobytes(), total)
    return f"{'x'.join(map(str, matrix.shape))}-{total:08x}"
