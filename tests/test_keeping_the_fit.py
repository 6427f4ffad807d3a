"""A finished fit is never lost: to another job, to the disk, or to a log."""

import errno
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest

import mpinmf
from mpinmf.cli.destination import Destination
from mpinmf.cli.main import main
from mpinmf.cli.progress import Lines
from mpinmf.io.store.output import check_room, draft_of

FIT = "fit lowrank:30x20 -k 3 --max-iter 5"


@pytest.fixture(autouse=True)
def _in_empty_folders(tmp_path, monkeypatch):
    for name in ("work", "home", "temporary"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("has_links", [True, False])
def test_jobs_that_end_together_each_get_a_file(monkeypatch, has_links):
    if not has_links:
        monkeypatch.setattr(os, "link", failing(errno.EPERM))
    together = Barrier(6)

    def job(number):
        def write(path, force):
            with draft_of(path, force=force) as stream:
                stream.write(b"%d" % number)
                if path.name == "r.h5":
                    together.wait(60)

        return Destination(Namespace(output=None, force=False), "r.h5").write(write)["output"]

    with ThreadPoolExecutor(6) as pool:
        names = list(pool.map(job, range(6)))
    assert [Path(name).read_text() for name in names] == list("012345")
    assert len(list(Path().iterdir())) == 6


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("r.h5", lambda result: result.save("r.h5")),
        ("r.npz", lambda result: mpinmf.export_result(result, "r.npz")),
    ],
)
def test_a_file_that_appears_while_another_is_written_is_kept(monkeypatch, name, write):
    result = mpinmf.factorize("lowrank:30x20", 2, max_iter=2)
    monkeypatch.setattr(os, "fsync", lambda _: Path(name).write_text("another job's"))
    with pytest.raises(mpinmf.InputError, match="exists"):
        write(result)
    assert [path.read_text() for path in Path().iterdir()] == ["another job's"]


@pytest.mark.parametrize(
    ("command", "name"), [(FIT, "r.h5"), ("select-k lowrank:30x20 -k 2 --max-iter 3 --checkpoint c", "r.csv")]
)
def test_if_the_folder_is_renamed_the_output_goes_elsewhere(monkeypatch, capsys, command, name):
    Path("out").mkdir()
    monkeypatch.setattr(
        Lines, "__call__", lambda *_: Path("out").exists() and Path("out").rename("moved") and None
    )
    assert main(f"{command} -o out/{name} --json".split()) == 1
    out, err = capsys.readouterr()
    assert Path(json.loads(out)["output"]) == Path.cwd() / name
    assert f"saved as {Path.cwd() / name}" in err
    assert Path(name).stat().st_size


def test_if_the_disk_fills_the_result_goes_home(monkeypatch, capsys, tmp_path):
    def fsync(_):
        if any(Path().glob(".*draft")):
            failing(errno.ENOSPC)()

    monkeypatch.setattr(os, "fsync", fsync)
    assert main(FIT.split()) == 0
    assert "No space left" in capsys.readouterr().err
    assert mpinmf.load(tmp_path / "home/lowrank-30x20-k3.h5").k == 3


def test_a_fault_that_is_not_the_places_is_not_tried_elsewhere():
    def write(path, force):
        raise mpinmf.InputError("it needs matplotlib.")

    with pytest.raises(mpinmf.InputError, match=r"matplotlib\.$"):
        Destination(Namespace(output=None, force=False), "r.html").write(write)


def test_room_is_checked_against_the_disk_the_quota_and_the_limit(monkeypatch):
    check_room(Path("r.h5"), 10**6)
    with pytest.raises(mpinmf.InputError, match="No space left"):
        check_room(Path("r.h5"), 10**18)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, limits[1]))
    try:
        with pytest.raises(mpinmf.InputError, match="ulimit -f"):
            check_room(Path("r.h5"), 10**6)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    monkeypatch.setattr(os, "posix_fallocate", failing(errno.EDQUOT))
    with pytest.raises(mpinmf.InputError, match=r"no room for the 1\.00 MB.*quota"):
        check_room(Path("r.h5"), 10**6)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    "command",
    ["fit lowrank:5000x20 -k 8", "fit lowrank:5000x20 -k 8 --restarts 2", "transform r.h5 lowrank:9000x20"],
)
def test_without_room_no_iteration_is_run(monkeypatch, capsys, command):
    mpinmf.factorize("lowrank:30x20", 3, max_iter=1).save("r.h5")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: Namespace(total=10**9, free=200_000))
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "no room" in line


def test_scoring_that_cannot_work_is_refused_before_the_fit(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.cluster", None)
    with pytest.raises(mpinmf.InputError, match="scikit-learn"):
        mpinmf.factorize("lowrank:4x3", 2, labels=[0, 0, 1, 1], clustering="kmeans", callback=pytest.fail)


def test_scoring_that_fails_all_the_same_leaves_the_fit(monkeypatch):
    monkeypatch.setattr("mpinmf.analysis.scores.agreement", failing(errno.ENOMEM))
    result = mpinmf.factorize("lowrank:4x3", 2, labels=[0, 0, 1, 1])
    assert result.W.any()
    assert "could not be scored" in result.notes[-1]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_logs_that_cannot_be_written_do_not_end_the_run():
    reading, writing = os.pipe()
    os.close(reading)
    with Path("/dev/full").open("w") as full:
        words = [sys.executable, "-m", "mpinmf", *FIT.split(), "-o", "r.h5"]
        status = subprocess.run(words, stdout=writing, stderr=full, timeout=300, check=False).returncode
    os.close(writing)
    assert (status, mpinmf.load("r.h5").k) == (0, 3)


def test_a_closed_log_does_not_either(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert main(FIT.split()) == 0


def test_resamples_that_do_not_fit_in_memory_leave_the_fit(monkeypatch):
    def refuse(*_):
        raise mpinmf.InputError("a dense copy is too large.")

    monkeypatch.setattr("mpinmf.arrays.require_memory", refuse)
    data = mpinmf.read("mesh:6x6").matrix * 0.3
    result = mpinmf.factorize(data, 3, bootstrap=5)
    np.testing.assert_array_equal(result.W, mpinmf.factorize(data, 3).W)
    assert "no intervals" in result.notes[-1]
    assert "W_lower" not in result.parts


def test_a_search_outlives_the_folder_of_its_checkpoint(tmp_path, capsys):
    (folder := tmp_path / "scratch").mkdir()
    selection = mpinmf.select_k(
        "lowrank:20x8,rank=2",
        [2, 3],
        max_iter=2,
        checkpoint=folder / "search.h5",
        callback=lambda _: folder.exists() and folder.rename(tmp_path / "moved"),
    )
    assert list(selection.held_out) == [2, 3]
    assert "a checkpoint was not saved" in capsys.readouterr().err


def test_huge_values_are_not_resampled_as_counts():
    result = mpinmf.factorize(mpinmf.read("mesh:6x6").matrix * 1e20, 3, bootstrap=2, max_iter=5)
    assert "residuals with random signs" in result.notes[-1]
