"""Beta divergences and the robust losses, against scikit-learn and their optimality conditions."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.special import kl_div
from sklearn.decomposition import non_negative_factorization
from test_combinations import PENALTIES, slopes, violation

from mpinmf import factorize, select_k, transform

RANDOM = np.random.default_rng(0)
A = RANDOM.gamma(0.7, size=(37, 3)) @ RANDOM.gamma(0.7, size=(3, 70)) * RANDOM.gamma(20, 0.05, (37, 70))
DRAWS = RANDOM.random(A.shape)
LOSSES = {
    "itakura-saito": {"loss": "itakura-saito"},
    **{f"beta {beta}": {"loss": "beta", "beta": beta} for beta in (-1, 0.5, 1.5, 3)},
    "l21": {"loss": "l21"},
    "correntropy": {"loss": "correntropy"},
}
PARTS = {
    "plain": {},
    "gaps and penalties": {"weights": 1.0 * (DRAWS < 0.8), **PENALTIES},
    "weights and fixed": {"weights": 2 + 3 * DRAWS, "fixed_h": A[:1], "l2_w": 0.1, "l2_h": 0.1},
}
each_loss = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)


def divergence(a, p, beta):
    if not beta:
        return a / p - np.log(a / p) - 1
    return (a**beta + (beta - 1) * p**beta - beta * a * p ** (beta - 1)) / (beta * (beta - 1))


def largest_violation(data, result, options, sides="wh"):
    """Every loss here has the slope c (p - a)."""
    W, H, weights = result.W, result.H, options.get("weights", 1)
    fitted, fixed = W @ H, len(options.get("fixed_h", ()))
    if options["loss"] == "l21":
        c = weights / np.sqrt((weights * (data - fitted) ** 2).sum(axis=1, keepdims=True))
    elif options["loss"] == "correntropy":
        c = weights * np.exp(-(((data - fitted) / result.figures["bandwidth"]) ** 2) / 2)
    else:
        c = weights * fitted ** (options.get("beta", 0) - 2)
    up, down, V = c * fitted, c * data, H[fixed:].T
    found = {
        "w": violation(W, up @ H.T + slopes(W, "w", options), down @ H.T),
        "h": violation(V, up.T @ W[:, fixed:] + slopes(V, "h", options), down.T @ W[:, fixed:]),
    }
    return max(found[side] for side in sides)


@each_loss
@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_a_fit_ends_at_a_stationary_point_that_transform_finds_again(loss, part):
    options, weights = loss | part, part.get("weights", 1)
    result = factorize(A, 3, tol=1e-10, max_iter=3000, **options)
    fitted = result.W @ result.H
    assert largest_violation(A, result, options) < 1e-3
    assert (np.diff(result.history["objective"]) <= 1e-12).all()
    squares = weights * (A - fitted) ** 2
    assert result.relative_error**2 == pytest.approx(squares.sum() / (weights * A**2).sum())
    if loss["loss"] == "l21":
        assert result.figures["l21_norm"] == pytest.approx(np.sqrt(squares.sum(axis=1)).sum())
    elif loss["loss"] != "correntropy":
        expected = (weights * divergence(A, fitted, loss.get("beta", 0))).sum()
        assert result.figures["divergence"] == pytest.approx(expected)
    again = transform(result, A, weights=part.get("weights"))
    assert again.converged
    assert largest_violation(A, again, options, "w") < 1e-6
    assert np.median(abs(again.W @ again.H - fitted)) < 1e-4


@pytest.mark.parametrize("beta", [-1, 0, 0.5, 1.5, 3])
def test_textbook_steps_are_scikit_learns(beta):
    start = 0.1 + DRAWS[:, :3], 0.1 + DRAWS[:3]
    theirs = {"init": "custom", "solver": "mu", "beta_loss": beta, "tol": 0, "max_iter": 10}
    W, H, _ = non_negative_factorization(A, *(X.copy() for X in start), 3, **theirs)
    ours = factorize(
        A, 3, loss="beta", beta=beta, init=start, solver="mu", accelerate=False, tol=0, max_iter=10
    )
    np.testing.assert_allclose(ours.W @ ours.H, W @ H, rtol=1e-9)


@pytest.mark.parametrize("loss", ["itakura-saito", "l21", "correntropy"])
@pytest.mark.parametrize("solver", ["mu", "anls", "nenmf", "newton"])
def test_other_solvers_end_at_stationary_points(loss, solver):
    result = factorize(A, 3, loss=loss, solver=solver, tol=1e-8, max_iter=3000)
    assert largest_violation(A, result, {"loss": loss}) < 2e-3


@each_loss
def test_storage_precision_and_units_change_nothing(loss, monkeypatch):
    monkeypatch.setattr("mpinmf.objectives.entrywise._BLOCK_ENTRIES", 1)
    data = A.T.repeat(2, axis=0) * (1 if loss.get("beta", 0) <= 0 else (A.T > 0.2).repeat(2, axis=0))
    expected = factorize(data, 3, max_iter=8, **loss)
    fitted = expected.W @ expected.H
    for given, unit, tolerance in (
        (csr_array(data), 1, 1e-8),
        (np.asfortranarray(data * 2.0**600), 2.0**600, 1e-6),
        (np.float32(data * 2.0**-20), 2.0**-20, 2e-2),
    ):
        result = factorize(given, 3, max_iter=8, **loss)
        assert result.W.dtype == given.dtype
        np.testing.assert_allclose(result.W @ result.H / unit, fitted, atol=tolerance * fitted.max())


@each_loss
@pytest.mark.parametrize("seed", range(6))
def test_awkward_data_gives_finite_factors(loss, seed):
    random = np.random.default_rng(seed)
    data = random.lognormal(0, seed, random.integers(1, 12, 2))
    if loss["loss"] != "itakura-saito" and loss.get("beta", 1) > 0:
        data *= random.random(data.shape) < seed / 6
    result = factorize(data.astype(("f8", "f4")[seed % 2]), 1 + seed, max_iter=30, **loss)
    for found in (result, transform(result, data)):
        assert np.isfinite([found.W.sum(), found.H.sum(), *found.figures.values()]).all()
        assert min(found.W.min(), found.H.min()) >= 0


@pytest.mark.parametrize("form", [np.array, csr_array, np.float32])
def test_kl_by_tiles_ends_where_it_does_by_non_zeros(form, monkeypatch):
    counts = (
        np.random.default_rng(0).poisson(3 * A) * (np.arange(70) > 0) * (np.arange(37) > 0)[:, None] * 1.0
    )
    expected = factorize(counts, 3, loss="kl", tol=1e-8)
    monkeypatch.setattr("mpinmf.data.losses._LEAST_ENTRIES", 0)
    monkeypatch.setattr("mpinmf.data.losses.KullbackLeibler", None)
    result = factorize(form(counts), 3, loss="kl", tol=1e-8)
    assert result.figures["divergence"] == pytest.approx(kl_div(counts, result.W @ result.H).sum(), 1e-5)
    assert result.figures == pytest.approx(expected.figures, 1e-4)


def planted(wild):
    random = np.random.default_rng(1)
    W, H = (random.gamma(2, size=shape) * (random.random(shape) < 0.5) for shape in ((200, 4), (4, 50)))
    data = abs(W @ H + 0.1 * random.standard_normal((200, 50)))
    spikes = 2 * data.max() * random.random(data.shape) ** 4
    if wild == "rows":
        data[::20] = spikes[::20]
    elif wild == "entries":
        data += 5 * spikes * (random.random(data.shape) < 0.03)
    return data, H


def angle(found, true):
    cosines = found @ true.T / np.outer(*(np.linalg.norm(H, axis=1) for H in (found, true)))
    angles = np.degrees(np.arccos(cosines.clip(max=1)))
    return angles[linear_sum_assignment(angles)].mean()


@pytest.mark.parametrize(("loss", "wild"), [("l21", "rows"), ("correntropy", "entries")])
def test_a_robust_loss_finds_the_planted_components(loss, wild):
    data, H = planted(wild)
    assert angle(factorize(data, 4, loss=loss).H, H) < angle(factorize(data, 4).H, H) / 5


@pytest.mark.parametrize(
    ("loss", "wild"), [("l21", "rows"), ("correntropy", "entries"), ("itakura-saito", "")]
)
def test_select_k_scores_by_the_loss(loss, wild):
    data, k = (planted(wild)[0], 4) if wild else (A, 3)
    assert select_k(data, [k - 1, k, k + 1], loss=loss, restarts=2).recommended == k


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        *((model, "l21") for model in ("semi", "convex", "orthogonal", "tri")),
        *((model, "correntropy") for model in ("semi", "convex", "symmetric")),
        *((model, "itakura-saito") for model in ("convex", "symmetric")),
    ],
)
def test_a_variant_does_better_by_a_loss_than_its_least_squares_fit(model, loss):
    data = A @ A.T * (1 + DRAWS[:, :37] * DRAWS[:, :37].T) if model == "symmetric" else A - (model == "semi")
    result = factorize(data, 3, model=model, loss=loss)

    def objective(found):
        fitted = found.W @ (found.H if found.S is None else found.S @ found.H)
        if loss == "correntropy":
            return -np.exp(-(((data - fitted) / result.figures["bandwidth"]) ** 2) / 2).sum()
        return (np.linalg.norm(data - fitted, axis=1) if loss == "l21" else divergence(data, fitted, 0)).sum()

    assert objective(result) < objective(factorize(data, 3, model=model))


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_zeros_are_refused_where_their_divergence_is_infinite(form):
    holed = A * (np.arange(A.size).reshape(A.shape) > 1)
    with pytest.raises(ValueError, match="has 2 zeros, whose divergence is infinite"):
        factorize(form(holed), 3, loss="beta", beta=-0.5)
    assert factorize(csr_array(holed), 3, loss="itakura-saito", missing="unstored").converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "beta"}, "give both"),
        ({"beta": 0.5}, "give both"),
        ({"loss": "itakura-saito", "model": "semi"}, "fitted values that cannot be negative"),
        ({"loss": "l21", "model": "symmetric"}, "norms are taken along the rows"),
        ({"loss": "correntropy", "model": "orthogonal"}, "closed form"),
    ],
)
def test_a_refusal_gives_the_reason(options, message):
    with pytest.raises(ValueError, match=message):
        factorize(A, 3, **options)
