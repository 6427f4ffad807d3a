"""Every use of numba's private attributes. They are why pyproject.toml has an upper bound on numba."""

import os
import pickle
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.np.ufunc import parallel

from mpinmf.runtime.timing import phase


class Store(Protocol):
    """Keeps compiled code under a key, which names the signature, the processor and numba's version."""

    def load(self, key: str) -> bytes | None: ...

    def save(self, key: str, code: bytes) -> None: ...

    def compiling(self, key: str) -> AbstractContextManager[None]:
        """A block in which the code is loaded, or else compiled and saved."""


class StoreAsCache(NullCache):
    """Puts a `Store` in the place of a dispatcher's own disk cache."""

    def __init__(self, dispatcher: Any, store: Store) -> None:
        self._store, self._context = store, dispatcher.targetctx
        self._compile: Callable[[Any], Any] = dispatcher.compile
        self._compile_for_args: Callable[..., Any] = dispatcher._compile_for_args
        dispatcher._cache = self
        dispatcher.compile = self._load_or_compile
        dispatcher._compile_for_args = self._on_first_call

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        if (code := self._store.load(self._key(sig))) is None:
            return None
        # Loaded code needs only numba's runtime. Its own cache also loads the compiler, which is slow.
        rtsys.initialize(target_context)
        return CompileResult._rebuild(target_context, *pickle.loads(code))

    def save_overload(self, sig: Any, cres: CompileResult) -> None:
        self._store.save(self._key(sig), dumps(cres._reduce()))

    def _key(self, sig: Any) -> str:
        return repr((sig, self._context.codegen().magic_tuple(), numba.__version__))

    def _on_first_call(self, *arguments: Any) -> Any:
        with phase("compile"):
            return self._compile_for_args(*arguments)

    def _load_or_compile(self, sig: Any) -> Any:
        # A thread that is compiling a kernel's caller has numba's lock first, so all must take it first.
        with global_compiler_lock, self._store.compiling(self._key(sig)):
            return self._compile(sig)


def pool_has_started() -> bool:
    """Whether numba has started its threads, in this process or before a fork."""
    return parallel._is_initialized


def enlarge_pool(count: int) -> None:
    """Make room for `count` threads, unless the user has set the pool's size.

    numba sizes it on import by the cores of the importing thread, which OpenMP may have bound to one.
    Once started, only OpenMP's own pool can grow.
    """
    if count <= parallel.NUM_THREADS:
        return
    with global_compiler_lock:
        if "NUMBA_NUM_THREADS" in os.environ:
            return
        if not pool_has_started() or numba.threading_layer() == "omp":
            # numba refuses to compile if its settings and the environment disagree.
            os.environ["NUMBA_NUM_THREADS"] = str(count)
            numba.config.NUMBA_NUM_THREADS = count
            parallel.snt_check = parallel.gen_snt_check()
            parallel.NUM_THREADS = count
