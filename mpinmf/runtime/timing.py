"""Where one rank's time goes, and what it sends."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter
from typing import NamedTuple


class Spread(NamedTuple):
    """A figure that differs between the ranks."""

    minimum: float
    mean: float
    maximum: float


class Figures(NamedTuple):
    """One phase on one rank. `waiting` for other ranks and the `transfer` of data are parts of `seconds`."""

    seconds: float = 0.0
    waiting: float = 0.0
    transfer: float = 0.0
    bytes_sent: float = 0.0
    messages: float = 0.0


class Ledger:
    """Seconds and traffic by phase. Time in a nested phase counts for that phase alone."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.waiting: dict[str, float] = defaultdict(float)
        self.transfer: dict[str, float] = defaultdict(float)
        self.bytes_sent: dict[str, float] = defaultdict(float)
        self.messages: dict[str, float] = defaultdict(float)
        self.phase = "other"
        self.undivided = False
        self._since = perf_counter()

    def switch(self, name: str) -> str:
        """Record the time so far and go on in another phase; returns the one that was left."""
        now, left = perf_counter(), self.phase
        self.seconds[left] += now - self._since
        self.phase, self._since = name, now
        return left

    def figures(self) -> dict[str, Figures]:
        """Every phase, as it stands."""
        self.switch(self.phase)
        columns = self.seconds, self.waiting, self.transfer, self.bytes_sent, self.messages
        return {name: Figures(*(column.get(name, 0.0) for column in columns)) for name in self.seconds}


_UNREAD = Ledger()
_ledger: ContextVar[Ledger] = ContextVar("ledger", default=_UNREAD)


@contextmanager
def keep_ledger() -> Iterator[Ledger]:
    """Record phases on a new ledger, or go on with the one that a caller is keeping."""
    ledger = _ledger.get()
    token = _ledger.set(ledger := Ledger() if ledger is _UNREAD else ledger)
    try:
        yield ledger
    finally:
        _ledger.reset(token)


def record_communication(began: float, met: float, bytes_sent: float = 0, messages: float = 0) -> None:
    """Record on this phase a wait from `began` to `met`, by `perf_counter`, and a transfer until now."""
    ledger = _ledger.get()
    name = ledger.phase
    ledger.waiting[name] += met - began
    ledger.transfer[name] += perf_counter() - met
    if messages:
        ledger.bytes_sent[name] += bytes_sent
        ledger.messages[name] += messages


class phase:  # noqa: N801 - used like a function, and a class is cheaper than a generator
    """Record the time of a `with` block, and what it sends, under a name.

    A `whole` phase also takes what the phases within it would, except for compiling.
    """

    __slots__ = ("_ledger", "_name", "_outer", "_whole")

    def __init__(self, name: str, *, whole: bool = False) -> None:
        self._ledger = ledger = _ledger.get()
        absorbed = ledger.undivided and name != "compile"
        self._name, self._whole = None if absorbed else name, whole and not absorbed

    def __enter__(self) -> None:
        if self._name:
            self._outer = self._ledger.switch(self._name)
            if self._whole:
                self._ledger.undivided = True

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._name:
            self._ledger.switch(self._outer)
            if self._whole:
                self._ledger.undivided = False
