"""Weights, restarts and searches for k on a source that the ranks read together."""

import numpy as np
import pytest
from references import assert_same_factors, scattered
from scipy.io import mmwrite

import mpinmf
from mpinmf.driver import restarts
from mpinmf.io import unread

pytestmark = pytest.mark.mpi
A = scattered(23, 17, 0.5)
WEIGHTS = np.random.default_rng(0).integers(0, 3, A.shape).astype(float)
FIT = {"method": "global", "max_iter": 3}


@pytest.fixture
def folder(comm, tmp_path, monkeypatch):
    anndata = pytest.importorskip("anndata")
    monkeypatch.setattr(unread, "SMALL_BYTES", 0)
    if comm.rank == 0:
        mmwrite(tmp_path / "A.mtx", A)
        mmwrite(tmp_path / "transposed.mtx", scattered(17, 23, 0.8))
        for name, array in {"weights": WEIGHTS, "negative": WEIGHTS - 3 * np.eye(23, 17, -20)}.items():
            np.save(tmp_path / name, array)
        np.savetxt(tmp_path / "weights.csv", WEIGHTS, delimiter=",")
        named = anndata.AnnData(WEIGHTS)
        named.write_h5ad(tmp_path / "named.h5ad")
        named[::-1].copy().write_h5ad(tmp_path / "reversed.h5ad")
    return comm.bcast(tmp_path)


def assert_all_read(comm, result):
    assert comm.size == 1 or (result.by_rank["read"]["seconds"] > 0).all()


@pytest.mark.parametrize(
    ("data", "weights"),
    [
        ("A.mtx", "weights.npy"),
        ("A.mtx", "transposed.mtx"),
        ("A.mtx", "weights.csv"),
        ("named.h5ad", "reversed.h5ad"),
    ],
)
def test_weights_follow_the_rows(comm, folder, data, weights):
    options = FIT | {"weights": folder / weights}
    result, expected = (mpinmf.factorize(folder / data, 2, comm=each, **options) for each in (comm, None))
    assert_same_factors(result, expected, 1e-7)
    assert comm.rank or result.notes == expected.notes
    assert_all_read(comm, result)


def test_a_bad_weight_is_refused_with_its_place_in_the_file(comm, folder):
    messages = []
    for each in (comm, None):
        with pytest.raises(ValueError, match="negative") as refusal:
            mpinmf.factorize(folder / "A.mtx", 2, comm=each, weights=folder / "negative.npy")
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("small_bytes", [0, 10**6], ids=["in turn", "side by side"])
def test_restarts_give_the_one_process_result(comm, folder, monkeypatch, small_bytes):
    monkeypatch.setattr(restarts, "SMALL_BYTES", small_bytes)
    options = FIT | {"restarts": 2, "transpose": True}
    result, expected = (
        mpinmf.factorize(folder / "named.h5ad", 2, comm=each, **options) for each in (comm, None)
    )
    assert_same_factors(result, expected, 1e-7)
    assert (result.row_names, result.column_names) == (expected.row_names, expected.column_names)
    assert_all_read(comm, result)


def test_a_search_gives_the_one_process_errors(comm, folder):
    found, expected = (
        mpinmf.select_k(folder / "A.mtx", [2], comm=each, restarts=2, **FIT) for each in (comm, None)
    )
    np.testing.assert_allclose(found.held_out[2], expected.held_out[2])


def test_all_ranks_prepare_what_only_the_root_has(comm, folder):
    options = FIT | {"prepare": "tfidf", "weights": WEIGHTS}
    result = mpinmf.factorize(A if comm.rank == 0 else None, 2, comm=comm, **options)
    assert_same_factors(result, mpinmf.factorize(A, 2, **options), 1e-7)
