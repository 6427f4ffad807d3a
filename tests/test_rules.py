"""The update rules, each on its own: one subproblem, with the other factor standing still."""

import numpy as np
import pytest
from scipy.optimize import nnls

from mpinmf.solvers.rule import rule_named


@pytest.mark.parametrize("k", [1, 2, 5, 16, 37, 130])
@pytest.mark.parametrize("solver", ["anls", "active-set"])
def test_exact_rules_agree_with_scipy(solver, k):
    random = np.random.default_rng(k)
    other, data, factor = random.random((2 * k, k)), random.random((9, 2 * k)) ** 4, random.random((9, k))
    rule_named(solver)(False, 1).update(factor, other.T @ other, data @ other)
    np.testing.assert_allclose(factor, [nnls(other, row)[0] for row in data], atol=1e-10)
