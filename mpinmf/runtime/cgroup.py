"""The limits that a container or a batch system has put on this process through Linux control groups."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import inf
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
ROOT = Path("/sys/fs/cgroup")


def _settings(controller: str, *names: str) -> Iterator[list[str]]:
    """The words in the named files, for this process's group and each one above it that has them."""
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        # Version 2 has one tree, listed with no controller; version 1 has a tree for each.
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError):
                    yield " ".join((ROOT / controllers / folder / name).read_text() for name in names).split()


@cache
def cpu_quota() -> float:
    """How many cores' worth of time the group may use."""
    quotas = [*_settings("cpu", "cpu.max"), *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((int(quota) / int(period) for quota, period in quotas if quota.isdigit()), default=inf)


def memory_headroom() -> float:
    """How many more bytes the group may use. Cached files do not count, since they make way."""
    headroom = inf
    for limit_file, in_use in (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss")):
        for limit, *statistics in _settings("memory", limit_file, "memory.stat"):
            if limit.isdigit():
                headroom = min(headroom, int(limit) - int(statistics[statistics.index(in_use) + 1]))
    return headroom
