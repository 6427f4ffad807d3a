"""--batch-key, and the recipe for single cells."""

import numpy as np
import pandas as pd
import pytest
from fields import cells
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score

from mpinmf import NMF, InputError, factorize, load, top_features, transform

RECIPE, STEPS = "variable-columns,unit-columns", "per-10k,unit-columns"
COUNTS, BATCH = np.random.default_rng(0).poisson(2, (30, 8)) + np.eye(30, 8), np.array(list("abc") * 10)


def test_the_recipe_finds_the_activity_programme_and_every_marker_set():
    A, _, _, activity, markers = cells()
    result = factorize(A, 7, prepare=RECIPE)
    assert np.corrcoef(result.W.T / result.W.sum(axis=1), activity)[-1, :-1].max() > 0.9
    tops = top_features(result, 15).groupby("component").feature
    assert all(max(np.isin(top, own).mean() for _, top in tops) > 0.9 for own in markers)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_the_variable_columns_are_those_of_the_pearson_residuals(form):
    A = cells(150, 2300)[0].toarray()
    expected = np.outer(A.sum(axis=1), A.sum(axis=0) + 1e-300) / A.sum()
    variation = np.minimum((A - expected) ** 2 / expected, len(A)).sum(axis=0) * ((A > 0).sum(axis=0) > 1.5)
    result = factorize(form(A), 2, prepare="variable-columns", max_iter=2)
    kept = result.parts["0-variable-columns"] > 0
    assert kept.sum() == 2000
    assert variation[kept].min() >= variation[~kept].max()
    assert not result.H[:, ~kept].any()
    assert result.nnz in (None, np.count_nonzero(A[:, kept]))


def test_clusters_follow_the_cell_type_and_not_the_batch():
    A, kind, batch, *_ = cells(batches=3)
    result = factorize(A, 6, prepare=RECIPE, batch_key=batch)
    assert result.nnz <= A.nnz
    assert adjusted_rand_score(kind, result.labels) > 0.85
    assert adjusted_rand_score(batch, result.labels) < 0.05
    assert adjusted_rand_score(batch, factorize(A, 6, prepare=RECIPE).labels) > 0.2


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_the_batches_are_levelled_before_the_columns_norms(form):
    table = pd.DataFrame(1e4 * COUNTS / COUNTS.sum(axis=1, keepdims=True))
    levelled = (table * table.mean() / table.groupby(BATCH).transform("mean")).to_numpy()
    expected = factorize(levelled, 2, prepare="unit-columns", init="random", max_iter=5)
    result = factorize(form(COUNTS), 2, prepare=STEPS, batch_key=BATCH, init="random", max_iter=5)
    np.testing.assert_allclose(result.W @ result.H, expected.W @ expected.H, atol=1e-9)


def test_new_rows_get_their_batchs_scales_and_a_new_batch_its_own(tmp_path):
    table = pd.DataFrame(COUNTS, columns=list("stuvwxyz")).assign(run=np.arange(30) % 3)
    factorize(table, 2, batch_key="run", tol=1e-12).save(tmp_path / "fit.h5")
    result = load(tmp_path / "fit.h5")
    np.testing.assert_allclose(transform(result, table[4:5]).W, result.W[4:5], atol=1e-4)
    again = transform(result, COUNTS[::3] * np.arange(1, 9), batch_key=["new"] * 10)
    np.testing.assert_allclose(again.W, result.W[::3], atol=1e-4)


def test_the_estimator_takes_batches():
    model = NMF(2, batch_key=BATCH, random_state=0, tol=1e-9, max_iter=2000)
    W = model.fit_transform(COUNTS)
    np.testing.assert_allclose(W, factorize(COUNTS, 2, batch_key=BATCH, tol=1e-10).W, atol=1e-3)
    np.testing.assert_allclose(model.transform(COUNTS[:2], batch_key=BATCH[:2]), W[:2])


def test_gaps_do_not_lower_a_batchs_mean():
    A = np.ones((6, 3))
    A[0, 0] = np.nan
    assert (factorize(A, 1, missing="nan", batch_key=[0, 0, 0, 1, 1, 1]).parts["batch-scales"] == 1).all()


def test_a_key_that_names_each_row_is_refused():
    with pytest.raises(InputError, match="30 batches of 30 rows"):
        factorize(COUNTS, 2, batch_key=np.arange(30))
