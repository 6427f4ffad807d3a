"""The shape of the grid, and the partition of a sparse matrix over it."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from references import scattered
from scipy.sparse import vstack

import mpinmf
from mpinmf.kernels.blocks import cut_blocks
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.layout import choose_grid, partition, partition_together


@pytest.mark.parametrize(
    ("shape", "ranks", "grid"),
    [
        ((1000, 1000), 16, (4, 4)),
        ((10**6, 100), 24, (24, 1)),
        ((10**6, 100), 23, (23, 1)),
        ((100, 900), 7, (1, 7)),
        ((2000, 3000), 24, (4, 6)),
        ((2000, 3000), 23, (3, 7)),
    ],
)
def test_the_grid_follows_the_shape(shape, ranks, grid):
    assert choose_grid(*shape, ranks, work=5 * sum(shape)) == grid


@given(st.lists(st.integers(0, 1000), max_size=60), st.integers(1, 5), st.integers(0, 9))
def test_a_partition_is_even(weights, groups, seed):
    owners = partition(np.array(weights, int), groups, seed)
    assert np.ptp(np.bincount(owners, minlength=groups)) <= 1
    assert np.ptp(np.bincount(owners, weights, groups)) <= max(weights, default=0)


def test_a_few_heavy_items_do_not_unbalance_a_partition():
    weights = 10**6 // np.arange(10, 20_000)
    owners = partition_together(Communicator(), weights, 24)
    for loads in (np.bincount(owners), np.bincount(owners, weights)):
        assert loads.max() < 1.02 * loads.mean()


def fullest_block(A, ranks):
    grid = choose_grid(*A.shape, ranks)
    rows, columns = (
        np.concatenate(
            [partition(own, groups, seed + r) for r, own in enumerate(np.array_split(counts, ranks))]
        )
        for counts, groups, seed in ((np.diff(A.indptr), grid[0], 0), (A.count_nonzero(0), grid[1], ranks))
    )
    blocks = [A[rows == i][:, columns == j].nnz for i, j in np.ndindex(grid)]
    return max(blocks) / np.mean(blocks)


@pytest.mark.parametrize("source", ["powerlaw:5000x8000", "mesh:100x100"])
def test_skewed_and_banded_matrices_are_balanced(source):
    assert fullest_block(mpinmf.read(source).matrix, 24) < 1.1


def test_twenty_newsgroups_is_balanced(data):
    assert fullest_block(mpinmf.read(data / "text/20Newsgroups.mat").matrix, 24) < 1.1


@pytest.mark.parametrize("grid", [(1, 1), (3, 2), (2, 30)])
def test_blocks_are_cut_as_scipy_would(grid):
    A, rng = scattered(17, 23, 0.3), np.random.default_rng(0)
    rows, columns = (rng.integers(0, n, size, np.int32) for n, size in zip(grid, A.shape, strict=True))
    blocks = [A[rows == i][:, columns == j] for i, j in np.ndindex(grid)]
    for block in blocks:
        block.resize((block.shape[0], 23))
    assert (as_scipy(cut_blocks(as_csr(A), rows, columns, grid), 23) != vstack(blocks)).nnz == 0
