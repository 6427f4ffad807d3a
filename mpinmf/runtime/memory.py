"""Refusing work that cannot fit in memory, before the operating system ends it."""

import os
import resource
from math import inf

from mpinmf.errors import InputError
from mpinmf.runtime.cgroup import memory_headroom

# Less than the interpreter itself takes, and not worth the time of asking.
_ALWAYS_FITS = 32 << 20


def require_memory(
    n_bytes: int, what: str, advice: str = "", *, held: int | None = None, own_bytes: int | None = None
) -> None:
    """Raise InputError unless `n_bytes` more are available. `what` is the subject of the message.

    Where they are for several ranks of the node, `held` is the sum of `held_against_slurm` over those,
    and `own_bytes` is this process's part.
    """
    if n_bytes <= _ALWAYS_FITS:
        return
    import psutil

    in_the_job = slurm_limit() - (held_against_slurm() if held is None else held)
    limits = [
        (n_bytes, min(psutil.virtual_memory().available, memory_headroom()), ""),
        (n_bytes, in_the_job, " in the Slurm job's share of this node (--mem)"),
    ]
    for name, (limit, in_use) in _ulimits().items():
        room = limit - getattr(psutil.Process().memory_info(), in_use, 0)
        limits.append((n_bytes if own_bytes is None else own_bytes, room, f" to a process under `{name}`"))
    need, room, where = max(limits, key=lambda limit: limit[0] - limit[1])
    if need > room:
        available = f"{_size(max(0, room))} is available{where}"
        raise InputError(f"{what} needs {_size(need)} of memory, but {available}. {advice}".rstrip())


def out_of_memory(error: MemoryError) -> str:
    """What to tell a user about an allocation that no check foresaw."""
    limits = "".join(f" `{name}` allows {_size(limit)}." for name, (limit, _) in _ulimits().items())
    return f"memory ran out{f' ({error})' if str(error) else ''}.{limits}"


def _ulimits() -> dict[str, tuple[int, str]]:
    """The limits that are set on this process, each with psutil's name for what counts against it."""
    kinds = {"ulimit -v": (resource.RLIMIT_AS, "vms"), "ulimit -d": (resource.RLIMIT_DATA, "data")}
    limits = {name: (resource.getrlimit(kind)[0], in_use) for name, (kind, in_use) in kinds.items()}
    return {name: limit for name, limit in limits.items() if limit[0] != resource.RLIM_INFINITY}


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


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:,.1f} GiB" if n_bytes >= 2**30 else f"{n_bytes / 2**20:,.1f} MiB"
