"""What other programs fail under: positions beyond 32 bits, overflow, and file systems without locks."""

import errno
import fcntl
import os
import subprocess
import sys

import anndata
import h5py
import numpy as np
import pytest
from references import planted
from scipy.sparse import coo_array, csr_array
from test_compile_cache import PROGRAM

import mpinmf
from mpinmf.solvers.iterate import Iterate

A = planted(12, 9, 2)[0]


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize(
    "way", [{"method": "global"}, {"method": "multifrontal", "height": 1}, {"loss": "kl"}], ids=str
)
def test_a_matrix_of_more_than_2_to_the_32_cells(way, index_type):
    side, entries = 70_000, coo_array(A)
    rows, columns = (side - 1 - 5000 * np.arange(count) for count in A.shape)
    spread = csr_array((entries.data, (rows[entries.row], columns[entries.col])), shape=(side, side))
    spread.indices, spread.indptr = spread.indices.astype(index_type), spread.indptr.astype(index_type)
    result = mpinmf.factorize(spread, 2, max_iter=30, **way)
    error = np.linalg.norm(A - result.W[rows] @ result.H[:, columns]) / np.linalg.norm(A)
    assert error < 0.05
    assert result.relative_error == pytest.approx(error, abs=1e-6)


@pytest.mark.parametrize("objective", [np.nan, np.inf])
def test_an_objective_that_is_not_finite_gives_no_result(objective, monkeypatch):
    step = Iterate.step
    monkeypatch.setattr(Iterate, "step", lambda *given: step(*given)._replace(objective=objective))
    with pytest.raises(FloatingPointError, match="at iteration 1"):
        mpinmf.factorize(A, 2)


@pytest.mark.parametrize("name", ["result.h5", "plain.h5", "cells.h5ad"])
def test_a_file_is_read_without_a_lock(name, tmp_path):
    """HDF5 fails alike whether a lock is taken or cannot be had."""
    mpinmf.factorize(A, 2).save(tmp_path / "result.h5")
    anndata.AnnData(A).write_h5ad(tmp_path / "cells.h5ad")
    with h5py.File(tmp_path / "plain.h5", "w") as file:
        file["A"] = A
    with (tmp_path / name).open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        found = mpinmf.load(held.name) if name == "result.h5" else mpinmf.read(held.name).matrix
    assert found.shape == A.shape


def test_a_kernel_compiles_where_no_lock_can_be_had(tmp_path):
    no_locks = f"import fcntl\ndef flock(*_): raise OSError({errno.ENOSYS}, 'no locks')\nfcntl.flock = flock"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", no_locks + PROGRAM]
    assert subprocess.check_output(command, env=environment, timeout=200).split() == [b"5", b"1"]
