"""The scripts that reproduce the two papers, on tiny data. No test judges a measured time."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from test_reading_containers import requested  # noqa: F401 - a fixture

import mpinmf
from mpinmf.options import SOLVERS

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
import paper_multifrontal
import paper_survey


def words(folder, options):
    return [str(folder), str(folder / "out"), "--repeats", "1", *options.split()]


def plots(folder):
    return {path.stem for path in folder.glob("out/*.png") if path.read_bytes().startswith(b"\x89PNG")}


def test_multifrontal_compares_each_reached_height_with_the_baseline(tmp_path, requested):  # noqa: F811
    A = mpinmf.read("mesh:10x10").matrix
    scipy.io.mmwrite(tmp_path / "rosen2.mtx", -A)
    paper_multifrontal.main(words(tmp_path, "-k 4 --max-height 3"))
    assert not requested
    table = pd.read_csv(tmp_path / "out/multifrontal.csv", index_col=["algorithm", "height"])
    # Four components allow four leaves, and so no third level.
    assert list(table.loc["paper"].leaves) == list(table.loc["default"].leaves) == [2, 4]
    textbook = {"max_iter": 20, "tol": 0, "accelerate": False, "init": "random"}
    whole = mpinmf.factorize(A, 4, method="global", **textbook)
    paper = mpinmf.factorize(A, 4, height=2, ordering="column", allocation="equal", refine=0, **textbook)
    found = table.loc["paper", 2]
    assert found.error_ratio == pytest.approx((paper.relative_error / whole.relative_error) ** 2)
    assert found.explained_ratio == pytest.approx(paper.explained / whole.explained)
    assert found.speedup == pytest.approx(table.cpu_seconds["global", 0] / found.cpu_seconds)
    assert plots(tmp_path) == {"multifrontal-speedup", "multifrontal-accuracy"}


def test_multifrontal_downloads_only_what_is_absent(tmp_path, requested, capsys):  # noqa: F811
    scipy.io.mmwrite(tmp_path / "SiNa.mtx", mpinmf.read("mesh:4x4").matrix)
    paper_multifrontal.main(words(tmp_path, "-k 2 --download --also G/whole"))
    absent = [name for name in paper_multifrontal.MATRICES if name != "PARSEC/SiNa"]
    assert requested == [f"/mat/{name}.mat" for name in (*absent, "G/whole")]
    assert capsys.readouterr().err.count("no such matrix") == 9
    assert set(pd.read_csv(tmp_path / "out/multifrontal.csv").matrix) == {"SiNa", "whole"}


def test_survey_follows_nine_solvers_from_one_start(tmp_path):
    labels = np.arange(30) % 3
    X = np.eye(3).repeat(4, axis=1)[labels] + 0.05 * np.random.default_rng(0).random((30, 12))
    scipy.io.savemat(tmp_path / "Jaffe.mat", {"fea": X, "gnd": labels[:, None]})
    paper_survey.main(words(tmp_path, "--iterations 15"))
    curves = pd.read_csv(tmp_path / "out/survey-curves.csv")
    objective = curves.pivot(index="iteration", columns="solver", values="objective")
    assert objective.shape == (15, 9)
    # Two exact solvers take the same path only if they share a start.
    np.testing.assert_allclose(objective["anls"], objective["active-set"], rtol=1e-6)
    scores = pd.read_csv(tmp_path / "out/survey-scores.csv", index_col="solver")
    assert list(scores.index) == ["k-means", *SOLVERS]
    np.testing.assert_allclose(scores.squared_error[objective.columns], objective.min(), rtol=1e-6)
    np.testing.assert_allclose(scores.loc[["k-means", "hals"], ["accuracy", "nmi", "purity"]], 1)
    assert plots(tmp_path) == {"survey-jaffe"}


@pytest.mark.parametrize("script", [paper_multifrontal, paper_survey])
def test_a_folder_without_data_is_refused(tmp_path, script, capsys):
    with pytest.raises(SystemExit, match="2"):
        script.main(words(tmp_path, ""))
    assert "could be measured" in capsys.readouterr().err
