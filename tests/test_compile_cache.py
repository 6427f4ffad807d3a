import multiprocessing
import os
import subprocess
import sys

import numpy as np
import pytest

import mpinmf

PROGRAM = """
import numpy as np
from mpinmf.kernels.transpose import _to_places
offsets = np.empty(3, np.int64)
_to_places(np.array([[2, 3]]), offsets)
print(offsets[-1], len(_to_places.stats.cache_misses))
"""


def compilations(folder, processes=1):
    """Run a kernel in several processes at once, and count those that compiled it."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    command = [sys.executable, "-c", PROGRAM]
    runs = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(processes)]
    outputs = [run.communicate(timeout=200)[0].split() for run in runs]
    assert [float(value) for value, _ in outputs] == [5] * processes
    return sum(int(misses) for _, misses in outputs)


def test_one_of_several_processes_compiles_and_a_damaged_file_is_replaced(tmp_path):
    assert compilations(tmp_path, processes=3) == 1
    (cached,) = tmp_path.rglob("*.bin")
    cached.write_bytes(cached.read_bytes()[:100])
    assert compilations(tmp_path) == 1
    assert compilations(tmp_path) == 0


def test_a_cache_that_cannot_be_written_gives_way_to_one_on_the_node(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (tmp_path / "file").touch()
    assert compilations(tmp_path / "file" / "folder", processes=3) == 1


def error_of_a_threaded_fit():
    return mpinmf.factorize("lowrank:900x300", 20, max_iter=3).relative_error


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit_after_its_parent():
    expected = error_of_a_threaded_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.isclose(pool.apply_async(error_of_a_threaded_fit).get(timeout=120), expected)
