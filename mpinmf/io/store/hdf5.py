"""How mpinmf's own files keep matrices and text in HDF5.

h5py is given Python file objects. HDF5 then takes no locks, which many cluster file systems lack, and
does not mind how else this process has the same file open.

Damage must not pass unnoticed. The structures of HDF5 1.10 have checksums, which cover attributes and the
small arrays kept among them. Larger arrays go through its Fletcher-32 filter. It has no checksum for
strings of variable length, so those carry their CRC-32 as an attribute.
"""

import io
import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import h5py
import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.errors import InputError
from mpinmf.io.faults import blaming, expecting_damage, explaining
from mpinmf.io.heap_check import HeapCheckedFile
from mpinmf.io.store.output import draft_of

FORMAT_VERSION = 1
"""Raised only by a change that older readers would misread. New fields do not raise it."""

# HDF5 ends a string at a zero byte, so U+0000 takes the two-byte form that Java gives it.
_NUL = b"\xc0\x80"
_COMPACT_BYTES = 16 << 10
_CHUNK_BYTES = 1 << 20


class Streamed(NamedTuple):
    """A dense matrix that is written in pieces, each of which comes with its first row and column."""

    shape: tuple[int, int]
    dtype: np.dtype
    pieces: Callable[[], Iterable[tuple[int, int, Array]]]


class _Unfailing(io.FileIO):
    """Keeps a failed write from HDF5, which crashes if it cannot flush a chunk as it closes."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        view, count = memoryview(data), 0
        with self._noting():
            while count < len(view) and not self.failure:
                count += super().write(view[count:])
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        with self._noting():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error


@contextmanager
def writing_hdf5(stream: BinaryIO, mode: str, **settings: Any) -> Iterator[h5py.File]:
    """`h5py.File` on an open file. The OSError of a full disk is raised once HDF5 has closed it."""
    stream.flush()
    with _Unfailing(stream.fileno(), "r+", closefd=False) as raw:
        try:
            with h5py.File(raw, mode, **settings) as file:
                yield file
        finally:
            if raw.failure:
                raise raw.failure


@contextmanager
def created(path: Path, kind: str, *, force: bool = True) -> Iterator[h5py.File]:
    """A new file of a `kind` such as "result", which takes the name `path` as `draft_of` says."""
    with draft_of(path, force=force) as stream, writing_hdf5(stream, "w", libver=("v110", "v110")) as file:
        file.attrs.update({"format": f"mpinmf {kind}", "format_version": FORMAT_VERSION})
        yield file


@contextmanager
def opened(path: Path, kind: str) -> Iterator[h5py.File]:
    """A file of that `kind`, to read. Whatever goes wrong in the block is an InputError that names it."""
    with (
        blaming(str(path)),
        explaining(),
        HeapCheckedFile(path) as stream,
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
        dataset = _new_dataset(group, name, matrix.shape, matrix.dtype)
        for top, left, local in matrix.pieces() if isinstance(matrix, Streamed) else ():
            dataset[top : top + local.shape[0], left : left + local.shape[1]] = local
        if isinstance(matrix, np.ndarray):
            dataset[...] = matrix
        dataset.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        return
    parts = group.create_group(name)
    parts.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": matrix.shape})
    write_values(parts, {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr})


def read_matrix(stored: h5py.Dataset | h5py.Group) -> DenseOrSparse:
    if isinstance(stored, h5py.Dataset):
        return stored[()]
    parts = stored["data"][()], stored["indices"][()], stored["indptr"][()]
    matrix = csr_array(parts, shape=tuple(stored.attrs["shape"]))
    matrix.check_format(full_check=True)
    return matrix


def write_values(group: h5py.Group, values: Mapping[str, Any]) -> None:
    """A dataset for each string, number or array of numbers. None is left out."""
    for name, value in values.items():
        if isinstance(value, str):
            _write_encoded(group, name, [_encoded(value)], ())
        elif value is not None:
            array = np.asarray(value)
            _new_dataset(group, name, array.shape, array.dtype)[...] = array


def read_value(dataset: h5py.Dataset) -> Any:
    """What `write_values` was given, with a number as one of Python's."""
    if h5py.check_string_dtype(dataset.dtype):
        return read_texts(dataset) if dataset.shape else read_texts(dataset)[0]
    return dataset[()] if dataset.shape else dataset[()].item()


def write_texts(group: h5py.Group, name: str, texts: Iterable[str]) -> None:
    """A one-dimensional dataset of UTF-8 strings."""
    encoded = list(map(_encoded, texts))
    _write_encoded(group, name, encoded, (len(encoded),))


def read_texts(dataset: h5py.Dataset) -> list[str]:
    encoded = dataset[...].ravel().tolist()
    if "crc32" in dataset.attrs and dataset.attrs["crc32"] != _crc(encoded):
        raise ValueError(f"the strings of {dataset.name} do not match their checksum")
    return [text.replace(_NUL, b"\0").decode(errors="surrogatepass") for text in encoded]


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass").replace(b"\0", _NUL)


def _crc(encoded: list[bytes]) -> int:
    return zlib.crc32(b"\0".join(encoded))


def _write_encoded(group: h5py.Group, name: str, encoded: list[bytes], shape: tuple[int, ...]) -> None:
    strings = np.array(encoded, dtype=h5py.string_dtype()).reshape(shape)
    group.create_dataset(name, data=strings).attrs["crc32"] = _crc(encoded)


def _new_dataset(group: h5py.Group, name: str, shape: tuple[int, ...], dtype: np.dtype) -> h5py.Dataset:
    """Zeros pass Fletcher's sum, so a chunk must be larger than the blocks that a disk loses."""
    size = math.prod(shape) * dtype.itemsize
    if size > _COMPACT_BYTES:
        # Factors arrive in pieces along their longer side.
        chunks, longest = list(shape), shape.index(max(shape))
        chunks[longest] = math.ceil(shape[longest] / math.ceil(size / _CHUNK_BYTES))
        return group.create_dataset(name, shape, dtype, chunks=tuple(chunks), fletcher32=True)
    # h5py's `create_dataset` passes over the layout of a scalar.
    layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    layout.set_layout(h5py.h5d.COMPACT)
    layout.set_obj_track_times(False)
    kind, space = h5py.h5t.py_create(dtype, logical=True), h5py.h5s.create_simple(shape)
    group[name] = dataset = h5py.Dataset(h5py.h5d.create(group.id, None, kind, space, dcpl=layout))
    return dataset
