"""Each model: its constraint, its objective, the problem that it exists for, and its result."""

import json

import numpy as np
import pytest
from references import assert_same_factors, dense, planted, scattered
from scipy.optimize import nnls
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from variants import (
    CASES,
    approximation,
    checkerboard,
    error_in_feature_space,
    input_for,
    rbf,
    rings,
    same_clusters,
    signed_clusters,
)

import mpinmf
from mpinmf import factorize, transform
from mpinmf.cli.main import main

A = planted(41, 17, 4, noise=0.1)[0]
every_case = pytest.mark.parametrize("case", CASES)
LINEAR = [case for case, options in CASES.items() if options["model"] != "kernel" and case != "neighbours"]


def fit(case, data=A, k=3, **options):
    return factorize(input_for(case, data), k, **CASES[case] | options)


@every_case
@pytest.mark.parametrize("options", [{}, {"accelerate": False}, {"init": "random"}], ids=str)
def test_the_objective_falls_to_the_reported_error(case, options):
    result = fit(case, max_iter=40, **options)
    assert (np.diff(result.history["objective"]) <= 1e-12).all()
    assert result.history["objective"][-1] == pytest.approx(result.relative_error**2)
    assert result.W.min() >= 0
    assert (np.diff(result.weights) <= 0).all()


@pytest.mark.parametrize("case", LINEAR)
def test_the_error_and_predictions_are_those_of_the_factors(case):
    result, data = fit(case), input_for(case, A)
    whole = approximation(result)
    assert result.converged
    assert result.relative_error == pytest.approx(np.linalg.norm(data - whole) / np.linalg.norm(data))
    np.testing.assert_allclose(result.predict([[0], [40], [7]], [16, 2]), whole[np.ix_([0, 40, 7], [16, 2])])


@every_case
def test_sparse_input_and_float32_give_the_same_result(case):
    # Accelerated, the number of sweeps follows the cost of a product.
    options = {"max_iter": 10, "accelerate": False}
    expected = fit(case, **options)
    assert_same_factors(fit(case, csr_array(A), **options), expected)
    single = fit(case, dtype="float32", **options)
    assert single.W.dtype == single.H.dtype == np.float32
    assert single.relative_error == pytest.approx(expected.relative_error, rel=2e-3)


@every_case
@pytest.mark.parametrize("unit", [1e-120, 1e3, 1e120])
def test_units_change_nothing(case, unit):
    result, expected = fit(case, A * unit, max_iter=15), fit(case, max_iter=15)
    assert result.n_iter == expected.n_iter
    assert result.relative_error == pytest.approx(expected.relative_error, rel=1e-6)
    power = 0 if case not in LINEAR else 2 if case == "symmetric" else 1
    np.testing.assert_allclose(approximation(result) / unit**power, approximation(expected), atol=1e-6)
    if case == "convex":
        np.testing.assert_allclose(result.coefficients @ (A * unit), result.H, atol=1e-9)
    if CASES[case]["model"] != "symmetric":
        again = transform(result, input_for(case, A * unit))
        np.testing.assert_allclose(again.W, result.W, atol=1e-6 * result.W.max())


@pytest.mark.parametrize("model", ["semi", "convex"])
@pytest.mark.parametrize("solver", ["hals", "anls"])
def test_signed_clusters_are_found_where_plain_nmf_must_drop_the_signs(model, solver):
    data, labels = signed_clusters()
    result = factorize(data, 3, model=model, solver=solver)
    assert same_clusters(result.labels, labels)
    assert result.relative_error < 0.1
    assert result.H.min() < 0
    np.testing.assert_allclose(np.linalg.norm(result.H, axis=1), 1)
    np.testing.assert_allclose(result.W, [nnls(result.H.T, row)[0] for row in data], atol=1e-8)
    assert not same_clusters(factorize(data, 3, negatives="abs").labels, labels)


def test_semi_reaches_the_truncated_svd_of_positive_data():
    values = np.linalg.svd(A, compute_uv=False)
    least = np.linalg.norm(values[3:]) / np.linalg.norm(values)
    assert fit("semi").relative_error == pytest.approx(least, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_semi_keeps_its_accuracy_in_float32_where_components_nearly_cancel(seed):
    data = np.random.default_rng(seed).normal(size=(170, 4))
    single, double = (factorize(data, 2, model="semi", dtype=dtype) for dtype in ("float32", "float64"))
    assert single.relative_error**2 <= single.history["objective"][-2] + 1e-5
    assert single.relative_error == pytest.approx(double.relative_error, rel=1e-3)


def test_convex_mixes_samples_and_beats_its_multiplicative_updates():
    result, K = fit("convex"), A @ A.T
    assert result.coefficients.min() >= 0
    np.testing.assert_allclose(result.coefficients @ A, result.H, atol=1e-12)
    W = np.eye(3)[result.labels] + 0.2
    U = W / W.sum(axis=0)
    for _ in range(2000):
        W *= np.sqrt(K @ U / (W @ (U.T @ K @ U)))
        U *= np.sqrt(K @ W / (K @ U @ (W.T @ W)))
    assert result.relative_error <= 1.001 * np.linalg.norm(A - W @ U.T @ A) / np.linalg.norm(A)


def test_convex_takes_rows_whose_sample_by_sample_matrix_could_not_be_stored():
    result = factorize(scattered(300_000, 20, 0.005), 2, model="convex", max_iter=2)
    assert 0 < result.relative_error < 1


@pytest.mark.parametrize("factor", "WH")
def test_the_orthogonal_factor_is_orthonormal_and_separates_what_plain_nmf_mixes(factor):
    data, labels, _ = checkerboard()
    result = factorize(data if factor == "W" else data.T, 4, model="orthogonal", orthogonal=factor)
    tall, found = (result.W, result.labels) if factor == "W" else (result.H.T, result.column_labels)
    np.testing.assert_allclose(tall.T @ tall, np.eye(4), atol=1e-12)
    assert result.figures == {f"orthogonality_error_{factor.lower()}": 0}
    assert same_clusters(found, labels)
    assert result.H.min() >= 0
    # The best fit of a cluster is its leading singular pair.
    explained = sum(np.linalg.norm(data[labels == j], 2) ** 2 for j in range(4))
    assert result.explained == pytest.approx(explained / (data**2).sum())
    plain = factorize(data, 4).W
    assert np.triu(plain.T @ plain, 1).max() > 0.1 * (plain**2).sum(axis=0).min()


def test_tri_finds_both_sides_of_a_checkerboard():
    data, rows, columns = checkerboard()
    result = factorize(data, 4, model="tri", column_clusters=3)
    assert same_clusters(result.labels, rows)
    assert same_clusters(result.column_labels, columns)
    np.testing.assert_allclose(result.W.T @ result.W, np.eye(4), atol=1e-12)
    np.testing.assert_allclose(result.H @ result.H.T, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(result.S, result.W.T @ data @ result.H.T, rtol=1e-6)
    assert result.figures == {"orthogonality_error_w": 0, "orthogonality_error_h": 0}
    assert not same_clusters(factorize(data, 3).labels, rows)


@pytest.mark.parametrize("model", ["symmetric", "kernel"])
@pytest.mark.parametrize("seed", range(3))
def test_rings_are_separated_with_no_options(model, seed):
    points, labels = rings(seed=seed)
    assert same_clusters(factorize(points, 2, model=model, seed=seed).labels, labels)
    assert not same_clusters(factorize(points + 2, 2).labels, labels)


def test_a_kernel_places_new_points_on_their_rings():
    (points, labels), (new, new_labels) = rings(), rings(50, seed=9)
    result = factorize(points, 2, model="kernel")
    assert same_clusters([*result.labels, *transform(result, new).labels], [*labels, *new_labels])


@pytest.mark.parametrize("n", [3, 17], ids=["tree", "products"])
@pytest.mark.parametrize("scaling", ["none", "ncut"])
def test_the_neighbour_graph_is_that_of_plain_distances(n, scaling):
    links = np.zeros((41, 41))
    np.put_along_axis(links, cdist(A[:, :n], A[:, :n]).argsort(axis=1)[:, 1:6], 0.5, axis=1)
    graph = links + links.T
    result = factorize(A[:, :n], 3, model="symmetric", neighbors=5, scaling=scaling)
    assert_same_factors(result, factorize(2 * links, 3, model="symmetric", symmetrize=True, scaling=scaling))
    if scaling == "ncut":
        graph /= np.sqrt(np.outer(graph.sum(axis=1), graph.sum(axis=1)))
    assert result.relative_error == pytest.approx(
        np.linalg.norm(graph - result.W @ result.H) / np.linalg.norm(graph)
    )


@pytest.mark.parametrize("solver", ["hals", "anls"])
@pytest.mark.parametrize("bipartite", [False, True])
def test_symmetric_ends_at_a_stationary_point_of_its_own_objective(solver, bipartite):
    graph = np.block([[np.zeros((41, 41)), A], [A.T, np.zeros((17, 17))]]) if bipartite else A @ A.T
    result = factorize(graph, 3, model="symmetric", solver=solver, tol=1e-12)
    W = result.W
    np.testing.assert_array_equal(result.H, W.T)
    assert abs(np.minimum(W, W @ (W.T @ W) - graph @ W)).max() < 1e-5 * (graph @ W).max()


@pytest.mark.parametrize(
    ("options", "K"),
    [
        ({"gamma": 0.7}, rbf(A, 0.7)),
        ({"kernel": "polynomial", "gamma": 0.5, "degree": 2, "coef0": 2}, (0.5 * A @ A.T + 2) ** 2),
        ({"kernel": "linear"}, A @ A.T),
    ],
    ids=["rbf", "polynomial", "linear"],
)
def test_a_kernels_error_is_measured_in_feature_space(options, K):
    result = factorize(A, 3, model="kernel", **options)
    given = factorize(K, 3, model="kernel", kernel="precomputed")
    for found in (result, given):
        assert found.relative_error == pytest.approx(error_in_feature_space(K, found))
        np.testing.assert_allclose(np.diag(found.H @ K @ found.H.T), 1)
        assert found.H.min() >= 0
    assert transform(result, A).relative_error == pytest.approx(result.relative_error)
    assert np.isnan(transform(given, K[:5]).relative_error)


@every_case
def test_a_saved_result_loads_and_transforms_as_it_was_fitted(case, tmp_path):
    result = fit(case, csr_array(A), max_iter=10)
    result.save(tmp_path / "result.h5")
    loaded = mpinmf.load(tmp_path / "result.h5")
    np.testing.assert_array_equal(approximation(loaded), approximation(result))
    assert (loaded.figures, loaded.parts.keys()) == (result.figures, result.parts.keys())
    if CASES[case]["model"] == "symmetric":
        with pytest.raises(ValueError, match="no transform"):
            transform(loaded, A)
        return
    transform(loaded, input_for(case, A)[:9]).save(tmp_path / "new.h5")
    np.testing.assert_allclose(
        approximation(mpinmf.load(tmp_path / "new.h5")), approximation(result)[:9], atol=1e-7
    )
    with pytest.raises(ValueError, match="has 5 columns"):
        transform(loaded, A[:, :5])


def test_the_command_line_takes_a_models_options(tmp_path, capsys):
    np.save(tmp_path / "A.npy", A)
    words = f"fit {tmp_path}/A.npy -k 3 --model tri --column-clusters 2 -o {tmp_path}/r.h5 --json --quiet"
    assert main(words.split()) == 0
    assert json.loads(capsys.readouterr().out)["figures"]["orthogonality_error_h"] == 0
    assert mpinmf.load(tmp_path / "r.h5").S.shape == (3, 2)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_plain_nmf_has_labels_and_predictions(form):
    data = np.vstack((A, np.zeros(17)))
    result = factorize(data, 4, l1_h=0.01)
    W, H = result.W, result.H
    result = mpinmf.Result(**{name: getattr(result, name) for name in result.__dataclass_fields__})
    result.factors = form(W), form(H)
    assert result.S is None
    np.testing.assert_array_equal(result.labels, [*(W * np.linalg.norm(H, axis=1))[:-1].argmax(axis=1), -1])
    np.testing.assert_allclose(result.predict([3, 41, 3], [0, 5, 16]), dense(W @ H)[[3, 41, 3], [0, 5, 16]])
    assert result.predict(3, 0).shape == ()
    assert result.predict([], []).shape == (0,)
    for rows, columns, message in [
        (42, 0, "no row 42"),
        (0, -1, "no column -1"),
        (0.5, 0, "must be integers"),
        ([0, 1], [0, 1, 2], "do not pair up"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.predict(rows, columns)
