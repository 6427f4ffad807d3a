"""The three ways to compile a function: `helper`, `kernel` and `threaded`."""

import sys
from collections.abc import Callable
from typing import Any

import numba

from mpinmf.kernels.cache import KernelFiles
from mpinmf.kernels.numba_private import StoreAsCache
from mpinmf.kernels.pool import (
    kernel_threads as kernel_threads,
    require_compiler,
    thread_count as thread_count,
    turn_at_the_pool,
)

# Waking a thread costs about as much as this many vectorised multiply-adds.
_WORK_PER_THREAD = 100_000


def helper(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only other compiled code calls, and that allocates nothing."""
    return numba.njit(
        error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, **options
    )(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A `helper` that is always merged into its caller, so that vectors stay in registers."""
    return helper(function, forceinline=True)


def reassociated(function: Callable[..., Any]) -> Any:
    """A `helper` whose sums the compiler may reorder, and so vectorise."""
    return helper(function, fastmath={"reassoc", "contract", "nsz"})


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function for Python to call, and keep it on disk."""
    return _cached(function, function.__name__, function.__module__)


def _cached(function: Callable[..., Any], name: str, module: str, **options: Any) -> Any:
    if numba.config.DISABLE_JIT:
        return lambda *_: require_compiler()
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    StoreAsCache(dispatcher, KernelFiles(name, sys.modules[module]))
    return dispatcher


def threaded(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function(part, parts, *arguments)`, which does one of `parts` shares of a job.

    The result is called as `run(work, *arguments)`, where `work` estimates the multiply-adds.
    A small job runs as a single part, and never compiles the threaded launcher.
    """
    share_of = kernel(function)

    def launch(parts: int, arguments: tuple[Any, ...]) -> None:
        for part in numba.prange(parts):
            share_of(numba.int64(part), parts, *arguments)

    launch.__qualname__ = f"{function.__name__}_launch"
    launcher = _cached(launch, launch.__qualname__, function.__module__, parallel=True)

    def run(work: int, *arguments: Any) -> None:
        if work < 2 * _WORK_PER_THREAD or (threads := thread_count()) == 1:
            share_of(0, 1, *arguments)
        else:
            with turn_at_the_pool():
                launcher(min(threads, work // _WORK_PER_THREAD), arguments)

    return run


@inlined
def share(part: int, parts: int, count: int) -> tuple[int, int]:
    """The range of `count` items that falls to one of `parts` threads."""
    return count * part // parts, count * (part + 1) // parts


@helper
def _first_row(part: int, parts: int, indptr: Any, rows: int) -> int:
    goal = (indptr[rows] + rows) * part // parts
    low, high = 0, rows
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if indptr[middle] + middle < goal else (low, middle)
    return low


@inlined
def share_of_rows(part: int, parts: int, indptr: Any, rows: int) -> tuple[int, int]:
    """The range of a CSR matrix's rows that gives one thread its share of rows plus non-zeros."""
    return _first_row(part, parts, indptr, rows), _first_row(part + 1, parts, indptr, rows)
