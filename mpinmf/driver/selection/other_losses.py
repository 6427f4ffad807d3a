"""Held-out errors under a beta divergence or a robust loss. A trivial model's is of the same entries."""

import math

import numpy as np
from scipy.optimize import brentq

from mpinmf.arrays import Array
from mpinmf.driver.selection.holdout import Holdout
from mpinmf.objectives.correntropy import BREAKDOWN
from mpinmf.result import Result


def errors_under(result: Result, hidden: Holdout, share: float) -> tuple[float, float]:
    """The held-out error and the training error, where that `share` was hidden. Both are like norms."""
    unit, weights = float(abs(hidden.values).max()), hidden.weights
    values, fitted = hidden.values / unit, result.predict(hidden.rows, hidden.columns).astype(float) / unit
    if result.options["loss"] == "l21":
        held_out, trivial = (
            float(np.sqrt(np.bincount(hidden.rows, weights * misses**2)).sum())
            for misses in (values - fitted, values)
        )
        return held_out / trivial, result.figures["l21_norm"] / unit / math.sqrt(1 - share) / trivial
    if result.options["loss"] == "correntropy":
        shares = weights / (weights @ (values != 0))
        trivial = _m_scale(values, shares)
        return _m_scale(values - fitted, shares) / trivial, result.figures["bandwidth"] / unit / trivial
    beta, mean = result.options["beta"] or 0.0, float(np.average(values, weights=weights))
    # One entry where the fit has a zero would make the divergence infinite, whatever else it predicts.
    fitted = np.maximum(fitted, values[values > 0].min() / sum(result.shape))
    trivial = float(weights @ np.maximum(_divergence(values, mean, beta), 1e-12 * mean**beta))
    divergence = float(weights @ _divergence(values, fitted, beta))
    training = result.figures["divergence"] / unit**beta / (1 - share)
    return math.sqrt(max(0.0, divergence) / trivial), math.sqrt(training / trivial)


def _divergence(a: Array, p: Array | float, beta: float) -> Array:
    if not beta:
        return a / p - np.log(a / p) - 1
    return (a**beta + (beta - 1) * p**beta - beta * a * p ** (beta - 1)) / (beta * (beta - 1))


def _m_scale(residuals: Array, shares: Array) -> float:
    """The bandwidth that `Correntropy` would come to, for residuals of about 1 or less."""

    def excess(logarithm: float) -> float:
        return float(-shares @ np.expm1(-((residuals / math.exp(logarithm)) ** 2) / 2)) - BREAKDOWN

    return math.exp(brentq(excess, -50, 50)) if excess(-50) > 0 else 0.0
