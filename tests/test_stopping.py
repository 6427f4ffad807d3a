"""A run says that it has converged only where it has, and reports what is true of its factors."""

import numpy as np
import pytest
from loss_references import counts, loss_of
from references import planted
from sklearn.datasets import load_breast_cancer

from mpinmf import factorize


@pytest.mark.parametrize(
    ("data", "k", "options"),
    [
        (load_breast_cancer().data, 8, {}),
        (planted(200, 80, 5, noise=1e-4)[0], 5, {}),
        (planted(60, 40, 3, noise=1e-4)[0], 3, {"weights": 1 + np.eye(60, 40)}),
    ],
    ids=["breast cancer", "nearly exact", "weighted"],
)
def test_float32_does_not_take_its_rounding_for_convergence(data, k, options):
    result = factorize(data, k, dtype="float32", **options)
    assert result.relative_error < 1.1 * factorize(data, k, dtype="float32", tol=0, **options).relative_error


@pytest.mark.parametrize("seed", range(6))
def test_als_ends_below_the_error_of_zero_factors(seed):
    rng = np.random.default_rng(seed)
    data, known = rng.random((40, 30)), 1 + 0.02 * rng.random((3, 30))
    result = factorize(data, 4, solver="als", fixed_h=known)
    assert result.relative_error < 1


@pytest.mark.parametrize("solver", ["newton", "mu"])
@pytest.mark.parametrize("unit", [1e-150, 1e-20, 1e3, 1e20, 1e100, 1e150])
@pytest.mark.parametrize(
    "penalty", [{"squared_l1_h": 100}, {"l2_w": 1, "l2_h": 1}, {"l1_w": 1e3, "l1_h": 1e3}], ids=str
)
def test_a_penalised_divergence_is_that_of_the_factors_at_any_scale(solver, unit, penalty):
    data = counts(30, 20, 3) * unit
    result = factorize(data, 3, loss="kl", solver=solver, accelerate=False, max_iter=200, **penalty)
    assert type(result.converged) is bool
    assert result.figures["divergence"] == pytest.approx(loss_of("kl", data, result.W, result.H), rel=1e-6)
