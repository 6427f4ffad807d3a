"""numba's pool of threads: how many a kernel may use, and when it is safe to use them."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

import numba

from mpinmf.errors import InputError
from mpinmf.kernels.numba_private import enlarge_pool, pool_has_started
from mpinmf.runtime.openmp import gnu_openmp_is_loaded, was_forked

_threads = ContextVar("threads", default=1)
_one_at_a_time = threading.Lock()
# Threads do not survive a fork. A child that calls on its parent's is killed by numba, or waits for ever.
_owner_of_threads = None if was_forked() and (pool_has_started() or gnu_openmp_is_loaded()) else os.getpid()


def require_compiler() -> None:
    if numba.config.DISABLE_JIT:
        raise InputError(
            "NUMBA_DISABLE_JIT is set, but mpinmf's kernels use vector instructions that exist only in "
            "compiled code. Unset it."
        )


@contextmanager
def kernel_threads(count: int, *, most: int = 1) -> Iterator[int]:
    """Let `threaded` kernels use up to `count` threads; yields how many they can have.

    Not every pool can grow once it has started, so `most` says how many a later call might want.
    """
    require_compiler()
    if os.getpid() != _owner_of_threads:
        count = 1
    elif count > 1:
        enlarge_pool(most)
        count = min(count, numba.config.NUMBA_NUM_THREADS)
    if count > 1:
        before = numba.get_num_threads()
        numba.set_num_threads(count)
    token = _threads.set(count)
    try:
        yield count
    finally:
        _threads.reset(token)
        if count > 1:
            numba.set_num_threads(before)


def thread_count() -> int:
    return _threads.get()


def turn_at_the_pool() -> AbstractContextManager[object]:
    """numba's fallback layer, workqueue, aborts the process if two Python threads use it at once."""
    return _one_at_a_time if numba.threading_layer() == "workqueue" else nullcontext()
