"""Matrix Market files, plain or compressed.

scipy parses the numbers, but it stops at the first character that it does not expect and drops the rest of
the line, so `1,5` would be 1. Every line is therefore checked against the format's grammar first.
"""

import codecs
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy.sparse import coo_array

from mpinmf.arrays import Array
from mpinmf.canonical import check_shape, format_shape
from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats import COMPRESSIONS
from mpinmf.io.line_check import count_plain_lines
from mpinmf.io.text import open_bytes
from mpinmf.memory import require_memory

_BLOCK = 2**19
_BANNER = re.compile(
    rb"%%?matrixmarket matrix (coordinate|array) (real|double|integer|unsigned-integer|pattern|complex) "
    rb"(general|symmetric|skew-symmetric|hermitian)"
)
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_INDEX = rb"[0-9]++"
_NUMBER = rb"[-+]?+(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+|(?i:nan|inf(?:inity)?+))"


@dataclass(frozen=True)
class _Header:
    layout: str
    field: str
    symmetry: str
    shape: tuple[int, int]
    n_entries: int
    n_lines: int

    @property
    def columns(self) -> dict[str, bytes]:
        """The name and the pattern of each item on a line of the body."""
        position = {"row": _INDEX, "column": _INDEX} if self.layout == "coordinate" else {}
        return position if self.field == "pattern" else position | {"value": _NUMBER}


def read_matrix_market(path: Path, request: Request) -> Contents:
    """Read the coordinate layout as a sparse matrix and the array layout as a dense one, in float64."""
    with open_bytes(path) as file:
        header = _read_header(file)
        if path.suffix.lower() not in COMPRESSIONS and header.n_entries > path.stat().st_size:
            raise _truncated(header, "far fewer")
        require_memory(16 * header.n_entries, f"reading {header.n_entries:,} entries")
        stored = _parse(_checked_blocks(file, header), header)

    if header.layout == "coordinate":
        values, matrix = stored.data, _expand_coordinate(stored, header)
    else:
        values = stored.ravel()
        matrix = _expand_array(values, header)
    if "integer" in header.field and (fractions := values[values != np.rint(values)]).size:
        raise InputError(f"the header says integer, but the body holds {fractions[0]}. Change it to real.")
    return Contents(matrix, f"Matrix Market, {header.layout} {header.field} {header.symmetry}")


def _read_header(file: IO[bytes]) -> _Header:
    first = file.readline(1024).removeprefix(codecs.BOM_UTF8)
    banner = _BANNER.fullmatch(b" ".join(first.lower().split()))
    if banner is None or banner.groups()[:2] == (b"array", b"pattern"):
        raise InputError(
            f"line 1 is {_quote(first)}, not a Matrix Market banner such as "
            "'%%MatrixMarket matrix coordinate real general'."
        )
    layout, field, symmetry = (word.decode() for word in banner.groups())
    if field == "complex":
        raise InputError("complex matrices are not supported. Save the magnitudes or the real parts instead.")

    lines = ((number, line.strip()) for number, line in enumerate(file, start=2))
    number, line = next((item for item in lines if item[1] and not item[1].startswith(b"%")), (0, b""))
    if not line:
        raise InputError("the file is truncated: it ends before the line that gives the size.")
    expected = ["rows", "columns", "entries"] if layout == "coordinate" else ["rows", "columns"]
    if len(line.split()) != len(expected) or not all(word.isdigit() for word in line.split()):
        raise InputError(f"line {number} is {_quote(line)}, but should give the size: {' '.join(expected)}.")

    m, n, *declared = map(int, line.split())
    check_shape((m, n))
    if symmetry != "general" and m != n:
        raise InputError(f"the header says {symmetry}, but the matrix is {m} x {n}.")
    implied = {"general": m * n, "skew-symmetric": n * (n - 1) // 2}.get(symmetry, n * (n + 1) // 2)
    return _Header(layout, field, symmetry, (m, n), declared[0] if declared else implied, number)


def _checked_blocks(file: IO[bytes], header: _Header) -> Iterator[bytes]:
    """The body in the spelling that scipy reads, if each line is blank or an entry, and none is missing."""
    n_lines = 0
    while block := file.read(_BLOCK) + file.readline():
        if not block.endswith(b"\n"):
            block += b"\n"
        count = count_plain_lines(block, 2 * (header.layout == "coordinate"), header.field != "pattern")
        yield block if count else _checked_block(block, header.n_lines + n_lines + 1, header)
        n_lines += count or block.count(b"\n")
    if n_lines < header.n_entries:
        raise _truncated(header, f"only {n_lines:,}")


def _truncated(header: _Header, n_lines: str) -> InputError:
    return InputError(
        f"the file is truncated or its header is wrong: {header.n_entries:,} entries are declared, "
        f"but {n_lines} lines follow."
    )


def _checked_block(body: bytes, first_line: int, header: _Header) -> bytes:
    """The whole grammar, for lines that the quick check does not pass."""
    # With every digit made 0, thousands of lines come down to a few hundred forms, which are quick to check.
    grammar = re.compile(rb"[ \t]*+(?:%b)?[ \t\r]*\n" % rb"[ \t]+".join(header.columns.values()))
    if not all(map(grammar.fullmatch, set(io.BytesIO(body.translate(_DIGITS_TO_ZERO))))):
        lines = enumerate(io.BytesIO(body), start=first_line)
        number, line = next(item for item in lines if not grammar.fullmatch(item[1]))
        hint = " Write numbers with a decimal point and no commas." if b"," in line else ""
        raise InputError(
            f"line {number} is {_quote(line)}, but the header ({header.layout} {header.field}) calls for "
            f"'{' '.join(header.columns)}'.{hint}"
        )
    # scipy refuses a leading plus sign.
    return body.replace(b"+", b"")


class _Blocks(io.RawIOBase):
    """Blocks as one file, each made when scipy asks for it and still in the cache when it is parsed."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._current = blocks, io.BytesIO()
        self.failure: BaseException | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            while not (size := self._current.readinto(buffer)) and (block := next(self._blocks, b"")):
                self._current = io.BytesIO(block)
        except BaseException as error:
            # An exception does not pass safely through scipy's C++ stream.
            self.failure = error
            return 0
        return size


def _parse(blocks: Iterator[bytes], header: _Header) -> Any:
    """The entries as they are stored: a COO array, or one column of values.

    scipy gets them as real and general. Otherwise it would read the integer 1e5 as 1, pad a truncated
    symmetric array with zeros, and double a symmetric matrix that lists both triangles.
    """
    from scipy.io import mmread

    m, n = header.shape
    field = "pattern" if header.field == "pattern" else "real"
    size = f"{m} {n} {header.n_entries}" if header.layout == "coordinate" else f"{header.n_entries} 1"
    if header.layout == "array" and not header.n_entries:
        if any(map(bytes.strip, blocks)):
            raise InputError("the body disagrees with the header, which declares no entries.")
        return np.empty((0, 1))
    # The padding keeps the line numbers in scipy's messages true.
    padding = "%\n" * (header.n_lines - 2)
    start = f"%%MatrixMarket matrix {header.layout} {field} general\n{padding}{size}\n"
    stream = _Blocks(itertools.chain([start.encode()], blocks))
    try:
        return mmread(io.BufferedReader(stream, 2**16), spmatrix=False)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"the body disagrees with the header, which declares {header.n_entries:,} entries of a "
            f"{format_shape(header.shape)} matrix, numbered from 1. {error}"
        ) from error
    finally:
        if stream.failure:
            raise stream.failure


def _expand_coordinate(stored: coo_array, header: _Header) -> coo_array:
    if header.symmetry == "general":
        return stored
    off_diagonal = stored.row != stored.col
    rows, columns, values = stored.row[off_diagonal], stored.col[off_diagonal], stored.data[off_diagonal]
    upper = rows < columns
    if upper.any() and not upper.all():
        keys = np.minimum(rows, columns).astype(np.int64) * header.shape[0] + np.maximum(rows, columns)
        twice = np.intersect1d(keys[upper], keys[~upper])
        if twice.size:
            i, j = (index + 1 for index in divmod(int(twice[0]), header.shape[0]))
            raise InputError(
                f"the header says {header.symmetry}, but both ({i}, {j}) and ({j}, {i}) are listed. "
                "Keep one triangle, or change the header to general."
            )
    data = np.concatenate([stored.data, _mirrored(values, header)])
    coordinates = np.concatenate([stored.row, columns]), np.concatenate([stored.col, rows])
    return coo_array((data, coordinates), shape=header.shape)


def _expand_array(values: Array, header: _Header) -> Array:
    if header.symmetry == "general":
        return values.reshape(header.shape, order="F")
    # The lower triangle by columns comes in the order of the upper one by rows.
    upper = ~np.tri(header.shape[0], k=0 if header.symmetry == "skew-symmetric" else -1, dtype=bool)
    matrix = np.zeros(header.shape)
    matrix[upper] = _mirrored(values, header)
    matrix.T[upper] = values
    return matrix


def _mirrored(values: Array, header: _Header) -> Array:
    return -values if header.symmetry == "skew-symmetric" else values


def _quote(line: bytes) -> str:
    return repr(line.strip()[:60].decode(errors="replace"))
