"""What OpenMP does to a process: it binds threads to cores, and its threads do not survive a fork.

Under OMP_PROC_BIND or OMP_PLACES a runtime binds the thread that loads it, which `import numpy` may do,
to the first place. That thread's affinity then says nothing of the cores that the process was given.
"""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

_BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
# PF_FORKNOEXEC, among the flags in /proc/self/stat.
_FORKED_WITHOUT_EXEC = 0x40


def own_cores() -> set[int]:
    """The cores that this process may use: the calling thread's, and those of OpenMP's places."""
    if not hasattr(os, "sched_getaffinity"):
        return set(range(os.cpu_count() or 1))
    cores = os.sched_getaffinity(0)
    for runtime in _binding_runtimes():
        for place in range(runtime.omp_get_num_places()):
            members = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
            runtime.omp_get_place_proc_ids(place, members)
            cores.update(members)
    return cores


@contextmanager
def unbound(team: int) -> Iterator[None]:
    """Let the calling thread, and its OpenMP team of this size, run on all the cores of the process."""
    runtimes = _binding_runtimes()
    cores = own_cores() if runtimes else set()
    before: dict[int, set[int]] = {}

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def release(_: object) -> None:
        before.setdefault(threading.get_native_id(), os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores)

    try:
        for runtime in runtimes:
            if team > 1:
                # The call behind GCC's `#pragma omp parallel`, which LLVM's and Intel's runtimes have too.
                runtime.GOMP_parallel(release, None, team, 0)
            else:
                release(None)
        yield
    finally:
        for thread, its_cores in before.items():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, its_cores)


def _binding_runtimes() -> list[Any]:
    """The loaded OpenMP libraries that have places. Looking takes milliseconds, so it needs a reason."""
    if not hasattr(os, "sched_getaffinity") or not any(name in os.environ for name in _BINDING):
        return []
    loaded = (found.dynlib for found in ThreadpoolController().select(user_api="openmp").lib_controllers)
    return [each for each in loaded if hasattr(each, "omp_get_num_places") and each.omp_get_num_places()]


def was_forked() -> bool:
    """Whether this process is a copy of its parent, even one made before this module was imported."""
    with suppress(OSError):
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _FORKED_WITHOUT_EXEC)
    return False


def gnu_openmp_is_loaded() -> bool:
    """Unlike LLVM's and Intel's runtimes, it does not start afresh after a fork."""
    return b"/libgomp" in Path("/proc/self/maps").read_bytes()
