"""Refusing work that cannot fit in memory, before the operating system ends it."""

from mpinmf.cgroup import memory_headroom
from mpinmf.errors import InputError

# Less than the interpreter itself takes, and not worth the time of asking.
_ALWAYS_FITS = 32 << 20


def require_memory(n_bytes: int, what: str, advice: str = "") -> None:
    """Raise InputError unless `n_bytes` more are available. `what` is the subject of the message."""
    if n_bytes <= _ALWAYS_FITS:
        return
    import psutil

    available = int(min(psutil.virtual_memory().available, memory_headroom()))
    if n_bytes > available:
        message = f"{what} needs {_size(n_bytes)} of memory, but {_size(available)} is available. {advice}"
        raise InputError(message.rstrip())


def _size(n_bytes: int) -> str:
    return f"{n_bytes / 2**30:,.1f} GiB" if n_bytes >= 2**30 else f"{n_bytes / 2**20:,.1f} MiB"
