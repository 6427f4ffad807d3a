"""The header and the lines of a Matrix Market file.

scipy parses the numbers, but it stops at the first character that it does not expect and drops the rest of
the line, so `1,5` would be 1. Every line is therefore checked against the format's grammar first.
"""

import codecs
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.errors import InputError
from mpinmf.io.canonical import check_shape, format_shape
from mpinmf.io.formats.matrix_market.line_check import count_plain_lines

_BLOCK = 2**19
_BANNER = re.compile(
    rb"%%?matrixmarket matrix (coordinate|array) (real|double|integer|unsigned-integer|pattern|complex) "
    rb"(general|symmetric|skew-symmetric|hermitian)"
)
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_INDEX = rb"[0-9]++"
_NUMBER = rb"[-+]?+(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+|(?i:nan|inf(?:inity)?+))"


@dataclass(frozen=True)
class Header:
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


class Span(NamedTuple):
    """Successive lines of the body, which ought to hold `n_entries`. By default, all of them."""

    n_entries: int
    lines_before: int = 0
    stop: int | None = None
    """The offset in the file at which they end."""
    is_last: bool = True


def refuse_fractions(values: Array, header: Header) -> None:
    for start in range(0, values.size if "integer" in header.field else 0, _BLOCK):
        block = values[start : start + _BLOCK]
        if (fractions := block[block != np.rint(block)]).size:
            raise InputError(
                f"the header says integer, but the body holds {fractions[0]}. Change it to real."
            )


def read_header(file: IO[bytes]) -> Header:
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
    return Header(layout, field, symmetry, (m, n), declared[0] if declared else implied, number)


def line_blocks(file: IO[bytes], stop: int | None) -> Iterator[bytes]:
    """Whole lines, each with its newline, up to the offset `stop`, at which one must begin."""
    while block := file.read(_BLOCK if stop is None else min(_BLOCK, stop - file.tell())):
        if not block.endswith(b"\n"):
            block += file.readline()
        yield block if block.endswith(b"\n") else block + b"\n"


def _checked_blocks(file: IO[bytes], header: Header, span: Span) -> Iterator[bytes]:
    """The lines in the spelling that scipy reads, if each is blank or an entry, and none is missing."""
    n_lines = span.lines_before
    for block in line_blocks(file, span.stop):
        count = count_plain_lines(block, 2 * (header.layout == "coordinate"), header.field != "pattern")
        yield block if count else _checked_block(block, header.n_lines + n_lines + 1, header)
        n_lines += count or block.count(b"\n")
    if span.is_last and n_lines < header.n_entries:
        raise truncated(header, f"only {n_lines:,}")


def truncated(header: Header, n_lines: str) -> InputError:
    return InputError(
        f"the file is truncated or its header is wrong: {header.n_entries:,} entries are declared, "
        f"but {n_lines} lines follow."
    )


def _checked_block(body: bytes, first_line: int, header: Header) -> bytes:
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


def parse_span(file: IO[bytes], header: Header, span: Span) -> Any:
    """The entries as they are stored: a COO array, or one column of values.

    scipy gets them as real and general. Otherwise it would read the integer 1e5 as 1, pad a truncated
    symmetric array with zeros, and double a symmetric matrix that lists both triangles.
    """
    from scipy.io import mmread

    (m, n), blocks = header.shape, _checked_blocks(file, header, span)
    field = "pattern" if header.field == "pattern" else "real"
    if header.layout == "array" and not header.n_entries:
        if any(map(bytes.strip, blocks)):
            raise InputError("the body disagrees with the header, which declares no entries.")
        return np.empty((0, 1))
    # scipy cannot read an empty array, so an empty span of one is lent a value.
    lent = int(header.layout == "array" and not span.n_entries)
    size = f"{m} {n} {span.n_entries}" if header.layout == "coordinate" else f"{span.n_entries + lent} 1"
    start = f"%%MatrixMarket matrix {header.layout} {field} general\n{size}\n" + "0\n" * lent
    stream = _Blocks(itertools.chain([start.encode()], blocks))
    try:
        stored = mmread(io.BufferedReader(stream, 2**16), spmatrix=False)
        return stored[1:] if lent else stored
    except (ValueError, OverflowError) as error:
        unseen = header.n_lines + span.lines_before - start.count("\n")
        cause = re.sub(r"(?<=^Line )\d+", lambda number: str(int(number[0]) + unseen), str(error))
        raise InputError(
            f"the body disagrees with the header, which declares {header.n_entries:,} entries of a "
            f"{format_shape(header.shape)} matrix, numbered from 1. {cause}"
        ) from error
    finally:
        if stream.failure:
            raise stream.failure


def both_triangles(entries: list[Array], header: Header) -> list[Array]:
    """The rows, columns and values, followed by the mirror images of those that are off the diagonal."""
    rows, columns, values = entries
    off = rows != columns
    images = columns[off], rows[off], mirrored(values[off], header)
    return [np.concatenate(pair) for pair in zip(entries, images, strict=True)]


def refuse_mirror_images(rows: Array, columns: Array, header: Header) -> None:
    upper, lower = rows < columns, rows > columns
    if upper.any() and lower.any():
        keys = np.minimum(rows, columns).astype(np.int64) * header.shape[0] + np.maximum(rows, columns)
        twice = np.intersect1d(keys[upper], keys[lower])
        if twice.size:
            i, j = (index + 1 for index in divmod(int(twice[0]), header.shape[0]))
            raise InputError(
                f"the header says {header.symmetry}, but both ({i}, {j}) and ({j}, {i}) are listed. "
                "Keep one triangle, or change the header to general."
            )


def mirrored(values: Array, header: Header) -> Array:
    return -values if header.symmetry == "skew-symmetric" else values


def _quote(line: bytes) -> str:
    return repr(line.strip()[:60].decode(errors="replace"))
