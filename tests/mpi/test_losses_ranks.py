"""The KL loss and missing values on any number of ranks, against each rank's own one-process run."""

import numpy as np
import pytest
from loss_references import counts
from references import assert_same_factors
from scipy.sparse import csr_array

from mpinmf import factorize, transform

pytestmark = pytest.mark.mpi
A = counts(41, 29, 3)
# The later rows have most of their entries left out.
DRAWS = np.random.default_rng(0).random(A.shape)
HOLED = np.where(np.linspace(0, 0.8, 41)[:, None] < DRAWS, A, np.nan)
START = (np.eye(41, 3), np.eye(3, 29) + 0.1)
CASES = {
    "counts": (csr_array(A), {"loss": "kl"}),
    "dense counts": (A, {"loss": "kl", "solver": "mu", "init": START}),
    "penalised": (A, {"loss": "kl", "l1_w": 0.5, "fixed_h": A[:1] + 1}),
    "revived": (A, {"loss": "kl", "accelerate": False, "init": (DRAWS[:, :3] * [1, 1, 1e-200], DRAWS[:3])}),
    "holes": (HOLED, {"missing": "nan"}),
    "sparse holes": (csr_array(HOLED), {"missing": "nan", "loss": "kl"}),
    "ratings": (csr_array(A), {"missing": "unstored", "fixed_h": A[:1] + 1}),
    "textbook": (csr_array(A), {"missing": "unstored", "solver": "mu", "prior": "none"}),
    "signed": (HOLED - 1, {"missing": "nan", "model": "semi"}),
    "weights": (A, {"weights": DRAWS, "loss": "kl"}),
    "one entry": (np.array([[2.0, np.nan]]), {"missing": "nan"}),
}


@pytest.mark.parametrize(("data", "options"), CASES.values(), ids=CASES)
def test_fit_and_transform_give_the_one_process_factors(comm, data, options):
    given, k = data if comm.rank == 0 else None, min(3, data.shape[0])
    expected = factorize(data, k, max_iter=12, **options)
    for grid in ((comm.size, 1), (1, comm.size)):
        result = factorize(given, k, comm=comm, grid=grid, max_iter=12, **options)
        assert_same_factors(result, expected)
        assert result.figures == pytest.approx(expected.figures)
    assert_same_factors(transform(expected, given, comm=comm), transform(expected, data))


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
@pytest.mark.parametrize("form", [np.array, csr_array])
def test_each_rank_may_bring_its_rows_and_their_weights(comm, loss, form):
    # Uneven; the first of several ranks has none, and only the last has weights other than 1.
    bounds = [0, *(36 * rank // max(1, comm.size - 1) for rank in range(comm.size - 1)), 41]
    own = slice(*bounds[comm.rank : comm.rank + 2])
    for weights in (None, np.where(np.arange(41)[:, None] < 38, 1, 5 * DRAWS)):
        options = {"loss": loss, "missing": "nan", "max_iter": 8}
        expected = factorize(HOLED, 3, weights=weights, **options)
        options["weights"] = None if weights is None else weights[own]
        assert_same_factors(factorize(form(HOLED[own]), 3, comm=comm, distributed=True, **options), expected)


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
def test_compact_covariances_give_the_one_process_factors(comm, loss, monkeypatch):
    monkeypatch.setattr("mpinmf.objectives.covariances._MOST_NUMBERS", 0)
    data, options = np.vstack((HOLED, np.full(29, np.nan))), {"loss": loss, "missing": "nan", "max_iter": 8}
    expected, result = factorize(data, 4, **options), factorize(data, 4, comm=comm, **options)
    assert_same_factors(result, expected)
    assert result.notes == expected.notes != []
