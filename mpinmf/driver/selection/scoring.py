"""A fit's own loss, on the entries that were hidden from it and on the others."""

import math
from typing import Any

import numpy as np
from scipy.special import kl_div, xlogy

from mpinmf.arrays import Array
from mpinmf.driver.selection.holdout import Holdout
from mpinmf.driver.selection.other_losses import errors_under
from mpinmf.result import Result

# Counts are uneven if the means of their rows, or of their columns, vary by this share of the overall mean.
_UNEVEN = 0.5


class Scorer:
    """For a float matrix with NaN in its gaps, whose unstored entries may be gaps too, and a hidden `share`.

    An error is the root of a loss over a trivial model's: that of zero, or under KL that of the mean.
    """

    def __init__(self, matrix: Any, zeros_are_observed: bool, loss: str, share: float) -> None:
        self._loss, self._share, self._lines = loss, share, sum(matrix.shape)
        gaps, values = np.isnan(_values(matrix)), np.nan_to_num(_values(matrix))
        self.entries = (math.prod(matrix.shape) if zeros_are_observed else values.size) - int(gaps.sum())
        self.has_gaps = self.entries < math.prod(matrix.shape)
        self._mean = values.sum(dtype=float) / max(1, self.entries)
        if loss == "kl":
            ratios = values[values > 0] / self._mean
            # Without the mean entry, constant data would have no scale.
            self._trivial = max(1.0, xlogy(ratios, ratios).sum(dtype=float)) * self._mean
        self.are_uneven_counts = bool(
            values.min(initial=0) >= 0
            and (values == np.rint(values)).all()
            and max(_variation(matrix, zeros_are_observed, axis) for axis in (0, 1)) > _UNEVEN
        )

    def errors(self, result: Result, hidden: Holdout) -> tuple[float, float]:
        """The held-out error and the training error."""
        if self._loss not in ("frobenius", "kl"):
            return errors_under(result, hidden, self._share)
        if self._loss != "kl":
            return hidden.relative_error(result), result.relative_error
        # One count where the fit has a zero would make the divergence infinite, whatever else it predicts.
        least = hidden.values[hidden.values > 0].min() / self._lines
        fitted = result.predict(hidden.rows, hidden.columns).astype(float)
        held_out = hidden.weights @ kl_div(hidden.values, np.maximum(fitted, least * (hidden.values > 0)))
        training = result.figures["divergence"] / (1 - self._share)
        return math.sqrt(max(0.0, held_out) / self._trivial), math.sqrt(training / self._trivial)


def _values(matrix: Any) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.data


def _variation(matrix: Any, zeros_are_observed: bool, axis: int) -> float:
    """The coefficient of variation of the observed entries' means along that axis."""

    def sums(values: Array) -> Array:
        if isinstance(matrix, np.ndarray):
            return values.sum(axis=axis, dtype=float)
        return type(matrix)((values.astype(float), matrix.indices, matrix.indptr), matrix.shape).sum(
            axis=axis
        )

    gaps = np.isnan(_values(matrix))
    counts = matrix.shape[axis] - sums(gaps) if zeros_are_observed else sums(~gaps)
    means = sums(np.nan_to_num(_values(matrix)))[counts > 0] / counts[counts > 0]
    return float(np.std(means / means.mean())) if means.any() else 0.0
