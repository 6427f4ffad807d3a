"""Saving and resuming in one process."""

import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from references import kkt_residual
from resuming import DENSE, RUNS, SPARSE, after_a_signal, assert_same_run, run_named

from mpinmf import factorize
from mpinmf.checkpoint import records
from mpinmf.cli.main import main
from mpinmf.io.store.output import draft_of

SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


@pytest.mark.parametrize("name", RUNS)
def test_a_run_that_is_halted_after_every_iteration_ends_as_if_it_never_was(name, path):
    data, options = run_named(name)
    expected, before = factorize(data, **options), None
    for _ in range(100):
        factorize(data, checkpoint=path, time_limit=0, **options)
        with h5py.File(path) as file:
            histories = [f"leaves/{leaf}/stopping/history" for leaf in file.get("leaves", ())]
            now = file.attrs["iteration"], [len(file[history]) for history in histories]
        if now == before:
            break
        before = now
    result = factorize(data, checkpoint=path, **options)
    assert_same_run(result, expected)
    # With no time at all, a resumed run does not get from one stage to the next.
    assert 0 < result.resumed_from <= result.n_iter
    assert factorize(data, checkpoint=path, **options).resumed_from == result.n_iter


@pytest.mark.parametrize("name", ["hals", "leaves", "refinement", "hand-over"])
def test_a_run_that_is_signalled_again_and_again_ends_as_if_it_never_was(name, path, monkeypatch):
    monkeypatch.setattr(records, "BLOCK_ENTRIES", 100 if name == "hals" else 5000)
    data, options = run_named(name)
    expected = factorize(data, **options)
    assert ("filled in" in "".join(expected.notes)) == (name == "hand-over")
    for _ in range(expected.n_iter + 1):
        after_a_signal(data, checkpoint=path, **options)
    result = factorize(data, checkpoint=path, **options)
    assert_same_run(result, expected)
    assert result.resumed_from > 0


def fit(path, data=DENSE, **options):
    return factorize(data, **{"k": 3, "max_iter": 4, "checkpoint": path} | options)


def changed(A):
    A = A.copy()
    A[5, 7] += 1e-7
    return A


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({}, {"k": 2}, "its -k is 3, not 2"),
        ({}, {"seed": 5}, "--seed"),
        ({}, {"dtype": "float32"}, "--dtype"),
        ({}, {"data": SPARSE}, "dense and 37 x 19"),
        ({}, {"data": changed(DENSE)}, "the input differs"),
        ({}, {"data": DENSE[::-1]}, "the input differs"),
        ({}, {"fixed_h": DENSE[:1]}, "--fixed-h"),
        ({"weights": 1 + DENSE}, {"weights": 2 + DENSE}, "--weights"),
        ({"init": (DENSE[:, :3], DENSE[:3])}, {"init": (DENSE[:, :3], DENSE[1:4])}, "--init"),
    ],
)
def test_a_checkpoint_of_another_run_is_refused_and_kept(path, first, second, words):
    fit(path, **first)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"another run: .*{words}"):
        fit(path, **second)
    assert fit(path, threads=1, time_limit=1e6, checkpoint_every=1, **first).resumed_from == 4
    assert path.read_bytes() == before


@pytest.mark.parametrize("write", [Path.touch, lambda path: fit(None).save(path)], ids=["empty", "result"])
def test_another_kind_of_file_is_never_overwritten(path, write):
    result = fit(path, callback=lambda progress: write(path) if progress.iteration == 1 else None)
    before = path.read_bytes()
    assert "a checkpoint was not saved" in result.notes[0]
    with pytest.raises(ValueError, match="not an mpinmf checkpoint"):
        fit(path)
    assert path.read_bytes() == before


def test_a_bad_place_is_found_before_the_input_is_read(path, capsys):
    with pytest.raises(ValueError, match="there is no folder"):
        fit(path / "inside", "absent.mtx")
    with pytest.raises(ValueError, match="the name of a file"):
        fit(True)
    assert main(["fit", "absent.mtx", "-k", "2", "--checkpoint", str(path), "-o", str(path)]) == 2
    assert "different files" in capsys.readouterr().err


def test_a_full_disk_loses_neither_the_run_nor_the_earlier_checkpoint(path, capsys):
    fit(path, callback=lambda _: True)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        result = fit(path, checkpoint_every=0)
        with pytest.raises(ValueError, match="the checkpoint was not saved"):
            after_a_signal(DENSE, k=3, max_iter=4, checkpoint=path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    np.testing.assert_allclose(result.W, fit(None).W)
    assert capsys.readouterr().err.count("The run goes on") == 1
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_the_drafts_of_killed_writers_are_removed(path, monkeypatch):
    def leave_a_draft(target):
        with draft_of(target):
            (draft,) = set(path.parent.glob(".*")) - left
        draft.touch()
        target.unlink()
        left.add(draft)

    left, output = set(), path.with_name("result.h5")
    leave_a_draft(path)
    # No process has a number beyond the kernel's limit.
    monkeypatch.setattr(os, "getpid", lambda: 2**30)
    leave_a_draft(output)
    monkeypatch.undo()
    fit(path).save(output)
    assert set(path.parent.iterdir()) == {path, output}


def test_signals_are_handled_only_during_the_call_and_in_the_main_thread(path):
    before = list(map(signal.getsignal, SIGNALS))
    with pytest.raises(KeyboardInterrupt, match="saved iteration 1"):
        fit(path, callback=lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(SystemExit) as stop:
        fit(path, callback=lambda _: signal.raise_signal(signal.SIGTERM))
    assert (stop.value.code, list(map(signal.getsignal, SIGNALS))) == (75, before)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(fit, path).result(timeout=120).resumed_from == 2


def test_the_layout_is_the_one_that_later_releases_must_read(path):
    fit(path, np.arange(6.0).reshape(2, 3), k=1, time_limit=0)
    with h5py.File(path) as file:
        assert (file.attrs["format"], file.attrs["format_version"]) == ("mpinmf checkpoint", 1)
        left, right = (np.cos(np.arange(1, n + 1) * np.sqrt(f)) for n, f in ((2, 2), (3, 11)))
        assert file["identity/matrix"][0] == pytest.approx(left @ np.arange(6).reshape(2, 3) @ right)
        assert len(file["loop/stopping/history"]) == 1
        assert file["loop/factors/right/best/0/values"].shape == (3, 1)


@pytest.mark.parametrize("name", ["hals", "admm", "kl", "symmetric", "tri", "leaves"])
def test_a_finished_run_goes_on_under_a_higher_max_iter(path, name):
    data, options = run_named(name)
    first = factorize(data, checkpoint=path, **options | {"max_iter": 2, "tol": 0})
    second = factorize(data, checkpoint=path, **options | {"max_iter": 9, "tol": 0})
    assert (second.resumed_from, second.n_iter) == (2, 9)
    np.testing.assert_allclose(second.history["objective"][:1], first.history["objective"][:1])
    assert second.history["objective"][-1] <= first.history["objective"][-1] + 1e-12


def test_a_converged_run_goes_on_only_under_a_lower_tol(path):
    first = fit(path, SPARSE, max_iter=400, tol=1e-2, init="random")
    assert fit(path, SPARSE, max_iter=500, tol=1e-2, init="random").n_iter == first.n_iter
    closer = fit(path, SPARSE, max_iter=500, tol=1e-9, init="random")
    assert (closer.resumed_from, closer.converged) == (first.n_iter, True)
    assert closer.relative_error < first.relative_error
    assert kkt_residual(SPARSE, closer.W, closer.H) < 1e-3


def test_restarts_are_stopped_and_resumed_start_by_start(path):
    options, stops = {"k": 3, "max_iter": 3, "restarts": 3}, 0
    while (result := after_a_signal(DENSE, checkpoint=path, **options)) is None:
        stops += 1
    expected = factorize(DENSE, **options)
    assert stops == result.resumed_from == 9
    assert_same_run(result, expected)
    np.testing.assert_allclose(result.stability, expected.stability)
