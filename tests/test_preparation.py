"""Preparations agree with scikit-learn's, however the rows are stored and spread."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from mpinmf.arrays import as_dense
from mpinmf.data.gaps import Gaps
from mpinmf.data.preparation import apply_steps, fit_steps
from mpinmf.errors import InputError
from mpinmf.parallel.comm import Communicator

REFERENCES = {
    "tfidf": lambda A: TfidfTransformer().fit_transform(A).toarray(),
    "log1p": np.log1p,
    "unit-rows": normalize,
    "proportions": lambda A: normalize(A, "l1"),
    "per-10k": lambda A: 1e4 * normalize(A, "l1"),
    "unit-columns": lambda A: normalize(A, axis=0),
}
STEP_NAMES = ("tfidf", "log1p", "unit-rows", "proportions", "per-10k", "unit-columns")
COUNTS = np.random.default_rng(0).poisson(0.8, (9, 7)).astype(float)
COUNTS[2], COUNTS[:, 3] = 0, 0
layouts = pytest.mark.parametrize("layout", [np.array, csr_array])


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(STEP_NAMES), min_size=1, max_size=3),
    st.sampled_from([np.array, csr_array]),
    st.sampled_from([np.float32, np.float64]),
)
def test_steps_agree_with_scikit_learn_and_apply_again(steps, layout, dtype):
    local, expected = layout(COUNTS.astype(dtype)), COUNTS
    for name in steps:
        expected = REFERENCES[name](expected)
    prepared, learned = fit_steps(Communicator(), local, steps)
    assert (type(prepared), prepared.dtype, prepared.size) == (type(local), dtype, local.size)
    np.testing.assert_allclose(as_dense(prepared), expected, rtol=1e-5)
    np.testing.assert_array_equal(as_dense(local), COUNTS)
    np.testing.assert_array_equal(as_dense(apply_steps(local[4:], steps, learned)), as_dense(prepared)[4:])


@layouts
def test_rows_spread_over_ranks(layout):
    pieces, shares, barrier = np.split(COUNTS, [4, 4]), {}, threading.Barrier(3, timeout=20)

    class ThreadTeam(Communicator):
        def allreduce(self, array, name=""):
            shares[id(self)] = array
            barrier.wait()
            total = sum(shares.values())
            barrier.wait()
            return total

    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda local: fit_steps(ThreadTeam(), layout(local), STEP_NAMES)[0], pieces)
    expected = fit_steps(Communicator(), COUNTS, STEP_NAMES)[0]
    np.testing.assert_allclose(np.vstack([as_dense(result) for result in results]), expected)


def with_gaps(A, missing, layout, lists_gaps):
    return layout(np.where(missing, 0, A)), Gaps(csr_array(missing == lists_gaps, dtype=float), lists_gaps)


@layouts
@pytest.mark.parametrize("lists_gaps", [True, False])
@pytest.mark.parametrize("step", STEP_NAMES)
def test_gaps_leave_proportional_rows_as_they_would_be_whole(layout, lists_gaps, step):
    random = np.random.default_rng(0)
    A = np.outer(random.lognormal(size=40), random.lognormal(size=12))
    missing = random.random(A.shape) < 0.3
    local, gaps = with_gaps(A, missing, layout, lists_gaps)
    expected = np.where(missing, 0, REFERENCES[step](A))
    np.testing.assert_allclose(
        as_dense(fit_steps(Communicator(), local, [step], gaps)[0]), expected, rtol=1e-6
    )
    learned = fit_steps(Communicator(), layout(A), [step])[1]
    np.testing.assert_allclose(as_dense(apply_steps(local, [step], learned, gaps)), expected, rtol=1e-6)


@pytest.mark.parametrize("others", [0, 1])
def test_gaps_are_not_zeros_in_proportions(others):
    A = np.array([[1, np.nan, np.nan, 1], [np.nan] * 4, *[[1, 1, 1, 1]] * others])
    local, gaps = with_gaps(A, np.isnan(A), np.array, True)
    np.testing.assert_allclose(fit_steps(Communicator(), local, ["proportions"], gaps)[0], local / 4)


def test_refusals():
    with pytest.raises(InputError, match="unknown preparation 'centre'"):
        fit_steps(Communicator(), COUNTS, ["centre"])
    with pytest.raises(InputError, match="above -1"):
        fit_steps(Communicator(), -COUNTS, ["log1p"])
    with pytest.raises(InputError, match="7 were prepared"):
        apply_steps(COUNTS[:, :2], ["tfidf"], {"0-tfidf": np.ones(7)})
