"""MATLAB files up to version 7, through scipy."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy.sparse import issparse

from mpinmf.errors import InputError
from mpinmf.io.canonical import NUMERIC_KINDS, format_shape
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.matlab.problem import NUMERIC_CLASSES, with_default
from mpinmf.io.formats.variables import from_variables
from mpinmf.runtime.memory import require_memory


def read_matlab(path: Path, request: Request) -> Contents:
    """Read one variable, or one field of a struct, named as in `Problem.A`."""
    from scipy.io import matlab

    with path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            from mpinmf.io.formats.matlab.version_7_3 import read_matlab_hdf5

            return read_matlab_hdf5(path, request)
        listing = _listing(file)
        kinds = {name: kind for name, _, kind in listing}
        shapes = {name: shape for name, shape, kind in listing if kind in NUMERIC_CLASSES}
        structs = [name for name, shape, kind in listing if kind == "struct" and shape == (1, 1)]

        # Only loading a struct shows its fields.
        fields: dict[str, Any] = {}
        if structs and not kinds.keys() - structs >= {request.variable, *request.vectors}:
            loaded = matlab.loadmat(file, variable_names=structs, spmatrix=False)
            fields = dict(field for name in structs for field in _fields(name, loaded[name]))
            shapes |= {
                name: array.shape for name, array in fields.items() if array.dtype.kind in NUMERIC_KINDS
            }

        def load(name: str) -> Any:
            if name in fields:
                return _plain(fields[name])
            # A logical variable may be sparse too.
            if name in shapes and kinds[name] not in ("sparse", "logical"):
                require_memory(
                    8 * math.prod(shapes[name]), f"the {format_shape(shapes[name])} variable {name}"
                )
            return _plain(matlab.loadmat(file, variable_names=[name], spmatrix=False)[name])

        names = [name for name in [*kinds, *fields] if name not in structs]
        return from_variables(shapes, names, load, with_default(request, shapes), "MATLAB, variable")


def _listing(file: IO[bytes]) -> list[tuple[str, tuple[int, ...], str]]:
    """scipy cannot list a file with an object, such as a string or a table, but can take it apart."""
    from scipy.io import matlab

    try:
        listing = matlab.whosmat(file)
    except TypeError:
        listing = []
        for _, alone in matlab.varmats_from_mat(file):
            with suppress(TypeError):
                listing += matlab.whosmat(alone)
    listing = [entry for entry in listing if entry[0] != "__function_workspace__"]
    if not listing:
        raise InputError("it holds no array. In MATLAB, convert a table with table2array, or use writetable.")
    return listing


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if type(value).__name__ in ("MatlabOpaque", "MatlabFunction"):
        return
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _fields(f"{name}.{field}", value[field].item())
    elif issparse(value) or isinstance(value, np.ndarray):
        yield name, value


def _plain(array: Any) -> Any:
    """A cell array as its values, and the rows of a character array without their padding."""
    if array.dtype.kind == "O":
        return np.array([cell.item() if cell.size else "" for cell in array.flat]).reshape(array.shape)
    return np.char.rstrip(array) if array.dtype.kind == "U" else array
