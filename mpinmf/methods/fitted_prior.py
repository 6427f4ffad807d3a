"""The prior in a result's `parts`, which is what new rows need of it.

The parts have no units: each component is divided by its norms in W and H, and the data by the top weight.
"""

import math
from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse, as_dense, over
from mpinmf.objectives.covariances import Covariances
from mpinmf.result import Result
from mpinmf.solvers.variational import VariationalIterate


class FittedPrior(NamedTuple):
    """Each field is the part `prior_<name>`."""

    mean: Array
    covariance: Array
    """Of the rows of W."""
    least: Array
    noise: Array
    """That of an entry of the mean weight, and that weight."""
    column_covariances: Array
    column_axes: Array
    column_levels: Array
    """Empty but under the divergence."""
    column_precisions: Array = np.empty(0)
    """Empty but for a table."""

    def parts(self) -> dict[str, DenseOrSparse]:
        return {f"prior_{name}": np.atleast_2d(part) for name, part in self._asdict().items() if part.size}

    def in_order(self, order: Array) -> "FittedPrior":
        values, axes = Covariances(self.column_covariances, self.column_axes).of(order, np.ones(len(order)))
        own = self.mean[order], self.covariance[np.ix_(order, order)], self.least[order]
        return FittedPrior(*own, self.noise, values, axes, self.column_levels, self.column_precisions)


def learned_prior(iterate: VariationalIterate) -> FittedPrior:
    """Before the factors are normalised, and in their present order. Communicates."""
    w, h, observed = iterate.w, iterate.h, iterate.w.posteriors.loss.observed
    on_w, on_h = np.sqrt([w.squares, h.squares])
    largest, on_w, on_h = (on_w * on_h).max() or 1.0, over(1, on_w), over(1, on_h)
    columns = h.covariances._replace(values=w.posteriors.loss.gathered(h.variances)).of(
        np.arange(len(on_h)), on_h
    )
    noise = (
        w.noise.variance / observed.mean_weight / largest**w.loss.power,
        observed.mean_weight * observed.unit,
    )
    levels = np.empty(0) if w.loss.is_quadratic or iterate.levels is None else iterate.levels[1] / largest
    own = (
        w.prior.mean * on_w,
        w.prior.covariance * np.outer(on_w, on_w),
        w.least(h.view) * on_w,
    )
    precisions = np.empty(0) if w.noise.precisions is None else w.noise.precisions
    return FittedPrior(*own, np.array(noise), columns.values.copy(), columns.axes, levels, precisions)


def prior_of(fitted: Result) -> FittedPrior | None:
    """The result's prior. A fit that had none implies one, unless it is empty."""
    k, parts = fitted.k, fitted.parts
    if "prior_mean" in parts:
        mean, covariance, least, noise, values, axes, levels, precisions = (
            as_dense(parts.get(f"prior_{name}", np.empty((0, k)))).astype(float)
            for name in FittedPrior._fields
        )
        return FittedPrior(
            mean[0], covariance, least[0], noise[0], values, axes, levels.ravel(), precisions.ravel()
        )
    if not (fitted.weights.any() and fitted.relative_error < 1):
        return None
    (m, n), weights = fitted.shape, fitted.weights / fitted.weights.max()
    W, H_t = _unit_columns(fitted.W), _unit_columns((fitted.H if fitted.S is None else fitted.S @ fitted.H).T)
    mean, squares = W.mean(axis=0), weights @ ((W.T @ W) * (H_t.T @ H_t)) @ weights
    covariance = np.atleast_2d(np.cov(W, rowvar=False, bias=True)) + np.eye(k) * (m <= k) / m**2
    # The fit has taken up some of the noise, which its residual lacks.
    error = max(fitted.relative_error, math.sqrt(np.finfo(fitted.W.dtype).eps))
    freedom = max(1, m - k) * max(1, n - k)
    noise = squares * error**2 / (1 - error**2) / freedom
    levels, least = np.empty(0), np.zeros(k)
    if fitted.options["loss"] == "kl":
        levels = H_t @ (weights * mean)
        # The divergence is the better guide, unless it was summed over few of the entries.
        noise = max(noise / levels.mean(), 2 * fitted.figures["divergence"] / fitted.weights.max() / freedom)
        levels += levels.mean() / m
        least = np.minimum(over(noise / k, weights * H_t.sum(axis=0)), mean)
    return FittedPrior(mean, covariance, least, np.array([noise, 1]), *Covariances.zeros(n, k, False), levels)


def _unit_columns(X: Array) -> Array:
    X = X.astype(float) * over(1, abs(X).max(axis=0).astype(float))
    return X * over(1, np.linalg.norm(X, axis=0))
