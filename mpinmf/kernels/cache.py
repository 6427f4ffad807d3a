"""A disk cache for compiled kernels that many ranks can share.

numba's own cache keeps one index per function, which concurrent writers can mix up. It also misses
edits to a callee in another file, and raises where no folder is writable. Here each compiled
signature is one file, named by everything that it depends on and put in place by a rename.
"""

import hashlib
import inspect
import os
import pickle
import sys
import tempfile
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from mpinmf.runtime.timing import phase


def cache_folder() -> Path:
    """Where compiled kernels are kept."""
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()) / "mpinmf"


@cache
def _folder_for_new(usual: Path) -> Path:
    """`usual` or, if that is read-only, this user's own folder on the node, which its ranks can share."""
    with suppress(OSError):
        usual.mkdir(parents=True, exist_ok=True)
        if os.access(usual, os.W_OK):
            return usual
    spare = Path(tempfile.gettempdir()) / f"mpinmf-{os.getuid()}-kernels"
    with suppress(OSError):
        spare.mkdir(0o700, exist_ok=True)
        # Kernels are code, so nobody else may be able to put one there.
        if (found := spare.lstat()).st_uid == os.getuid() and not found.st_mode & 0o077:
            return spare
    return usual


@cache
def _fingerprint(module: ModuleType) -> str:
    """A digest of a kernel module, its integer constants and the kernel modules that it draws on."""
    members = vars(module)
    used = {getattr(member, "__module__", None) or "" for member in members.values()} - {module.__name__}
    parts = [_fingerprint(sys.modules[name]) for name in sorted(used) if name.startswith(f"{__package__}.")]
    constants = [member for name, member in members.items() if name.isupper() and isinstance(member, int)]
    return hashlib.sha256(repr((inspect.getsource(module), constants, parts)).encode()).hexdigest()


class KernelCache(NullCache):
    """Stands in for the cache of one numba dispatcher. Whatever fails only costs a compilation."""

    def __init__(self, dispatcher: Any, name: str, module: ModuleType) -> None:
        self._name = name
        self._module = module
        self._context = dispatcher.targetctx
        self._compile: Callable[[Any], Any] = dispatcher.compile
        self._compile_for_args: Callable[..., Any] = dispatcher._compile_for_args
        dispatcher._cache = self
        dispatcher.compile = self._compile_once_per_node
        dispatcher._compile_for_args = self._on_first_call

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        try:
            payload = pickle.loads(self._path(sig).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        # Loaded code needs only numba's runtime. Its own cache also loads the compiler, which is slow.
        rtsys.initialize(target_context)
        return CompileResult._rebuild(target_context, *payload)

    def save_overload(self, sig: Any, cres: CompileResult) -> None:
        path = self._path(sig)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(dumps(cres._reduce()))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, sig: Any) -> Path:
        machine = self._context.codegen().magic_tuple()
        key = repr((_fingerprint(self._module), sig, machine, numba.__version__, sys.version))
        path = cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.bin"
        return path if os.access(path, os.R_OK) else _folder_for_new(path.parent) / path.name

    def _on_first_call(self, *arguments: Any) -> Any:
        with phase("compile"):
            return self._compile_for_args(*arguments)

    def _compile_once_per_node(self, sig: Any) -> Any:
        """The first process to miss compiles; the others wait for it and then load its file."""
        with ExitStack() as held:
            path = self._path(sig)
            with suppress(OSError, NotImplementedError):
                if not path.exists():
                    from filelock import FileLock

                    # The lock is on the node's own disk, since shared file systems often have none.
                    lock = Path(tempfile.gettempdir()) / f"mpinmf-{os.getuid()}-{path.stem}.lock"
                    held.enter_context(FileLock(lock, timeout=120))
            return self._compile(sig)
