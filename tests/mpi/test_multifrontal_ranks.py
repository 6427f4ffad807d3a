"""The multifrontal method on any number of ranks. Every rank checks against its own one-process run."""

import numpy as np
import pytest
from references import assert_same_factors, banded, relative_error, scattered
from resuming import with_hubs
from scipy.sparse import block_diag, csr_array, issparse

from mpinmf import factorize, read, reorder
from mpinmf.dissection import spread
from mpinmf.methods.multifrontal import leaves, refine

pytestmark = pytest.mark.mpi
PAPER = {"allocation": "equal", "refine": 0, "accelerate": False}


def assert_agrees(comm, A, k, **options):
    options = {"method": "multifrontal", "max_iter": 12} | options
    result = factorize(A if comm.rank == 0 else None, k, comm=comm, **options)
    expected = factorize(A, k, **options)
    assert_same_factors(result, expected)
    assert result.relative_error == pytest.approx(relative_error(A, result.W, result.H), abs=1e-12)
    np.testing.assert_allclose(result.history["objective"], expected.history["objective"], atol=1e-10)
    np.testing.assert_array_equal(result.tree.row_permutation, expected.tree.row_permutation)
    return result


@pytest.mark.parametrize("height", [0, 1, 3])
@pytest.mark.parametrize("solver", ["hals", "anls"])
def test_the_papers_algorithm_gives_the_one_process_factors(comm, height, solver):
    result = assert_agrees(comm, banded(211, 157), 17, height=height, solver=solver, **PAPER)
    assert result.tree.n_leaves == 2**height
    assert all(map(issparse, result.factors))


@pytest.mark.parametrize("ordering", ["column", "row", "alternating"])
@pytest.mark.parametrize("penalties", [{}, {"l1_w": 0.02, "squared_l1_h": 0.05}], ids=["plain", "penalised"])
def test_refinement_gives_them_too(comm, ordering, penalties):
    result = assert_agrees(comm, banded(401, 307), 67, height=3, ordering=ordering, **penalties)
    assert all(map(issparse, result.factors))


@pytest.mark.parametrize(("ordering", "has_dense_lines"), [("column", False), ("row", True)])
def test_so_does_a_dissection_that_the_ranks_share(comm, monkeypatch, ordering, has_dense_lines):
    monkeypatch.setattr(spread, "LEAST_NONZEROS", 0)
    monkeypatch.setattr(spread, "_LEAST_CLUSTERS", 0)
    A = with_hubs("neighbours:1500") if has_dense_lines else read("neighbours:1500").matrix
    A = csr_array(block_diag([A, csr_array((70, 3)), *[csr_array(np.ones((1, 2)))] * 40]))
    result = assert_agrees(comm, A, 200, height=3, ordering=ordering, max_iter=4)
    np.testing.assert_array_equal(result.tree.sketch, reorder(A, 200, height=3, ordering=ordering).sketch)
    tree = reorder(A if comm.rank == 0 else None, 200, comm=comm, height=3, ordering=ordering)
    again = factorize(A, 200, comm=comm, tree=tree if comm.rank == 0 else None, max_iter=4)
    assert again.relative_error == result.relative_error


def test_so_do_moves_and_empty_rows_and_parts(comm):
    parts = [banded(40, 31, seed=1) * 100, csr_array((5, 3)), banded(90, 70), csr_array([[1e3]])]
    assert_agrees(comm, csr_array(block_diag(parts)), 31, height=2, allocation="equal")


def test_so_does_a_handover_to_dense_factors(comm):
    result = assert_agrees(comm, scattered(83, 71, 0.5), 8, height=1)
    assert not any(map(issparse, result.factors))


@pytest.mark.parametrize(("source", "stays_sparse"), [("mesh:40x40", True), ("mesh:7x7x7", False)])
def test_so_do_hubs_that_are_set_aside(comm, monkeypatch, source, stays_sparse):
    monkeypatch.setattr(refine, "_HANDOVER_RATIO", np.inf if stays_sparse else 0)
    result = assert_agrees(comm, with_hubs(source), 200, max_iter=3)
    assert ("dense row" in result.notes[0], issparse(result.factors[0])) == (True, stays_sparse)


@pytest.mark.parametrize("A", [csr_array((3, 2)), csr_array([[0, 2.0]])], ids=["zeros", "one entry"])
def test_ranks_may_have_nothing_to_do(comm, A):
    result = factorize(A, 2, comm=comm, method="multifrontal")
    np.testing.assert_allclose(result.W @ result.H, A.toarray())


def test_a_heavy_leaf_is_shared(comm, monkeypatch):
    monkeypatch.setattr(leaves, "LEAST_SHARE_SECONDS", 0)
    schedule, plans = leaves.schedule, []
    monkeypatch.setattr(leaves, "schedule", lambda *given: plans.append(schedule(*given)) or plans[-1])
    for height in (0, 1):
        plans.clear()
        assert_agrees(comm, banded(211, 157), 9, height=height, refine=0)
        # Each of two equal leaves needs two ranks before sharing pays.
        assert max(len(ranks) for plan in plans for ranks in plan) == max(1, comm.size >> height)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-8), ("float32", 1e-4)])
def test_a_shared_leaf_starts_alike_among_equal_singular_values(comm, monkeypatch, dtype, tolerance):
    monkeypatch.setattr(leaves, "LEAST_SHARE_SECONDS", 0)
    A = csr_array(block_diag([csr_array(np.ones((7, 5)))] * 30))
    options = {"height": 0, "refine": 0, "max_iter": 2, "dtype": dtype}
    result, expected = factorize(A, 9, comm=comm, **options), factorize(A, 9, **options)
    np.testing.assert_allclose(result.W @ result.H, expected.W @ expected.H, atol=tolerance)


@pytest.mark.mpi(min_size=2)
def test_refinement_sends_a_small_part_of_what_the_grid_does(comm):
    A = read("neighbours:3000").matrix
    refined = factorize(A, 128, comm=comm, height=3, max_iter=5, refine=4).bytes_sent
    on_grid = factorize(A, 128, comm=comm, method="global", init="random", max_iter=4).bytes_sent
    assert sum(sent.mean for sent in refined.values()) < sum(sent.mean for sent in on_grid.values()) / 10


@pytest.mark.parametrize("source", ["mesh:50x50", "powerlaw:1500x1500", "hubs"])
def test_auto_chooses_alike_however_the_rows_are_spread(comm, source):
    A, k = (with_hubs("mesh:50x50"), 200) if source == "hubs" else (read(source).matrix, 128)
    own = A[A.shape[0] * comm.rank // comm.size : A.shape[0] * (comm.rank + 1) // comm.size]
    expected = factorize(A, k, max_iter=1)
    for data, distributed in ((A, False), (own, True)):
        result = factorize(data, k, comm=comm, distributed=distributed, max_iter=1)
        assert (result.method, result.reason) == (expected.method, expected.reason)
