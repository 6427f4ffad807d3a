import os
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, strategies as st
from references import hals_sweep, scattered
from scipy.sparse import csr_array

from mpinmf.kernels.csr import as_csr, as_scipy, stack, take_rows
from mpinmf.kernels.dense_product import dense_product
from mpinmf.kernels.elementwise import extrapolate, fill_uniform
from mpinmf.kernels.hals import hals_sweeps, sweeps_that_help
from mpinmf.kernels.jit import kernel_threads
from mpinmf.kernels.moments import add_moments, gram, inner, sum_and_squares
from mpinmf.kernels.product import band_cuts, sparse_product
from mpinmf.kernels.residual import precise_squared_error
from mpinmf.kernels.sparse_gram import tile_products
from mpinmf.kernels.sparse_hals import update_sparse
from mpinmf.kernels.sparse_tiles import as_tiles, combine_tiles, take_tile_rows, tiled_matrix
from mpinmf.kernels.transpose import transpose

seeds = st.integers(0, 2**32 - 1)
dtypes = st.sampled_from([np.float64, np.float32])


def assert_close(found, expected, dtype):
    scale = abs(expected).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=500 * np.finfo(dtype).eps * scale)


def guarded(shape, dtype):
    """An array in the middle of a buffer, whose ends show any write out of bounds."""
    buffer = np.full(shape[0] * shape[1] + 64, -7, dtype)
    return buffer[32:-32].reshape(shape), lambda: (buffer[:32] == -7).all() and (buffer[-32:] == -7).all()


def product(A, factor, out):
    sparse_product(as_csr(A), band_cuts(as_csr(A), A.shape[1]), factor, out)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("k", [3, 20, 70])
def test_a_wide_sparse_product_goes_by_bands_of_columns(k, threads):
    A = scattered(60, 200_000, 0.002).tolil()
    A[[0, 7, 59]], A[8, 100:], A[9, :-100] = 0, 0, 0
    A = A.tocsr()
    factor, (out, untouched) = np.random.default_rng(k).random((200_000, k)), guarded((60, k), np.float64)
    with kernel_threads(threads):
        assert len(band_cuts(as_csr(A), 200_000)) == 2
        product(A, factor, out)
    assert_close(out, A @ factor, np.float64)
    assert untouched()


@pytest.mark.parametrize("k", [5, 130])
@pytest.mark.parametrize("order", "CF")
def test_a_float32_matrix_multiplies_a_float64_factor_in_float64(k, order):
    A, factor = scattered(50, 40, 0.5).astype(np.float32), np.random.default_rng(k).random((40, k))
    dense, sparse = np.empty((2, 50, k))
    dense_product(A.toarray(order), factor, dense)
    product(A, factor, sparse)
    for out in (dense, sparse):
        assert_close(out, A @ factor, np.float64)


def test_more_sweeps_help_the_more_parallel_the_components_are():
    counts = [sweeps_that_help((1 - cosine) * np.eye(12) + cosine, 40) for cosine in (0, 0.3, 0.7, 0.999)]
    assert counts[0] == 2 <= counts[1] < counts[2] < counts[3] == 40


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("density", [0.02, 0.6])
def test_sparse_product_equals_scipy_at_every_width(dtype, density):
    A = scattered(41, 29, density).astype(dtype)
    for k in [*range(1, 140), 257]:
        factor = np.random.default_rng(k).random((29, k)).astype(dtype)
        out, untouched = guarded((41, k), dtype)
        product(A, factor, out)
        assert_close(out, A @ factor, dtype)
        assert untouched()


@given(st.integers(0, 1100), st.integers(0, 600), st.integers(1, 140), st.sampled_from("CF"), dtypes, seeds)
def test_dense_product_equals_numpy(m, n, k, order, dtype, seed):
    rng = np.random.default_rng(seed)
    A, factor = rng.random((m, n)).astype(dtype, order), rng.random((n, k)).astype(dtype)
    out, untouched = guarded((m, k), dtype)
    dense_product(A, factor, out)
    assert_close(out, A @ factor, dtype)
    assert untouched()


@given(st.integers(0, 110), st.integers(1, 70), st.integers(1, 3), dtypes, seeds)
def test_sweeps_equal_column_by_column_updates(rows, k, sweeps, dtype, seed):
    rng = np.random.default_rng(seed)
    other = rng.random((k + 5, k)) ** 4
    cross = (rng.random((rows, k + 5)) @ other).astype(dtype)
    factor, untouched = guarded((rows, k), dtype)
    factor[:] = rng.random((rows, k)) / k
    expected = factor.astype(np.float64)
    for _ in range(sweeps):
        hals_sweep(expected, other.T @ other, cross)
    hals_sweeps(factor, other.T @ other, cross, sweeps)
    assert_close(factor, expected, dtype)
    assert untouched()


@given(st.integers(0, 700), st.integers(1, 80), dtypes, seeds)
def test_sums_over_rows_equal_numpy(rows, k, dtype, seed):
    left, right = np.random.default_rng(seed).random((2, rows, k)).astype(dtype)
    wide = left.astype(np.float64)
    assert_close(gram(left), wide.T @ wide, dtype)
    add_moments(left, right, both := np.zeros(k * k + 1))
    assert both[-1] == pytest.approx((wide * right).sum(), rel=1e-12)
    assert inner(left, right) == pytest.approx((wide * right).sum(), rel=1e-12)
    assert sum_and_squares(left.T) == pytest.approx([wide.sum(), (wide**2).sum()], rel=1e-12)


def test_threads_change_no_digit():
    A, rng = scattered(3000, 2000, 0.01), np.random.default_rng(0)
    other = rng.random((2000, 40))

    def half_step(threads):
        factor, cross = np.ones((3000, 40)), np.empty((3000, 40))
        with kernel_threads(threads):
            product(A, other, cross)
            hals_sweeps(factor, gram(other), cross, 2)
            return (
                factor,
                gram(factor),
                inner(factor, cross),
                *transpose(as_csr(A), 2000),
                *tile_products(tiles_of(A), tiles_of(A), (2000, 2000)),
            )

    for alone, together in zip(half_step(1), half_step(2), strict=True):
        np.testing.assert_array_equal(alone, together)


def test_extrapolation_clips_at_zero():
    previous = np.array([[1.0, 5.0, 2.0]])
    extrapolate(np.array([[3.0, 1.0, 2.0]]), previous, 0.5)
    assert previous.tolist() == [[4, 0, 2]]


def test_random_numbers_are_uniform_and_follow_the_row_number():
    whole, some = np.empty((5000, 4)), np.empty((2, 4))
    fill_uniform(whole, np.arange(5000), 1)
    fill_uniform(some, np.array([4321, 7]), 1)
    np.testing.assert_array_equal(some, whole[[4321, 7]])
    assert 0 < whole.min() < whole.max() < 1
    assert np.histogram(whole, 10, (0, 1))[0] == pytest.approx(2000, rel=0.1)
    assert abs(np.corrcoef(np.hstack((whole[1:], whole[:-1])).T) - np.eye(8)).max() < 0.06


@given(st.integers(1, 60), st.integers(1, 60), seeds)
def test_sparse_algebra_equals_scipy(m, n, seed):
    A = scattered(m, n, 0.2, seed)
    assert (as_scipy(transpose(as_csr(A), n), m) != A.T).nnz == 0
    rows = np.array([m - 1, 0])
    stacked = as_scipy(stack([take_rows(as_csr(A), rows), as_csr(A)]), n)
    assert (stacked != A[np.r_[rows, :m]]).nnz == 0


def tiles_of(matrix):
    return as_tiles(as_csr(matrix), matrix.shape[1])


def rows_of(tiles, rows, k):
    return as_scipy(take_tile_rows(*tiles, np.array(rows, np.int64)), k).toarray()


@given(st.integers(1, 200), st.integers(1, 150), st.sampled_from([0, 0.05, 0.9]), seeds)
def test_tiles_hold_multiply_and_combine_equally_to_scipy(m, k, density, seed):
    F, G = scattered(m, k, density, seed + 1), scattered(m, 3, 0.3, seed)
    tiles, rows = tiles_of(F), np.random.default_rng(seed).integers(m, size=90)
    np.testing.assert_array_equal(rows_of(tiles, rows, k), F[rows].toarray())
    for other, right in ((F, tiles), (G, tiles_of(G))):
        found = as_scipy(tile_products(tiles, right, (k, other.shape[1])), other.shape[1])
        assert_close(found.toarray(), (F.T @ other).toarray(), np.float64)
    combined = combine_tiles(tiles, np.arange(k) * 1.0, tiles_of(G), np.array([-1, 0, -1]))
    expected = np.column_stack((G.toarray()[:, 1], (F.toarray() * np.arange(k))[:, 1:]))
    np.testing.assert_array_equal(rows_of(combined, range(m), k), expected)


@given(
    st.integers(1, 700),
    st.integers(1, 70),
    st.sampled_from([50, 3000]),
    st.integers(0, 3),
    st.booleans(),
    seeds,
)
def test_sparse_update_equals_the_dense_one(m, k, n, sweeps, penalised, seed):
    A, other, start = (
        scattered(m, n, 0.06, seed),
        scattered(n, k, 0.05, seed + 1),
        scattered(m, k, 0.05, seed + 2),
    )
    linear, ridge, coupling = np.random.default_rng(seed).random((3, k)) * 0.02 * penalised
    plain, cross = (other.T @ other).toarray(), (A @ other).toarray()
    shifted = plain + np.diag(ridge) + np.outer(coupling, coupling)
    expected, before = start.toarray(), scattered(m, k, 0.05, seed + 3)
    for _ in range(sweeps):
        hals_sweep(expected, shifted, cross - linear)
    ahead = np.maximum(0, expected + 0.5 * (expected - before.toarray()))

    inverse = np.divide(1, shifted.diagonal(), out=np.zeros(k), where=shifted.diagonal() > 0)
    terms = np.column_stack((inverse, linear, coupling, plain.diagonal(), np.zeros(k)))
    # The last rows of the other factor come as ghosts.
    top = n // 128 * 64
    operands = tiled_matrix(as_csr(A.copy()), n), (tiles_of(other[:top]), tiles_of(other[top:]))
    with kernel_threads(1 + seed % 2):
        update = update_sparse(
            (tiles_of(start), tiles_of(before)), *operands, as_csr(csr_array(plain)), terms, sweeps, 0.5
        )
    for found, wanted in ((update.ahead, ahead), (update.plain, expected)):
        np.testing.assert_allclose(rows_of(found, range(m), k), wanted, atol=1e-9, rtol=1e-9)
    figures = ahead * cross if sweeps else expected * (2 * cross - expected @ plain)
    np.testing.assert_allclose(update.figures, figures.sum(axis=1), atol=1e-9)


def test_precise_error_equals_exact_arithmetic_near_a_perfect_fit():
    W, H_t = scattered(12, 3, 0.5, 1), scattered(9, 3, 0.5, 2)
    A = csr_array(W @ H_t.T)
    A.data *= 1 + 1e-12 * np.random.default_rng(0).random(A.nnz)
    exact = np.vectorize(Fraction)
    expected = ((exact(A.toarray()) - exact(W.toarray()) @ exact(H_t.toarray()).T) ** 2).sum()
    assert precise_squared_error(A, W, H_t) == pytest.approx(float(expected), rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "machine",
    [{"MPINMF_VECTOR_BYTES": "64"}, {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}],
    ids=["512-bit vectors", "no vector extensions"],
)
def test_kernels_are_right_for_other_processors(machine):
    command = [sys.executable, "-m", "pytest", "-q", "-x", __file__, "-k", "equal and not other_processors"]
    run = subprocess.run(command, env=os.environ | machine, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout
