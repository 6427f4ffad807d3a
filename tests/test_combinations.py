"""The parts of a fit combine: each end is checked against its optimality conditions, in plain numpy."""

import numpy as np
import pytest
from references import dense
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.special import kl_div
from variants import approximation, checkerboard, rbf, same_clusters

from mpinmf import factorize, read, select_k, transform
from mpinmf.options import SOLVERS

A = checkerboard(24, 15)[0]
RANDOM = np.random.default_rng(0)
GROUPS = np.eye(3)[np.arange(24) % 3] + 0.3 * RANDOM.random((24, 3))
GRAPH = GROUPS @ GROUPS.T + 0.1 * (lambda noise: noise + noise.T)(RANDOM.random((24, 24)))
DRAWS = (lambda draws: (draws + draws.T) % 1)(RANDOM.random((24, 24)))
PENALTIES = {"l1_w": 0.2, "l2_w": 0.5, "squared_l1_w": 0.1, "l1_h": 0.3, "l2_h": 0.4, "squared_l1_h": 0.05}
MODELS = {
    "nmf": {},
    "semi": {"model": "semi"},
    "convex": {"model": "convex"},
    "orthogonal W": {"model": "orthogonal"},
    "orthogonal H": {"model": "orthogonal", "orthogonal": "H"},
    "tri": {"model": "tri", "column_clusters": 3},
    "symmetric": {"model": "symmetric"},
}
PARTS = {
    "penalties": PENALTIES,
    "gaps": {"weights": "gaps"},
    "weights": {"weights": "graded"},
    "kl": {"loss": "kl"},
    "kl, gaps and penalties": {"loss": "kl", "weights": "gaps", **PENALTIES},
    "weights and penalties": {"weights": "graded", **PENALTIES},
}
TIGHT = {"tol": 1e-11, "max_iter": 1500}


def is_possible(model, options):
    has_gaps = options.get("weights") == "gaps"
    return not (model == "semi" and "loss" in options) and not (model == "convex" and has_gaps)


def problem(model, options):
    """The data, and the keywords with any weights as an array."""
    data = GRAPH if model == "symmetric" else A - 4 * (model == "semi")
    options, draws = MODELS[model] | options, DRAWS[:, : data.shape[1]]
    if "weights" in options:
        options["weights"] = 1.0 * (draws < 0.85) if options["weights"] == "gaps" else 0.2 + draws
        options["prior"] = "none"
    return data, options


def slopes(X, on, options):
    """Of the penalties on a tall factor's magnitudes."""
    l1, l2, squared = (options.get(f"{name}_{on}", 0) for name in ("l1", "l2", "squared_l1"))
    return l1 + l2 * abs(X) + squared * abs(X).sum(axis=1, keepdims=True)


def violation(X, rise, fall, only_support=False):
    """The largest entry of the projected gradient, relative to the gradient's terms."""
    projected = np.minimum(X / X.max(), (rise - fall) / max(abs(rise).max(), abs(fall).max()))
    return abs(projected * (X > 0) if only_support else projected).max()


def violations(model, data, result, options, fixed=0):
    W, fitted, weights = result.W, approximation(result), options.get("weights", np.ones(data.shape))
    V = (result.H if result.S is None else result.S @ result.H).T
    up, down = (weights, weights * data / fitted) if "loss" in options else (weights * fitted, weights * data)
    on_w = up @ V + slopes(W, "w", options), down @ V
    on_h = slopes(V * (np.arange(V.shape[1]) >= fixed), "h", options)
    on_v = up.T @ W + on_h, down.T @ W
    if model == "symmetric":
        return [violation(W[:, fixed:], (on_w[0] + on_v[0])[:, fixed:], (on_w[1] + on_v[1])[:, fixed:])]
    found = [violation(W, *on_w, only_support=model in ("orthogonal W", "tri"))]
    if model == "semi":
        gradient = (up - down).T @ W
        excess = np.where(V != 0, gradient + np.sign(V) * on_h, np.maximum(abs(gradient) - on_h, 0))
        return [*found, abs(excess[:, fixed:]).max() / abs(on_v[1]).max()]
    if model == "convex":
        return [*found, violation(result.coefficients.T, data @ on_v[0], data @ on_v[1])]
    if model == "tri":
        of_s = violation(result.S, *(part.T @ result.H.T for part in on_v))
        return [
            *found,
            of_s,
            violation(result.H.T[:, fixed:], *((part @ result.S)[:, fixed:] for part in on_v), True),
        ]
    return [*found, violation(V[:, fixed:], *(part[:, fixed:] for part in on_v), model == "orthogonal H")]


def assert_feasible(model, data, result):
    W, H = result.W, result.H
    assert W.min() >= 0
    assert model == "semi" or H.min() >= 0
    if model in ("orthogonal W", "tri"):
        assert np.count_nonzero(W, axis=1).max() == 1
    if model in ("orthogonal H", "tri"):
        assert np.count_nonzero(H, axis=0).max() == 1
    if model == "convex":
        np.testing.assert_allclose(result.coefficients @ data, H, atol=1e-10)
    if model == "symmetric":
        np.testing.assert_array_equal(H, W.T)


@pytest.mark.parametrize(
    ("model", "part"),
    [(model, part) for model in MODELS for part in PARTS if is_possible(model, PARTS[part])],
)
def test_every_model_takes_every_loss_and_penalty(model, part):
    data, options = problem(model, PARTS[part])
    result = factorize(data, 3, **TIGHT, **options)
    assert_feasible(model, data, result)
    assert result.weights.min() > 0
    assert max(violations(model, data, result, options)) < 1e-3
    weights, fitted = options.get("weights", 1), approximation(result)
    assert result.relative_error**2 == pytest.approx(
        (weights * (data - fitted) ** 2).sum() / (weights * data**2).sum()
    )
    if "loss" in options:
        assert result.figures["divergence"] == pytest.approx((weights * kl_div(data, fitted)).sum())
    if model != "symmetric":
        again = transform(result, data, weights=options.get("weights"))
        np.testing.assert_allclose(approximation(again), fitted, atol=1e-3 * fitted.max())


@pytest.mark.parametrize("solver", [solver for solver in SOLVERS if solver != "als"])
@pytest.mark.parametrize(
    ("model", "part"),
    [
        ("nmf", "gaps"),
        ("nmf", "kl"),
        ("semi", ""),
        ("semi", "gaps"),
        ("convex", ""),
        ("orthogonal W", ""),
        ("symmetric", ""),
    ],
)
def test_every_solver_ends_at_a_stationary_point(model, part, solver):
    data, options = problem(model, PARTS.get(part, {}))
    result = factorize(data, 3, solver=solver, tol=1e-7, max_iter=3000, **options)
    assert max(violations(model, data, result, options)) < 2e-3


@pytest.mark.parametrize("part", ["", "kl", "gaps"])
@pytest.mark.parametrize("model", [model for model in MODELS if model != "convex"])
def test_fixed_components_stay_and_the_rest_fit_around_them(model, part):
    if not is_possible(model, PARTS.get(part, {})):
        part = "penalties"
    data, options = problem(model, PARTS.get(part, {}))
    known = data[:1] if model in ("nmf", "semi", "orthogonal W") else GROUPS.T[:1]
    if model in ("orthogonal H", "tri"):
        known = 2.0 * (np.arange(15) % 3 == 1)[None]
    result = factorize(data, 3, fixed_h=known, tol=1e-11, max_iter=5000, **options)
    np.testing.assert_array_equal(result.H[:1], known)
    assert_feasible(model, data, result)
    assert max(violations(model, data, result, options, fixed=1)) < 1e-3


@pytest.mark.parametrize("unit", [1, 1e100])
@pytest.mark.parametrize("model", [*MODELS, "kernel"])
def test_a_result_is_a_start_that_loses_nothing(model, unit):
    data, options = (A, {"model": "kernel", "kernel": "linear"}) if model == "kernel" else problem(model, {})
    first = factorize(data * unit, 3, init="nndsvd", seed=3, **options)
    again = factorize(data * unit, 3, init=first, max_iter=1, **options)
    assert again.relative_error <= first.relative_error * (1 + 1e-9)
    np.testing.assert_allclose(again.W, first.W, atol=0.02 * first.W.max())
    pair = factorize(data * unit, 3, init=(first.W, first.H), max_iter=5, **options)
    # The convex model has to find coefficients for a bare H.
    assert pair.relative_error < (1.05 if model == "convex" else 1.001) * first.relative_error


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
def test_no_row_of_an_orthogonal_factor_would_do_better_elsewhere(loss):
    weights = 0.2 + DRAWS[:, :15]
    result = factorize(
        A, 3, model="orthogonal", loss=loss, weights=weights, init="random", l1_w=0.1, l2_h=0.1
    )

    def cost(i, x, component):
        fitted = x * component
        return weights[i] @ (kl_div(A[i], fitted) if loss == "kl" else (A[i] - fitted) ** 2 / 2) + 0.1 * x

    for i, row in enumerate(result.W):
        least = min(minimize_scalar(lambda x, h=h, i=i: cost(i, x, h), bounds=(0, 1e3)).fun for h in result.H)
        assert cost(i, row.max(), result.H[row.argmax()]) <= least * (1 + 1e-9)


@pytest.mark.parametrize(
    "options", [{"l1_w": 0.02, "l2_h": 0.1}, {"solver": "pg"}, {"solver": "mu"}, {"fixed_h": np.eye(24)[:1]}]
)
def test_the_kernel_model_takes_penalties_solvers_and_fixed_mixes(options):
    K, fixed = rbf(A, 0.003), int("fixed_h" in options)
    result = factorize(A, 3, model="kernel", gamma=0.003, **TIGHT, **options)
    W, U = result.W, result.H.T
    assert violation(W, W @ U.T @ K @ U + options.get("l1_w", 0), K @ U) < 1e-3
    rise = K @ U @ (W.T @ W + options.get("l2_h", 0) * np.eye(3))
    assert violation(U[:, fixed:], rise[:, fixed:], (K @ W)[:, fixed:]) < 1e-3
    np.testing.assert_array_equal(result.H[:fixed], np.eye(24)[:fixed])
    np.testing.assert_allclose(transform(result, A).W, W, atol=1e-6)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("penalty", ["l1_w", "l2_h"])
def test_a_penalty_on_one_factor_cannot_be_dodged(model, penalty):
    data, options = problem(model, {penalty: 0.3})
    result = factorize(csr_array(data), 3, **options)
    assert (np.diff(result.history["objective"]) <= 1e-12).all()
    assert np.linalg.norm(approximation(result)) < np.linalg.norm(
        approximation(factorize(data, 3, **MODELS[model]))
    )
    if model != "symmetric":
        H = result.H if result.S is None else result.S @ result.H
        np.testing.assert_allclose(np.linalg.norm(H.T if penalty == "l1_w" else result.W, axis=0), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"model": "semi", "loss": "kl"},
            "--loss kl needs fitted values that cannot be negative.*either sign",
        ),
        ({"model": "convex", "missing": "nan"}, "--missing needs .*mixes of whole rows"),
        ({"model": "convex", "weights": DRAWS[:, :15] < 0.5}, "no weight may be 0"),
        ({"model": "convex", "fixed_h": A[:1]}, "each must be a mix of the rows"),
        ({"model": "kernel", "weights": A}, "distances in feature space"),
        ({"model": "kernel", "l1_h": 1}, "--l1-h needs components that have entries"),
        ({"model": "symmetric", "missing": "nan"}, "the neighbour graph is factorized"),
        ({"model": "tri", "solver": "mu"}, "closed form"),
        ({"model": "tri", "fixed_h": A[:2]}, "no two rows of --fixed-h"),
        ({"model": "semi", "method": "multifrontal"}, "H has no zeros"),
        ({"method": "global", "height": 4}, "--height is for the multifrontal method.*--method global"),
        ({"loss": "kl", "refine": 0}, "--refine is for the multifrontal method.*curvature of its own"),
    ],
)
def test_a_refusal_gives_the_mathematical_reason(options, message):
    with pytest.raises(ValueError, match=message):
        factorize(A, 3, **options)


def test_the_symmetric_model_needs_symmetric_gaps():
    with pytest.raises(ValueError, match=r"weights and gaps are not symmetric: entries \(0, 1\)"):
        factorize(GRAPH, 3, model="symmetric", weights=np.tri(24))


@pytest.mark.parametrize(
    "option",
    [{"partitioner": "metis"}, {"checkpoint_every": 5}, {"clustering": "kmeans"}, {"unit_norm": False}],
    ids=str,
)
def test_an_option_with_nothing_to_act_on_is_noted(option):
    (note,) = factorize(A, 3, **option).notes
    assert f"{next(iter(option)).replace('_', '-')} had no effect" in note


@pytest.mark.parametrize(
    "options",
    [{"solver": "anls"}, {"solver": "pg"}, {"model": "semi"}, {"model": "orthogonal"}, {"model": "tri"}],
    ids=str,
)
def test_select_k_finds_planted_clusters_with_any_solver_or_variant(options):
    data = np.eye(3)[np.arange(60) % 3] @ np.eye(3)[np.arange(30) % 3].T + 0.1 * RANDOM.random((60, 30))
    assert select_k(data, [2, 3, 4], **options).recommended == 3


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_select_k_hides_both_ends_of_a_link(form):
    groups = np.eye(3)[np.arange(60) % 3]
    links = np.triu(np.random.default_rng(0).random((60, 60)) < 0.7 * groups @ groups.T + 0.02, 1)
    assert select_k(form(1.0 * (links + links.T)), [2, 3, 4, 5], model="symmetric").recommended == 3


def test_symmetric_factors_stay_sparse_and_explain_as_much_as_dense_ones():
    graph, k = "mesh:40x40", 64
    sparse = factorize(graph, k, model="symmetric", method="multifrontal")
    whole = factorize(graph, k, model="symmetric", method="global")
    data, W = dense(read(graph).matrix), sparse.W
    np.testing.assert_array_equal(sparse.H, W.T)
    assert sparse.relative_error == pytest.approx(np.linalg.norm(data - W @ W.T) / np.linalg.norm(data))
    assert sparse.explained > 0.99 * whole.explained
    assert sparse.density[0] < 0.2


def test_sparse_symmetric_factors_find_planted_communities():
    groups = np.arange(1200) // 20
    near = abs(groups[:, None] - groups)
    links = np.triu(np.random.default_rng(0).random(near.shape) < 0.7 * (near == 0) + 0.02 * (near == 1), 1)
    result = factorize(csr_array(1.0 * (links + links.T)), 60, model="symmetric", method="multifrontal")
    assert same_clusters(result.labels, groups)


@pytest.mark.parametrize("solver", ["anls", "active-set", "nenmf"])
def test_every_component_may_be_fixed_under_a_row_wise_loss(solver):
    weights = 0.5 + DRAWS[:, :15]
    result = factorize(A, 1, fixed_h=A[:1], weights=weights, prior="none", solver=solver)
    np.testing.assert_allclose(result.W[:, 0], (weights * A) @ A[0] / (weights @ A[0] ** 2), rtol=1e-4)
