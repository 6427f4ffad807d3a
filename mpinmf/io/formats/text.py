"""Opening text files, plain or compressed, and values as text."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from mpinmf.errors import InputError
from mpinmf.io.formats.registry import COMPRESSIONS

# No text has these, in any encoding, unless a byte-order mark announces wide characters.
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]|\0{4}")
_WIDE = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")


def open_bytes(path: Path) -> IO[bytes]:
    return import_module(COMPRESSIONS.get(path.suffix.lower(), "io")).open(path, "rb")


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    """The text, with every kind of line ending as a newline, and without a byte-order mark."""
    try:
        "".encode(encoding or "utf-8")
    except LookupError as error:
        raise InputError(f"--encoding: {error}.") from error
    try:
        with io.TextIOWrapper(open_bytes(path), encoding or "utf-8-sig") as file:
            yield file
    except UnicodeError as error:
        raise not_text(path, encoding) from error


def read_whole(path: Path, encoding: str | None) -> str:
    with open_text(path, encoding) as file:
        return file.read()


def not_text(path: Path, encoding: str | None) -> InputError:
    with open_bytes(path) as file:
        start = file.read(4096)
    if _BINARY.search(start) and not start.startswith(_WIDE):
        return InputError(
            "it is a binary file, not text. If its name misleads, give its --format. Raw values need an ENVI "
            "header beside them, or numpy.fromfile."
        )
    return InputError(
        f"this is not {encoding or 'UTF-8'} text. Give its --encoding, such as cp1252, utf-16 or utf-16-le."
    )


def as_names(values: Any) -> list[str]:
    """Any vector as text. Whole numbers lose the `.0` that MATLAB's doubles would give them."""
    items = values.tolist() if hasattr(values, "tolist") else values
    return [item if type(item) is str else _as_name(item) for item in items]


def _as_name(item: Any) -> str:
    if isinstance(item, bytes):
        return item.decode(errors="replace")
    if isinstance(item, tuple):
        return " ".join(as_names(item))
    return str(int(item) if isinstance(item, float) and item.is_integer() else item)
