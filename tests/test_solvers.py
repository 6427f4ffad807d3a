"""What the nine solvers promise, through `factorize`."""

import numpy as np
import pytest
from references import dense, kkt_residual, objective, plain_hals, planted, relative_error, scattered
from scipy.optimize import nnls
from scipy.sparse import csr_array
from sklearn.decomposition import non_negative_factorization

from mpinmf import Result, factorize
from mpinmf.options import SOLVERS

every_solver = pytest.mark.parametrize("solver", SOLVERS)
convergent = pytest.mark.parametrize("solver", [name for name in SOLVERS if name != "als"])
descending = pytest.mark.parametrize("solver", [name for name in SOLVERS if name not in ("als", "admm")])
PENALTIES = [
    {"l1_w": 0.3},
    {"l1_h": 0.3},
    {"l2_w": 0.2},
    {"squared_l1_h": 0.1},
    {"l1_w": 0.1, "l1_h": 0.2},
    {"l2_w": 0.3, "squared_l1_h": 0.2, "l1_h": 0.05},
]
NOISY = planted(37, 29, 4, noise=0.2)[0]


def start(A, k, seed=1):
    rng = np.random.default_rng(seed)
    return rng.random((A.shape[0], k)) / 2, rng.random((k, A.shape[1])) / 2


@pytest.mark.parametrize("A", [NOISY, scattered(37, 29, 0.3)], ids=["dense", "sparse"])
def test_textbook_hals_takes_the_textbook_steps(A):
    W, H = plain_hals(A, *start(A, 3), 12)
    result = factorize(A, 3, method="global", init=start(A, 3), accelerate=False, max_iter=12, tol=0)
    np.testing.assert_allclose(result.W @ result.H, W @ H, atol=1e-11)
    assert result.n_iter == 12


@pytest.mark.filterwarnings("ignore:Maximum number")
@pytest.mark.parametrize(("solver", "theirs"), [("mu", "mu"), ("hals", "cd")])
def test_iterates_equal_scikit_learns(solver, theirs):
    W, H, _ = non_negative_factorization(
        NOISY, *start(NOISY, 4), 4, init="custom", solver=theirs, tol=0, max_iter=20
    )
    result = factorize(NOISY, 4, solver=solver, init=start(NOISY, 4), accelerate=False, max_iter=20, tol=0)
    np.testing.assert_allclose(result.W @ result.H, W @ H, atol=1e-10)


@descending
@pytest.mark.parametrize("penalties", [{}, *PENALTIES], ids=str)
def test_the_objective_falls_and_is_the_stated_one(solver, penalties):
    result = factorize(NOISY, 4, solver=solver, accelerate=False, max_iter=25, tol=0, **penalties)
    history = result.history["objective"]
    assert (np.diff(history) < 1e-13).all()
    assert history[-1] * (NOISY**2).sum() / 2 == pytest.approx(
        objective(NOISY, result.W, result.H, **penalties)
    )


@convergent
@pytest.mark.parametrize("A", [NOISY, scattered(37, 29, 0.3)], ids=["dense", "sparse"])
def test_a_converged_result_is_stationary(solver, A):
    result = factorize(A, 4, method="global", solver=solver, tol=1e-13, max_iter=3000)
    assert kkt_residual(A, result.W, result.H) < 1e-5


@every_solver
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_planted_factors_are_recovered(solver, dtype):
    A, _, H = planted(61, 47, 4)
    result = factorize(A, 4, solver=solver, dtype=dtype)
    cosines = result.H @ (H.T / np.linalg.norm(H, axis=1))
    assert cosines.max(axis=0).min() > 0.9999
    assert result.W.dtype == result.H.dtype == dtype


@pytest.mark.parametrize("penalties", PENALTIES, ids=str)
def test_a_penalised_result_is_a_local_minimum_under_its_constraint(penalties):
    result = factorize(NOISY, 3, tol=1e-14, max_iter=5000, **penalties)
    on_w, on_h = (any(name.endswith(side) for name in penalties) for side in "wh")
    best, rng = objective(NOISY, result.W, result.H, **penalties), np.random.default_rng(0)
    for _ in range(200):
        W, H = (np.maximum(0, X + 1e-4 * rng.normal(size=X.shape) * (X > 0)) for X in (result.W, result.H))
        W /= 1 if on_w else np.linalg.norm(W, axis=0)
        H /= 1 if on_h else np.linalg.norm(H, axis=1)[:, None]
        assert objective(NOISY, W, H, **penalties) > best


@every_solver
def test_a_penalty_on_one_factor_cannot_be_dodged(solver):
    plain, on_w, on_h = (factorize(NOISY, 4, solver=solver, **p) for p in ({}, {"l1_w": 0.5}, {"l1_h": 0.5}))
    np.testing.assert_allclose(np.linalg.norm(on_w.H, axis=1), 1)
    np.testing.assert_allclose(np.linalg.norm(on_h.W, axis=0), 1)
    assert on_w.W.sum() < 0.85 * plain.W.sum()
    assert min(on_w.relative_error, on_h.relative_error) > 1.2 * plain.relative_error


@every_solver
@pytest.mark.parametrize("penalties", [{"l1_w": 1e3}, {"l1_w": 1e3, "l1_h": 1e3}], ids=str)
def test_a_penalty_that_empties_the_model_says_so(solver, penalties):
    result = factorize(NOISY, 3, solver=solver, **penalties)
    assert result.notes == ["the penalties emptied all of the 3 components"]
    assert not result.W.any()
    assert result.relative_error == pytest.approx(1)


@every_solver
def test_dead_components_are_revived(solver):
    A, W, H = planted(40, 30, 4)
    W[:, 2:], H[2:] = 0, 0
    result = factorize(A, 4, solver=solver, init=(W, H))
    assert result.weights.min() > 0
    assert result.relative_error < 0.01


@every_solver
def test_known_components_stay_as_given(solver):
    A, _, H = planted(50, 40, 4)
    result = factorize(A, 4, solver=solver, fixed_h=7 * H[[3, 1]])
    np.testing.assert_array_equal(result.H[:2], 7 * H[[3, 1]])
    np.testing.assert_allclose(np.linalg.norm(result.H[2:], axis=1), 1)
    assert result.relative_error == pytest.approx(relative_error(A, result.W, result.H), rel=1e-6)
    assert result.relative_error < (0.2 if solver == "als" else 0.01)


def test_with_every_component_known_each_row_is_a_least_squares_fit():
    H = np.random.default_rng(0).random((3, 29)) ** 3
    result = factorize(NOISY, 3, fixed_h=H, tol=1e-14)
    np.testing.assert_allclose(result.W, [nnls(H.T, row)[0] for row in NOISY], atol=1e-6)


@pytest.mark.parametrize("solver", ["als", "admm", "hals"])
def test_the_best_iterate_is_returned(solver):
    A = np.random.default_rng(0).random((30, 20)) + 1
    result = factorize(A, 8, solver=solver, accelerate=solver == "hals", max_iter=60, tol=0, init="random")
    errors = result.history["relative_error"]
    assert solver != "als" or errors[-1] > errors.min()
    assert relative_error(A, result.W, result.H) == pytest.approx(errors.min(), rel=1e-9)


def test_als_does_not_overflow_in_a_long_float32_run():
    A = (np.random.default_rng(0).random((80, 60)) + 5).astype(np.float32)
    result = factorize(A, 6, solver="als", max_iter=3000, tol=0, init="random")
    assert np.isfinite(result.history["objective"]).all()


def test_acceleration_saves_iterations():
    A = planted(200, 150, 10, noise=0.3)[0]
    fast, slow = (
        factorize(A, 10, accelerate=on, init="random", tol=1e-7, max_iter=5000) for on in (True, False)
    )
    assert fast.relative_error <= slow.relative_error * (1 + 1e-4)
    assert fast.n_iter < slow.n_iter / 2


def test_a_matrix_whose_error_stays_near_one_is_not_stopped_early():
    A = scattered(2000, 2000, 0.002)
    stopped, long = (factorize(A, 2, method="global", init="random", **o) for o in ({}, {"tol": 0}))
    assert stopped.converged
    assert long.explained < 0.02
    assert stopped.explained > 0.995 * long.explained


def test_nndsvd_starts_from_the_singular_vectors():
    blocks = np.zeros((30, 24))
    for i in range(3):
        blocks[10 * i : 10 * i + 10, 8 * i : 8 * i + 8] = (3 - i) * np.outer(
            np.arange(1, 11), np.arange(1, 9)
        )
    result = factorize(
        csr_array(blocks), 3, method="global", init="nndsvd", solver="mu", max_iter=1, accelerate=False
    )
    assert result.relative_error < 0.01
    np.testing.assert_allclose(result.weights, np.linalg.svd(dense(blocks))[1][:3], rtol=0.01)


def test_an_earlier_result_is_a_start(tmp_path):
    first = factorize(NOISY, 4, max_iter=3, accelerate=False)
    first.save(tmp_path / "first.h5")
    for earlier in (first, tmp_path / "first.h5"):
        second = factorize(NOISY, 4, init=earlier, max_iter=1)
        assert second.relative_error < first.relative_error


def test_a_callback_sees_the_history_and_can_stop_the_run():
    seen = []
    result = factorize(NOISY, 4, callback=lambda progress: seen.append(progress) or progress.iteration == 3)
    assert (result.n_iter, result.converged) == (3, False)
    assert [progress.relative_error for progress in seen] == result.history["relative_error"].tolist()
    assert (np.diff(result.history["seconds"]) > 0).all()


@pytest.mark.parametrize("method", ["global", "multifrontal"])
def test_a_time_limit_gives_the_factors_so_far(method):
    A = scattered(60, 50)
    result = factorize(A, 4, method=method, time_limit=0)
    assert (result.n_iter, result.converged) == (1, False)
    assert result.relative_error == pytest.approx(relative_error(A, result.W, result.H))


def test_a_rising_error_is_not_called_convergence():
    stopped, long = (
        factorize("lowrank:200x80", 30, solver="als", max_iter=200, **o) for o in ({}, {"tol": 0})
    )
    assert stopped.relative_error < 1.05 * long.relative_error


@pytest.mark.parametrize("scale", [1e-18, 1e20])
def test_given_factors_may_have_any_scale_in_float32(scale):
    A, W, H = planted(50, 40, 4)
    held = factorize(A.astype(np.float32), 4, fixed_h=scale * H[:2])
    np.testing.assert_array_equal(held.H[:2], (scale * H[:2]).astype(np.float32))
    assert relative_error(A, held.W, held.H) < 0.01
    assert factorize(A.astype(np.float32), 4, init=(W * scale, H / scale)).relative_error < 1e-3


def test_fixed_rows_of_h_are_not_penalised():
    A, _, H = planted(50, 40, 4, noise=0.1)
    result = factorize(A * 1e-12, 4, fixed_h=H[:2], l1_h=1e-13)
    assert result.history["objective"][-1] < 1
    assert result.relative_error == pytest.approx(relative_error(A * 1e-12, result.W, result.H))


def test_the_unit_norm_can_be_given_up():
    result = factorize(NOISY, 4, l1_w=0.5, unit_norm=False, accelerate=False, max_iter=30, tol=0)
    assert np.linalg.norm(result.H, axis=1).min() > 2
    stated = result.history["objective"][-1] * (NOISY**2).sum() / 2
    assert stated == pytest.approx(objective(NOISY, result.W, result.H, l1_w=0.5))


def test_the_default_run_on_sparse_data_leaves_minima_that_the_same_start_stays_in():
    errors = [
        [
            factorize(f"powerlaw:400x300,seed={seed}", 8, init=name).relative_error
            for name in ("auto", "nndsvd")
        ]
        for seed in range(6)
    ]
    ours, plain = np.transpose(errors)
    assert (ours <= plain + 1e-9).all()
    assert (ours < plain - 1e-4).any()


@pytest.mark.parametrize("unit", [1, 1e200])
def test_the_result_keeps_the_norm_of_the_data(unit, tmp_path):
    A = np.random.default_rng(0).random((9, 7))
    factorize(unit * A, 2).save(tmp_path / "result.h5")
    assert Result.load(tmp_path / "result.h5").norm == pytest.approx(unit * np.linalg.norm(A))
