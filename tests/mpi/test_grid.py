"""The global method on any number of ranks. Every rank checks against its own one-process run."""

import numpy as np
import pytest
from references import assert_same_factors, dense, planted, scattered
from scipy.sparse import csr_array, eye_array

from mpinmf import Dataset, factorize, transform
from mpinmf.options import SOLVERS

pytestmark = pytest.mark.mpi
DENSE, SPARSE = planted(53, 31, 5, noise=0.1)[0], scattered(47, 59, 0.2)
both_forms = pytest.mark.parametrize("A", [DENSE, SPARSE], ids=["dense", "sparse"])


def grids(comm):
    return [(rows, comm.size // rows) for rows in range(1, comm.size + 1) if comm.size % rows == 0]


def assert_agrees(comm, A, k, grid=None, tolerance=1e-7, **options):
    options = {"method": "global", "max_iter": 12} | options
    result = factorize(A if comm.rank == 0 else None, k, comm=comm, grid=grid, **options)
    expected = factorize(A, k, **options)
    assert_same_factors(result, expected, tolerance)
    assert (result.n_iter, result.ranks) == (expected.n_iter, comm.size)
    return result


@both_forms
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_gives_the_one_process_factors(comm, A, solver):
    assert_agrees(comm, A, 5, solver=solver)


@both_forms
def test_every_grid_gives_them_and_sends_what_the_formula_says(comm, A):
    (m, n), k = A.shape, 5
    for rows, columns in grids(comm):
        result = assert_agrees(comm, A, k, (rows, columns), init="random", accelerate=False, tol=0)
        sent = {name: spread.mean / 8 for name, spread in result.bytes_sent.items()}
        along_the_grid = sent.get("allgather", 0) + sent.get("reduce-scatter", 0)
        formula = 12 * 2 * k * ((rows - 1) * n + (columns - 1) * m) / comm.size
        assert along_the_grid == pytest.approx(formula) if A is DENSE else along_the_grid <= formula + 1e-6
        # Two Gram matrices per iteration and two for the start, each with k + 1 more numbers.
        assert sent.get("allreduce", 0) == pytest.approx(
            26 * (k * k + k + 1) * 2 * (comm.size - 1) / comm.size
        )
        assert result.grid == (rows, columns)


@pytest.mark.parametrize(
    "options",
    [
        {"init": "random", "seed": 3},
        {"init": (np.ones((47, 4)) + np.eye(47, 4), csr_array(np.eye(4, 59) + 0.1))},
        {"init": (np.eye(47, 4) * [1, 1, 0, 0], np.ones((4, 59)) * [[1], [2], [0], [0]])},
        {"fixed_h": SPARSE[:2]},
        {"l1_w": 0.05},
        {"l1_h": 0.05, "squared_l1_w": 0.1},
        {"dtype": "float32", "tolerance": 2e-3},
        {"max_iter": 500},
    ],
    ids=["random", "given", "revived", "fixed", "one penalty", "two penalties", "float32", "to the end"],
)
def test_options_do_not_break_the_agreement(comm, options):
    assert_agrees(comm, SPARSE, 4, **options)


def test_equal_singular_values_do_not_break_it(comm):
    assert_agrees(
        comm, csr_array(eye_array(23) + eye_array(23, k=1) + eye_array(23, k=-22)), 4, init="nndsvd"
    )


@pytest.mark.parametrize("form", [csr_array, dense])
def test_equal_singular_values_do_not_magnify_float32_rounding(comm, form):
    blocks = np.kron(np.eye(30), planted(4, 3, 2, noise=0.1)[0]).astype(np.float32)
    assert_agrees(comm, form(blocks), 24, init="nndsvd", max_iter=1, tolerance=5e-6)


@pytest.mark.parametrize("form", [csr_array, dense])
@pytest.mark.parametrize("A", [[[2.0]], [[1.0, 2, 0]], [[0.0], [3]], [[0.0, 0], [0, 0]]], ids=str)
def test_ranks_may_own_nothing(comm, A, form):
    for grid in grids(comm):
        result = factorize(form(A), 2, comm=comm, grid=grid, method="global")
        np.testing.assert_allclose(result.W @ result.H, A, atol=1e-6)


@both_forms
@pytest.mark.parametrize("method", ["global", "multifrontal"])
def test_each_rank_may_bring_its_rows_and_keep_their_factors(comm, A, method):
    # Uneven, and the first of several ranks has none.
    bounds = [
        0,
        *(A.shape[0] * rank**2 // max(1, comm.size - 1) ** 2 for rank in range(comm.size - 1)),
        A.shape[0],
    ]
    first, last = bounds[comm.rank : comm.rank + 2]
    options = {"method": method, "max_iter": 8, "negatives": "shift-nonzeros"}
    A = A.copy()
    A[-1, int(dense(A)[-1].argmax())] = -1
    result = factorize(A[first:last], 4, comm=comm, distributed=True, gather="none", **options)
    expected = factorize(A, 4, **options)
    assert result.rows == range(first, last)
    assert sum(comm.allgather(len(result.columns))) == A.shape[1]
    np.testing.assert_allclose(result.W, expected.W[first:last], atol=1e-7)
    np.testing.assert_allclose(result.H, expected.H[:, result.columns], atol=1e-7)


def test_the_root_alone_can_have_the_factors_and_names(comm):
    names = [f"row {i}" for i in range(53)]
    result = factorize(Dataset(DENSE, names), 3, comm=comm, gather="root", max_iter=3)
    assert result.W.shape == (53 if comm.rank == 0 else 0, 3)
    assert result.row_names == (names if comm.rank == 0 else None)
    assert set(result.timings) >= {"product", "gram", "update", "gather"}
    assert all(
        low <= mean * (1 + 1e-12) and mean <= high * (1 + 1e-12)
        for low, mean, high in result.timings.values()
    )


def test_sub_communicators_work_side_by_side(comm):
    half = comm.Split(comm.rank % 2)
    assert_agrees(half, SPARSE, 3 + comm.rank % 2)
    half.Free()


def test_a_path_is_read_by_the_root(comm):
    assert_agrees(comm, "lowrank:41x37", 3)


@pytest.mark.parametrize("method", ["global", "multifrontal"])
def test_transform_gives_the_one_process_rows(comm, method):
    model = factorize(SPARSE, 5, method=method)
    for new in (SPARSE[:11], SPARSE[:1], dense(SPARSE[:7])):
        assert_same_factors(
            transform(model if comm.rank == 0 else None, new, comm=comm), transform(model, new)
        )


def test_one_ranks_callback_stops_them_all(comm):
    callback = (lambda progress: progress.iteration == 2) if comm.rank == comm.size - 1 else None
    assert factorize(DENSE, 3, comm=comm, callback=callback).n_iter == 2


def test_bad_input_raises_on_every_rank(comm):
    with pytest.raises(ValueError, match="negative"):
        factorize(-DENSE if comm.rank == 0 else None, 3, comm=comm)
    with pytest.raises(ValueError, match=f"in the rows of rank {comm.size - 1}, .*NaN"):
        factorize(DENSE * (np.nan if comm.rank == comm.size - 1 else 1), 3, comm=comm, distributed=True)
    with pytest.raises(ValueError, match="needs 49 ranks"):
        factorize(DENSE, 3, comm=comm, grid="7x7")


@pytest.mark.mpi(min_size=2)
def test_ranks_that_disagree_are_told_so(comm):
    with pytest.raises(ValueError, match="but seed differs"):
        factorize(DENSE, 3, comm=comm, seed=comm.rank)
    with pytest.raises(ValueError, match="pass distributed=True"):
        factorize(DENSE + comm.rank, 3, comm=comm)
    with pytest.raises(ValueError, match="pass distributed=True"):
        factorize(eye_array(9, 50, k=9 * comm.rank, format="csr"), 3, comm=comm)
    with pytest.raises(ValueError, match="must be alike"):
        factorize(DENSE[:, comm.rank :], 3, comm=comm, distributed=True)
