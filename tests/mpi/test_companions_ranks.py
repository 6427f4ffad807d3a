"""Companion inputs and gaps give the same fit on any number of ranks."""

import numpy as np
import pandas as pd
import pytest
from mpi4py import MPI

from mpinmf import InputError, factorize, transform

pytestmark = pytest.mark.mpi
COMM = MPI.COMM_WORLD
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.random((9, 7)), list("abcdefghi"), list("tuvwxyz"))


def test_fixed_components_have_their_names_on_every_rank():
    result = factorize(TABLE, 3, fixed_h=TABLE.iloc[:2, ::-1].T, max_iter=3, comm=COMM)
    np.testing.assert_allclose(result.H[:2], TABLE.iloc[:2])
    for each in (result, transform(result, TABLE, comm=COMM)):
        assert each.component_names == ["a", "b", "component_2"]


def test_steps_allow_for_the_gaps_in_every_ranks_rows():
    holed = np.where(np.random.default_rng(1).random(TABLE.shape) < 0.2, np.nan, TABLE)
    own = np.array_split(holed, COMM.size)[COMM.rank]
    options = {"missing": "nan", "prepare": "tfidf,proportions,unit-columns", "max_iter": 1}
    found, expected = (
        factorize(own, 2, comm=COMM, distributed=True, **options),
        factorize(holed, 2, **options),
    )
    assert found.norm == pytest.approx(expected.norm)
    with pytest.raises(InputError, match="nothing to fit"):
        factorize(own * np.nan, 2, comm=COMM, distributed=True, **options)
