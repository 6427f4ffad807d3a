"""Results made from given factors, for the tests of what reads them."""

import numpy as np
from scipy.sparse import csr_array

from mpinmf.options import Options
from mpinmf.result import Result
from mpinmf.runtime.timing import Spread
from mpinmf.solvers.loop import HISTORY


def result_of(W, H, **fields):
    (m, k), n = W.shape, H.shape[1]
    defaults = {
        "weights": np.linspace(2, 1, k),
        "relative_error": 0.25,
        "converged": True,
        "history": np.array([(1, 0.1, 0.5, 7.0), (2, 0.2, 0.25, 3.0)], HISTORY),
        "options": Options(k=k).recorded(),
        "timings": {"read": Spread(1.0, 2.0, 4.0), "update": Spread(5.0, 6.0, 7.0)},
    }
    place = {"shape": (m, n), "rows": range(m), "columns": range(n), "ranks": 2, "threads": 1}
    return Result(factors=(W, H), method="global", reason="", **place | defaults | fields)


def random_result(m=7, k=3, n=5, *, sparse=False, named=True, **fields):
    rng = np.random.default_rng(0)
    W, H = (rng.random(shape) * (rng.random(shape) < 0.7) for shape in ((m, k), (k, n)))
    names = {"row_names": [f"r{i}" for i in range(m)], "column_names": [f"g{j}" for j in range(n)]}
    factors = (csr_array(W), csr_array(H)) if sparse else (W, H)
    return result_of(*factors, **(names if named else {}) | fields)


def tri_result():
    """Three components of the rows, and two of the columns."""
    W, H = random_result().W, random_result(k=2).H
    return result_of(W, H, parts={"S": np.array([[1.0, 0], [0.5, 2], [0, 3]])}, column_names=list("abcde"))
