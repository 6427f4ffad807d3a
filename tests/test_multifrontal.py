"""The leaves, the allocation, the refinement and the choice of method, on one process."""

from dataclasses import replace

import numpy as np
import pytest
from references import banded, dense, objective, plain_hals, relative_error, scattered
from resuming import with_hubs
from scipy.sparse import block_diag, csr_array, issparse, vstack

from mpinmf import factorize, read, reorder
from mpinmf.io.store.tree_file import write_tree
from mpinmf.linalg.columns import stream_key
from mpinmf.linalg.matrix import SparseMatrix
from mpinmf.methods.multifrontal import refine
from mpinmf.methods.multifrontal.allocate import energy_shares, equal_shares
from mpinmf.methods.multifrontal.fronts import HeldFronts
from mpinmf.methods.multifrontal.spectrum import estimate_gains, localised_start
from mpinmf.parallel.comm import Communicator
from mpinmf.solvers.start import random_start

PAPER = {"allocation": "equal", "refine": 0, "accelerate": False}
orderings = pytest.mark.parametrize("ordering", ["column", "row", "alternating"])


@pytest.fixture
def no_handover(monkeypatch):
    monkeypatch.setattr(refine, "dense_factors_fit", lambda job: False)


def sparse_start(A, k):
    return scattered(A.shape[0], k, 0.1, seed=1), scattered(k, A.shape[1], 0.1, seed=2)


@orderings
def test_the_papers_algorithm_is_textbook_hals_on_each_front(ordering):
    A = banded(120, 90)
    result = factorize(A, 8, height=2, ordering=ordering, max_iter=15, tol=0, **PAPER)
    expected = np.zeros(A.shape)
    for leaf in range(4):
        rows, columns = result.tree.front(leaf)
        front = A[rows][:, columns]
        W, H_t = random_start(SparseMatrix(front), 2, stream_key(0, leaf))
        expected[np.ix_(rows, columns)] += np.matmul(*plain_hals(front, W, H_t.T, 15))
    np.testing.assert_allclose(result.W @ result.H, expected, atol=1e-10)
    assert (result.method, result.n_iter) == ("multifrontal", 15)
    assert all(map(issparse, result.factors))
    assert result.history["relative_error"][-1] == pytest.approx(relative_error(A, result.W, result.H))


def test_a_dissection_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr("mpinmf.dissection.spread._GRAPH_BYTES", 1e15)
    with pytest.raises(ValueError, match="dissecting the matrix on rank 0 needs"):
        factorize(banded(20, 20), 4, method="multifrontal")


def test_there_are_never_more_leaves_than_components():
    result = factorize(banded(200, 200), 5, height=30, **PAPER)
    assert result.tree.n_leaves == 5
    assert result.weights.min() > 0


def test_reorder_gives_the_tree_of_a_fit():
    A = banded(90, 300)
    tree = reorder(-A, 40)
    assert tree.ordering == "row"
    np.testing.assert_array_equal(tree.row_indices, factorize(A, 40, method="multifrontal").tree.row_indices)


def test_a_fit_takes_a_saved_tree(tmp_path):
    A = banded(90, 300)
    write_tree(tree := reorder(A, height=3), tmp_path / "tree.h5", force=False)
    expected = factorize(A, 12, height=3)
    for given in (tree, tmp_path / "tree.h5"):
        np.testing.assert_array_equal(factorize(A, 12, tree=given).W, expected.W)
    damaged = replace(tree, column_indices=tree.column_indices + 300)
    for matrix, options, words in (
        (A[:80], {}, "of a 90 x 300 matrix"),
        (A[::-1], {}, "other non-zeros"),
        (A, {"k": 7}, "8 leaves"),
        (A, {"height": 2}, "Leave one out"),
        (A, {"tree": damaged}, "damaged"),
        (A, {"tree": 3}, "that reorder wrote"),
    ):
        with pytest.raises(ValueError, match=words):
            factorize(matrix, **{"k": 12, "tree": tree} | options)


@pytest.mark.parametrize("allocation", ["equal", "energy"])
def test_a_matrix_of_zeros_has_factors_of_zeros(allocation):
    result = factorize(csr_array((5, 4)), 3, method="multifrontal", allocation=allocation)
    assert (result.W_sparse.nnz, result.H_sparse.nnz, result.relative_error) == (0, 0, 0)


def test_equal_shares_add_up():
    assert sorted(equal_shares(reorder(banded(99, 99), height=2), 10)) == [2, 2, 3, 3]


def test_gains_are_the_squared_singular_values():
    front = csr_array(banded(30, 30) * 0.6 ** np.arange(30))
    np.testing.assert_allclose(
        estimate_gains(front, 10, 0)[:5], np.linalg.svd(dense(front))[1][:5] ** 2, rtol=1e-3
    )


def test_the_start_of_a_leaf_finds_blocks_whose_singular_values_are_equal():
    A = csr_array(block_diag([csr_array(np.ones((7, 5)))] * 6))
    W, H_t = localised_start(SparseMatrix(A), 6, 0)
    assert relative_error(A, W, H_t.T) < 0.05
    larger = localised_start(SparseMatrix(4 * A), 6, 0)
    np.testing.assert_allclose(larger[0], 2 * W, atol=1e-9)


@pytest.mark.parametrize("A", [np.zeros((4, 3)), np.ones((4, 3)), np.ones((1, 1)), np.diag([1, 1e-9, 1e-99])])
def test_it_fills_components_beyond_the_leafs_rank(A):
    W, H_t = localised_start(SparseMatrix(csr_array(A)), 5, 0)
    assert (W.shape, H_t.shape) == ((len(A), 5), (A.shape[1], 5))
    assert (np.vstack((W, H_t)) > 0).all() == A.any()


def test_it_leaves_less_to_do_than_nndsvd():
    ours, plain = (
        factorize("mesh:40x40", 64, refine=0, max_iter=1, init=name) for name in ("auto", "nndsvd")
    )
    assert ours.explained > 1.05 * plain.explained


def test_energy_gives_a_heavy_leaf_everything_and_asks_only_it_again():
    A = csr_array(block_diag([scattered(50, 50, 0.3) * scale for scale in (1, 1, 100, 1)]))
    tree = reorder(A, height=2)
    fronts, asked = HeldFronts(Communicator(), A, 0, tree).held, []

    def estimate(counts):
        asked.append(len(counts))
        return {leaf: estimate_gains(fronts[leaf], count, leaf) for leaf, count in counts.items()}

    assert energy_shares(tree, 20, estimate).tolist() == [
        20 * (front.max() > 50) for front in fronts.values()
    ]
    assert asked[0] == 4
    assert set(asked[1:]) == {1}
    by_energy, equal = (factorize(A, 20, height=2, refine=0, allocation=rule) for rule in ("energy", "equal"))
    assert by_energy.relative_error == pytest.approx(relative_error(A, by_energy.W, by_energy.H))
    assert by_energy.explained > 1.5 * equal.explained


@orderings
@pytest.mark.usefixtures("no_handover")
def test_refinement_takes_the_steps_of_plain_dense_hals(ordering):
    A = csr_array(vstack([banded(150, 110), np.ones((1, 110)), csr_array((2, 110))]))
    leaves = factorize(A, 24, height=2, ordering=ordering, max_iter=4, tol=0, **PAPER)
    refined = factorize(A, 24, height=2, ordering=ordering, max_iter=4, tol=0, **PAPER | {"refine": 9})
    # The order of the components matters to a sweep, and a result's are sorted; so start from one.
    again = factorize(A, 24, height=2, ordering=ordering, init=leaves, refine=9, accelerate=False)
    np.testing.assert_allclose(
        again.W @ again.H, np.matmul(*plain_hals(A, leaves.W, leaves.H, 9)), atol=1e-10
    )
    assert all(map(issparse, again.factors))
    assert refined.n_iter == 13
    assert refined.relative_error == pytest.approx(again.relative_error, rel=0.01)
    assert (np.diff(refined.history["objective"]) < 1e-14).all()


@pytest.mark.parametrize(
    "penalties",
    [{}, {"l1_w": 0.02}, {"l2_h": 0.3}, {"squared_l1_w": 0.1, "l1_h": 0.01, "l2_w": 0.1}],
    ids=str,
)
@pytest.mark.parametrize(("accelerate", "iterations"), [(False, 2), (True, 3)])
@pytest.mark.usefixtures("no_handover")
def test_sparse_and_dense_factors_take_the_same_steps(penalties, accelerate, iterations, monkeypatch):
    monkeypatch.setattr("mpinmf.solvers.rules.hals.sweeps_that_help", lambda gram, most: most)
    monkeypatch.setattr("mpinmf.methods.multifrontal.refinement._NEGLIGIBLE", 0)
    A = scattered(70, 60, 0.15)
    options = {"init": sparse_start(A, 9), "accelerate": accelerate, "max_iter": iterations, **penalties}
    sparse, full = (factorize(A, 9, method=method, **options) for method in ("multifrontal", "global"))
    np.testing.assert_allclose(sparse.W, full.W, atol=1e-10)
    np.testing.assert_allclose(sparse.H, full.H, atol=1e-10)
    stated = sparse.history["objective"][-1] * (A.data**2).sum() / 2
    assert stated == pytest.approx(objective(A, sparse.W, sparse.H, **penalties))


def test_a_handover_goes_on_where_sparse_factors_left_off():
    A = scattered(70, 60, 0.6)
    result = factorize(A, 6, method="multifrontal", init=sparse_start(A, 6), refine=8, accelerate=False)
    assert "filled in" in result.notes[0]
    assert f"iteration {result.figures['sparse_iterations'] + 1:g}" in result.notes[0]
    assert result.history["iteration"].tolist() == list(range(1, 9))
    np.testing.assert_allclose(
        result.W @ result.H, np.matmul(*plain_hals(A, *sparse_start(A, 6), 8)), atol=1e-10
    )


@pytest.mark.parametrize("handover", [False, True])
def test_components_move_to_where_they_gain_more(monkeypatch, handover):
    monkeypatch.setattr(refine, "_HANDOVER_RATIO", 0 if handover else np.inf)
    A = csr_array(block_diag([banded(40, 40) * scale for scale in (1, 30, 1, 1)]))
    stuck = factorize(A, 16, height=2, allocation="equal", accelerate=False)
    moved = factorize(A, 16, height=2, allocation="equal")
    assert moved.explained > 0.99 * factorize(A, 16, method="global").explained > 1.5 * stuck.explained


def assert_as_accurate_as_global(A, k, **options):
    found, reference = (factorize(A, k, **options | extra) for extra in ({}, {"method": "global"}))
    assert found.method == "multifrontal"
    assert found.explained >= 0.99 * reference.explained
    error = reference.relative_error**2
    assert found.relative_error**2 <= max(1.04 * error, error + 2e-4)


@pytest.mark.parametrize("source", ["mesh:50x50", "neighbours:3000"])
def test_the_default_keeps_the_global_solvers_accuracy(source):
    assert_as_accurate_as_global(read(source).matrix, 128)


@pytest.mark.parametrize(
    "name", ["bcspwr10.mtx", "bayer10.mtx", "bcsstk13.mtx", "illc1850.mat", "mk10-b2.mat"]
)
def test_real_matrices_keep_it_too(data, name):
    assert_as_accurate_as_global(data / "suitesparse" / name, 64, negatives="abs", method="multifrontal")


@pytest.mark.parametrize(
    ("source", "options", "method", "reason"),
    [
        ("mesh:60x60", {"k": 128}, "multifrontal", "separators are small"),
        ("mesh:60x60", {"k": 8}, "global", "at k = 8"),
        ("mesh:60x60", {"k": 8, "refine": 0}, "multifrontal", "--refine was given"),
        ("mesh:60x60", {"k": 128, "solver": "mu"}, "global", "the solver is mu"),
        ("powerlaw:2000x2000", {"k": 128}, "global", "would fill in"),
        (scattered(4000, 4000, 1.5e-3), {"k": 128}, "global", "no small separators"),
        (scattered(2000, 2000, 3e-3), {"k": 256}, "multifrontal", "a cheap start"),
        ("lowrank:50x40", {"k": 30}, "global", "dense"),
    ],
)
def test_auto_says_what_it_chose_and_why(source, options, method, reason):
    result = factorize(source, max_iter=1, **options)
    assert result.method == method
    assert reason in result.reason


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_few_hubs_get_a_component_each_and_the_factors_stay_sparse(dtype):
    A, seen = with_hubs("mesh:45x45"), []
    given = A.copy()
    result = factorize(A, 200, dtype=dtype, callback=seen.append)
    assert (result.method, len(result.notes), (given != A).nnz) == ("multifrontal", 1, 0)
    assert result.W_sparse.nnz + result.H_sparse.nnz < 10 * sum(A.shape)
    assert result.tree.front_nnz.sum() == A.nnz
    error = np.linalg.norm(dense(A) - result.W @ result.H) / np.linalg.norm(A.data)
    for stated in (result.relative_error, result.history["relative_error"][-1], seen[-1].relative_error):
        assert stated == pytest.approx(error, rel=1e-5)
    np.testing.assert_allclose(np.linalg.norm(result.H, axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(result.W, axis=0), result.weights, rtol=1e-5)
    assert result.explained > 0.995 * factorize(A, 200, method="global", init=result, max_iter=10).explained


@pytest.mark.parametrize("method", ["auto", "multifrontal"])
def test_hubs_may_be_all_there_is(method):
    A = csr_array((2000, 2000)).tolil()
    A[3], A[:, 7] = 1, 2
    result = factorize(A, 200, method=method)
    assert abs(result.W_sparse @ result.H_sparse - A).max() < 1e-12


@pytest.mark.parametrize("options", [{"refine": 0}, {"l2_w": 0.1}], ids=str)
def test_hubs_stay_in_the_papers_algorithm_and_under_penalties(options):
    result = factorize(with_hubs("mesh:20x20"), 200, method="multifrontal", max_iter=1, **options)
    assert not any("dense row" in note for note in result.notes)


def test_hubs_that_stay_do_not_hide_small_separators_unless_they_join_all_components():
    A = read("mesh:60x60").matrix.tolil()
    A[0, ::30] = A[::30, 7] = 1
    assert factorize(A, 128, max_iter=1).method == "multifrontal"
    A[0] = A[:, 7] = 1
    assert factorize(A, 128, max_iter=1).method == "global"


@pytest.mark.parametrize("method", ["global", "multifrontal"])
def test_components_that_l1_kills_at_the_start_come_back(method):
    A = banded(400, 300)
    warm = factorize(A, 16, method=method, l1_w=0.9, init=factorize(A, 16, method=method))
    cold = factorize(A, 16, method=method, l1_w=0.9)
    assert cold.weights.min() > 0
    assert 1 - cold.history["objective"].min() > 0.95 * (1 - warm.history["objective"].min())


def test_a_zero_start_is_revived_at_once():
    start = (csr_array((90, 4)), csr_array((4, 70)))
    assert factorize(banded(90, 70), 4, init=start, refine=2).weights.min() > 0
