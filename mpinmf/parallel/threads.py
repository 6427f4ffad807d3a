"""How many threads a rank gets, so that ranks times threads never exceeds the job's cores."""

import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from mpinmf.kernels.pool import kernel_threads
from mpinmf.parallel.comm import Communicator
from mpinmf.runtime.cgroup import cpu_quota
from mpinmf.runtime.launch import announced_launch
from mpinmf.runtime.openmp import own_cores, unbound


def _from_environment(*names: str) -> list[int]:
    values = (os.environ.get(name, "").split(",")[0].strip() for name in names)
    return [int(value) for value in values if value.isdigit() and int(value) > 0]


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
    own, launched = own_cores(), announced_launch().on_node
    limits = [share_of_cores(own, node.allgather(own), _quota(), launched)]
    limits += _from_environment("SLURM_CPUS_PER_TASK") if max(node.size, launched) > 1 else []
    limits += [requested] if requested else _from_environment("OMP_NUM_THREADS")
    return min(limits)


def cores_on(node: Communicator) -> float:
    """How many cores the ranks of this node have between them. Communicates."""
    return min(len(set().union(*node.allgather(own_cores()))), _quota())


@cache
def blas() -> Any:
    """The BLAS libraries in this process. Looking for them takes milliseconds, so it is done once."""
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS has one thread count for the process, so of fits that overlap only the last may put it back."""

    def __init__(self) -> None:
        self._lock, self._users, self._first = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self, count: int) -> Iterator[None]:
        with self._lock:
            limit = blas().limit(limits=count)
            if self._users == 0:
                self._first.enter_context(limit)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._first.close()


_blas_limit = _BlasLimit()


@contextmanager
def use_threads(count: int) -> Iterator[int]:
    """Run BLAS and the kernels on up to `count` threads; yields how many that is.

    OpenMP's binding is kept only for a team that takes all the process's cores. Smaller teams share
    theirs with other ranks or fits, and would all be bound to the same ones.
    """
    cores = len(own_cores())
    # Pools other than OpenMP's start with the caller's affinity, and starting numba's may load OpenMP.
    with (
        unbound(1),
        kernel_threads(count, most=cores) as granted,
        unbound(granted if granted < cores else 1),
        _blas_limit(granted),
    ):
        yield granted
