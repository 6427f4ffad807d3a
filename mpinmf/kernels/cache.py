"""A disk cache for compiled kernels that many ranks can share.

numba's own cache keeps one index per function, which concurrent writers can mix up. It also misses
edits to a callee in another file, and raises where no folder is writable. Here each compiled
signature is one file, named by everything that it depends on, checksummed, and put in place by a rename.
"""

import hashlib
import inspect
import os
import sys
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType

import numba
import platformdirs

_SECONDS_FOR_ANOTHER_TO_COMPILE = 120


def cache_folder() -> Path:
    """Where compiled kernels are kept."""
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()) / "mpinmf"


def _on_the_node(name: str) -> Path:
    return Path(tempfile.gettempdir()) / f"mpinmf-{os.getuid()}-{name}"


def _folders() -> Iterator[Path]:
    """The usual folder and then, in case that is read-only or full, this user's own on the node."""
    yield cache_folder()
    with suppress(OSError):
        spare = _on_the_node("kernels")
        spare.mkdir(0o700, exist_ok=True)
        # Kernels are code, so nobody else may be able to put one there.
        if (found := spare.lstat()).st_uid == os.getuid() and not found.st_mode & 0o077:
            yield spare


@cache
def _fingerprint(module: ModuleType) -> str:
    """A digest of a kernel module, its integer constants and the kernel modules that it draws on."""
    members = vars(module)
    used = {getattr(member, "__module__", None) or "" for member in members.values()} - {module.__name__}
    parts = [_fingerprint(sys.modules[name]) for name in sorted(used) if name.startswith(f"{__package__}.")]
    constants = [member for name, member in members.items() if name.isupper() and isinstance(member, int)]
    return hashlib.sha256(repr((inspect.getsource(module), constants, parts)).encode()).hexdigest()


def _checksum(code: bytes) -> bytes:
    return zlib.crc32(code).to_bytes(4)


class KernelFiles:
    """The `Store` of one kernel. Whatever fails only costs a compilation."""

    def __init__(self, name: str, module: ModuleType) -> None:
        self._name, self._module = name, module

    def load(self, key: str) -> bytes | None:
        for folder in _folders():
            with suppress(OSError):
                contents = (folder / self._file_name(key)).read_bytes()
                if (code := contents[4:]) and contents[:4] == _checksum(code):
                    return code
        return None

    def save(self, key: str, code: bytes) -> None:
        for folder in _folders():
            draft = folder / f"{uuid.uuid4().hex}.draft"
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                try:
                    draft.write_bytes(_checksum(code) + code)
                    draft.replace(folder / self._file_name(key))
                    return
                finally:
                    draft.unlink(missing_ok=True)

    @contextmanager
    def compiling(self, key: str) -> Iterator[None]:
        """The node's first process to miss compiles, and the others wait for it.

        They then go on all at once, so that if it could not save they do not compile in turn.
        """
        with ExitStack() as held:
            if self.load(key) is None:
                from filelock import FileLock, Timeout

                with suppress(OSError, NotImplementedError):
                    # The lock is on the node's own disk, since shared file systems often have none.
                    lock = FileLock(_on_the_node(f"{self._file_name(key)}.lock"))
                    try:
                        held.enter_context(lock.acquire(timeout=0))
                    except Timeout:
                        lock.acquire(timeout=_SECONDS_FOR_ANOTHER_TO_COMPILE)
                        lock.release()
            yield

    def _file_name(self, key: str) -> str:
        digest = hashlib.sha256(repr((_fingerprint(self._module), key, sys.version)).encode()).hexdigest()
        return f"{self._name}-{digest[:24]}.bin"
