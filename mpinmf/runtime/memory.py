"""Refusing work that cannot fit in memory, before the operating system ends it."""

import os
from math import inf

from mpinmf.errors import InputError
from mpinmf.runtime.cgroup import memory_headroom

# Less than the interpreter itself takes, and not worth the time of asking.
_ALWAYS_FITS = 32 << 20


def require_memory(n_bytes: int, what: str, advice: str = "", *, held: int | None = None) -> None:
    """Raise InputError unless `n_bytes` more are available. `what` is the subject of the message.

    `held` is the sum of `held_against_slurm` over the node's ranks, if more than this one are to count.
    """
    if n_bytes <= _ALWAYS_FITS:
        return
    import psutil

    free = min(psutil.virtual_memory().available, memory_headroom())
    allowed = max(0, slurm_limit() - (held_against_slurm() if held is None else held))
    if n_bytes > (available := int(min(free, allowed))):
        where = " in the Slurm job's share of this node (--mem)" if allowed < free else ""
        need = f"{what} needs {_size(n_bytes)} of memory"
        raise InputError(f"{need}, but {_size(available)} is available{where}. {advice}".rstrip())


def slurm_limit() -> float:
    """The bytes that Slurm has given the job on this node. Not every site enforces them by a cgroup."""
    per_node, per_cpu, cpus = (
        int(text) if (text := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    # Slurm counts in MiB, and 0 asks for all that the node has.
    return (per_node or per_cpu * cpus) * 2**20 or inf


def held_against_slurm() -> int:
    """This process's memory, without the files and libraries that it shares; 0 if Slurm sets no limit."""
    if slurm_limit() == inf:
        return 0
    import psutil

    usage = psutil.Process().memory_info()
    return usage.rss - getattr(usage, "shared", 0)


def _size(n_bytes: int) -> str:
    return f"{n_bytes / 2**30:,.1f} GiB" if n_bytes >= 2**30 else f"{n_bytes / 2**20:,.1f} MiB"
