"""Beta divergences and the robust losses on any number of ranks, against each rank's one-process run."""

import numpy as np
import pytest
from references import assert_same_factors, planted
from scipy.sparse import csr_array

from mpinmf import factorize, transform

pytestmark = pytest.mark.mpi
A = planted(41, 29, 3, noise=0.1)[0] + 0.01
DRAWS = np.random.default_rng(0).random(A.shape)
HOLED, SPARSE = np.where(DRAWS < 0.9, A, np.nan), csr_array(A * (DRAWS < 0.7))
CASES = {
    "itakura-saito": (HOLED, {"loss": "itakura-saito", "missing": "nan"}),
    "beta": (SPARSE, {"loss": "beta", "beta": 1.5, "l1_w": 0.1}),
    "l21": (SPARSE, {"loss": "l21", "l2_w": 0.1, "l1_h": 0.1}),
    "l21 with gaps": (HOLED, {"loss": "l21", "missing": "nan"}),
    "correntropy": (A + 50 * (DRAWS < 0.03), {"loss": "correntropy"}),
    **{f"{loss}, one row": (A[:1, :2], {"loss": loss}) for loss in ("itakura-saito", "l21", "correntropy")},
}


@pytest.mark.parametrize(("data", "options"), CASES.values(), ids=CASES)
def test_fit_and_transform_give_the_one_process_factors(comm, data, options):
    given, k = data if comm.rank == 0 else None, min(3, data.shape[0])
    expected, result = (
        factorize(data, k, max_iter=12, **options),
        factorize(given, k, comm=comm, max_iter=12, **options),
    )
    assert_same_factors(result, expected)
    assert result.figures == pytest.approx(expected.figures, abs=1e-7)
    assert_same_factors(transform(expected, given, comm=comm), transform(expected, data))
