"""Inputs that trip up NMF programs, for every solver and method."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from references import assert_same_factors, banded, dense, planted, relative_error, scattered
from scipy.sparse import block_diag, coo_array, csc_matrix, csr_array

from mpinmf import factorize
from mpinmf.data.job import Job
from mpinmf.options import SOLVERS

WAYS = {solver: {"method": "global", "solver": solver} for solver in SOLVERS} | {
    "random start": {"method": "global", "init": "random"},
    "nndsvd start": {"method": "global", "init": "nndsvd"},
    "multifrontal": {"method": "multifrontal", "height": 2},
    "paper": {"height": 2, "allocation": "equal", "refine": 0, "accelerate": False},
    "anls leaves": {"height": 2, "refine": 0, "solver": "anls", "ordering": "alternating"},
}
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def assert_sound(A, result):
    W, H = result.W, result.H
    assert W.shape == (A.shape[0], result.k)
    assert H.shape == (result.k, A.shape[1])
    assert np.isfinite(W).all() and np.isfinite(H).all()  # noqa: PT018
    assert min(W.min(), H.min()) >= 0
    assert not W[~dense(A).any(axis=1)].any()
    assert not H[:, ~dense(A).any(axis=0)].any()
    rounding = 100 * np.finfo(W.dtype).eps
    expected = relative_error(A, W, H) if dense(A).any() else 0
    assert result.relative_error == pytest.approx(expected, rel=1e-6, abs=rounding / 10)
    alive = result.weights > 0
    np.testing.assert_allclose(np.linalg.norm(H[alive], axis=1), 1, rtol=rounding)
    assert (np.diff(result.weights) <= max(1e-9, rounding) * result.weights[:-1]).all()
    assert alive.all() or result.notes


@every_way
@settings(max_examples=25)
@given(
    shape=st.tuples(st.integers(1, 14), st.integers(1, 14)),
    k=st.integers(1, 18),
    density=st.sampled_from([0, 0.1, 0.4, 1]),
    form=st.sampled_from([csr_array, dense]),
    dtype=st.sampled_from([np.float64, np.float32]),
    values=st.sampled_from(["uniform", "ones", "wild"]),
    seed=st.integers(0, 1000),
)
def test_any_small_matrix_gives_sound_factors(way, shape, k, density, form, dtype, values, seed):
    A = scattered(*shape, density, seed)
    A.data = {"uniform": A.data, "ones": np.ones(A.nnz), "wild": 10 ** (-25 * A.data)}[values]
    A = form(A).astype(dtype)
    assert_sound(A, factorize(A, k, max_iter=40, **way))


@every_way
def test_duplicate_rows_of_lower_rank_than_k(way):
    A = np.tile(planted(5, 12, 2)[0], (4, 1))
    result = factorize(A, 6, **way)
    assert_sound(A, result)
    assert result.relative_error < 0.05


@every_way
@pytest.mark.parametrize(
    ("dtype", "unit"), [("float64", 1e4), ("float64", 1e-200), ("float64", 1e200), ("float32", 2.0**-90)]
)
def test_units_do_not_matter(way, dtype, unit):
    A = banded(40, 33).astype(dtype)
    plain, scaled = factorize(A, 5, **way), factorize(A * unit, 5, **way)
    assert scaled.n_iter == plain.n_iter
    assert scaled.relative_error == pytest.approx(plain.relative_error, rel=1e-7)
    np.testing.assert_allclose(scaled.W / unit, plain.W, atol=1e-5)


@pytest.mark.parametrize("unit", [1e4, 1e120])
@pytest.mark.parametrize(
    ("powers", "share_of_h"), [({"l1_w": 1}, 0), ({"l2_h": 0}, 1), ({"l1_w": 1.5, "l2_h": 1}, 0.5)], ids=str
)
def test_penalties_follow_the_units(unit, powers, share_of_h):
    A = planted(30, 20, 3, noise=0.1)[0]
    plain = factorize(A, 3, **dict.fromkeys(powers, 0.1))
    scaled = factorize(A * unit, 3, **{name: 0.1 * unit**power for name, power in powers.items()})
    np.testing.assert_allclose(scaled.H / unit**share_of_h, plain.H, atol=1e-7)


@pytest.mark.parametrize("method", ["global", "multifrontal"])
@pytest.mark.parametrize("form", [csr_array, dense])
def test_a_nearly_exact_fit_reports_its_true_error(method, form):
    rng = np.random.default_rng(0)
    A = csr_array(block_diag([csr_array(np.outer(rng.random(6) + 1, rng.random(5) + 1)) for _ in range(4)]))
    A.data *= 1 + 1e-11 * rng.random(A.nnz)
    result = factorize(form(A), 4, method=method, max_iter=100, tol=0)
    assert 1e-13 < result.relative_error < 1e-11
    assert result.relative_error == pytest.approx(relative_error(A, result.W, result.H), rel=1e-3)


@every_way
def test_the_form_of_the_input_does_not_matter_and_it_is_left_alone(way, tmp_path):
    counts = np.ceil(9 * dense(banded(30, 22)))
    np.save(tmp_path / "A.npy", counts)
    i, j = np.nonzero(counts)
    halves = coo_array(
        (np.r_[counts[i, j] / 2, counts[i, j] / 2, 0], (np.r_[i, i, 29], np.r_[j, j, 0])), counts.shape
    )
    frozen = csr_array(counts)
    frozen.data.flags.writeable = frozen.indices.flags.writeable = False
    dense_forms = [
        counts.astype(np.uint8),
        np.asfortranarray(counts),
        np.load(tmp_path / "A.npy", "r"),
        counts.tolist(),
    ]
    for clean, forms in (
        (counts, dense_forms),
        (csr_array(counts), [halves, csc_matrix(counts, dtype=int), frozen]),
    ):
        expected = factorize(clean, 4, max_iter=15, **way)
        for form in forms:
            assert_same_factors(factorize(form, 4, max_iter=15, **way), expected)
            np.testing.assert_array_equal(dense(form), counts)
    assert halves.nnz == 2 * len(i) + 1


@every_way
def test_the_seed_decides_the_result(way):
    A = banded(40, 33)
    first, again, other = (factorize(A, 8, seed=seed, max_iter=2, **way) for seed in (5, 5, 6))
    np.testing.assert_array_equal(first.W, again.W)
    assert not np.array_equal(first.W, other.W)


def test_a_start_with_zeros_does_not_trap_mu():
    A, W, H = planted(30, 20, 3)
    holes = np.random.default_rng(0).random(W.shape) < 0.5
    assert factorize(A, 3, solver="mu", accelerate=False, init=(W * holes, H)).relative_error < 0.01


def peak_bytes(work):
    work()  # compiling allocates too
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_sparse_input_is_never_densified():
    A = scattered(30_000, 30_000, 4e-4)
    assert peak_bytes(lambda: factorize(A, 8, method="global", max_iter=2, dtype="float32")) < A.nnz * 8 * 8


def test_the_multifrontal_path_holds_no_dense_factor():
    A = banded(20_000, 20_000)
    assert peak_bytes(lambda: factorize(A, 1024, method="multifrontal", max_iter=4)) < 20_000 * 1024 * 8 / 4


def test_a_size_that_cannot_fit_is_refused_with_the_need():
    with pytest.raises(ValueError, match=r"needs [\d,.]+ GiB.*more ranks"):
        factorize(scattered(1_000_000, 1_000_000, 1e-9), 100_000, method="global")


@pytest.mark.parametrize("options", [{}, {"solver": "admm"}, {"model": "semi"}, {"model": "tri"}], ids=str)
def test_the_estimate_of_memory_covers_what_a_run_takes(options, monkeypatch):
    A, needs = np.random.default_rng(0).random((20_000, 34)), []
    monkeypatch.setattr(Job, "require_memory", lambda job, need, *words: needs.append(need))
    assert peak_bytes(lambda: factorize(A, 32, max_iter=2, **options)) < 1.15 * max(needs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "-k must be a whole number of at least 1"),
        ({"k": 2.5}, "-k must be a whole number"),
        ({"solver": "cd"}, "--solver must be one of hals, mu"),
        ({"tol": float("nan")}, "--tol must be a finite number"),
        ({"refine": "yes"}, "--refine must be auto or a whole number"),
        ({"max_iters": 3}, "Did you mean max_iter"),
        ({"grid": "2x2"}, "needs 4 ranks, but there are 1"),
        ({"grid": "4"}, "rows x columns"),
        ({"init": "svd"}, "--init must be auto, random, nndsvd, pure or a result file"),
        ({"init": (np.ones((4, 3)), np.ones((2, 5)))}, "W: it is 4 x 3, but this problem needs 4 x 2"),
        ({"init": (-np.ones((4, 2)), np.ones((2, 5)))}, "--init: the matrix has 8 negative"),
        ({"fixed_h": np.ones((3, 5))}, "3 components, but -k is only 2"),
        ({"fixed_h": np.ones(5), "method": "multifrontal"}, "belongs to no one leaf"),
        ({"gather": "some"}, "gather must be one of"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        factorize(np.ones((4, 5)), **{"k": 2} | options)
