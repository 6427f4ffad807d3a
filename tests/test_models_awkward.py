"""The models on degenerate input, and what they refuse."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from references import planted
from scipy.sparse import csr_array
from variants import CASES, approximation, input_for

from mpinmf import factorize

A = planted(12, 7, 3, noise=0.1)[0]
K = A @ A.T


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=30)
@given(
    data=arrays(
        float, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.sampled_from([0, 1, 2, 1e-3])
    ),
    k=st.integers(1, 8),
    form=st.sampled_from([np.asarray, np.asfortranarray, csr_array]),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_any_small_matrix_gets_a_sound_result(case, data, k, form, dtype):
    data = input_for(case, data)
    given = data.copy()
    result = factorize(form(given), k, dtype=dtype, max_iter=12, **CASES[case])
    np.testing.assert_array_equal(given, data)
    assert np.isfinite(approximation(result)).all()
    assert result.W.min() >= 0
    assert result.relative_error <= 1 + 1e-6
    assert (np.diff(result.history["objective"]) <= 1e-5).all()
    if case not in ("neighbours", "rbf", "polynomial"):
        assert (result.labels[~data.any(axis=1)] == -1).all()
    if case != "neighbours" and CASES[case]["model"] != "kernel":
        error = np.linalg.norm(data - approximation(result))
        assert error == pytest.approx(result.relative_error * np.linalg.norm(data), abs=1e-5)


@pytest.mark.parametrize("case", ["semi", "convex", "orthogonal W", "orthogonal H", "symmetric", "linear"])
def test_components_that_start_empty_are_revived(case):
    data = input_for(case, np.diag([1.0, 2, 3, 4, 5]))
    result = factorize(data, 5, init="random", **CASES[case])
    assert result.weights.min() > 0
    assert result.relative_error < 0.05


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (A, {"gamma": 1}, "--gamma is for --model kernel"),
        (A, {"model": "kernel", "degree": 2}, "--degree is for --kernel polynomial"),
        (A, {"model": "kernel", "gamma": 0}, "above 0"),
        (A, {"model": "kernel", "kernel": "polynomial", "degree": 5000}, "overflows"),
        (A, {"model": "kernel", "kernel": "precomputed"}, "must be square"),
        (A - 0.5, {"model": "kernel", "kernel": "linear", "scaling": "ncut"}, "no negative entries"),
        (1 - np.eye(4), {"model": "kernel", "kernel": "precomputed"}, "not positive semidefinite"),
        (csr_array((3_000_000, 1)), {"model": "kernel"}, "3,000,000 kernel matrix needs"),
        (-A, {"model": "orthogonal"}, "--negatives"),
        (-K, {"model": "symmetric"}, "--negatives"),
        (np.triu(K), {"model": "symmetric"}, r"\(0, 1\) and \(1, 0\).*--symmetrize"),
        (csr_array(np.triu(K)), {"model": "symmetric"}, "--symmetrize"),
        (A, {"model": "symmetric", "symmetrize": True}, "--symmetrize is for a square"),
        (A, {"model": "symmetric", "neighbors": 12}, "less than the number of rows"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(data, options, message):
    with pytest.raises(ValueError, match=message):
        factorize(data, 2, **options)


def test_a_kernel_model_predicts_no_entries():
    with pytest.raises(ValueError, match="feature space"):
        factorize(A, 2, model="kernel").predict(0, 0)
