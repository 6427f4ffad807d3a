"""Where one rank's time goes, and how many bytes it sends."""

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


class Ledger:
    """Seconds and bytes by phase. Time in a nested phase counts for that phase alone."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.bytes_sent: dict[str, float] = defaultdict(float)
        self.phase = "other"
        self._since = perf_counter()

    def switch(self, name: str) -> str:
        """Book the time so far and go on in another phase; returns the one that was left."""
        now, left = perf_counter(), self.phase
        self.seconds[left] += now - self._since
        self.phase, self._since = name, now
        return left


_UNREAD = Ledger()
_ledger: ContextVar[Ledger] = ContextVar("ledger", default=_UNREAD)


@contextmanager
def keep_ledger() -> Iterator[Ledger]:
    """Book phases on a new ledger, or go on with the one that a caller is keeping."""
    ledger = _ledger.get()
    token = _ledger.set(ledger := Ledger() if ledger is _UNREAD else ledger)
    try:
        yield ledger
    finally:
        _ledger.reset(token)


class phase:  # noqa: N801 - used like a function, and a class is cheaper than a generator
    """Book the time of a `with` block, and the bytes that it sends, under a name."""

    __slots__ = ("_name", "_outer")

    def __init__(self, name: str, bytes_sent: float = 0) -> None:
        self._name = name
        if bytes_sent:
            _ledger.get().bytes_sent[name] += bytes_sent

    def __enter__(self) -> None:
        self._outer = _ledger.get().switch(self._name)

    def __exit__(self, *_: object) -> None:
        _ledger.get().switch(self._outer)
