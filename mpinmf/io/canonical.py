"""Checks of a matrix's structure, and the safe way from any sparse format to CSR.

scipy's compiled conversions trust their indices, and sum duplicates in the type of the values.
"""

import copy
from typing import Any

import numpy as np
from scipy.sparse import csr_array, dia_array

from mpinmf.arrays import Array, Sparse
from mpinmf.errors import InputError
from mpinmf.runtime.memory import require_memory

MAX_SIDE = 2**31 - 1
NUMERIC_KINDS = "biufc"


def format_shape(shape: tuple[int, ...]) -> str:
    """A shape as messages give it: `3 x 4`."""
    return " x ".join(str(side) for side in shape)


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse a shape that is not that of a matrix with entries and with 32-bit row and column numbers."""
    if len(shape) != 2:
        found = f"a {len(shape)}-D array of size {format_shape(shape)}" if shape else "a single value"
        raise InputError(
            f"expected a 2-D matrix, but found {found}. Reshape it so that samples are rows "
            "and features are columns."
        )
    if min(shape) < 1:
        raise InputError(f"the matrix is {format_shape(shape)}; it needs at least one row and one column.")
    if max(shape) > MAX_SIDE:
        raise InputError(f"the matrix is {format_shape(shape)}; a side of 2^31 or more is not supported.")


def check_numeric(dtype: np.dtype[Any]) -> None:
    """Refuse text, dates, records and other types that are not numbers."""
    if dtype.kind not in NUMERIC_KINDS:
        raise InputError(f"the matrix must hold numbers, but its type is {dtype}.")


def canonical_csr(matrix: Any, *, keep_float32: bool = True) -> Sparse:
    """Any scipy sparse matrix as a checked CSR array, with sorted indices and duplicates summed.

    Values become floating point before they are summed. `matrix` is never changed, and the result shares
    its arrays where they need no work. Stored zeros stay.
    """
    check_shape(matrix.shape)
    check_numeric(matrix.dtype)
    single = keep_float32 and matrix.dtype.type is np.float32
    dtype = np.dtype(np.float32) if single else np.promote_types(matrix.dtype, np.float64)

    source = copy.copy(_checked(matrix))
    if source.format != "csr" or source.dtype != dtype:
        n_bytes = 8 * source.shape[0] + (4 + dtype.itemsize) * source.data.size
        require_memory(n_bytes, f"a sparse {format_shape(source.shape)} matrix")
    source.data = source.data.astype(dtype, copy=False)
    converted = source.tocsr()

    # A new object, because the flags that scipy caches go stale when its arrays are edited.
    arrays = tuple(np.ascontiguousarray(a) for a in (converted.data, converted.indices, converted.indptr))
    result = csr_array(arrays, shape=matrix.shape)
    if not result.has_canonical_format:
        if matrix.format == "csr":
            result = result.copy()
        result.sum_duplicates()
    return result


def _checked(matrix: Any) -> Any:
    """The same matrix, in a format that has a `data` array, with indices that are safe to follow."""
    m, n = matrix.shape
    match matrix.format:
        case "csr":
            _check_compressed(matrix, m, n)
        case "csc":
            _check_compressed(matrix, n, m)
        case "bsr":
            _require(matrix.data.ndim == 3 and 0 not in matrix.blocksize, "its values are not blocks")
            height, width = matrix.blocksize
            _require(m % height == 0 and n % width == 0, "its blocks do not tile it")
            _check_compressed(matrix, m // height, n // width)
        case "coo":
            for indices, side in zip(matrix.coords, matrix.shape, strict=True):
                _require(indices.shape == matrix.data.shape, "its indices and values differ in number")
                _check_range(indices, side)
        case "dia":
            offsets = matrix.offsets
            _require(matrix.data.ndim == 2 and offsets.shape == matrix.data.shape[:1], "offsets are missing")
            _require(np.unique(offsets).size == offsets.size, "a diagonal is stored twice")
            # Diagonals outside the matrix are legal, but a distant one overflows scipy's index arithmetic.
            inside = (offsets > -m) & (offsets < n)
            if not inside.all():
                return dia_array((matrix.data[inside], offsets[inside]), shape=matrix.shape)
        case "lil":
            lengths = [len(row) for row in matrix.rows]
            matching = len(lengths) == m and lengths == [len(row) for row in matrix.data]
            _require(matching, "its indices and values differ in number")
            return _from_python_objects(matrix)
        case _:
            return _from_python_objects(matrix)
    return matrix


def _from_python_objects(matrix: Any) -> Any:
    """A LIL or DOK matrix as COO, whose constructor checks the indices."""
    try:
        return matrix.tocoo()
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"the sparse matrix is corrupt: {error}.") from error


def _check_compressed(matrix: Any, n_major: int, n_minor: int) -> None:
    indptr, indices = matrix.indptr, matrix.indices
    _require(indptr.shape == (n_major + 1,), "its index pointer has the wrong length")
    _require(matrix.format == "bsr" or matrix.data.ndim == 1, "its values are not a vector")
    _require(indices.shape == matrix.data.shape[:1], "its indices and values differ in number")
    _check_range(indptr, indices.size + 1)
    _require(indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all(), "its index pointer is out of order")
    _check_range(indices[: indptr[-1]], n_minor)


def _check_range(indices: Array, stop: int) -> None:
    _require(indices.dtype in (np.int32, np.int64), f"its indices have type {indices.dtype}")
    # Seen as unsigned, a negative index is huge, so one pass checks both ends.
    _require(
        indices.size == 0 or indices.view(f"u{indices.itemsize}").max() < stop, "an index is out of range"
    )


def _require(condition: bool | np.bool_, fault: str) -> None:
    if not condition:
        raise InputError(f"the sparse matrix is corrupt: {fault}.")
