"""Fits whose weights, start or fixed components are in another order or orientation than the data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import mpinmf
from mpinmf import InputError, factorize, transform
from mpinmf.cli.main import main

RANDOM = np.random.default_rng(0)
KNOWN = pd.DataFrame(RANDOM.random((2, 8)), ["sigA", "-OH"], [f"ch{j}" for j in range(8)])
TABLE = pd.DataFrame(100 * RANDOM.random((8, 2)), [f"t{i}" for i in range(8)], KNOWN.index) @ KNOWN
NOISY = TABLE + RANDOM.random(TABLE.shape)
WEIGHTS = TABLE * 0 + (RANDOM.random(TABLE.shape) > 0.2)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_weights_mask_the_same_cells_however_they_lie():
    spoilt = NOISY.where(WEIGHTS > 0, 1e6)
    expected = factorize(spoilt.to_numpy(), 2, weights=WEIGHTS.to_numpy(), max_iter=5).W
    for weights in (WEIGHTS.iloc[::-1], WEIGHTS.T.iloc[::-1]):
        np.testing.assert_allclose(factorize(spoilt, 2, weights=weights, max_iter=5).W, expected, atol=1e-9)
    spoilt.T.to_csv("data.csv")
    np.savetxt("weights.csv", WEIGHTS.T, delimiter=",")
    for restarts in (1, 2):
        expected = factorize(spoilt, 2, weights=WEIGHTS, max_iter=5, restarts=restarts).W
        found = factorize(
            "data.csv", 2, transpose=True, weights="weights.csv", max_iter=5, restarts=restarts
        ).W
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_start_from_a_result_is_matched_by_name():
    first = factorize(NOISY, 2, max_iter=3)
    expected = factorize(NOISY, 2, init=first, max_iter=1)
    found = factorize(NOISY.iloc[::-1, ::-1], 2, init=first, max_iter=1)
    np.testing.assert_allclose(found.W[::-1] @ found.H[:, ::-1], expected.W @ expected.H)
    with pytest.raises(InputError, match=r"--init: H: it lacks 1 \(new\)"):
        factorize(NOISY.rename(columns={"ch0": "new"}), 2, init=first)


@pytest.mark.parametrize("known", [KNOWN, KNOWN.T.iloc[::-1]], ids=["rows", "columns"])
@pytest.mark.parametrize("more", ["", "--restarts 2"])
def test_fixed_components_keep_their_names_from_file_to_file(known, more):
    TABLE.T.to_csv("catalogue.tsv", sep="\t")
    known.to_csv("known.csv")
    assert main(f"fit catalogue.tsv --transpose -k 2 --fixed-h known.csv -o r.h5 --quiet {more}".split()) == 0
    result = mpinmf.load("r.h5")
    assert result.relative_error < 1e-3
    pd.testing.assert_frame_equal(mpinmf.to_frame(result, "H"), KNOWN, check_names=False)
    mpinmf.export_result(result, "H.csv", factor="H")
    for later in (transform(result, TABLE.T), *(factorize(TABLE, 2, fixed_h=H) for H in ("r.h5", "H.csv"))):
        assert later.component_names == ["sigA", "-OH"]


@pytest.mark.parametrize("names", [None, ["-OH", "=1+1", "'-x", "+", "@é", "'plain", "-5", "a,b"]])
@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_exported_tables_read_back(names, suffix):
    result = factorize(NOISY.to_numpy(), 2, max_iter=2, row_names=names, column_names=names)
    mpinmf.export_result(result, f"out.{suffix}")
    W, H, weights = (mpinmf.read(f"out-{name}.{suffix}") for name in ("W", "H", "weights"))
    for found, expected in ((W, result.W), (H, result.H), (weights, result.weights[:, None])):
        np.testing.assert_allclose(found.matrix, expected, rtol=1e-12, strict=True)
    assert names is None or W.row_names == H.column_names == names
    again = factorize(NOISY.to_numpy(), 2, fixed_h=Path(f"out-H.{suffix}"), column_names=names)
    np.testing.assert_allclose(again.H, result.H)


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_proportions_do_not_count_gaps_as_zeros(form):
    A = form(np.array([[1, np.nan, np.nan, 1], [1, 1, 1, 1], [2, 2, 2, 2]]))
    result = factorize(A, 1, missing="nan", prepare="proportions")
    for W in (result.W, transform(result, A).W):
        np.testing.assert_allclose(W @ result.H, 0.25, rtol=1e-3)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (np.full((4, 3), np.nan), {"missing": "nan"}),
        (csr_array(np.full((4, 3), np.nan)), {"missing": "nan", "loss": "kl"}),
        (csr_array((4, 3)), {"missing": "unstored"}),
        (np.ones((4, 3)), {"weights": np.zeros((4, 3))}),
    ],
)
def test_a_matrix_with_no_observed_entry_is_refused(data, options):
    with pytest.raises(InputError, match="nothing to fit"):
        factorize(data, 2, **options)
