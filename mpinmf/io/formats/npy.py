"""NumPy's .npy files."""

import math
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from mpinmf.errors import InputError
from mpinmf.io.canonical import check_numeric, format_shape
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.unread import UnreadArray, is_large


class _Mapped(UnreadArray):
    def opened(self) -> AbstractContextManager[Any]:
        return nullcontext(np.load(str(self.path), mmap_mode="r"))


def read_npy(path: Path, request: Request) -> Contents:
    """Map the file into memory, read-only."""
    with path.open("rb") as file:
        shape, dtype = read_header(file)
        body = path.stat().st_size - file.tell()
    check_numeric(dtype)
    claimed = math.prod(shape) * dtype.itemsize
    if claimed != body:
        raise InputError(
            f"truncated or damaged: the header's {format_shape(shape)} array takes {claimed:,} bytes, "
            f"but {body:,} follow."
        )
    in_parts = request.in_parts and len(shape) in (2, 3) and is_large(body)
    matrix = _Mapped(sides=shape, path=path, n_bytes=body) if in_parts else np.load(path, mmap_mode="r")
    return Contents(matrix, "NumPy array, memory-mapped")


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and type of the array in a .npy stream, which is left at the start of the values."""
    first_version = npy_format.read_magic(file) == (1, 0)
    parse = npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
    shape, _, dtype = parse(file)
    return shape, dtype
