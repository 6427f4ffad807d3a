"""The signals that ask a run to save and stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

SAVED_AND_STOPPED = 75
"""EX_TEMPFAIL: the exit status that tells a batch script to run the same command again."""

_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)
_open: list[list[int]] = []


class Stopped(SystemExit):
    """The run has saved because of a signal. Uncaught, it ends the program with status 75."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.code = SAVED_AND_STOPPED


def stop_for(number: int, message: str) -> BaseException:
    """Ctrl-C must not end an interactive interpreter."""
    return KeyboardInterrupt(message) if number == signal.SIGINT else Stopped(message)


@contextmanager
def catching_signals(*, pass_on: bool) -> Iterator[list[int]]:
    """The signals that have come during the block, which nested blocks share. Only the main thread gets any.

    With `pass_on`, one that came too late to stop the block is raised again after it.
    """
    caught: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield caught
        return
    if _open:
        yield _open[0]
        return

    def note(number: int, _: Any) -> None:
        caught.append(number)
        if number == signal.SIGINT:
            # A second Ctrl-C does not wait for the save.
            signal.signal(number, before[number])

    # A handler that was not set from Python could not be put back.
    before: dict[int, Any] = {
        number: old for number in _SIGNALS if (old := signal.getsignal(number)) is not None
    }
    _open.append(caught)
    try:
        for number in before:
            signal.signal(number, note)
        yield caught
    finally:
        _open.clear()
        for number, handler in before.items():
            signal.signal(number, handler)
    if pass_on and caught:
        signal.raise_signal(caught[0])
