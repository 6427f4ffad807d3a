"""Opening text files, plain or compressed."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO

from mpinmf.errors import InputError
from mpinmf.io.formats.registry import COMPRESSIONS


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
        raise InputError(
            f"this is not {encoding or 'UTF-8'} text. Give its --encoding, such as cp1252 or utf-16."
        ) from error
