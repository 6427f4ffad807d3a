"""How mpinmf's own files keep matrices and text in HDF5.

h5py is given Python file objects. HDF5 then takes no locks, which many cluster file systems lack, and
does not mind how else this process has the same file open.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.errors import InputError
from mpinmf.io.faults import blaming, expecting_damage, explaining
from mpinmf.io.store.output import draft_of

FORMAT_VERSION = 1
"""Raised only by a change that older readers would misread. New fields do not raise it."""

# HDF5 ends a string at a zero byte, so U+0000 takes the two-byte form that Java gives it.
_NUL = b"\xc0\x80"


class Streamed(NamedTuple):
    """A dense matrix that is written in pieces, each of which comes with its first row and column."""

    shape: tuple[int, int]
    dtype: np.dtype
    pieces: Callable[[], Iterable[tuple[int, int, Array]]]


@contextmanager
def created(path: Path, kind: str) -> Iterator[h5py.File]:
    """A new file of a `kind` such as "result", which replaces `path` once it is whole."""
    with draft_of(path) as stream, h5py.File(stream, "w") as file:
        file.attrs.update({"format": f"mpinmf {kind}", "format_version": FORMAT_VERSION})
        yield file


@contextmanager
def opened(path: Path, kind: str) -> Iterator[h5py.File]:
    """A file of that `kind`, to read. Whatever goes wrong in the block is an InputError that names it."""
    with (
        blaming(str(path)),
        explaining(),
        path.open("rb") as stream,
        expecting_damage(f"an mpinmf {kind}"),
        h5py.File(stream, "r") as file,
    ):
        if file.attrs.get("format") != f"mpinmf {kind}":
            raise InputError(f"this HDF5 file is not an mpinmf {kind}.")
        if (version := file.attrs["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"its format_version is {version}, but this mpinmf reads up to {FORMAT_VERSION}. "
                "Upgrade mpinmf."
            )
        yield file


def write_matrix(group: h5py.Group, name: str, matrix: DenseOrSparse | Streamed) -> None:
    """A dataset or a CSR group, marked as AnnData marks them."""
    if isinstance(matrix, np.ndarray | Streamed):
        dataset = group.create_dataset(name, matrix.shape, matrix.dtype)
        for top, left, local in matrix.pieces() if isinstance(matrix, Streamed) else ():
            dataset[top : top + local.shape[0], left : left + local.shape[1]] = local
        if isinstance(matrix, np.ndarray):
            dataset[...] = matrix
        dataset.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        return
    parts = group.create_group(name)
    parts.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": matrix.shape})
    parts.update({"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr})


def read_matrix(stored: h5py.Dataset | h5py.Group) -> DenseOrSparse:
    if isinstance(stored, h5py.Dataset):
        return stored[()]
    parts = stored["data"][()], stored["indices"][()], stored["indptr"][()]
    matrix = csr_array(parts, shape=tuple(stored.attrs["shape"]))
    matrix.check_format(full_check=True)
    return matrix


def write_texts(group: h5py.Group, name: str, texts: Iterable[str]) -> None:
    """A one-dimensional dataset of UTF-8 strings."""
    encoded = [text.encode(errors="surrogatepass").replace(b"\0", _NUL) for text in texts]
    group.create_dataset(name, data=np.array(encoded, dtype=h5py.string_dtype()))


def read_texts(dataset: h5py.Dataset) -> list[str]:
    return [text.replace(_NUL, b"\0").decode(errors="surrogatepass") for text in dataset[()]]
