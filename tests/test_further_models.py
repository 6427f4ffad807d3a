"""The graph penalty, Hoyer's sparseness, and the projective and deep models."""

from functools import reduce

import numpy as np
import pytest
from references import dense, planted, relative_error, scattered
from scipy.optimize import minimize, nnls
from scipy.sparse import csr_array
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import normalized_mutual_info_score
from variants import further_cases, ring_graph, sparseness

from mpinmf import factorize, load, transform
from mpinmf.linalg.matrix import local_matrix
from mpinmf.objectives.frobenius import Frobenius
from mpinmf.objectives.sparseness import Sparseness

A = planted(37, 19, 4, noise=0.1)[0]
CASES, TIGHT = further_cases(len(A)), {"tol": 1e-13, "max_iter": 4000}
every_case = pytest.mark.parametrize("case", CASES)


def assert_stationary(X, gradient, size, tolerance=1e-4):
    assert X.min() >= 0
    assert abs(np.minimum(X / X.max(), gradient / size)).max() < tolerance


def slopes(loss, fitted):
    """Of the loss, with respect to the fitted values."""
    return fitted - A if loss == "frobenius" else 1 - A / fitted


@every_case
def test_the_input_may_be_sparse_single_or_in_any_units(case):
    data, options = scattered(37, 23, 0.4), CASES[case] | {"max_iter": 15, "l1_w": 0}
    result = factorize(data, 3, **options)
    assert result.relative_error == pytest.approx(relative_error(data, result.W, result.H))
    assert factorize(dense(data), 3, **options).relative_error == pytest.approx(result.relative_error, 1e-3)
    assert factorize(data * 1e150, 3, **options).relative_error == pytest.approx(result.relative_error, 1e-3)
    single = factorize(data.astype(np.float32), 3, **options)
    assert single.W.dtype == single.H.dtype == np.float32
    assert single.relative_error == pytest.approx(result.relative_error, 1e-2)
    assert transform(result, data).relative_error <= result.relative_error + 1e-3


@every_case
@pytest.mark.parametrize("other", [{"solver": "anls"}, {"loss": "kl"}, {"weights": 1 + A}, {"l2_h": 0.1}])
def test_the_objective_falls_with_other_parts(case, other):
    result = factorize(A, 3, max_iter=25, **CASES[case], **other)
    objectives = result.history["objective"]
    assert objectives[-1] < objectives[0]
    assert (np.diff(objectives) < 1e-12).all()
    assert relative_error(A, result.W, result.H) < 0.7


@pytest.mark.parametrize("l1", [0, 0.05])
def test_the_graph_penalty_reaches_a_stationary_point_of_lasso_and_laplacian(l1):
    links = ring_graph(len(A))
    result = factorize(A, 3, graph=csr_array(1e9 * links), graph_penalty=0.2, l1_w=l1, **TIGHT)
    W, H, degrees = result.W, result.H, links.sum(axis=1)
    pull = 0.2 * 5 / degrees.mean() * (np.diag(degrees) - links) @ W + l1
    np.testing.assert_allclose(np.linalg.norm(H, axis=1), 1)
    assert_stationary(W, (W @ H - A) @ H.T + pull, A.max())
    assert_stationary(H, W.T @ (W @ H - A) + (W * pull).sum(axis=0)[:, None] * H, (W.T @ A).max())


def test_the_graph_of_neighbours_finds_better_clusters_of_digits():
    X, digits = load_digits(return_X_y=True)
    plain, smooth = (
        normalized_mutual_info_score(digits, KMeans(10, n_init=3, random_state=0).fit_predict(result.W))
        for result in (factorize(X, 10), factorize(X, 10, graph_penalty=1))
    )
    assert smooth > plain + 0.08


@pytest.mark.parametrize("model", ["semi", "convex", "orthogonal", "kernel", "projective", "deep"])
def test_the_graph_smooths_any_model(model):
    links = ring_graph(len(A))
    laplacian = np.diag(links.sum(axis=1)) - links
    plain, smooth = (
        np.vdot(W := factorize(A, 3, model=model, max_iter=30, **options).W, laplacian @ W) / np.vdot(W, W)
        for options in ({}, {"graph": links})
    )
    assert smooth < 0.8 * plain


def test_minimum_volume_keeps_the_graph_in_its_last_w():
    plain, smooth = (
        np.diff(factorize(A, 3, model="min-volume", sum_to_one=True, max_iter=30, **options).W, axis=0).std()
        for options in ({}, {"graph": ring_graph(len(A))})
    )
    assert smooth < 0.5 * plain


@pytest.mark.parametrize("seed", range(6))
def test_the_projection_is_the_nearest_vector_of_that_sparseness(seed):
    rng = np.random.default_rng(seed)
    target, wanted = rng.normal(0.5, size=(9, 1)), rng.uniform(0.1, 0.9)
    found, matrix = target.copy(), local_matrix(np.ones((9, 1)))
    Sparseness(matrix, wanted).impose(Frobenius(matrix), found, 0)
    reference = minimize(
        lambda x: ((x - target[:, 0]) ** 2).sum(),
        target[:, 0].clip(0.1),
        bounds=[(0, None)] * 9,
        constraints={"type": "eq", "fun": lambda x: sparseness(x) - wanted},
        tol=1e-13,
    )
    np.testing.assert_allclose(found[:, 0], reference.x, atol=1e-5)


@pytest.mark.parametrize("wanted", [0, 0.3, 0.85, 1])
@pytest.mark.parametrize("loss", ["frobenius", "kl"])
@pytest.mark.parametrize("data", [A, np.kron(np.eye(3), np.ones((5, 4)))], ids=["planted", "ties"])
def test_sparseness_holds_exactly(data, loss, wanted):
    result = factorize(data, 3, loss=loss, sparseness_w=wanted, sparseness_h=0.4, max_iter=8)
    np.testing.assert_allclose(sparseness(result.W), wanted, atol=1e-9)
    np.testing.assert_allclose(sparseness(result.H.T), 0.4, atol=1e-9)


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
def test_sparse_components_are_stationary_along_their_constraint(loss):
    result = factorize(A, 3, loss=loss, sparseness_h=0.3, fixed_h=A[:1], tol=1e-10, max_iter=600)
    np.testing.assert_array_equal(result.H[0], A[0])
    np.testing.assert_allclose(sparseness(result.H[1:].T), 0.3)
    for h, w in zip(result.H[1:], result.W.T[1:], strict=True):
        gradient, normal = w @ slopes(loss, result.W @ result.H), 1 - h * h.sum() / (h @ h)
        gradient -= normal * (h * normal @ gradient) / (h * normal @ normal)
        assert_stationary(h, gradient, w.sum(), 2e-3)


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
def test_the_projective_fit_is_stationary_and_its_transform_is_one_product(loss):
    result = factorize(A, 3, model="projective", loss=loss, **TIGHT)
    H, slope = result.H, slopes(loss, result.W @ result.H)
    np.testing.assert_allclose(result.W, A @ H.T)
    np.testing.assert_allclose(transform(result, 2 + A[:5]).W, (2 + A[:5]) @ H.T)
    assert_stationary(H, H @ (A.T @ slope + slope.T @ A), (H @ A.T @ A).max())


@pytest.mark.parametrize("data", [A, A - 0.3], ids=["deep NMF", "deep semi-NMF"])
def test_the_layers_multiply_to_h_and_are_tuned_together(data, tmp_path):
    factorize(data, 3, model="deep", layers="8, 5", tol=1e-11).save(tmp_path / "deep.h5")
    result, signed = load(tmp_path / "deep.h5"), data.min() < 0
    Ws, Hs = zip(*result.layers, strict=True)
    assert [H.shape for H in Hs] == [(8, 19), (5, 8), (3, 5)]
    np.testing.assert_allclose(Hs[2] @ Hs[1] @ Hs[0], result.H, atol=1e-12)
    residual = result.W @ result.H - data
    for i, (W, H) in enumerate(result.layers):
        below = reduce(np.matmul, (*Hs[:i][::-1], np.eye(19)))
        above = reduce(np.matmul, Hs[:i:-1], result.W)
        gradient, size = above.T @ residual @ below.T, abs(above.T @ data @ below.T).max()
        if signed:
            assert abs(gradient).max() < 1e-4 * size
        else:
            assert_stationary(H, gradient, size)
        best = np.hypot.reduce([nnls((H @ below).T, row)[1] for row in data])
        assert W.min() >= 0
        assert np.linalg.norm(W @ H @ below - data) == pytest.approx(best, 1e-5)
    assert (min(H.min() for H in Hs) < 0) == signed
    np.testing.assert_array_equal(Ws[-1], result.W)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sparseness_w": 1.5}, "from 0 to 1"),
        ({"sparseness_w": 0.5, "model": "projective"}, "W is A H"),
        ({"sparseness_h": 0.5, "model": "deep"}, "mix of the layer below"),
        ({"sparseness_h": 0.5, "method": "multifrontal"}, "whole length"),
        ({"model": "projective", "missing": "nan"}, "every entry of a row"),
        ({"model": "projective", "weights": A > 0.05}, "every entry of a row"),
        ({"model": "deep", "layers": (4, 8)}, "narrow towards k = 3"),
        ({"model": "deep", "layers": 2}, "narrow towards k = 3"),
        ({"layers": (8, 4)}, "deep"),
        ({"graph_penalty": 1, "missing": "nan"}, "whole rows"),
        ({"graph": np.eye(37)}, "links no two rows"),
        ({"graph": np.ones((5, 5))}, "37"),
    ],
)
def test_refusals_give_the_reason(options, words):
    with pytest.raises(ValueError, match=words):
        factorize(A, 3, **options)


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
@pytest.mark.parametrize("unit", [1e-50, 1e20])
def test_a_projective_start_may_have_the_scale_of_another_model(loss, unit):
    rng = np.random.default_rng(0)
    data, W, H = rng.random((14, 9)), rng.random((14, 3)), rng.random((3, 9))
    result = factorize(data, 3, model="projective", loss=loss, init=(W / unit, H * unit), max_iter=30)
    rank_one = np.linalg.norm(np.linalg.svd(data)[1][1:]) / np.linalg.norm(data)
    assert np.linalg.norm(data - data @ result.H.T @ result.H) < 1.05 * rank_one * np.linalg.norm(data)


@pytest.mark.parametrize("model", ["projective", "symmetric"])
def test_fixed_components_that_are_too_large_for_a_tied_model_are_noted(model):
    result = factorize(np.eye(6) + 1, 2, model=model, fixed_h=np.full((1, 6), 5.0), max_iter=5)
    assert result.relative_error > 1
    assert "make its rows smaller" in result.notes[-1]


@pytest.mark.parametrize("missing", ["nan", "unstored"])
def test_the_deep_model_fills_gaps(missing):
    rng = np.random.default_rng(0)
    data, seen = rng.random((30, 2)) @ rng.random((2, 20)), rng.random((30, 20)) < 0.8
    given = np.where(seen, data, np.nan) if missing == "nan" else csr_array(data * seen)
    result = factorize(given, 2, model="deep", missing=missing, prior="none", max_iter=60)
    assert np.linalg.norm((result.W @ result.H - data)[~seen]) < 0.05 * np.linalg.norm(data[~seen])


@pytest.mark.parametrize(("bound", "option"), [("W", "sparseness_h"), ("H", "sparseness_w")])
def test_the_partner_of_an_orthogonal_factor_may_be_sparse_under_a_divergence(bound, option):
    result = factorize(A, 4, model="orthogonal", orthogonal=bound, loss="kl", max_iter=20, **{option: 0.3})
    assert sparseness(result.H.T if bound == "W" else result.W) == pytest.approx(0.3)
    assert np.isfinite(result.figures["divergence"])
    assert result.relative_error < 0.7
