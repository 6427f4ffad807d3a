"""The disk cache of compiled kernels, and what it needs of numba."""

import os
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import numba
import pytest
from packaging.requirements import Requirement
from processes import TIMEOUT, attempt, environment

from mpinmf.kernels import cache, jit

PROGRAM = """
import numpy as np
from mpinmf.kernels.transpose import _to_places
offsets = np.empty(3, np.int64)
_to_places(np.array([[2, 3]]), offsets)
print(offsets[-1], len(_to_places.stats.cache_misses))
"""
CODE = bytes(range(256)) * 8


def compilations(folder, processes):
    """Run a kernel in several processes at once, and count those that compiled it."""
    settings = {"env": environment(NUMBA_CACHE_DIR=folder, TMPDIR=folder), "stdout": subprocess.PIPE}
    runs = [subprocess.Popen([sys.executable, "-c", PROGRAM], **settings) for _ in range(processes)]
    outputs = [run.communicate(timeout=TIMEOUT)[0].split() for run in runs]
    assert [float(value) for value, _ in outputs] == [5] * processes
    return sum(int(misses) for _, misses in outputs)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return cache.KernelFiles("kernel", jit)


def test_one_of_several_processes_compiles_and_a_damaged_block_is_replaced(tmp_path):
    assert compilations(tmp_path, 3) == 1
    (cached,) = tmp_path.rglob("*.bin")
    whole = cached.read_bytes()
    cached.write_bytes(whole[:1024] + bytes(512) + whole[1536:])
    assert compilations(tmp_path, 2) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda old: bytes(len(old)),
        lambda old: old[:-1],
        lambda old: old[:99] + b"?" + old[100:],
    ],
    ids=["emptied", "zeroed", "cut short", "one byte"],
)
def test_damaged_code_is_never_loaded(files, damage):
    files.save("key", CODE)
    assert (files.load("key"), files.load("another")) == (CODE, None)
    (path,) = cache.cache_folder().iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert files.load("key") is None


def test_a_folder_that_cannot_be_made_gives_way_to_one_on_the_node(files):
    cache.cache_folder().touch()
    files.save("key", CODE)
    assert files.load("key") == CODE


def test_a_full_quota_gives_way_to_the_node_and_leaves_no_draft(files, monkeypatch):
    write = Path.write_bytes

    def within_quota(path, contents):
        if path.parent == cache.cache_folder():
            write(path, contents[:10])
            write(Path("/dev/full"), contents)
        write(path, contents)

    monkeypatch.setattr(Path, "write_bytes", within_quota)
    files.save("key", CODE)
    assert (files.load("key"), list(cache.cache_folder().iterdir())) == (CODE, [])


def test_a_folder_on_the_node_that_others_can_write_is_not_trusted(files, tmp_path):
    cache.cache_folder().touch()
    files.save("key", CODE)
    (tmp_path / f"mpinmf-{os.getuid()}-kernels").chmod(0o777)
    assert files.load("key") is None


def test_where_nothing_can_be_saved_those_that_waited_compile_together(files, monkeypatch):
    from filelock import FileLock

    waiting, together = threading.Semaphore(0), threading.Barrier(3, timeout=30)
    acquire = FileLock.acquire

    def announcing(lock, timeout):
        if timeout:
            waiting.release()
        return acquire(lock, timeout)

    def compile_too():
        with files.compiling("key"):
            together.wait()

    monkeypatch.setattr(FileLock, "acquire", announcing)
    with files.compiling("key"):
        for _ in range(2):
            threading.Thread(target=compile_too).start()
            assert waiting.acquire(timeout=30)
    together.wait()


def test_this_numba_is_within_the_bound_and_has_the_private_attributes():
    from numba.core.compiler import CompileResult
    from numba.np.ufunc import parallel

    root = Path(__file__).parents[1]
    required = map(
        Requirement, tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
    )
    (bounds,) = (each.specifier for each in required if each.name == "numba")
    (upper,) = (bound for bound in bounds if bound.operator == "<")
    assert numba.__version__ in bounds
    assert f"- numba{upper}\n" in (root / "environment.yml").read_text()
    for owner, names in [
        (numba.njit(lambda: 0), "_cache _compile_for_args compile targetctx"),
        (CompileResult, "_rebuild _reduce"),
        (parallel, "_is_initialized NUM_THREADS snt_check gen_snt_check"),
    ]:
        assert set(names.split()) <= set(dir(owner))


def test_numba_disable_jit_is_refused_by_name(tmp_path):
    line = sys.executable, "-m", "mpinmf", "fit", "mesh:5x5", "-k", "2", "-o", tmp_path / "r.h5"
    done = attempt(*line, NUMBA_DISABLE_JIT=1)
    assert (done.returncode, done.stderr.count("\n"), "NUMBA_DISABLE_JIT" in done.stderr) == (2, 1, True)
