"""Runs that are killed at random moments, and what a checkpoint costs at the default interval."""

import multiprocessing
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import mpinmf
from benchmarks.common import Inputs, fit, header, row, seconds_per_iteration, timed
from mpinmf.io.store.hdf5 import opened
from mpinmf.options import Options

_KILLS = 25
# They save at every iteration, so most kills come in the middle of a save.
_KILLED: dict[str, dict[str, Any]] = {
    "lowrank:300x200": {"k": 8, "method": "global", "max_iter": 100, "tol": 0},
    "mesh:30x30": {"k": 64, "method": "multifrontal", "height": 2, "max_iter": 8, "refine": 40},
}
_COSTED = {"powerlaw:100000x20000": (64, "global"), "mesh:200x200": (256, "multifrontal")}


def run(inputs: Inputs, cap: float) -> None:
    header("matrix", "kills", "during a save", "lost progress", "drafts left", "largest difference")
    for name, A in inputs.each(_KILLED):
        with tempfile.TemporaryDirectory() as folder:
            row(name, *_kill_often(A, Path(folder, "run.checkpoint"), _KILLED[name]))
    header("matrix", "k", "ms per iteration", "file, MB", "seconds per save", "share of the interval")
    for name, A in inputs.each(_COSTED):
        k, method = _COSTED[name]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "run.checkpoint")
            options: dict[str, Any] = {"method": method, "init": "random", "checkpoint": path}
            # The time includes recognising the input, and for leaves the save that ends them.
            result = mpinmf.factorize(
                A, k, callback=lambda now: now.stage != "leaves" and now.iteration == 5, **options
            )
            seconds = result.timings["checkpoint"].maximum
            share = f"{seconds / Options(k=k).checkpoint_every:.2%}"
            row(name, k, 1e3 * seconds_per_iteration(result), path.stat().st_size / 1e6, seconds, share)


def _kill_often(A: Any, path: Path, options: dict[str, Any]) -> tuple[int, int, int, int, float]:
    """Each run is forked from this process, so that its time goes to solving and not to starting."""
    expected, _ = fit(A, threads=1, **options)
    options = options | {"checkpoint": path, "checkpoint_every": 0, "threads": 1}
    seconds = timed(mpinmf.factorize, A, **options)[1]
    path.unlink()
    rng, kills, during, lost, reached, worst = np.random.default_rng(0), 0, 0, 0, 0, 0.0
    while kills < _KILLS:
        child = multiprocessing.get_context("fork").Process(
            target=mpinmf.factorize, args=(A,), kwargs=options
        )
        child.start()
        time.sleep(rng.uniform(0, seconds / 4))
        child.kill()
        child.join(60)
        if child.exitcode is None or child.exitcode > 0:
            raise RuntimeError("a resumed run failed")
        kills, during = kills + (child.exitcode < 0), during + any(path.parent.glob(".*"))
        before, reached = reached, _saved_iteration(path)
        lost += reached < before
        if reached == expected.n_iter or kills == _KILLS:
            result = mpinmf.factorize(A, **options)
            gaps = abs(result.W - expected.W).max(), abs(result.H - expected.H).max()
            worst, reached = max(worst, *map(float, gaps)), 0
            path.unlink()
    return kills, during, lost, len(list(path.parent.iterdir())), float(worst)


def _saved_iteration(path: Path) -> int:
    if not path.exists():
        return 0
    with opened(path, "checkpoint") as file:
        return int(file.attrs["iteration"])
