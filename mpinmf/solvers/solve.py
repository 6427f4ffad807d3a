"""From a start to finished factors: the code that a leaf, one process and the grid all run."""

from dataclasses import dataclass, field

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse, column_squares
from mpinmf.linalg.matrix import Matrix
from mpinmf.runtime.timing import phase
from mpinmf.solvers.dense_factors import DenseFactors, vanishing
from mpinmf.solvers.loop import HISTORY, iterate
from mpinmf.solvers.monitor import Monitor
from mpinmf.solvers.penalties import Penalties
from mpinmf.solvers.rule import rule_named
from mpinmf.solvers.settings import Settings

_WARM_UP_ITERATIONS = 10


@dataclass(frozen=True)
class Solution:
    """This rank's `rows` of W and `columns` of H, normalised but unsorted. The rest is on every rank."""

    W: DenseOrSparse
    H_t: DenseOrSparse
    rows: Array
    columns: Array
    weights: Array
    """The norm of each component's term of W H."""
    squared_norm: float
    squared_error: float
    converged: bool
    history: Array
    figures: dict[str, float] = field(default_factory=dict)
    """What else a model or loss reports, in the data's own units."""
    parts: dict[str, DenseOrSparse] = field(default_factory=dict)
    """A model's other arrays, on the root at least. Components must then be in their final order."""


def solve(
    matrix: Matrix, W: Array, H_t: Array, settings: Settings, monitor: Monitor, stage: str | None = None
) -> Solution:
    """Factorize from the start W, H^T, which is overwritten. Communicates."""
    squared_norm = float(matrix.sum_and_squares[1])
    rows, columns, penalties = matrix.rows, matrix.T.rows, settings.penalties
    if squared_norm <= vanishing(matrix.dtype) or not W.shape[1]:
        W[:], H_t[:, penalties.fixed :] = 0, 0
        nothing = np.zeros(W.shape[1])
        return Solution(
            W, H_t, rows, columns, nothing, squared_norm, squared_norm, True, np.empty(0, HISTORY)
        )

    if settings.warm_up and not monitor.checkpointer.resumes:
        with phase("start", whole=True):
            W, H_t = _warmed_up(matrix, W, H_t, settings)
    factors = DenseFactors(matrix, W, H_t, rule_named(settings.solver), settings.accelerate, penalties)
    run = iterate(factors, settings, monitor, stage)
    with phase("finish"):
        W, H_t = factors.best
        del factors
        squares = matrix.allreduce(np.array([column_squares(W), column_squares(H_t)]))
        norms = np.sqrt(squares * (squares > vanishing(matrix.dtype)))
        for factor, scale in zip((W, H_t), penalties.normalisers(*norms), strict=True):
            factor[:] *= scale
        squared_error = matrix.refined_error(run.fit.squared_error * squared_norm, W, H_t)
    weights = norms[0] * norms[1]
    return Solution(W, H_t, rows, columns, weights, squared_norm, squared_error, run.converged, run.history)


def _warmed_up(matrix: Matrix, W: Array, H_t: Array, settings: Settings) -> tuple[Array, Array]:
    """The components of a start are spread so thin that an L1 penalty would empty them at once."""
    factors = DenseFactors(
        matrix, W, H_t, rule_named("hals"), True, Penalties(fixed=settings.penalties.fixed)
    )
    iterate(factors, settings._replace(max_iter=_WARM_UP_ITERATIONS, tol=0), Monitor(), None)
    return factors.best
