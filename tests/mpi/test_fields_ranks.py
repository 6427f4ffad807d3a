"""Unmixing, pruning, intervals and batches on any number of ranks, against a one-process run."""

import numpy as np
import pytest
from fields import mixtures, mutations
from scipy.sparse import csr_array

from mpinmf import factorize, transform

pytestmark = pytest.mark.mpi
PIXELS, (COUNTS, _, CATALOGUE) = mixtures(61, 19, 3)[0], mutations(11, 8, 3)
CASES = {
    "min-volume": (PIXELS, 3, {"model": "min-volume", "sum_to_one": True}),
    "pure": (PIXELS, 3, {"init": "pure", "sum_to_one": True, "loss": "kl"}),
    "few rows": (PIXELS[:2], 2, {"model": "min-volume", "prune": True}),
    "prune": (COUNTS, 8, {"fixed_h": CATALOGUE, "prune": True, "loss": "kl", "bootstrap": 5}),
    "residuals": (PIXELS, 3, {"bootstrap": 2, "prepare": "unit-rows"}),
    "batches": (
        csr_array(COUNTS),
        3,
        {"batch_key": np.arange(11) % 2, "prepare": "variable-columns", "bootstrap": 3},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_result_is_that_of_one_process(comm, case):
    A, k, options = CASES[case]
    result, expected = (factorize(A, k, comm=team, max_iter=12, **options) for team in (comm, None))
    again = {name: options[name] for name in options.keys() & {"batch_key", "bootstrap"}}
    new = (transform(result, A, comm=comm, **again), transform(expected, A, **again))
    for found, wanted in ((result, expected), new):
        assert found.parts.keys() == wanted.parts.keys()
        for X, Y in zip(*((*each.factors, *each.parts.values()) for each in (found, wanted)), strict=True):
            np.testing.assert_allclose(X, Y, atol=1e-6 * abs(Y).max())


def test_each_rank_may_bring_its_rows_batches(comm):
    own, batch = slice(11 * comm.rank // comm.size, 11 * (comm.rank + 1) // comm.size), np.arange(11) % 2
    result = factorize(COUNTS[own], 2, comm=comm, distributed=True, batch_key=batch[own], max_iter=12)
    np.testing.assert_allclose(result.H, factorize(COUNTS, 2, batch_key=batch, max_iter=12).H, atol=1e-8)
