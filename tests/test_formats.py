"""Files that earlier releases wrote still open and resume. tests/formats has a folder for each version."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from formats.record import loss_of, matrix_in, plain
from variants import approximation

from mpinmf import factorize, load, select_k, transform

FORMATS = Path(__file__).parent / "formats"


def each_file(suffix):
    paths = sorted(FORMATS.glob(f"*/*{suffix}"))
    return pytest.mark.parametrize("path", paths, ids=[f"{path.parent.name}-{path.stem}" for path in paths])


def assert_holds(found, expected, where):
    """A later release may add fields, but must lose none."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(found[name], value, f"{where}/{name}")
    else:
        assert found == expected, where


@each_file(".h5")
def test_a_result_opens_whole(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    result = load(path)
    assert_holds(plain(result), expected["result"], path.name)
    if "transformed" in expected:
        rows = matrix_in(path.with_name(expected["input"]))[:5]
        found, before = transform(result, rows).W, np.array(expected["transformed"])
        # The prior on rows with gaps is free to improve.
        assert np.linalg.norm(found - before) <= (0.2 if "gaps" in path.stem else 1e-5) * np.linalg.norm(
            before
        )


@each_file(".checkpoint")
@pytest.mark.parametrize("defaults", ["left out", "spelt out"])
def test_a_checkpoint_resumes(path, defaults, tmp_path):
    run = json.loads(path.with_name("checkpoints.json").read_text())[path.stem]
    A = matrix_in(path.with_name(run["input"]))
    with h5py.File(path) as file:
        iteration, recorded = file.attrs["iteration"], json.loads(file["identity/options"][()])
        rows = file.get("loop/stopping/history")
        saved = None if rows is None else rows.fields(["seconds", "relative_error"])[()].tolist()
    # The command that wrote the checkpoint must go on from it, even once a default has changed.
    options = run["options"] if defaults == "left out" else recorded
    result = factorize(A, checkpoint=shutil.copy(path, tmp_path), **options)

    assert result.resumed_from == iteration > 0
    assert result.n_iter > iteration
    if saved is not None:
        assert (
            result.history[iteration - len(saved) : iteration][["seconds", "relative_error"]].tolist()
            == saved
        )
    if "gaps" not in path.stem:
        assert loss_of(result) <= run["loss"] * (1 + 1e-6)
        # Kernels and starts may change, so a fresh run can end in another minimum.
        assert loss_of(result) < 1.01 * loss_of(factorize(A, **options))
    if path.stem != "kernel":
        dense = A if isinstance(A, np.ndarray) else A.toarray()
        rest = np.nan_to_num(dense - approximation(result))
        assert result.relative_error == pytest.approx(
            np.linalg.norm(rest) / np.linalg.norm(np.nan_to_num(dense)), rel=1e-5
        )


@each_file(".resume")
def test_a_search_for_k_resumes(path, tmp_path):
    run = json.loads(path.with_name("checkpoints.json").read_text())[path.stem]
    A, copy = matrix_in(path.with_name(run["input"])), shutil.copy(path, tmp_path)
    with pytest.raises(ValueError, match="another search"):
        select_k(A + 1, [1, 2, 3], checkpoint=copy)
    assert_holds(
        dict(enumerate(select_k(A, [1, 2, 3], checkpoint=copy).table)), dict(enumerate(run["table"])), ""
    )
