"""Runs that are broken off again and again, for comparison with runs that are not."""

import signal

import numpy as np
from references import dense, planted, scattered
from variants import CASES, further_cases, input_for

from mpinmf import factorize, read
from mpinmf.options import SOLVERS
from mpinmf.runtime.signals import Stopped


def with_hubs(source):
    """A generated matrix with a dense row and a dense column."""
    A = read(source).matrix.tolil()
    A[3], A[:, 7] = 1, 2
    return A.tocsr()


DENSE, SPARSE = planted(37, 19, 4, noise=0.1)[0], scattered(41, 23, 0.3)
_GAPS = np.where(np.random.default_rng(0).random(DENSE.shape) < 0.1, np.nan, DENSE)
_FRONTAL = {"k": 16, "method": "multifrontal", "height": 2, "max_iter": 3}

RUNS = {
    **{solver: (DENSE, {"solver": solver}) for solver in SOLVERS},
    **{case: (input_for(case, DENSE), options) for case, options in CASES.items()},
    **{case: (DENSE, options) for case, options in further_cases(len(DENSE)).items()},
    "deep semi": (DENSE - 0.3, {"model": "deep", "layers": 6}),
    "to convergence": (SPARSE, {"max_iter": 100, "tol": 3e-3}),
    "dead components": (SPARSE, {"k": 12, "l1_w": 0.3, "l1_h": 0.3}),
    "fixed": (DENSE, {"fixed_h": DENSE[:1], "accelerate": False}),
    "min-volume": (DENSE, {"model": "min-volume", "sum_to_one": True, "tol": 0}),
    "shares": (DENSE, {"init": "pure", "sum_to_one": True, "prune": True}),
    "prepared": (SPARSE, {"prepare": "tfidf,unit-columns"}),
    "kl": (SPARSE, {"loss": "kl"}),
    "textbook kl": (SPARSE, {"loss": "kl", "solver": "mu", "accelerate": False}),
    "correntropy": (DENSE, {"loss": "correntropy", "max_iter": 12}),
    "l21": (SPARSE, {"loss": "l21", "l1_w": 0.01}),
    "missing": (_GAPS, {"missing": "nan"}),
    "leaves": ("mesh:12x12", _FRONTAL | {"refine": 0}),
    "one leaf": ("mesh:12x12", _FRONTAL | {"height": 0, "refine": 0, "solver": "admm"}),
    "refinement": ("mesh:20x20", _FRONTAL | {"k": 48, "height": 1, "max_iter": 2, "refine": 9}),
    "hubs": (with_hubs("mesh:18x18"), _FRONTAL | {"k": 200, "height": 1, "max_iter": 1, "refine": 2}),
    "hand-over": ("mesh:12x12", _FRONTAL | {"max_iter": 2, "refine": 5}),
}


def run_named(name):
    data, options = RUNS[name]
    return data, {"k": 4, "max_iter": 6, "method": "global"} | options


def after_a_signal(data, **options):
    """The result, or None if the signal stopped the run. It comes at the first report."""
    try:
        return factorize(data, callback=lambda _: signal.raise_signal(signal.SIGUSR1), **options)
    except Stopped:
        return None


def assert_same_run(result, expected):
    assert (result.n_iter, result.converged) == (expected.n_iter, expected.converged)
    assert result.notes == expected.notes
    np.testing.assert_allclose(result.history["objective"], expected.history["objective"], rtol=1e-8)
    for found, wanted in zip(result.factors, expected.factors, strict=True):
        np.testing.assert_allclose(dense(found), dense(wanted), atol=1e-7)
    assert (np.diff(result.history["seconds"]) >= 0).all()
