"""Output files: refused before the work if they cannot be had, and then written whole or not at all."""

import errno
import itertools
import os
import shutil
import tempfile
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from mpinmf.errors import InputError

_ABANDONED_SECONDS = 24 * 3600
_drafts: set[Path] = set()


class OutputError(InputError):
    """The fault is in the place, so another may do."""


class NameTakenError(OutputError):
    """There is a file of that name, which may not be replaced."""

    @classmethod
    def of(cls, path: Path) -> "NameTakenError":
        return cls(f"{path}: this file exists. Choose another name, or use --force (force=True).")


def check_output(path: Path, *, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Raise OutputError unless `path` can be written. Not even `force` gives up one of the `inputs`."""
    with _explained(path):
        if path.exists():
            if not path.is_file():
                kind = "a folder" if path.is_dir() else "not an ordinary file"
                raise OutputError(f"{path}: this is {kind}; name a file for the output.")
            # Unlike Path.exists, this takes a name too long to be a file, as a generator's spec may be.
            if any(os.path.exists(source) and path.samefile(source) for source in inputs):  # noqa: PTH110
                raise OutputError(f"{path}: this is an input; choose another name for the output.")
            if not force:
                raise NameTakenError.of(path)
            if not os.access(path, os.W_OK):
                raise OutputError(f"{path}: this file is read-only.")
        folder = _target(path).parent
        if not folder.is_dir():
            raise OutputError(f"{path}: there is no folder {folder}.")
        # Permission bits do not tell of a read-only mount or a full disk.
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(b"\0")


def check_room(path: Path, size: int) -> None:
    """Raise OutputError if the disk, a quota or `ulimit -f` leaves no room for `size` bytes beside `path`."""
    try:
        folder = _target(path).parent
        # Asking for more than there is would fill the disk for a moment. Some mounts give no figures.
        if (disk := shutil.disk_usage(folder)).total and disk.free < size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.truncate(size)
            # Only real blocks count against a quota. macOS cannot reserve them.
            with suppress(AttributeError):
                os.posix_fallocate(probe.fileno(), 0, size)
    except OSError as error:
        # What else fails here says nothing of the room, and is left for the write to find.
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            cure = "Raise `ulimit -f`." if error.errno == errno.EFBIG else "Make room, or write elsewhere."
            raise OutputError(
                f"{path}: there is no room for the {size / 1e6:,.2f} MB or more that it will take: "
                f"{error.strerror}. {cure}"
            ) from error


def unused_name(path: Path) -> Path:
    """`path`, or if that is taken the first free one of `name-2.h5`, `name-3.h5` and so on."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not os.path.lexists(name))


@contextmanager
def draft_of(path: Path, *, force: bool = True) -> Iterator[BinaryIO]:
    """A new file beside `path`, which takes that name if the block succeeds and is removed if not.

    Without `force`, of several writers only the first gets the name, and the others a NameTakenError.
    """
    with _explained(path):
        target = _target(path)
        discard_drafts_of(target, _is_abandoned)
        draft = target.with_name(f"{_prefix(target)}-{_host()}-{os.getpid()}-{uuid.uuid4().hex}.draft")
        _drafts.add(draft)
        try:
            with draft.open("x+b") as stream:
                yield stream
                # Otherwise a crash of the machine can keep the rename but lose the contents.
                stream.flush()
                os.fsync(stream.fileno())
            if force:
                draft.replace(target)
            elif not _claim(draft, target):
                raise NameTakenError.of(path)
        finally:
            draft.unlink(missing_ok=True)
            _drafts.remove(draft)


def _claim(draft: Path, target: Path) -> bool:
    """Give `draft` the name `target` unless that exists, in one step that no other process can split."""
    try:
        try:
            target.hardlink_to(draft)
        except OSError:
            # Some file systems have no links. There an empty file holds the name for a moment.
            target.touch(exist_ok=False)
            draft.replace(target)
    except FileExistsError:
        return False
    return True


def discard_drafts() -> None:
    """For a process that is about to end without unwinding."""
    for draft in list(_drafts):
        draft.unlink(missing_ok=True)


def discard_drafts_of(path: Path, chosen: Callable[[Path], bool] = Path.exists) -> None:
    """Remove what killed runs left beside `path`. Unless told otherwise, nobody else is writing it."""
    target = _target(path)
    for draft in target.parent.glob(f"{_prefix(target)}-*-*-*.draft"):
        with suppress(OSError, ValueError):
            if chosen(draft):
                draft.unlink()


def _is_abandoned(draft: Path) -> bool:
    """Of a writer on another host, only its silence tells."""
    _, _, host, pid, _ = draft.name.split("-")
    if host == _host():
        try:
            os.kill(int(pid), 0)
        except ProcessLookupError:
            return True
    return time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS


def _prefix(target: Path) -> str:
    """The name itself may be too long to add to."""
    return f".mpinmf-{zlib.crc32(os.fsencode(target.name)):08x}"


def _host() -> str:
    return f"{zlib.crc32(os.fsencode(os.uname().nodename)):08x}"


def _target(path: Path) -> Path:
    """A symbolic link stays, and the file that it names is replaced."""
    return Path(os.path.realpath(path))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: cannot be written: {error.strerror or error}.") from error
