"""Choosing the reader for a source, and turning its failures into one kind of message."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from scipy.sparse import issparse

from mpinmf.canonical import canonical_csr, check_numeric, check_shape
from mpinmf.errors import InputError
from mpinmf.io.dataset import Dataset
from mpinmf.io.generators import GENERATORS, generate
from mpinmf.io.matlab import read_matlab
from mpinmf.io.matrix_market import read_matrix_market
from mpinmf.io.npy import read_npy
from mpinmf.io.npz import read_npz


class Format(NamedTuple):
    """A file format. Its reader takes a path and, if the format has variables, the name of one or None."""

    name: str
    suffixes: tuple[str, ...]
    reader: Callable[..., Dataset]
    has_variables: bool = False


FORMATS = (
    Format("Matrix Market", (".mtx", ".mtx.gz", ".mtx.bz2"), read_matrix_market),
    Format("MATLAB", (".mat",), read_matlab, has_variables=True),
    Format("NumPy .npy", (".npy",), read_npy),
    Format("NumPy .npz", (".npz",), read_npz, has_variables=True),
)


def read(source: str | os.PathLike[str], *, variable: str | None = None) -> Dataset:
    """Read a matrix from a file, or make one from a generator's spec such as `mesh:200x200`.

    `variable` picks one array of a .mat or .npz file. The matrix is an ndarray or a CSR array.
    Raises InputError, which names the source and the cause.
    """
    text = os.fspath(source)
    path = Path(text)
    try:
        if text.partition(":")[0] in GENERATORS and not path.is_file():
            if variable is not None:
                raise InputError("--variable does not apply to a generator.")
            return generate(text)
        return _read_file(path, variable)
    except InputError as error:
        raise InputError(f"{text}: {error}") from error.__cause__
    except OSError as error:
        raise InputError(f"{text}: {error.strerror}.") from error
    except MemoryError as error:
        raise InputError(f"{text}: its contents do not fit in memory.") from error


def _read_file(path: Path, variable: str | None) -> Dataset:
    file_format = _format_of(path)
    if variable is not None and not file_format.has_variables:
        raise InputError(f"--variable does not apply: a {file_format.name} file holds one matrix.")
    try:
        dataset = (
            file_format.reader(path, variable) if file_format.has_variables else file_format.reader(path)
        )
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        # On damaged files, scipy, numpy and the decompressors raise a dozen undocumented types.
        raise InputError(f"truncated, damaged or not a {file_format.name} file ({error}).") from error

    if issparse(dataset.matrix):
        return dataclasses.replace(dataset, matrix=canonical_csr(dataset.matrix))
    check_shape(dataset.matrix.shape)
    check_numeric(dataset.matrix.dtype)
    return dataset


def _format_of(path: Path) -> Format:
    if not path.exists():
        hint = f" The generators are {', '.join(GENERATORS)}." if ":" in path.name else ""
        raise InputError(f"no such file.{hint}")
    if path.is_dir():
        raise InputError("this is a folder; name a matrix file.")
    if path.stat().st_size == 0:
        raise InputError("the file is empty.")
    for file_format in FORMATS:
        if path.name.lower().endswith(file_format.suffixes):
            return file_format
    known = ", ".join(suffix for file_format in FORMATS for suffix in file_format.suffixes)
    raise InputError(f"unknown format. The file's name must end in one of {known}.")
