"""Ctrl-C ends the job with one line, and leaves no draft behind.

KeyboardInterrupt would not do. It is swallowed while numba compiles, and it never reaches a rank that is
waiting in a collective for one that has already left.
"""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mpinmf.io.store.output import discard_drafts


@contextmanager
def ending_on_interrupt(comm: Any, is_root: bool) -> Iterator[None]:
    """The other ranks ignore the signal and go on serving rank 0, until it ends them all."""

    def end(*_: object) -> None:
        discard_drafts()
        # The signal may have come in the middle of a write to sys.stderr.
        with suppress(OSError):
            os.write(2, b"\nmpinmf: interrupted\n")
        if comm is not None:
            # The launcher drops output that it has not yet read when the job aborts.
            time.sleep(0.2)
            comm.Abort(128 + signal.SIGINT)
        # A shell leaves its loop only if the program died of the signal.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, end if is_root else signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
