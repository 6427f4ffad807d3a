"""Nested dissection: the tree's invariants on any matrix, and good cuts where they are known."""

import dataclasses

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given, strategies as st

from mpinmf.dissection import spread
from mpinmf.dissection.dissect import ORDERINGS, dissect
from mpinmf.dissection.partitioners import available_partitioners
from mpinmf.dissection.tree import Tree
from mpinmf.errors import InputError
from mpinmf.io.store.tree_file import stored_tree, write_tree
from mpinmf.methods.multifrontal.fronts import HeldFronts
from mpinmf.parallel.comm import Communicator

every_partitioner = pytest.mark.parametrize("partitioner", available_partitioners())


def tree_of(A, height, max_leaves=None, ordering="column", partitioner=None):
    return dissect(A, height=height, max_leaves=max_leaves, ordering=ordering, partitioner=partitioner)


def mesh(width, length):
    """The five-point stencil. A straight cut across it shares two lines of `width` columns."""
    lines = [sp.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(n, n)) for n in (width, length)]
    return sp.csr_array(sp.kronsum(*lines))


def shuffled(A):
    rng = np.random.default_rng(0)
    return sp.csr_array(A)[rng.permutation(A.shape[0])][:, rng.permutation(A.shape[1])].sorted_indices()


@st.composite
def matrices(draw):
    """Random blocks on a diagonal, with some rows and columns made full or empty."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    sizes = st.sampled_from([1, 2, 3, 7, 30, 150])
    blocks = draw(
        st.lists(st.tuples(sizes, sizes, st.sampled_from([0, 0.02, 0.2, 1])), min_size=1, max_size=4)
    )
    A = sp.block_diag([sp.random_array((m, n), density=d, rng=rng) for m, n, d in blocks]).toarray()
    for transpose, value in draw(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 1])), max_size=3)):
        lines = A.T if transpose else A
        lines[rng.integers(len(lines))] = value
    return shuffled(A)


def check_fronts(A, tree):
    covered = np.zeros(A.shape, dtype=int)
    dense = A.toarray()
    assert tree.is_well_formed()
    for leaf, front in HeldFronts(Communicator(), A, 0, tree).held.items():
        rows, columns = tree.front(leaf)
        assert (np.diff(rows) > 0).all()
        assert (np.diff(columns) > 0).all()
        block = dense[np.ix_(rows, columns)]
        assert block.any(axis=0).all()
        assert block.any(axis=1).all()
        expected = sp.csr_array(block)
        for name in ("shape", "indptr", "indices", "data"):
            np.testing.assert_array_equal(getattr(front, name), getattr(expected, name))
        assert front.nnz == tree.front_nnz[leaf]
        covered[np.ix_(rows, columns)] += 1
    assert covered.max() <= 1
    assert covered[dense != 0].all()


def check_structure(tree):
    """Compare what the tree derives with the definitions, worked out with sets."""
    n_nodes = len(tree.parent)
    assert n_nodes == 2 * tree.n_leaves - 1
    below, stack, n_seen = [], [], 0
    for node in range(n_nodes):
        if node in tree.parent:
            right, left = stack.pop(), stack.pop()
            assert tree.parent[left] == tree.parent[right] == node
            below.append(below[left] | below[right])
        else:
            below.append({n_seen})
            n_seen += 1
        stack.append(node)
    assert stack == [n_nodes - 1]
    assert tree.parent[-1] == -1
    assert tree.height == max(sum(leaf in leaves for leaves in below) for leaf in range(n_seen)) - 1

    for axis, kind in enumerate(["row", "column"]):
        holders = [set() for _ in range(getattr(tree, f"n_{kind}s"))]
        for leaf in range(tree.n_leaves):
            for index in tree.front(leaf)[axis]:
                holders[index].add(leaf)
        nodes = [next(i for i in range(n_nodes) if held <= below[i]) if held else -1 for held in holders]
        shared = [node for node, held in zip(nodes, holders, strict=True) if len(held) > 1]
        order = sorted(range(len(nodes)), key=lambda index: (nodes[index] < 0, nodes[index]))
        assert getattr(tree, f"{kind}_node").tolist() == nodes
        assert getattr(tree, f"{kind}_permutation").tolist() == order
        assert getattr(tree, f"{kind}_separator_sizes").tolist() == [shared.count(i) for i in range(n_nodes)]
        assert getattr(tree, f"{kind}_separator_share") == len(shared) / max(sum(map(bool, holders)), 1)


def check_sketch(A, tree):
    entries = A[tree.row_permutation][:, tree.column_permutation].tocoo()
    grid = [min(size, 400) for size in A.shape]
    expected = np.zeros(grid, dtype=int)
    np.add.at(expected, (entries.row * grid[0] // A.shape[0], entries.col * grid[1] // A.shape[1]), 1)
    np.testing.assert_array_equal(tree.sketch, expected)


def fields_of(tree):
    return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}


@pytest.mark.parametrize("ordering", ORDERINGS)
@given(
    A=matrices(),
    height=st.sampled_from([0, 1, 2, 3, 5, 10**9]),
    max_leaves=st.sampled_from([None, 1, 2, 3, 7, 20]),
    partitioner=st.sampled_from(available_partitioners()),
)
def test_invariants(A, height, max_leaves, ordering, partitioner):
    for array in (A.data, A.indices, A.indptr):
        array.flags.writeable = False
    tree = tree_of(A, height, max_leaves, ordering, partitioner)
    assert tree.height <= height
    assert max_leaves is None or tree.n_leaves <= max_leaves
    assert tree.partitioner == partitioner
    check_fronts(A, tree)
    check_structure(tree)
    check_sketch(A, tree)
    # A node shares only the kind that its ordering and depth call for.
    shares_rows = {"column": False, "row": True, "alternating": tree.depth % 2 == 1}[tree.ordering]
    assert not np.where(shares_rows, tree.column_separator_sizes, tree.row_separator_sizes).any()


@every_partitioner
@pytest.mark.parametrize("arrange", [sp.csr_array, shuffled])
def test_a_mesh_is_cut_nearly_straight(partitioner, arrange):
    A = arrange(mesh(30, 240))
    tree = tree_of(A, 2, partitioner=partitioner)
    assert tree.n_leaves == 4
    assert tree.column_separator_sizes.sum() <= 1.25 * 3 * 60
    assert tree.front_nnz.max() <= 1.25 * A.nnz / 4


@every_partitioner
def test_the_same_input_gives_the_same_plain_fields(partitioner):
    A = shuffled(mesh(30, 40))
    first, second = (fields_of(tree_of(A, 4, None, "alternating", partitioner)) for _ in range(2))
    np.testing.assert_equal(first, second)
    assert {type(value) for value in first.values()} == {int, str, np.ndarray}
    check_fronts(A, Tree(**first))


def test_the_sketch_of_a_large_matrix_is_small_and_kept_in_the_file(tmp_path):
    A = shuffled(sp.block_diag([mesh(37, 41), np.ones((150, 170)), np.zeros((9, 300))]).tocsr() != 0)
    tree = tree_of(A, 9, ordering="alternating")
    check_sketch(A, tree)
    write_tree(tree, tmp_path / "tree.h5", force=False)
    with h5py.File(tmp_path / "tree.h5") as file:
        np.testing.assert_equal(fields_of(stored_tree(file)), fields_of(tree))


def test_auto_divides_the_longer_side():
    tall = mesh(10, 10)[:, :60]
    assert tree_of(tall, 2, ordering="auto").ordering == "column"
    assert tree_of(sp.csr_array(tall.T), 2, ordering="auto").ordering == "row"
    with pytest.raises(InputError, match="alternating"):
        tree_of(tall, 2, ordering="diagonal")


def test_a_partial_level_splits_its_heaviest_fronts():
    A = sp.block_diag([mesh(10, 10), mesh(10, 16)], format="csr")
    tree = tree_of(A, 5, max_leaves=3)
    assert tree.n_leaves == 3
    assert tree.front_nnz[tree.depth[tree.leaf_nodes] == 1].tolist() == [mesh(10, 10).nnz]


def test_disconnected_parts_need_no_separator():
    tree = tree_of(shuffled(sp.block_diag([mesh(9, n) for n in (9, 10, 11, 12, 13, 14, 15, 16)])), 2)
    assert tree.n_leaves == 4
    assert tree.column_separator_share == 0


def test_disconnected_parts_need_no_separator_when_hubs_hold_them_together():
    star = sp.hstack([sp.eye_array(200), np.ones((200, 1))])
    tree = tree_of(shuffled(sp.block_diag([star] * 4)), 2)
    assert tree.front_nnz.tolist() == [star.nnz] * 4
    assert tree.column_separator_share == 0


def test_many_dense_rows_are_spread_for_balance():
    A = sp.vstack([sp.random_array((3000, 600), density=0.005, rng=0), np.ones((16, 600))], format="csr")
    assert tree_of(A, 1).front_nnz.max() <= 0.6 * A.nnz


def test_a_speck_is_not_taken_for_a_half():
    A = shuffled(sp.block_diag([mesh(20, 40), sp.eye_array(5)]))
    assert tree_of(A, 1).front_nnz.max() <= 0.56 * A.nnz


def test_a_huge_height_stops_at_single_rows():
    assert tree_of(sp.eye_array(300, format="csr"), 10**18).front_nnz.tolist() == [1] * 300


@pytest.mark.parametrize("ordering", ORDERINGS)
@pytest.mark.parametrize("dense", [np.zeros((4, 5)), np.ones((1, 9)), np.ones((9, 1)), np.ones((40, 30))])
def test_what_will_not_split_stays_a_leaf(dense, ordering):
    tree = tree_of(sp.csr_array(dense), 3, ordering=ordering)
    assert tree.front_nnz.tolist() == [dense.sum()]


@pytest.mark.parametrize("ordering", ["column", "row"])
def test_dense_rows_and_columns_leave_the_rest_well_cut(ordering):
    core = mesh(20, 160)
    n = core.shape[0]
    A = sp.block_array([[core, np.ones((n, 2))], [np.ones((2, n)), None]], format="csr")
    tree = tree_of(A, 2, ordering=ordering)
    check_fronts(A, tree)
    divided = [tree.front(leaf)[ordering == "row"] for leaf in range(tree.n_leaves)]
    divided = [indices[indices < n] for indices in divided]
    assert max(map(len, divided)) <= 1.25 * n / 4
    assert sum(len(np.unique(core[indices].indices)) for indices in divided) - n <= 1.25 * 3 * 40


def test_fronts_come_from_any_index_type():
    A = mesh(12, 12).astype(np.float32)
    A.indices, A.indptr = A.indices.astype(np.int64), A.indptr.astype(np.int64)
    tree = tree_of(A, 3, ordering="alternating")
    for leaf, front in HeldFronts(Communicator(), A, 0, tree).held.items():
        rows, columns = tree.front(leaf)
        assert front.dtype == np.float32
        np.testing.assert_array_equal(front.toarray(), A[rows][:, columns].toarray())


def test_fronts_are_found_within_a_row_that_they_all_share():
    A = shuffled(sp.vstack([sp.eye_array(400), np.arange(400).reshape(1, -1) % 7]))
    tree = tree_of(A, 6, ordering="row")
    assert tree.n_leaves == 64
    check_fronts(A, tree)


@pytest.mark.parametrize(("name", "share"), [("bcspwr10", 0.09), ("bayer10", 0.05)])
def test_real_matrices_have_small_separators(data, name, share):
    tree = tree_of(scipy.io.mmread(data / "suitesparse" / f"{name}.mtx", spmatrix=False).tocsr(), 4)
    assert tree.n_leaves == 16
    assert tree.column_separator_share <= share


def spread_tree(A, height, max_leaves=999, ordering="column"):
    """As if the matrix were large."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "LEAST_NONZEROS": 1,
            "_MOST_DENSITY": 1,
            "_LEAST_LINES_PER_LEAF": 0,
            "_LEAST_CLUSTERS": 32,
        }.items():
            patch.setattr(spread, name, value)
        asked = {"height": height, "max_leaves": max_leaves, "ordering": ordering, "partitioner": None}
        return spread.dissect_spread(Communicator(), A, np.array([0, A.shape[0]]), **asked)


@pytest.mark.parametrize("ordering", ["column", "row"])
@given(A=matrices(), height=st.sampled_from([0, 1, 3, 10**9]), max_leaves=st.sampled_from([1, 3, 20]))
def test_invariants_of_the_shared_dissection(A, height, max_leaves, ordering):
    tree = spread_tree(A, height, max_leaves, ordering)
    assert (tree.height <= height, tree.n_leaves <= max_leaves) == (True, True)
    check_fronts(A, tree)
    check_structure(tree)
    check_sketch(A, tree)


@pytest.mark.parametrize("has_dense_lines", [False, True])
def test_the_shared_dissection_cuts_a_mesh_well(has_dense_lines):
    A = mesh(30, 240).tolil()
    if has_dense_lines:
        A[5], A[:, 9] = 1, 1
    A = shuffled(A)
    tree = spread_tree(A, 2)
    rows = [tree.front(leaf)[0] for leaf in range(4)]
    columns = [np.unique(A[own[np.diff(A.indptr)[own] < 99]].indices) for own in rows]
    assert sum(map(len, columns)) - A.shape[1] <= 1.5 * 3 * 60
    assert max(map(len, rows)) <= 1.3 * A.shape[0] / 4


def test_the_shared_dissection_spreads_many_small_parts():
    tree = spread_tree(shuffled(sp.block_diag([sp.csr_array(np.ones((2, 2)))] * 3000)), 3)
    assert (tree.n_leaves, tree.column_separator_share) == (8, 0)
    assert tree.front_nnz.max() < 1.3 * tree.front_nnz.mean()
