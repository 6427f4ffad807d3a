"""Names, labels and preparations, from the input through a result file to new rows."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest
from references import planted
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer

import mpinmf
from mpinmf import factorize, load, transform
from mpinmf.cli.main import main

COUNTS = np.random.default_rng(0).poisson(2 * planted(40, 12, 3)[0])
TABLE = pd.DataFrame(COUNTS, [f"cell {i}" for i in range(40)], [f"gene {j}" for j in range(12)])


@pytest.mark.parametrize("form", [csr_array, np.asarray])
def test_a_preparation_is_the_same_as_prepared_input_and_is_applied_again(form, tmp_path):
    tfidf = TfidfTransformer().fit(np.log1p(COUNTS))
    result = factorize(form(COUNTS), 3, prepare="log1p,tfidf")
    expected = factorize(form(tfidf.transform(np.log1p(COUNTS)).toarray()), 3)
    np.testing.assert_allclose(result.H, expected.H, atol=1e-9)
    result.save(tmp_path / "result.h5")
    new = transform(tmp_path / "result.h5", form(COUNTS[:4])).W
    np.testing.assert_allclose(new, transform(expected, tfidf.transform(np.log1p(COUNTS[:4]))).W, atol=1e-8)


def test_transform_matches_columns_by_name():
    result = factorize(TABLE, 3, prepare=["unit-columns"])
    shuffled = transform(result, TABLE.iloc[:5, ::-1].assign(other=1))
    np.testing.assert_allclose(shuffled.W, transform(result, TABLE.iloc[:5]).W)
    assert (shuffled.row_names, shuffled.column_names) == (list(TABLE.index[:5]), list(TABLE.columns))
    assert "matched" in shuffled.notes[0]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_kernel_model_matches_the_columns_of_its_input(kernel, tmp_path):
    factorize(TABLE, 3, model="kernel", kernel=kernel).save(tmp_path / "model.h5")
    ordered, reversed_ = (transform(tmp_path / "model.h5", new).W for new in (TABLE, TABLE.iloc[:, ::-1]))
    np.testing.assert_allclose(reversed_, ordered, atol=1e-9)


def test_fixed_components_and_weights_are_matched_by_name_too():
    known = TABLE.iloc[:2]
    result = factorize(TABLE, 3, fixed_h=known.iloc[:, ::-1])
    np.testing.assert_array_equal(result.H[:2], known)
    weights = TABLE * 0 + np.arange(1.0, 13)
    expected = transform(result, TABLE, weights=weights).W
    for given in (weights, weights.to_numpy()[:, ::-1]):
        np.testing.assert_allclose(
            transform(result, TABLE.iloc[:, ::-1], weights=given).W, expected, atol=1e-9
        )


def test_the_command_line_transposes_and_scores(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    groups = np.arange(40) % 3
    (TABLE + 30 * (groups[:, None] == np.arange(12) % 3)).T.to_csv("genes.csv")
    (tmp_path / "kinds.txt").write_text("".join(f"kind {group}\n" for group in groups))
    fit = [
        "fit",
        "genes.csv",
        "-k",
        "3",
        "--transpose",
        "--labels",
        "kinds.txt",
        "--json",
        "--force",
        "-o",
        "r.h5",
    ]
    for clustering in ("largest", "kmeans"):
        assert main([*fit, "--clustering", clustering]) == 0
        assert json.loads(capsys.readouterr().out)["figures"] == pytest.approx(
            {"accuracy": 1, "nmi": 1, "purity": 1}
        )
    assert load("r.h5").row_names == list(TABLE.index)
    assert main(["transform", "r.h5", "genes.csv", "-o", "new.h5", "--quiet"]) == 0
    np.testing.assert_allclose(load("new.h5").W, load("r.h5").W, atol=0.5)


def test_a_cube_keeps_its_image_shape():
    assert factorize(COUNTS.reshape(5, 8, 12), 2).image_shape == (5, 8)


def test_named_components_are_named_wherever_they_are_shown(tmp_path):
    result = factorize(TABLE, 3, max_iter=3, image_shape=(5, 8))
    result.fixed_names, names = ["<b>$\\x$", "-OH"], ["<b>$\\x$", "-OH", "component_2"]
    assert list(mpinmf.to_frame(result, "W").columns) == list(mpinmf.to_frame(result, "H").index) == names
    assert list(mpinmf.top_features(result, 1)["component"]) == [*names[:2], 2]
    for suffix in ("csv", "npz", "h5ad"):
        mpinmf.export_result(result, tmp_path / f"out.{suffix}")
    assert '"\'-OH"' in (tmp_path / "out-W.csv").read_text()
    assert np.load(tmp_path / "out.npz")["component_names"].tolist() == names
    with h5py.File(tmp_path / "out.h5ad") as file:
        assert file["uns/nmf/component_names"].asstr()[()].tolist() == names
    mpinmf.write_report(result, tmp_path / "page.html")
    assert "<h3>&lt;b&gt;$\\x$" in (tmp_path / "page.html").read_text()


def test_a_series_of_labels_is_scored_by_name():
    result = factorize(TABLE, 3, max_iter=5)
    assert mpinmf.score_labels(result, pd.Series(result.labels, TABLE.index)[::-1])["accuracy"] == 1
