"""MATLAB files up to version 7, among them the SuiteSparse collection's."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse

from mpinmf.canonical import NUMERIC_KINDS, format_shape
from mpinmf.errors import InputError
from mpinmf.io.dataset import Dataset
from mpinmf.io.variables import choose_variable
from mpinmf.memory import require_memory

_SUITESPARSE = "Problem.A"
_NUMERIC_CLASSES = {"double", "single", "logical", "sparse"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def read_matlab(path: Path, variable: str | None) -> Dataset:
    """Read one variable, or one field of a struct, named as in `Problem.A`."""
    from scipy.io import matlab

    with path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            raise InputError("MATLAB 7.3 files are not supported. Save it again with save(..., '-v7').")
        listing = matlab.whosmat(file)
        shapes = {name: shape for name, shape, kind in listing if kind in _NUMERIC_CLASSES}
        structs = [name for name, shape, kind in listing if kind == "struct" and shape == (1, 1)]

        # Only loading a struct shows its fields.
        arrays: dict[str, Any] = {}
        if structs and variable not in shapes:
            loaded = matlab.loadmat(file, variable_names=structs, spmatrix=False)
            arrays = dict(field for name in structs for field in _numeric_fields(name, loaded[name]))
            shapes |= {name: array.shape for name, array in arrays.items()}

        chosen = choose_variable(
            shapes, _SUITESPARSE if variable is None and _SUITESPARSE in shapes else variable
        )
        if chosen not in arrays:
            shape = shapes[chosen]
            # A logical variable may be sparse too.
            if not any(name == chosen and kind in ("sparse", "logical") for name, _, kind in listing):
                require_memory(8 * math.prod(shape), f"the {format_shape(shape)} variable {chosen}")
            arrays = matlab.loadmat(file, variable_names=[chosen], spmatrix=False)
    return Dataset(arrays[chosen], description=f"MATLAB, variable {chosen}")


def _numeric_fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if issparse(value):
        yield name, value
    elif isinstance(value, np.ndarray):
        if value.dtype.names and value.size == 1:
            for field in value.dtype.names:
                yield from _numeric_fields(f"{name}.{field}", value[field].item())
        elif value.dtype.kind in NUMERIC_KINDS:
            yield name, value
