import numpy as np
import pytest
from references import banded, dense, planted, relative_error
from scipy.optimize import nnls
from scipy.sparse import csr_array

from mpinmf import factorize, transform

NOISY = planted(37, 29, 4, noise=0.2)[0]


@pytest.mark.parametrize("method", ["global", "multifrontal"])
@pytest.mark.parametrize("form", [csr_array, dense])
def test_each_new_row_is_its_least_squares_fit(method, form):
    model, new = factorize(banded(80, 60), 12, method=method), banded(45, 60, seed=1).tolil()
    new[7] = 0
    found = transform(model, form(new))
    np.testing.assert_allclose(found.W, [nnls(model.H.T, row)[0] for row in dense(new)], atol=1e-8)
    np.testing.assert_array_equal(found.H, model.H)
    assert found.relative_error == pytest.approx(relative_error(new, found.W, found.H))


@pytest.mark.parametrize("method", ["global", "multifrontal"])
@pytest.mark.parametrize(
    "penalties",
    [{}, {"l1_w": 0.1}, {"l1_h": 0.1}, {"squared_l1_w": 0.1}, {"l2_w": 0.1, "l1_h": 0.05}],
    ids=str,
)
def test_the_training_rows_get_their_own_w_back(method, penalties):
    A = banded(60, 50)
    model = factorize(A, 6, method=method, tol=1e-14, max_iter=3000, **penalties)
    np.testing.assert_allclose(transform(model, A).W, model.W, atol=1e-5)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_and_empty_components_are_no_obstacle(unit):
    A = np.outer(np.arange(1.0, 7), np.arange(1.0, 6))
    model = factorize(A * unit, 3, fixed_h=np.zeros(5))
    assert transform(model, A[:2] / unit).relative_error < 1e-6


def test_a_result_file_serves_as_the_model(tmp_path):
    model = factorize(NOISY, 4, dtype="float32")
    model.save(tmp_path / "model.h5")
    found = transform(tmp_path / "model.h5", NOISY[:5])
    assert found.W.dtype == np.float32
    np.testing.assert_allclose(found.W, model.W[:5], atol=0.02)


def test_rows_that_do_not_fit_the_model_are_refused():
    model = factorize(NOISY, 2)
    with pytest.raises(ValueError, match="has 28 columns, but the result's H has 29"):
        transform(model, NOISY[:, 1:])
    with pytest.raises(ValueError, match="transform has no option solver"):
        transform(model, NOISY, solver="mu")
