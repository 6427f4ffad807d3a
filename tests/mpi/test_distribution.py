"""Rows between ranks and matrices over grids, against numpy on the whole arrays."""

import sys
from copy import copy
from itertools import cycle

import numpy as np
import pytest
from references import dense, scattered
from scipy.sparse import csr_array

import mpinmf
from mpinmf.parallel import shared
from mpinmf.parallel.entries import rows_of_transpose
from mpinmf.parallel.grid import distribute, grid_of
from mpinmf.parallel.rows import even_bounds, move_rows, rows_to_ranges, rows_to_root, scatter_rows, send_rows
from mpinmf.parallel.square import SymmetricMatrix
from mpinmf.parallel.stripes import Stripes
from mpinmf.runtime.timing import keep_ledger

pytestmark = pytest.mark.mpi
MESH = mpinmf.read("mesh:60x7").matrix
MATRICES = {
    "dense": dense(scattered(13, 9, 0.9)),
    "by columns": np.asfortranarray(dense(scattered(9, 13, 0.9))),
    "full": scattered(23, 19, 0.8),
    "thin": scattered(61, 83, 0.02),
    "skewed": mpinmf.read("powerlaw:70x90,nnz=900").matrix,
    "mesh": MESH,
}
equal = np.testing.assert_allclose


@pytest.fixture(autouse=True)
def share_small_blocks(monkeypatch):
    """Three columns of a factor then go through shared memory, and most single columns by messages."""
    monkeypatch.setattr(shared, "LEAST_BYTES", 150)


def some_bounds(m, ranks):
    """All on the root, even, and uneven with none on the root."""
    return np.array([0] + [m] * ranks), even_bounds(m, ranks), np.arange(ranks + 1) ** 4 * m // ranks**4


def own_rows(world, A, bounds):
    return copy(A[bounds[world.rank] : bounds[world.rank + 1]])


def assert_acts_as(world, matrix, A):
    for side, whole in ((matrix, dense(A)), (matrix.T, dense(A).T)):
        factor = np.random.default_rng(0).random((whole.shape[1], 3))
        assert sorted(world.allgatherv(side.rows)) == list(range(len(whole)))
        assert (np.diff(side.rows) > 0).all()
        equal(side.times(factor[side.T.rows]), (whole @ factor)[side.rows])
        equal(side.row_squares(), np.square(whole).sum(axis=1)[side.rows])
    W, H_t = np.ones((A.shape[0], 3)), factor[np.arange(A.shape[1]) % len(factor)]
    equal(matrix.squared_error(W[matrix.rows], H_t[matrix.T.rows]), np.square(dense(A) - W @ H_t.T).sum())


@pytest.mark.parametrize("A", MATRICES.values(), ids=MATRICES)
def test_a_matrix_acts_as_the_whole_on_every_grid_even_with_idle_ranks(world, A):
    grids = [*((rows, world.size // rows) for rows in range(1, world.size + 1)), None, (1, 1)]
    for grid, bounds in zip(grids, cycle(some_bounds(A.shape[0], world.size))):
        matrix = distribute(world, own_rows(world, A, bounds), bounds, grid, width=3)
        assert grid in (None, grid_of(matrix))
        assert_acts_as(world, matrix, A)


def test_messages_serve_where_there_is_no_room_to_share(world, monkeypatch, tmp_path):
    monkeypatch.setattr(shared, "_FOLDER", tmp_path / "absent")
    A, bounds = MATRICES["full"], even_bounds(23, world.size)
    assert_acts_as(world, distribute(world, own_rows(world, A, bounds), bounds), A)


@pytest.mark.parametrize("A", MATRICES.values(), ids=MATRICES)
def test_stripes_are_whole_rows_and_columns(world, A):
    for bounds in some_bounds(A.shape[0], world.size)[::2]:
        local = own_rows(world, A, bounds)
        stripes = Stripes(world, [local], bounds)
        matrix = stripes.matrix(blocks := stripes.cut(local))
        assert_acts_as(world, matrix, A)
        equal(dense(blocks[1]), dense(A).T[matrix.T.rows])
        equal(dense(world.allgatherv(rows_of_transpose(world, local))), dense(A).T)
        if A is MESH:
            square, numbers = SymmetricMatrix(world, matrix), np.arange(A.shape[0], dtype=float)[:, None]
            equal(square.whole(numbers[square.rows]), numbers)


def test_a_tiny_error_counts_the_zeros_that_blocks_leave_out(world):
    W = np.kron(np.eye(12), np.ones((4, 1)))
    A, H_t, bounds = csr_array(W @ W.T), W + 1e-11, some_bounds(48, world.size)[1]
    for grid in ((rows, world.size // rows) for rows in range(1, world.size + 1)):
        matrix = distribute(world, own_rows(world, A, bounds), bounds, grid)
        error = matrix.squared_error(W[matrix.rows], H_t[matrix.T.rows])
        equal(error, np.square(W @ (H_t - W).T).sum(), rtol=1e-6)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/shm")
def test_ranks_see_one_anothers_writes_in_shared_memory_that_leaves_no_file(world, monkeypatch, tmp_path):
    monkeypatch.setattr(shared, "_FOLDER", tmp_path)
    memory = shared.shared_bytes(world, world.size)
    memory[world.rank] = 1 + world.rank
    world.synchronize()
    assert (memory.tolist(), list(tmp_path.iterdir())) == (list(range(1, 1 + world.size)), [])


def test_a_mesh_sends_only_its_boundaries(world):
    bounds = some_bounds(MESH.shape[0], world.size)[0]
    matrix = distribute(world, own_rows(world, MESH, bounds), bounds)
    with keep_ledger() as ledger:
        matrix.T.times(matrix.times(np.ones((len(matrix.T.rows), 1))))
    # At each cut, two lines of the mesh go one way or the other, for each of the two products.
    assert sum(world.allgather(sum(ledger.bytes_sent.values()))) <= 8 * 4 * 60 * (world.size - 1)


@pytest.mark.parametrize("form", [dense, csr_array])
@pytest.mark.parametrize("seed", range(2))
def test_rows_reach_the_ranks_that_want_them(world, form, seed):
    rng, A = np.random.default_rng(seed), dense(scattered(17, 5, 0.6))
    holders = rng.integers(-(seed % 2), world.size, 17)
    held = rng.permutation(np.flatnonzero(holders == world.rank))
    wanted = np.random.default_rng([seed, world.rank]).integers(0, 17, 3 * world.rank + seed)
    local, kept = form(A[held]), A * (holders >= 0)[:, None]
    equal(dense(move_rows(world, local, held, lambda _: wanted)), kept[wanted])
    equal(dense(scatter_rows(world, form(A) if world.is_root else None, wanted)), A[wanted])
    equal(dense(rows_to_root(world, local, held, 17)), kept[: 17 * world.is_root])
    for bounds in some_bounds(17, world.size):
        equal(dense(rows_to_ranges(world, local, held, bounds)), own_rows(world, kept, bounds))
    numbers = send_rows(world, held, held % world.size)
    assert (numbers % world.size == world.rank).all()
    equal(dense(send_rows(world, local, held % world.size)), A[numbers])
