"""The estimators, against scikit-learn's checks, its own NMF, and `factorize`."""

import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array, csr_array, csr_matrix, issparse
from scipy.special import kl_div
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from variants import checkerboard, rbf, rings, same_clusters, signed_clusters

from mpinmf import factorize, read
from mpinmf.estimators import (
    NMF,
    ConvexNMF,
    DeepNMF,
    KernelNMF,
    MiniBatchNMF,
    OrthogonalNMF,
    ProjectiveNMF,
    SemiNMF,
    SymmetricNMF,
    TriNMF,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RNG = np.random.default_rng(0)
EXACT = RNG.random((60, 3)) ** 3 @ RNG.random((3, 25)) ** 3
X = 5 * EXACT + 0.3 * RNG.random(EXACT.shape)
KINDS = (NMF, SemiNMF, ConvexNMF, OrthogonalNMF, TriNMF, SymmetricNMF, KernelNMF, ProjectiveNMF, DeepNMF)
KL = {"beta_loss": "kullback-leibler", "solver": "mu"}


def failed_checks(estimator):
    checks = estimator_checks.check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(checks) > 40
    return {check["check_name"]: check["exception"] for check in checks if check["status"] == "failed"}


@pytest.mark.parametrize(
    "estimator",
    [
        *(kind() for kind in KINDS[:-1]),
        DeepNMF(layers=3, max_iter=5),
        *(NMF(2, beta_loss=loss) for loss in (1, 1.5, "l21", "correntropy")),
        NMF(2, missing="nan"),
        MiniBatchNMF(2, batch_size=16, max_iter=2),
    ],
    ids=repr,
)
def test_scikit_learns_checks_pass(estimator):
    assert failed_checks(estimator) == {}


@pytest.mark.parametrize(
    ("parameter", "value"), [("sparseness_H", 0.4), ("sparseness_W", 0.4), ("graph_penalty", 1)]
)
def test_sparseness_and_the_graph_are_those_of_factorize(parameter, value):
    model = NMF(3, random_state=0, max_iter=500, **{parameter: value})
    np.testing.assert_allclose(
        model.fit_transform(X), factorize(X, 3, **{parameter.lower(): value}).W, atol=0.05
    )
    # New samples are placed without what tied the fitted ones together.
    excused = (
        set()
        if parameter == "sparseness_H"
        else {"check_transformer_general", "check_transformer_data_not_an_array"}
    )
    assert failed_checks(model.set_params(max_iter=20)).keys() <= excused


def test_a_precomputed_affinity_fails_only_the_checks_whose_input_is_not_square():
    faults = failed_checks(SymmetricNMF(affinity="precomputed")).values()
    assert all("must be square" in str(fault.__cause__ or fault) for fault in faults)


@pytest.mark.parametrize("kind", KINDS)
def test_frames_keep_their_names_and_index(kind):
    frame = pd.DataFrame(X, index=range(100, 160), columns=[f"f{j}" for j in range(25)])
    model = kind(3, random_state=0).set_output(transform="pandas")
    W = model.fit_transform(frame)
    assert list(W.columns) == [f"{kind.__name__.lower()}{j}" for j in range(3)]
    assert W.index.equals(frame.index)
    assert list(model.feature_names_in_) == list(frame.columns)
    if kind is not SymmetricNMF:
        pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).transform(frame), W, atol=1e-8)
        with pytest.raises(ValueError, match="feature names should match"):
            model.transform(frame[frame.columns[::-1]])


def test_the_parameters_and_defaults_are_scikit_learns():
    theirs = list(inspect.signature(decomposition.NMF).parameters.values())
    ours = list(inspect.signature(NMF).parameters.values())[: len(theirs)]
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


def objective(model, W):
    H, (m, n), share = model.components_, X.shape, model.l1_ratio
    loss = np.sum((X - W @ H) ** 2) / 2 if model.beta_loss in ("frobenius", 2) else kl_div(X, W @ H).sum()
    assert model.reconstruction_err_ == pytest.approx(np.sqrt(2 * loss), rel=1e-6)
    weights = n * model.alpha_W, m * (model.alpha_W if model.alpha_H == "same" else model.alpha_H)
    terms = (share * F.sum() + (1 - share) * np.sum(F**2) / 2 for F in (W, H))
    return loss + np.dot(weights, list(terms))


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"init": "nndsvd", "beta_loss": 2.0, "shuffle": True},
        {"init": "nndsvda", "solver": "mu"},
        {"init": "nndsvdar", "beta_loss": 1, "solver": "mu"},
        {"init": "random"},
        {"alpha_W": 0.01},
        {"alpha_W": 0.02, "alpha_H": 0.005, "l1_ratio": 0.4},
        {"alpha_W": 0.01, "l1_ratio": 0.5, **KL},
    ],
    ids=str,
)
def test_the_objective_is_scikit_learns_and_ends_no_higher(parameters):
    ours, theirs = (kind(3, random_state=0, **parameters) for kind in (NMF, decomposition.NMF))
    reached = objective(ours, ours.fit_transform(X))
    assert reached <= objective(theirs, theirs.fit_transform(X)) * (1 + 1e-5)
    theirs.set_params(init="custom", tol=1e-8)
    polished = theirs.fit_transform(X, W=ours.transform(X), H=ours.components_.copy())
    assert reached <= objective(theirs, polished) * (1 + 2e-3)


@pytest.mark.parametrize("penalty", [{"alpha_W": 0.1, "alpha_H": 0}, {"alpha_H": 0.1}], ids=str)
def test_a_penalty_on_one_factor_leaves_the_other_free(penalty):
    ours, theirs = (kind(3, random_state=0, l1_ratio=0.5, **penalty) for kind in (NMF, decomposition.NMF))
    assert objective(ours, ours.fit_transform(X)) <= objective(theirs, theirs.fit_transform(X))
    theirs.set_params(tol=1e-12, max_iter=5000).components_ = ours.components_
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("parameters", [{}, KL, {"alpha_W": 0.01}], ids=str)
def test_fit_transform_agrees_with_transform_even_before_convergence(parameters):
    model = NMF(3, max_iter=2, random_state=0, **parameters)
    np.testing.assert_array_equal(model.fit_transform(X), model.fit(X).transform(X))


def test_a_custom_start_sets_the_size_and_stays_unchanged():
    W, H = X[:, :4].copy(), X[:4].copy()
    model = NMF(init="custom", max_iter=3).fit(X, W=W, H=H)
    np.testing.assert_allclose(model.components_, factorize(X, 4, init=(W, H), max_iter=3, sort=False).H)
    np.testing.assert_array_equal(W, X[:, :4])
    with pytest.warns(RuntimeWarning, match="ignored"):
        assert NMF(max_iter=1).fit(X, W=W, H=H).n_components_ == 25
    assert NMF(None, max_iter=1).fit(X).n_components_ == 25


def test_a_custom_start_keeps_its_order():
    fitted = NMF(3, random_state=0).fit(X)
    W, H = fitted.transform(X)[:, ::-1], fitted.components_[::-1]
    np.testing.assert_allclose(NMF(init="custom").fit(X, W=W, H=H).components_, H, atol=0.02)


def test_duplicate_entries_are_summed_beyond_their_type():
    twice = coo_array((np.array([200, 200], np.uint8), ([0, 0], [0, 0])), shape=(1, 1))
    model = NMF(1)
    assert model.fit_transform(twice) == pytest.approx(400)
    assert model.inverse_transform(twice) == pytest.approx(400)


def test_random_state_decides_the_start():
    def components(state):
        return NMF(3, init="random", max_iter=1, random_state=state).fit(X).components_

    state = np.random.RandomState(1)
    np.testing.assert_array_equal(components(state), components(np.random.RandomState(1)))
    assert not np.allclose(components(state), components(state))
    assert not np.allclose(components(None), components(None))
    assert not np.allclose(components(1), components(2))


def test_only_an_unfinished_fit_warns():
    with pytest.warns(ConvergenceWarning, match="Maximum number of iterations 2 "):
        NMF(3, max_iter=2).fit(X)
    with warnings.catch_warnings(action="error"):
        assert NMF(3, max_iter=2, tol=0).fit(X).n_iter_ == 2
        assert 1e-7 < NMF(3, random_state=0).fit(EXACT).result_.relative_error < 1e-5


def test_verbose_prints_each_iteration(capsys):
    NMF(3, max_iter=4, verbose=1).fit(X)
    assert capsys.readouterr().out.count("relative error") == 4


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (NMF(2, beta_loss="huber", solver="mu"), X, "beta_loss must be one of .*'frobenius'"),
        (NMF(2, beta_loss=50, solver="mu"), X, "beta_loss must be at most 10"),
        (NMF(2, l1_ratio=2), X, "l1_ratio must be a finite number from 0 to 1"),
        (NMF(2, alpha_H="other"), X, "alpha_H must be"),
        (NMF(2, tol=-1), X, "tol must be .* not -1"),
        (NMF(0), X, "^n_components must be"),
        (NMF(2, max_iter=0), X, "^max_iter must be"),
        (NMF(2, init="custom"), X, "needs two matrices"),
        (NMF(2), pd.DataFrame({"a": [1, 2], "b": [3, -1]}), "^Negative values.*column 'b'.*SemiNMF"),
        (NMF(2), np.ma.masked_greater(X, 1), 'missing="nan"'),
        (SymmetricNMF(affinity="precomputed"), X[:25], 'symmetrize=True.*affinity="nearest_neighbors"'),
        (KernelNMF(kernel="linear", gamma=1), X, "gamma is for kernel rbf"),
    ],
)
def test_a_refusal_names_the_estimators_own_parameters(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(data)
    with pytest.raises(NotFittedError):
        model.labels_  # noqa: B018


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_the_error_is_over_the_observed_entries_in_any_units(scale):
    holed = np.ma.masked_where(np.random.default_rng(1).random(X.shape) < 0.2, X)
    model = NMF(3, missing="nan", random_state=0)
    rest = holed - model.inverse_transform(model.fit_transform(holed * scale)) / scale
    assert model.reconstruction_err_ / scale == pytest.approx(np.linalg.norm(rest.compressed()))


@pytest.mark.parametrize("kind", [NMF, SemiNMF, ConvexNMF, OrthogonalNMF, TriNMF])
def test_inverse_transform_gives_the_approximation(kind):
    model = kind(3, random_state=0)
    W = model.fit_transform(csr_matrix(X))
    np.testing.assert_allclose(model.inverse_transform(csr_matrix(W)), W @ model.components_, atol=1e-12)
    assert model.reconstruction_err_ == pytest.approx(np.linalg.norm(X - model.inverse_transform(W)))


def test_assigned_components_are_the_ones_used():
    model = NMF(3, random_state=0).fit(X)
    model.components_ = H = X[:2]
    np.testing.assert_allclose(model.transform(H), np.eye(2), atol=1e-10)
    assert len(model.get_feature_names_out()) == 2
    assert model.fit(X).components_.shape == (3, 25)


@pytest.mark.parametrize("parameters", [{}, KL, {"alpha_W": 0.1, "l1_ratio": 0.5}], ids=str)
def test_components_may_be_assigned_before_a_fit_and_parameters_set_after_one(parameters):
    refitted, unfitted = NMF(3, random_state=0).fit(X).set_params(**parameters), NMF(**parameters)
    theirs = decomposition.NMF(3, tol=0, max_iter=5000, **parameters)
    theirs.components_ = unfitted.components_ = refitted.components_
    for model in (refitted, unfitted):
        np.testing.assert_allclose(model.transform(X), theirs.transform(X), atol=5e-3)
    assert not hasattr(unfitted, "labels_")


def test_a_vector_has_an_inverse_transform():
    model = NMF(3, random_state=0).fit(X)
    np.testing.assert_allclose(model.inverse_transform([1, 2, 3]), [1, 2, 3] @ model.components_, strict=True)


def test_sparse_factors_stay_sparse_until_asked_for():
    A = read("mesh:40x40").matrix
    model = NMF(64, method="multifrontal", sparse_output=True, random_state=0)
    W = model.fit_transform(A)
    approximation = model.inverse_transform(W)
    assert isinstance(W, csr_array)
    assert model.labels_.shape == (1600,)
    assert all(map(issparse, model.result_.factors))
    assert not vars(model.result_).keys() & {"W", "H"}
    assert isinstance(model.components_, np.ndarray)
    np.testing.assert_allclose(approximation, W @ model.components_, atol=1e-12)


def test_the_variants_find_planted_clusters():
    points, ring = rings()
    assert same_clusters(SymmetricNMF(random_state=0).fit_predict(points), ring)
    assert same_clusters(KernelNMF(random_state=0).fit(points).labels_, ring)
    signed, clusters = signed_clusters()
    convex = ConvexNMF(3, random_state=0).fit(signed)
    assert same_clusters(convex.labels_, clusters)
    np.testing.assert_allclose(convex.coefficients_ @ signed, convex.components_, atol=1e-10)
    board, rows, columns = checkerboard()
    tri = TriNMF(4, column_clusters=3, random_state=0).fit(board)
    assert same_clusters(tri.labels_, rows)
    assert same_clusters(tri.column_labels_, columns)
    H = OrthogonalNMF(3, orthogonal="H", random_state=0).fit(board).components_
    np.testing.assert_allclose(H @ H.T, np.eye(3), atol=1e-12)


def test_square_samples_are_not_taken_for_a_graph():
    assert SymmetricNMF(random_state=0).fit(X[:25] - 1).labels_.shape == (25,)


@pytest.mark.parametrize("kernel", [False, True])
def test_a_grid_search_runs_over_a_pipeline(kernel):
    signed, clusters = signed_clusters(60)
    model, data = (KernelNMF(kernel="precomputed"), rbf(signed, 0.1)) if kernel else (NMF(), signed.clip(0))
    pipeline = make_pipeline(model.set_params(random_state=0), LogisticRegression())
    name = f"{pipeline.steps[0][0]}__n_components"
    search = GridSearchCV(pipeline, {name: [1, 3]}, cv=2, error_score="raise").fit(data, clusters)
    assert search.cv_results_["mean_test_score"][1] == 1
