"""Keeping HDF5 from hanging on a damaged file.

Strings of variable length lie in global heap collections, which have no checksum. The library walks a
collection from one object to the next by their sizes, and where a header has been zeroed it never moves on.
The layout is in the HDF5 file format specification, under "Global Heap".
"""

import io
import os
import struct
from typing import Any

_SIGNATURE = b"GCOL\x01\0\0\0"
# An object's index and size. A collection's header is as long, and also ends in its size.
_HEADER = struct.Struct("<H6xQ")


class HeapCheckedFile(io.FileIO):
    """A file for `h5py.File` to read, which raises ValueError in place of handing over a broken heap."""

    def readinto(self, buffer: Any) -> int:
        view, start, count = memoryview(buffer), self.tell(), 0
        # One system call reads at most 2 GiB.
        while count < len(view) and (more := super().readinto(view[count:])):
            count += more
        if count >= _HEADER.size and bytes(view[: len(_SIGNATURE)]) == _SIGNATURE:
            size = _HEADER.unpack_from(view)[1]
            if size > os.fstat(self.fileno()).st_size or not _is_whole(os.pread(self.fileno(), size, start)):
                raise ValueError(f"the strings at byte {start:,} are broken")
        return count


def _is_whole(collection: bytes) -> bool:
    place = _HEADER.size
    while place + _HEADER.size <= len(collection):
        index, size = _HEADER.unpack_from(collection, place)
        if not index and not size:
            return False
        # Object 0 is the free space, whose size counts its header. Others are padded to 8 bytes.
        place += _HEADER.size + (size + 7) // 8 * 8 if index else size
    return place <= len(collection)
