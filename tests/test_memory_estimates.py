"""The memory that a fit asks for is about what it then takes."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

from mpinmf import factorize
from mpinmf.data.job import Job


def matrix(kind, dtype):
    if kind == "dense":
        return np.random.default_rng(0).random((1000, 1000), dtype)
    return sp.random_array((20_000, 2000), density=0.002, rng=0, format="csr", dtype=dtype)


@pytest.mark.parametrize(
    ("kind", "dtype", "k", "loss"),
    [
        ("sparse", "float32", 32, "frobenius"),
        ("sparse", "float32", 4, "frobenius"),
        ("sparse", "float64", 4, "frobenius"),
        ("dense", "float64", 4, "kl"),
        ("dense", "float32", 4, "kl"),
    ],
)
def test_the_estimate_is_near_the_peak(kind, dtype, k, loss, monkeypatch):
    A, needs = matrix(kind, dtype), []
    options = {"method": "global", "max_iter": 2, "dtype": dtype, "loss": loss, "threads": 1}
    factorize(A, k, **options)  # compiling allocates too
    monkeypatch.setattr(Job, "require_memory", lambda job, need, *words: needs.append(need))
    tracemalloc.start()
    try:
        factorize(A, k, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak == pytest.approx(max(needs), rel=0.15)
