"""Updates of a factor's rows under the models' own constraints."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.hals import hals_sweeps, sweeps_that_help
from mpinmf.kernels.pivoting import solve_by_pivoting
from mpinmf.options import Options
from mpinmf.runtime.timing import phase
from mpinmf.solvers.dense_factors import vanishing
from mpinmf.solvers.rule import Rule

_GUESSING_SWEEPS = 12


def has_orthogonal_w(options: Options) -> bool:
    return options.model == "tri" or (options.model == "orthogonal" and options.orthogonal == "W")


def first_largest(scores: Array) -> Array:
    """Each row's largest non-negative score, or the first of those that agree with it to rounding."""
    slack = 1 - 64 * float(np.finfo(scores.dtype).eps) ** (1 if scores.dtype == np.float32 else 0.8)
    return (scores >= slack * scores.max(axis=1, keepdims=True)).argmax(axis=1)


class Single(Rule):
    """The exact minimiser with one non-zero to a row, which is what orthogonal non-negative columns have."""

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        norms = np.sqrt(gram.diagonal()).astype(factor.dtype)
        scores = np.maximum(cross, 0) / norms
        rows, chosen = np.arange(len(factor)), first_largest(scores)
        factor[:] = 0
        factor[rows, chosen] = scores[rows, chosen] / norms[chosen]


class Signed(Rule):
    """Least squares with no constraint. What a singular Gram matrix leaves open stays as it is."""

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        scales = np.outer(*[gram.diagonal() ** -0.5] * 2)
        cut = float(np.finfo(factor.dtype).eps) ** 0.7
        inverse = np.linalg.pinv(gram * scales, cut, hermitian=True) * scales
        factor += (cross - factor @ gram) @ inverse


def best_rows(gram: Array, cross: Array, single: bool = False) -> Array:
    """Each row's exact minimiser (see `Rule`), with one non-zero if `single`. `cross` is spoilt."""
    if cross.dtype != np.float64 and gram.min() < 0:
        # Signed components can nearly cancel.
        return best_rows(gram, cross.astype(np.float64), single).astype(cross.dtype)
    empty = gram.diagonal() <= vanishing(cross.dtype)
    gram, cross[:, empty] = gram + np.diag(empty), 0
    W = np.zeros_like(cross)
    with phase("update"):
        if single:
            Single(accelerate=False, product_cost=0).update(W, gram, cross)
            return W
        # Sweeps guess the zeros cheaply. A second exact solve removes the first one's ridge, if it had one.
        hals_sweeps(W, gram, cross, 2 * sweeps_that_help(gram, _GUESSING_SWEEPS // 2))
        if solve_by_pivoting(W, gram, cross):
            solve_by_pivoting(W, gram, cross)
    return W
