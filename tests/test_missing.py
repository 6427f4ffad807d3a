"""Entries that are left out or weighted, under both losses."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given, settings, strategies as st
from loss_references import awkward_problems, counts, gradient_parts, loss_of, stationarity
from references import assert_same_factors, planted, scattered
from scipy.sparse import csr_array

from mpinmf import factorize, transform

A = counts(61, 53, 3)
DRAWS = np.random.default_rng(0).random(A.shape)
WEIGHTS = {
    "few left out": 1.0 * (DRAWS < 0.8),
    "most left out": 1.0 * (DRAWS < 0.4),
    "graded": 7 * DRAWS.round(1),
}
SOLVERS = [("frobenius", "hals"), ("frobenius", "mu"), ("kl", "newton"), ("kl", "mu")]
both_losses = pytest.mark.parametrize("loss", ["frobenius", "kl"])
all_weights = pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)


def only_stored(data, seen):
    return csr_array((data[seen], np.nonzero(seen)), data.shape)


@both_losses
@pytest.mark.parametrize("share", [0.8, 0.4])
def test_every_way_to_leave_entries_out_gives_the_same_factors(loss, share, tmp_path):
    seen = share > DRAWS
    holed, spoilt = np.where(seen, A, np.nan), np.where(seen, A, -np.inf)
    np.save(tmp_path / "seen.npy", seen)
    expected = factorize(holed, 3, loss=loss, missing="nan", max_iter=10)
    for data, options in [
        (csr_array(holed), {"missing": "nan"}),
        (np.asfortranarray(holed), {"missing": "nan"}),
        (np.ma.masked_array(A.astype(int), ~seen), {"missing": "nan"}),
        (only_stored(A, seen).tocoo(), {"missing": "unstored"}),
        (spoilt, {"weights": seen}),
        (csr_array(spoilt), {"weights": csr_array(seen)}),
        (csr_array(A), {"weights": tmp_path / "seen.npy"}),
        (holed, {"missing": "nan", "weights": np.full(A.shape, 1e-50)}),
        (only_stored(A, seen), {"missing": "unstored", "weights": np.full(A.shape, 3)}),
    ]:
        assert_same_factors(factorize(data, 3, loss=loss, max_iter=10, **options), expected)
    assert np.array_equal(np.isnan(holed), ~seen)


@both_losses
@pytest.mark.parametrize("weights", [DRAWS + 0.01, *WEIGHTS.values()])
def test_plain_mu_has_the_textbook_iterates(loss, weights):
    W, H = DRAWS[:, :3] + 0.1, DRAWS[:3] + 0.1
    options = {"loss": loss, "solver": "mu", "accelerate": False, "max_iter": 8, "tol": 0, "prior": "none"}
    result = factorize(A, 3, init=(W, H), weights=weights, **options)
    for _ in range(8):
        up, down = gradient_parts(loss, A, W, H, weights)
        W = W * (down @ H.T) / (up @ H.T + 1e-300)
        up, down = gradient_parts(loss, A, W, H, weights)
        H = H * (W.T @ down) / (W.T @ up + 1e-300)
    np.testing.assert_allclose(result.W @ result.H, W @ H, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize(("loss", "solver"), SOLVERS)
@all_weights
def test_the_objective_falls_and_the_errors_are_over_what_is_observed(loss, solver, weights):
    options = {"loss": loss, "solver": solver, "accelerate": False, "max_iter": 25, "tol": 0}
    # Under the prior the solver makes no difference.
    result = factorize(A, 8, weights=weights, prior="none" if solver == "mu" else "auto", **options)
    assert (np.diff(result.history["objective"]) < 1e-14).all()
    error = np.sqrt(2 * loss_of("frobenius", A, result.W, result.H, weights) / (weights * A**2).sum())
    assert [result.relative_error, result.history["relative_error"][-1]] == pytest.approx([error, error])
    divergence = {"divergence": loss_of("kl", A, result.W, result.H, weights)}
    assert result.figures == pytest.approx(divergence if loss == "kl" else {})


@both_losses
@all_weights
@pytest.mark.parametrize("penalties", [{}, {"l1_w": 1, "squared_l1_w": 0.1, "l2_h": 0.5}])
def test_without_the_prior_the_end_is_stationary_and_transform_agrees(loss, weights, penalties):
    result = factorize(A, 3, weights=weights, loss=loss, prior="none", tol=1e-13, max_iter=3000, **penalties)
    assert max(stationarity(loss, A, result.W, result.H, weights, **penalties)) < 1e-3
    assert_same_factors(transform(result, A, weights=weights), result, 2e-3)


@both_losses
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("share", [0.8, 0.4])
def test_held_out_entries_are_recovered(loss, dtype, share):
    exact, seen = planted(61, 53, 3)[0] + 0.1, share > DRAWS
    result = factorize(np.where(seen, exact, np.nan), 4, missing="nan", loss=loss, dtype=dtype)
    assert result.W.dtype == dtype
    assert np.linalg.norm((result.W @ result.H - exact)[~seen]) < 0.03 * np.linalg.norm(exact[~seen])


@pytest.mark.parametrize("solver", ["hals", "mu"])
def test_a_penalty_that_empties_the_model_says_so(solver):
    result = factorize(A, 3, weights=DRAWS, solver=solver, l1_w=1e6)
    assert result.notes == ["the penalties emptied all of the 3 components"]


@both_losses
def test_a_few_holes_leave_sparse_data_sparse(loss):
    large = scattered(4000, 5000, 0.002)
    large.data[::10] = np.nan
    options = {"missing": "nan", "loss": loss, "max_iter": 2, "threads": 1}
    factorize(large, 3, **options)
    tracemalloc.start()
    transform(factorize(large, 3, **options), large, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150 * (large.nnz + 9000 * 3)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([[1, np.nan]], {}, "1 NaN entry .*--missing nan"),
        ([[1, np.nan]], {"model": "semi"}, "--missing nan leaves"),
        (np.ma.masked_equal([[1, 2]], 2), {}, "1 masked entry.*--missing nan"),
        ([[1, np.nan]], {"weights": [[0, 1]]}, "--missing nan"),
        ([[np.inf, np.nan]], {"missing": "nan"}, "1 infinite entry"),
        ([[-1, np.nan]], {"missing": "nan"}, "1 negative entry"),
        ([[1, 2]], {"missing": "unstored"}, "needs a sparse matrix"),
        ([[1, 2]], {"weights": [[1], [1], [1]]}, "--weights: it is 3 x 1"),
        ([[1, 2]], {"weights": [[1, -1]]}, r"--weights: .*1 negative entry .*\)\.$"),
        ([[1, 2]], {"weights": [[1, np.nan]]}, r"--weights: .*1 NaN entry .*rows\.$"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(ValueError, match=message):
        factorize(data, 1, **options)


@settings(max_examples=150)
@given(
    awkward_problems(),
    st.sampled_from(SOLVERS),
    st.sampled_from(["float64", "float32"]),
    st.sampled_from([np.array, csr_array]),
)
def test_awkward_input_gives_bounded_factors_and_its_true_error(problem, way, dtype, form):
    (data, seen, k), (loss, solver) = problem, way
    assume(seen.any())
    options = {"missing": "nan", "loss": loss, "solver": solver, "dtype": dtype, "max_iter": 40}
    result = factorize(form(np.where(seen, data, np.nan)), k, **options)
    data = data * seen
    assert 0 <= (result.W @ result.H).min() <= (result.W @ result.H).max() <= 100 * data.sum()
    squares = 2 * loss_of("frobenius", data, result.W, result.H, seen)
    assert result.relative_error == pytest.approx(np.sqrt(squares / ((data**2).sum() or 1)), abs=1e-6)
    assert result.relative_error < (0.9999 if loss == "frobenius" else 2)
    assert np.isfinite(transform(result, form(np.where(seen, data, np.nan))).W).all()
