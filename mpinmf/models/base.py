"""What the models share: driving the loop, reviving empty components, and the standard form of a result."""

from abc import abstractmethod
from collections.abc import Callable
from math import sqrt

import numpy as np

from mpinmf.arrays import Array, column_squares
from mpinmf.data.job import Job
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.moments import gram
from mpinmf.linalg.matrix import Matrix
from mpinmf.linalg.ranking import descending
from mpinmf.models.rules import best_rows
from mpinmf.runtime.timing import phase
from mpinmf.solvers.dense_factors import NOISE, Alternation, Side, vanishing
from mpinmf.solvers.loop import HISTORY, Fit, Run, iterate
from mpinmf.solvers.penalties import Moments, Penalties
from mpinmf.solvers.rule import Rule, rule_named
from mpinmf.solvers.solve import Solution


class Model(Alternation):
    """The iterate of a variant. Every method communicates."""

    side_type = Side

    def __init__(self, job: Job, squared_norm: float) -> None:
        self.job, self.squared_norm = job, squared_norm
        self.extrapolates = job.settings.accelerate
        self.noise = NOISE[job.problem.dtype.name]

    def new_side(self, matrix: Matrix, start: Array, rule: type[Rule] | None = None) -> Side:
        """A factor that `rule` updates, or else the job's solver."""
        rule = rule or rule_named(self.job.settings.solver)
        return self.side_type(
            matrix, aligned_copy(start, matrix.dtype), rule, self.extrapolates, Penalties(), held=0
        )

    def fit(self, overlap: float, left: Array, right: Array) -> Fit:
        """From <A, W H> and the two Gram matrices."""
        error = 1 + (float(np.vdot(left, right)) - 2 * overlap) / self.squared_norm
        return Fit(error, error)

    def run(self) -> Run:
        """Iterate, and leave the best factors in the sides."""
        if self.squared_norm <= vanishing(self.job.problem.dtype):
            for side in self.sides:
                side.factor[:] = 0
            return Run(Fit(0, 0), True, np.empty(0, HISTORY))
        run = iterate(self, self.job.settings, self.job.monitor, self.job.options.model)
        self.restore()
        return run

    def count_dead(self) -> int:
        return int(self.sides[0].dead().sum())

    def move(self, least_gain: float | None) -> bool:
        with phase("move", whole=True):
            return self.revive()

    @abstractmethod
    def revive(self) -> bool:
        """Give the empty components something to fit; returns whether there was anything."""


def moments(gram: Array) -> Moments:
    return Moments(gram, np.zeros(len(gram)))


def worst_rows(side: Side, residuals: Array | None = None) -> tuple[Array, Array] | None:
    """Pair a side's empty components with the rows that are fitted worst, if any are. Communicates.

    Returns this rank's part: positions in the factor, and components.
    """
    matrix, dead = side.matrix, np.flatnonzero(side.dead())
    if residuals is None:
        residuals = side.residuals(side.partner.gram, side.cross)
    own = descending(residuals, matrix.rows)[: len(dead)]
    own = own[residuals[own] > 0]
    values, rows = matrix.concatenate(residuals[own]), matrix.concatenate(matrix.rows[own])
    rows = rows[descending(values, rows)[: len(dead)]]
    here = np.isin(rows, matrix.rows)
    return (np.searchsorted(matrix.rows, rows[here]), dead[: len(rows)][here]) if len(rows) else None


def reseed(side: Side, alone: bool) -> bool:
    """Give each empty component a badly fitted row, which if `alone` leaves the others. Communicates."""
    if (worst := worst_rows(side)) is None:
        return False
    size = sqrt(side.moments.gram.diagonal().max() / side.matrix.shape[0]) or 1
    if alone:
        side.factor[worst[0]] = 0
    side.factor[worst] = size
    side.measure()
    return True


def over(numerator: Array | float, denominator: Array) -> Array:
    """The quotient, or 0 where the denominator is not positive."""
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), 0)


def norms_of(matrix: Matrix, factor: Array) -> Array:
    """The norm of each column, or 0 where it is too small to divide by. Communicates."""
    squares = matrix.allreduce(column_squares(factor))
    return np.sqrt(squares * (squares > vanishing(matrix.dtype)))


def scaled(factor: Array, scales: Array, order: Array | slice = slice(None)) -> Array:
    """A new factor: each column times its scale, in the given order."""
    return aligned_copy((factor * scales)[:, order], factor.dtype)


def orthogonality_error(matrix: Matrix, factor: Array) -> float:
    """The largest cosine between two columns. Communicates."""
    products = matrix.allreduce(gram(factor))
    norms = np.sqrt(products.diagonal())
    return float(np.triu(over(products, np.outer(norms, norms)), 1).max())


def wide_gram(factor: Array) -> Array:
    """With every product in float64."""
    return gram(factor.astype(np.float64, copy=False))


def exact_w(matrix: Matrix, H_t: Array, single: bool = False) -> Array:
    """The W that `transform` would give for this H. Communicates."""
    return best_rows(matrix.allreduce(wide_gram(H_t)), matrix.times(H_t), single)


def solution_of(
    matrix: Matrix, W: Array, H_t: Array, weights: Array, run: Run, squares: float, error: float
) -> Solution:
    """The history ends with `error`, since whatever gave the factors their last form was part of the run."""
    if len(run.history):
        last = run.history[-1]
        last["objective"] = min(last["objective"], error / squares)
        last["relative_error"] = sqrt(max(0.0, error / squares))
    return Solution(W, H_t, matrix.rows, matrix.T.rows, weights, squares, error, run.converged, run.history)


def standard_form(
    matrix: Matrix, W: Array, H_t: Array, run: Run, unit_w: bool = False
) -> tuple[Solution, Callable[[Array], Array]]:
    """W H with sorted components, and unit rows of H or else unit columns of W. Communicates.

    The function does to another array what was done to H^T.
    """
    left, right = norms_of(matrix, W), norms_of(matrix, H_t)
    weights = left * right
    order, scales = descending(weights), (over(1, left) if unit_w else right) * (weights > 0)

    def as_h(factor: Array) -> Array:
        return scaled(factor, over(1, scales), order)

    W, H_t = scaled(W, scales, order), as_h(H_t)
    squares, error = float(matrix.sum_and_squares[1]), matrix.squared_error(W, H_t)
    return solution_of(matrix, W, H_t, weights[order], run, squares, error), as_h
