"""Starts and searches give the same outcome side by side, one after another, and on one process."""

import numpy as np
import pytest
from references import assert_same_factors, planted

from mpinmf import factorize, select_k
from mpinmf.driver import restarts

pytestmark = pytest.mark.mpi
A = planted(31, 23, 3, noise=0.2)[0]


@pytest.mark.parametrize("small_bytes", [0, restarts.SMALL_BYTES], ids=["in turn", "side by side"])
def test_restarts_and_select_k(comm, monkeypatch, small_bytes):
    monkeypatch.setattr(restarts, "SMALL_BYTES", small_bytes)
    own = A if comm.rank == 0 else None
    options = {"restarts": 2, "max_iter": 8, "prepare": "tfidf"}
    found, expected = factorize(own, 4, comm=comm, **options), factorize(A, 4, **options)
    assert_same_factors(found, expected)
    np.testing.assert_allclose(found.stability, expected.stability)
    assert factorize(own, 4, comm=comm, gather="root", **options).W.shape == (31 * (comm.rank == 0), 4)
    tables = select_k(own, [2, 3], comm=comm, **options).table, select_k(A, [2, 3], **options).table
    for row, expected_row in zip(*tables, strict=True):
        assert row == pytest.approx(expected_row)
    with pytest.raises(ValueError, match="negative"):
        factorize(own if own is None else -own, 4, comm=comm, **options)


def test_blocks_of_rows_are_prepared_and_scored_as_a_whole(comm):
    rows, labels = np.array_split(np.arange(31), comm.size)[comm.rank], np.arange(31) % 3
    options = {"prepare": "tfidf,unit-columns", "max_iter": 8}
    found = factorize(A[rows], 3, comm=comm, distributed=True, labels=labels[rows], **options)
    expected = factorize(A, 3, labels=labels, **options)
    assert_same_factors(found, expected)
    assert found.figures == pytest.approx(expected.figures)
