"""PETSc's binary matrices: big-endian arrays of row lengths, column numbers and values after a header.

PETSc's own loader starts MPI, and reads only files with the integer and scalar sizes of its build.
"""

from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from mpinmf.errors import InputError
from mpinmf.io.canonical import check_shape, format_shape
from mpinmf.io.dataset import Contents, Request
from mpinmf.runtime.memory import require_memory

_MATRIX, _VECTOR, _DENSE = 1211216, 1211214, -1


def index_type(path: Path) -> str | None:
    """The type of the file's integers, or None if it does not start with a PETSc matrix."""
    with path.open("rb") as file:
        start = file.read(8)
    return next((f">i{size}" for size in (4, 8) if start[:size] == _MATRIX.to_bytes(size)), None)


def read_petsc(path: Path, request: Request) -> Contents:
    """The file's first matrix. Vectors, such as a right-hand side, may follow it."""
    if not (integer := index_type(path)):
        raise InputError("it does not start with a PETSc binary matrix.")
    size, index_size = path.stat().st_size, np.dtype(integer).itemsize
    with path.open("rb") as file:
        _, m, n, stored = np.fromfile(file, integer, 4).tolist()
        check_shape((m, n))
        n_indices, n_values = (0, m * n) if stored == _DENSE else (m + stored, stored)
        start = index_size * (4 + n_indices)
        # The header does not give the precision; only where the values end does.
        for value_size in (8, 4):
            end = start + value_size * n_values
            if 0 <= end <= size:
                file.seek(end)
                if (following := int.from_bytes(file.read(index_size))) == _VECTOR or end == size:
                    break
                if following == _MATRIX:
                    raise InputError("the file holds several matrices, which have no names. Save one alone.")
        else:
            raise InputError(
                f"truncated, damaged or complex: its size does not fit a real {format_shape((m, n))} matrix "
                f"with {n_values:,} entries."
            )
        require_memory(2 * end, "reading the file")
        file.seek(4 * index_size)
        indices = np.fromfile(file, integer, n_indices).astype(f"i{index_size}")
        values = np.fromfile(file, f">f{value_size}", n_values).astype(f"f{value_size}")
    precision = f"{8 * value_size}-bit values"
    if stored == _DENSE:
        return Contents(values.reshape(m, n), f"PETSc binary, dense, {precision}")
    if indices[:m].sum() != stored:
        raise InputError("damaged: the lengths of its rows do not add up to the number of entries.")
    indptr = np.cumsum(np.insert(indices[:m], 0, 0), dtype=indices.dtype)
    return Contents(
        csr_array((values, indices[m:], indptr), shape=(m, n)), f"PETSc binary, sparse, {precision}"
    )
