"""The hierarchical prior on data with gaps: its mathematics, and the predictions that it gives."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from loss_references import counts
from references import assert_same_factors
from scipy.optimize import nnls
from scipy.sparse import csr_array
from scipy.special import kl_div
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

from mpinmf import factorize, load, transform
from mpinmf.kernels.csr import as_csr
from mpinmf.kernels.posterior import Quadratic, invert_triangles, update_means

A = counts(61, 53, 3)
DRAWS = np.random.default_rng(0).random(A.shape)
HOLED = np.where(DRAWS < 0.7, A, np.nan)
both_losses = pytest.mark.parametrize("loss", ["frobenius", "kl"])


@pytest.fixture(params=["whole", "compact"])
def covariances(request, monkeypatch):
    if request.param == "compact":
        monkeypatch.setattr("mpinmf.objectives.covariances._MOST_NUMBERS", 0)
    return request.param


def hidden(table, share, seed=0):
    gaps = np.random.default_rng(seed).random(table.shape) < share
    return np.where(gaps, np.nan, table), gaps


def error_beside_column_means(fitted, table, gaps):
    means = np.nanmean(np.where(gaps, np.nan, table), axis=0)
    return np.linalg.norm((fitted - table)[gaps]) / np.linalg.norm((means - table)[gaps])


@settings(max_examples=40)
@given(
    st.integers(1, 60),
    st.integers(0, 999),
    st.booleans(),
    st.sampled_from(["non-negative", "signed", "counts"]),
)
def test_the_kernel_finds_each_rows_minimum(k, seed, has_axes, kind):
    rng = np.random.default_rng(seed)
    entries, other, X = (
        rng.random((3, 120)) * (rng.random((3, 120)) < [[0], [0.1], [1]]),
        *map(rng.random, [(120, k), (3, k)]),
    )
    axes, multiples, diagonal, least = rng.normal(size=(k, k)), *map(rng.random, [(3, k), (3, k), k])
    spreads, lower, held = np.einsum("ic,ca,cb->iab", multiples, axes, axes), np.tril_indices(k), seed % k
    spread = (multiples, axes) if has_axes else (spreads[:, *lower].copy(), axes[:0])
    quadratic, linear = (
        Quadratic(np.ones((k, k)), np.eye(k) / 2, np.full(3, 2.0), diagonal, *spread),
        9 * rng.normal(size=(3, k)),
    )
    least, start = least * X.min(axis=0) * (kind == "counts"), X.copy()
    for _ in range(40 if kind == "counts" else 1):
        update_means(
            as_csr(csr_array(entries)),
            other,
            X,
            linear,
            quadratic,
            least,
            1e-30 * (kind == "counts"),
            held,
            kind == "signed",
        )
    gradient = linear + X.sum(axis=1, keepdims=True) + X + diagonal * X + np.einsum("iab,ib->ia", spreads, X)
    gradient += (-entries / (X @ other.T) if kind == "counts" else entries * (X @ other.T)) @ other
    assert abs(gradient if kind == "signed" else np.minimum(gradient, X - least))[:, held:].max() < 1e-7
    np.testing.assert_array_equal(X[:, :held], start[:, :held])

    matrices = spreads + np.eye(k)
    triangles = matrices[:, *lower].copy()
    np.testing.assert_allclose(invert_triangles(triangles, k), np.linalg.slogdet(matrices)[1])
    np.testing.assert_allclose(triangles, np.linalg.inv(matrices)[:, *lower], atol=1e-10)


def variational_bayes(data, weights, W, H, steps):
    """Lim and Teh's updates, row by row. Yields W H and the free energy."""
    means, count, k = [W.copy(), H.T.copy()], np.count_nonzero(weights), len(H)
    spreads = [np.zeros((len(X), k, k)) for X in means]
    priors = [(X.mean(axis=0), np.diag((X**2).mean(axis=0))) for X in means]
    noise = (weights * (data - W @ H) ** 2).sum() / count
    for _ in range(steps):
        divergence = 0
        for own, (a, w) in enumerate([(data, weights), (data.T, weights.T)]):
            X, Y, precision = means[own], means[1 - own], np.linalg.inv(priors[own][1])
            grams = np.einsum("ij,jab->iab", w, spreads[1 - own] + Y[:, :, None] * Y[:, None])
            for i, gram in enumerate(grams / noise + precision):
                root = np.linalg.cholesky(gram)
                X[i] = nnls(
                    root.T, np.linalg.solve(root, (w[i] * a[i]) @ Y / noise + precision @ priors[own][0])
                )[0]
                spreads[own][i] = np.linalg.inv(gram)
            priors[own] = X.mean(axis=0), np.cov(X.T, bias=True) + spreads[own].mean(axis=0)
            divergence += (
                np.linalg.slogdet(priors[own][1])[1] - np.linalg.slogdet(spreads[own])[1]
            ).sum() / 2
        seconds = [S + X[:, :, None] * X[:, None] for S, X in zip(spreads, means, strict=True)]
        squares = data**2 - 2 * data * (means[0] @ means[1].T) + np.einsum("iab,jab->ij", *seconds)
        noise = (weights * squares).sum() / count
        yield means[0] @ means[1].T, count / 2 * np.log(noise) + divergence


@pytest.mark.parametrize("weights", [1.0 * (DRAWS < 0.8), 7 * DRAWS.round(1)], ids=["mask", "graded"])
def test_the_iterates_and_the_objective_are_those_of_variational_bayes(weights):
    # A matrix that is wider than it is tall has one noise variance.
    data, weights = A.T, weights.T
    start = factorize(data, 3, max_iter=3)
    W, H = start.W + 0.01, start.H + 0.01
    result = factorize(data, 3, weights=weights, init=(W, H), accelerate=False, max_iter=6, tol=0)
    fits, energies = zip(*variational_bayes(data, weights, W, H, 5), strict=True)
    found = np.count_nonzero(weights) / 2 * np.log(result.history["objective"][:5])
    np.testing.assert_allclose(np.diff(found), np.diff(energies), atol=1e-4)
    errors = [np.sqrt((weights * (data - fit) ** 2).sum() / (weights * data**2).sum()) for fit in fits]
    np.testing.assert_allclose(result.history["relative_error"][:5], errors, rtol=1e-6)


@both_losses
def test_long_tailed_ratings_are_predicted_better_than_by_biases(loss, covariances):
    rng = np.random.default_rng(0)
    tastes = rng.normal(size=(700, 3)) @ rng.normal(size=(3, 400)) / 3
    ratings = 3.5 + 0.4 * (rng.normal(size=(700, 1)) + rng.normal(size=400)) + tastes
    ratings = np.clip(np.round(ratings + 0.7 * rng.normal(size=ratings.shape)), 1, 5)
    draws = rng.random(ratings.shape) / (0.03 * np.outer(rng.lognormal(size=700), rng.lognormal(size=400)))
    seen, tested = draws < 1, (draws >= 1) & (draws < 1.2)
    rest, of_rows = (ratings - ratings[seen].mean()) * seen, np.zeros(700)
    for _ in range(20):
        of_columns = (rest.sum(axis=0) - of_rows @ seen) / (seen.sum(axis=0) + 5)
        of_rows = (rest.sum(axis=1) - seen @ of_columns) / (seen.sum(axis=1) + 5)
    by_biases = np.linalg.norm((ratings[seen].mean() + of_rows[:, None] + of_columns - ratings)[tested])
    for k, most in ((1, 1.02), (5, 0.97), (12, 0.97)):
        result = factorize(csr_array(ratings * seen), k, missing="unstored", loss=loss)
        assert np.linalg.norm((result.W @ result.H - ratings)[tested]) < most * by_biases
        assert ("prior_column_axes" in result.parts) == (covariances == "compact" and k > 1)


def weather():
    rng = np.random.default_rng(0)
    small = np.array([15, 60, 4, 1, 0.3]) * (1 + 0.2 * rng.normal(size=(300, 2)) @ rng.normal(size=(2, 5)))
    return np.column_stack((rng.uniform(988, 1038, 300), abs(small)))


TABLES = {
    "weather": weather(),
    "wine": load_wine().data,
    "cancer": load_breast_cancer().data,
    "iris": load_iris().data,
    "noise": np.random.default_rng(1).random((80, 30)),
}


@both_losses
@pytest.mark.parametrize("k", [1, 2, 8])
@pytest.mark.parametrize("name", TABLES)
def test_tables_are_filled_no_worse_than_by_column_means(loss, k, name):
    holed, gaps = hidden(table := TABLES[name], 0.3)
    result = factorize(holed, k, missing="nan", loss=loss, max_iter=60)
    most = 0.7 if name == "cancer" else 1.1
    assert error_beside_column_means(result.W @ result.H, table, gaps) < most


@pytest.mark.parametrize(
    "options",
    [{"dtype": "float32"}, {"model": "semi"}, {"fixed_h": [[1, 0, 0, 0, 0, 0]]}, {"init": "random"}],
    ids=str,
)
def test_air_pressure_is_imputed_within_its_range(options, covariances):
    result = factorize(hidden(weather(), 0.3)[0], 4, missing="nan", max_iter=60, **options)
    low, high = np.percentile((result.W @ result.H)[:, 0], [1, 99])
    assert 980 < low < high < 1046


@both_losses
@pytest.mark.parametrize("share", [0.3, 0.6])
def test_the_objective_falls_while_a_tables_columns_get_their_own_noise(loss, share, covariances):
    holed = hidden(TABLES["wine"], share)[0]
    result = factorize(holed, 4, missing="nan", loss=loss, accelerate=False, max_iter=30, tol=0)
    objectives = result.history["objective"]
    # New axes for compact covariances are not sure to be better than the last.
    assert (objectives[1:] / objectives[:-1]).max() < (1 + 1e-9 if covariances == "whole" else 1.01)
    assert result.parts["prior_column_precisions"].min() < 0.5


def test_a_table_with_one_gap_keeps_to_its_plain_loss():
    holed = TABLES["cancer"].copy()
    holed[0, 0] = np.nan
    plain = factorize(TABLES["cancer"], 2).relative_error
    assert factorize(holed, 2, missing="nan").relative_error == pytest.approx(plain, rel=0.02)


@both_losses
@pytest.mark.parametrize("scales", [[0, 0, 0], [1, 1, 0], [1e-8] * 3, [1e8] * 3], ids=str)
def test_a_given_start_may_be_partly_empty_or_of_another_scale(loss, scales):
    expected = factorize(HOLED, 3, missing="nan", loss=loss)
    result = factorize(HOLED, 3, missing="nan", loss=loss, init=(expected.W * scales, expected.H))
    assert result.relative_error == pytest.approx(expected.relative_error, rel=0.02)


@both_losses
@pytest.mark.parametrize("penalty", ["l1_w", "l1_h", "l2_h"])
def test_a_penalty_may_overwhelm_the_data(loss, penalty):
    result = factorize(HOLED, 3, missing="nan", loss=loss, **{penalty: 1e9})
    assert 0.9 < result.relative_error <= 1
    assert 0.9 < transform(result, HOLED).relative_error <= 1


def test_no_unseen_count_is_called_impossible():
    holed, gaps = hidden(table := counts(200, 100, 4, rate=0.2), 0.2)
    result = factorize(holed, 8, missing="nan", loss="kl")
    by_means = kl_div(table, np.nanmean(holed, axis=0) + 0.01)[gaps].sum()
    assert kl_div(table, result.W @ result.H)[gaps].sum() < by_means


@both_losses
@pytest.mark.parametrize(
    "options", [{}, {"l1_w": 1, "l2_h": 0.5}, {"fixed_h": A[:1] + 1}], ids=["plain", "penalties", "fixed"]
)
def test_transform_gives_the_fits_own_rows_whatever_they_come_with(loss, options, covariances):
    weights = 7 * DRAWS.round(1)
    result = factorize(A, 4, weights=weights, loss=loss, **options)
    new = transform(result, A, weights=weights)
    assert_same_factors(new, result, 2e-3)
    np.testing.assert_allclose(transform(result, A[:3], weights=weights[:3]).W, new.W[:3], atol=1e-5)


@both_losses
@pytest.mark.parametrize("table", [counts(400, 30, 3), weather()], ids=["counts", "weather"])
def test_a_fit_to_complete_data_fills_the_gaps_of_new_rows(loss, table):
    result, (holed, gaps) = factorize(table[:150], 5, loss=loss), hidden(table[150:], 0.4)
    holed[0] = table[150]
    new = transform(result, holed, missing="nan")
    assert error_beside_column_means(new.W @ new.H, table[150:], gaps) < 1.05
    np.testing.assert_allclose(new.W[0] @ new.H, transform(result, holed[:1]).W[0] @ new.H, rtol=1e-4)


@both_losses
def test_rows_and_columns_with_no_observation_get_the_priors_mean(loss):
    holed = HOLED.copy()
    holed[:2] = holed[:, 5] = np.nan
    result = factorize(holed, 3, missing="nan", loss=loss)
    np.testing.assert_allclose(result.W[:2], [result.W[2:].mean(axis=0)] * 2, rtol=0.02)
    np.testing.assert_allclose(result.H[:, 5], np.delete(result.H, 5, axis=1).mean(axis=1))
    assert result.notes == [
        f"{lines} no observed entry, and so got the prior's mean" for lines in ("2 rows have", "1 column has")
    ]
    new = transform(result, holed[1:4])
    np.testing.assert_allclose(new.W[0], result.W[0])
    assert new.notes == ["1 row has no observed entry, and so got the prior's mean"]


@both_losses
@pytest.mark.parametrize("unit", [1e-200, 1e4, 1e200])
def test_the_prior_has_no_units_and_is_saved(loss, unit, tmp_path):
    expected, result = (factorize(data, 5, missing="nan", loss=loss) for data in (HOLED, HOLED * unit))
    assert result.n_iter == expected.n_iter
    np.testing.assert_allclose(result.W / unit, expected.W, atol=1e-5)
    result.save(tmp_path / "result.h5")
    again = transform(load(tmp_path / "result.h5"), HOLED * unit)
    np.testing.assert_allclose(again.W / unit, transform(expected, HOLED).W, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "note"), [({"solver": "mu"}, "--solver had no effect"), ({"model": "tri"}, "has no prior")]
)
def test_a_note_says_what_does_not_go_with_the_prior(options, note):
    assert note in factorize(HOLED, 3, missing="nan", max_iter=2, **options).notes[0]
    assert not factorize(HOLED, 3, missing="nan", max_iter=2, prior="none", **options).notes
