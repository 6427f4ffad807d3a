"""Each row keeps the components that its data supports.

A component must raise the row's log-likelihood by (log n + log k) / 2, for n entries: the extended Bayesian
information criterion (Chen and Chen, 2008), with gamma = 1 / 2. The likelihood is Gaussian under the squared
error, and quasi-Poisson under KL. Either way a row's noise is what its fit with all components leaves.
"""

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, over
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.csr import as_csr
from mpinmf.kernels.stepwise import step_rows
from mpinmf.objectives.frobenius import Frobenius
from mpinmf.objectives.loss import Partner
from mpinmf.objectives.penalties import Shift
from mpinmf.objectives.row_wise import RowWiseLoss
from mpinmf.runtime.timing import phase
from mpinmf.solvers.side import Side

# Counts have at least this share of the mean as their fitted value, which keeps their curvature in range.
_FLOOR = 1e-12


def prune(side: Side, partner: Partner, shift: Shift | None) -> dict[str, float]:
    """Solve for the side's rows, from any start. Returns the figure to report. Communicates."""
    loss, X = side.loss, side.factor.values
    (m, k), n, floor, least_noise = X.shape, loss.matrix.shape[1], 0.0, 0.0
    if isinstance(loss, Frobenius):
        G, targets, sizes, observed = partner.moments.gram, loss.cross(partner), loss.squares, np.full(m, n)
        entries, other = csr_array((m, n)), np.empty((0, k))
    else:
        assert isinstance(loss, RowWiseLoss)
        data, whole = loss.observed, loss.whole(partner)
        other, observed = whole.values.astype(float), np.diff(data.offsets.indptr)
        observed = n - observed if data.base else observed
        if loss.is_quadratic:
            entries, sizes = data.offsets, loss.squares
            G, targets = data.base * whole.moments.gram, data.weighted @ other
        else:
            entries = csr_array(data.weighted)
            G, targets = np.zeros((k, k)), -loss.exposure(whole.values, whole.moments.sums)
            sizes, floor = data.row_sums(entries), _FLOOR * loss.matrix.sum_and_squares[0] / data.entries
            # Counts are never less noisy than Poisson's, but few of them can seem so.
            are_counts = not loss.matrix.allreduce(np.array([float(np.any(entries.data % 1))]))[0]
            least_noise = float(are_counts and loss.unit == data.unit == 1)
    if shift is not None:
        G, targets = shift.added_to(G), targets - shift.linear
    W = _start(X, sizes, -targets if floor else None, side.constraint.fixes_scale)
    rounding = 64 * np.finfo(float).eps * sizes + np.finfo(float).tiny
    targets = np.array(np.broadcast_to(targets, W.shape), float, order="C")
    problem = as_csr(entries), other, np.ascontiguousarray(G), targets, W
    rest = np.ones(k * side.constraint.fixes_scale), float(floor), rounding
    with phase("update"):
        step_rows(*problem, *rest, prices=np.empty(0))
    freedom = np.maximum(observed - np.count_nonzero(W, axis=1), 1)
    noise = np.maximum(2 * loss.row_losses(aligned_copy(W, X.dtype), partner) / freedom, least_noise)
    prices = noise * np.log(np.maximum(observed, 1) * k) / 2 + 1e3 * rounding
    with phase("update"):
        step_rows(*problem, *rest, prices=prices + 16 * np.finfo(X.dtype).eps ** 2 * sizes)
    X[:] = W
    side.misfit = side.measure(partner if loss.shares_gram else None)
    kept = loss.matrix.allreduce(np.array([float(np.count_nonzero(X))]))[0]
    return {"components_per_row": float(kept / loss.matrix.shape[0])}


def _start(X: Array, totals: Array, exposures: Array | None, sums_to_one: bool) -> Array:
    """It does not depend on the values of X, so that new rows get what the fit's own did."""
    if sums_to_one:
        return np.full(X.shape, 1 / X.shape[1])
    if exposures is None:
        return np.zeros(X.shape)
    return np.array(over(totals[:, None] / X.shape[1], exposures), float, order="C")
