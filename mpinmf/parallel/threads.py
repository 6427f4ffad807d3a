"""How many threads a rank gets, so that ranks times threads never exceeds the job's cores."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from mpinmf.kernels.jit import kernel_threads
from mpinmf.parallel.comm import Communicator
from mpinmf.runtime.cgroup import cpu_quota
from mpinmf.runtime.launch import announced_on_node


def _from_environment(*names: str) -> list[int]:
    values = (os.environ.get(name, "").split(",")[0].strip() for name in names)
    return [int(value) for value in values if value.isdigit() and int(value) > 0]


def _own_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def share_of_cores(own: set[int], on_node: list[set[int]], quota: float, launched_on_node: int) -> int:
    """This rank's cores, each divided among the ranks that may run on it.

    `on_node` has the cores of the communicator's ranks on this node. The launcher may have put more ranks
    here than that, which the communicator cannot see. They are taken to share its cores, unless it is bound
    to so few of the machine's that they could each have as many.
    """
    users = Counter(core for cores in on_node for core in cores)
    share = sum(1 / users[core] for core in own)
    ranks = max(len(on_node), launched_on_node)
    if ranks > len(on_node):
        share = min(share, (os.cpu_count() or 1) / ranks)
    return max(1, int(min(share, quota / ranks) + 1e-9))


def _quota() -> float:
    """The cores granted on this node. Not every site's Slurm enforces that by binding or control groups."""
    return min([cpu_quota(), *_from_environment("SLURM_CPUS_ON_NODE")])


def choose_threads(node: Communicator, requested: int | None) -> int:
    """`requested`, or else OMP_NUM_THREADS, but no more than this rank's share. Communicates."""
    own, launched = _own_cores(), announced_on_node()
    limits = [share_of_cores(own, node.allgather(own), _quota(), launched)]
    limits += _from_environment("SLURM_CPUS_PER_TASK") if max(node.size, launched) > 1 else []
    limits += [requested] if requested else _from_environment("OMP_NUM_THREADS")
    return min(limits)


def cores_on(node: Communicator) -> float:
    """How many cores the ranks of this node have between them. Communicates."""
    return min(len(set().union(*node.allgather(_own_cores()))), _quota())


@cache
def blas() -> Any:
    """The BLAS libraries in this process. Looking for them takes milliseconds, so it is done once."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def use_threads(count: int) -> Iterator[int]:
    """Run BLAS and the kernels on up to `count` threads; yields how many that is."""
    with kernel_threads(count) as granted, blas().limit(limits=granted):
        yield granted
