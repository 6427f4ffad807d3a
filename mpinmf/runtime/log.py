"""Printing that cannot end a run: a log may be on a full disk, or a pipe whose reader has left."""

import os
import sys
from contextlib import suppress
from typing import TextIO


def say(text: str) -> None:
    """A line on standard error, if it can be written."""
    deliver(text + "\n", sys.stderr)


def deliver(text: str, stream: TextIO | None) -> OSError | None:
    """Write and flush, and return what went wrong. A stream that is None was closed from the start."""
    if stream is None:
        return None
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        _drop_buffered(stream)
        return error
    return None


def _drop_buffered(stream: TextIO) -> None:
    """Python would try again at exit, and end with status 120."""
    with suppress(OSError), open(os.devnull, "w") as nowhere:  # noqa: PTH123
        number = stream.fileno()
        kept = os.dup(number)
        try:
            os.dup2(nowhere.fileno(), number)
            stream.flush()
        finally:
            os.dup2(kept, number)
            os.close(kept)
