"""Rows that sum to one, the purest rows as a start, and minimum volume."""

import numpy as np
import pytest
from fields import angles, mixtures
from hypothesis import given, settings, strategies as st
from scipy.sparse import csr_array
from sklearn.utils.estimator_checks import check_estimator

from mpinmf import NMF, InputError, MinVolumeNMF, factorize, transform

PIXELS, SHARES, SPECTRA = mixtures(300, 30, 3)


def assert_optimal_on_simplex(W, gradient, tolerance):
    np.testing.assert_allclose(W.sum(axis=1), 1, rtol=1e-12)
    assert W.min() >= 0
    # Nothing is gained by moving any share to the component with the least slope.
    assert ((gradient - gradient.min(axis=1, keepdims=True)) * W).max() < tolerance


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 9), st.integers(2, 8), st.integers(0, 999), st.booleans())
def test_shares_of_known_components_are_optimal(k, n, seed, has_shade):
    rng = np.random.default_rng(seed)
    A, H = rng.random((12, n)), rng.random((k, n))
    H[1:2] *= not has_shade
    W = factorize(A, k, fixed_h=H, sum_to_one=True).W
    assert_optimal_on_simplex(W, (W @ H - A) @ H.T, 1e-9)


@pytest.mark.parametrize(
    "options",
    [{}, {"loss": "kl"}, {"missing": "nan"}, {"l2_w": 0.1}, {"model": "semi"}, {"model": "min-volume"}],
    ids=str,
)
def test_rows_sum_to_one_at_the_optimum_and_new_rows_alike(options):
    A = PIXELS[:80].copy()
    A[::3, ::4] = np.nan if "missing" in options else A[::3, ::4]
    result = factorize(A, 3, sum_to_one=True, max_iter=60, **options)
    W, H = result.W, result.H
    slopes = 1 - A / (W @ H) if "loss" in options else np.nan_to_num(W @ H - A)
    assert_optimal_on_simplex(W, slopes @ H.T + options.get("l2_w", 0) * W, 1e-5)
    assert result.relative_error < 0.05
    np.testing.assert_allclose(transform(result, A[:9]).W, W[:9], atol=1e-6)


@pytest.mark.parametrize("options", [{"sum_to_one": True}, {"model": "min-volume", "sum_to_one": True}])
@pytest.mark.parametrize("scale", [2.0**-400, 2.0**400])
def test_the_components_take_any_scale(options, scale):
    plain, scaled = (factorize(PIXELS * each, 3, max_iter=20, **options) for each in (1, scale))
    np.testing.assert_allclose(scaled.W, plain.W, atol=1e-6)
    np.testing.assert_allclose(scaled.H / scale, plain.H, atol=1e-6)
    np.testing.assert_allclose(transform(scaled, PIXELS[:5] * scale).W, plain.W[:5], atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("spread", [0, 1])
def test_the_pure_start_solves_separable_data_at_once(form, spread):
    rng = np.random.default_rng(1)
    H = rng.random((5, 20))
    W = rng.permutation(np.vstack((np.eye(5), rng.dirichlet(np.ones(5), 60))))
    result = factorize(form(W * rng.lognormal(0, spread, (65, 1)) @ H), 5, init="pure", max_iter=1)
    assert angles(result.H, H).max() < 1e-4


@pytest.mark.parametrize(
    "scene", [{}, {"k": 6, "seed": 3}, {"decibels": 20, "k": 3}, {"alpha": 0.3, "shade": 0.3}], ids=str
)
def test_minimum_volume_finds_spectra_that_no_pixel_shows(scene):
    A, _, H = mixtures(**scene)
    found, plain = (angles(factorize(A, len(H), model=model).H, H).mean() for model in ("min-volume", "nmf"))
    assert found < min(3, plain / 2)


def test_minimum_volume_gives_the_true_shares_and_keeps_a_known_spectrum():
    A, W, H = mixtures(decibels=40)
    result = factorize(A, 4, model="min-volume", sum_to_one=True, fixed_h=H[:1])
    assert (result.H[0] == H[0]).all()
    order = [np.linalg.norm(result.H - spectrum, axis=1).argmin() for spectrum in H]
    assert abs(result.W[:, order] - W).mean() < 0.015


@pytest.mark.parametrize("options", [{}, {"loss": "kl"}, {"solver": "mu"}], ids=str)
def test_the_volume_objective_never_rises(options):
    start = factorize(PIXELS, 3, max_iter=5)
    result = factorize(PIXELS, 3, model="min-volume", init=start, accelerate=False, max_iter=30, **options)
    assert (np.diff(result.history["objective"]) < 0).all()


@pytest.mark.parametrize(
    "options", [{"model": "min-volume"}, {"init": "pure"}, {"sum_to_one": True}], ids=str
)
@pytest.mark.parametrize(
    "A", [np.zeros((4, 3)), np.ones((5, 4)), np.eye(2), np.arange(3.0)[None]], ids=np.ndim
)
def test_more_components_than_the_rank(options, A):
    result = factorize(A, 3, **options)
    np.testing.assert_allclose(result.W @ result.H, A, atol=0.01)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (MinVolumeNMF(3, sum_to_one=True), {"model": "min-volume", "sum_to_one": True}),
        (
            NMF(3, init="pure", sum_to_one=True, prune=True),
            {"init": "pure", "sum_to_one": True, "prune": True},
        ),
    ],
    ids=["min-volume", "nmf"],
)
def test_the_estimators_pass_the_options_on(estimator, options):
    W = estimator.set_params(random_state=0, max_iter=5).fit_transform(PIXELS)
    np.testing.assert_allclose(W, factorize(PIXELS, 3, max_iter=5, **options).W, atol=1e-8)
    np.testing.assert_allclose(estimator.transform(PIXELS), W, atol=1e-8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_minimum_volume_passes_scikit_learns_checks():
    check_estimator(MinVolumeNMF(), on_skip=None)


def test_a_constrained_w_cannot_also_sum_to_one():
    with pytest.raises(InputError, match="structure of its own"):
        factorize(PIXELS, 3, model="orthogonal", sum_to_one=True)
