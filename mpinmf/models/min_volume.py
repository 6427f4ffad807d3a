"""Minimum-volume NMF: of the components that fit the data, those that enclose it most tightly.

`objectives.volume` has the objective. Alternating updates move the faces of a simplex very slowly, so the
components are first placed by a quasi-Newton method among the leading singular directions, as in SISAL
(Bioucas-Dias, 2009).
"""

import numpy as np
from scipy.optimize import lsq_linear, minimize

from mpinmf.arrays import Array, over
from mpinmf.data.distribution import Distributed
from mpinmf.data.job import Job
from mpinmf.kernels.pivoting import solve_by_pivoting
from mpinmf.linalg.columns import norms_of, stream_key, uniform
from mpinmf.linalg.matrix import Matrix
from mpinmf.models.model import Model, Need, Start
from mpinmf.models.pure_start import Subspace, best_w, leading_subspace, pure_start
from mpinmf.objectives.filled import Filled
from mpinmf.objectives.loss import Partner
from mpinmf.objectives.penalties import Shift
from mpinmf.objectives.volume import Volume
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.loop import Run
from mpinmf.solvers.monitor import Monitor
from mpinmf.solvers.settings import Settings
from mpinmf.solvers.side import Regulariser, dense_side
from mpinmf.solvers.solve import Solution, converge, plain_iterate
from mpinmf.solvers.start import STARTS, lift_zeros, random_start

# Without noise, the volume is weighed as if there were this share of the thinnest direction's variance.
_LEAST_NOISE = 1e-4
_LIFT = 1e-3
_FILLING_ITERATIONS, _FILLING_TOL = 100, 1e-3
_SAMPLE, _FEW = 20_000, 4000
_MOST_STEPS, _MOST_TRIES, _MOST_PLACED = 300, 6, 32


class _OfComponents(Regulariser):
    """Component j counts as `sizes[j]` times itself."""

    def __init__(self, volume: Volume, sizes: Array) -> None:
        self._volume, self._sizes = volume, np.outer(sizes, sizes)

    def shift(self, own: Partner, other: Partner) -> Shift:
        curvature = self._sizes * self._volume.curvature(self._sizes * own.moments.gram)
        return Shift(zeros := np.zeros(len(curvature)), zeros, zeros, curvature)

    def value(self, own: Partner, other: Partner) -> float:
        return self._volume.of_components(self._sizes * own.moments.gram)


class _OfShares(Regulariser):
    needs_sums = True

    def __init__(self, slopes: Array) -> None:
        self._slopes = slopes

    def shift(self, own: Partner, other: Partner) -> Shift:
        return Shift(self._slopes, *np.zeros((2, len(self._slopes))))

    def value(self, own: Partner, other: Partner) -> float:
        return float(self._slopes @ own.moments.sums)


class MinVolume(Model):
    """The components do not depend on `sum_to_one`, which only scales them and solves for W at the end."""

    draws_start = solves_w_last = has_free_w = True
    needs = (Need.UNBOUNDED_LOSS,)

    def lacks(self) -> dict[Need, str]:
        return {
            Need.LOCAL_COMPONENTS: "the volume ties all the components together",
            Need.SEPARATE_ROWS: "each component's size is set by its mean share in all the rows",
        }

    def iterate(self, job: Job, data: Distributed, start: Start) -> Iterate:
        matrix, loss, key = _completed(job, data), data.losses[0], stream_key(job.options.seed)
        m, k, fixed = matrix.shape[0], job.options.k, job.settings.penalties.fixed
        if start.factors is None and job.options.named_start == "random":
            W, H_t = random_start(matrix, k, key)
            H_t[:, :fixed] = 0 if start.known is None else start.known
        else:
            W, H_t = start.factors or pure_start(matrix, k, key, start.known)
        # Not the seed's, since restarts compare their objectives.
        subspace = leading_subspace(matrix, k, stream_key("volume"))
        squares, (least, likely) = subspace.mean_squares, _noise_levels(subspace)
        volume, sizes = Volume.for_noise(likely, k), np.ones(k)
        sizes[:fixed] = over(np.sqrt(squares.sum()), norms_of(matrix, H_t[:, :fixed]))
        means = k * matrix.allreduce(W[:, fixed:].sum(axis=0, dtype=float)) / m
        means[means == 0] = 1
        W[:, fixed:] /= means
        H_t[:, fixed:] *= means
        is_drawn = job.options.named_start is not None and not job.monitor.checkpointer.resumes
        if is_drawn and len(squares) and fixed < k <= _MOST_PLACED:
            # A light weight comes first, since it leaves out no rare material; the full one then tightens.
            stages = Volume.for_noise(least / 2, k), volume
            tries = min(_MOST_TRIES, _MOST_PLACED // k) if job.options.named_start == "auto" else 1
            H_t[:, fixed:] = _placed(matrix, subspace, H_t * sizes, fixed, stages, tries)[:, fixed:].clip(0)
            W[:] = best_w(matrix, H_t)
        if is_drawn and (not loss.shares_gram or job.options.solver == "mu"):
            lift_zeros(matrix, W, _LIFT, "lift", "W")
            lift_zeros(matrix.T, H_t[:, fixed:], _LIFT, "lift", "H")
        weight = volume.weight * 2 * loss.trivial / (matrix.sum_and_squares[1] or 1)
        w, h = dense_side(loss, W, job.settings, False), dense_side(data.losses[1], H_t, job.settings, True)
        w.add(_OfShares(weight * k * over(1, sizes)))
        h.add(_OfComponents(volume._replace(weight=m * weight), sizes))
        return Iterate(w, h)

    def finish(self, job: Job, iterate: Iterate, run: Run) -> Solution:
        w, h = iterate.w, iterate.h
        # W is solved for as that of new rows is. The history goes on to show the objective that was lowered.
        w.regularisers, h.regularisers = w.regularisers[1:], h.regularisers[1:]
        objectives = run.history["objective"] * iterate.scale / iterate.loss.trivial
        if self.options.sum_to_one and len(run.history):
            w.minimise(h.view)
            h.factor.scale(1 / _summing_scales(w.view, w.loss.matrix.shape[0], h.held))
            h.measure()
            iterate = Iterate(
                dense_side(w.loss, w.factor.values, job.settings, False, self.w_constraint()), h
            )
            iterate.w.regularisers = w.regularisers
        solution = super().finish(job, iterate, run)
        solution.history["objective"] = objectives
        return solution


def _completed(job: Job, data: Distributed) -> Matrix:
    """What the noise is measured on. Weights, or a rough filling of gaps, would pass for it. Communicates."""
    if not isinstance(data.matrix, Filled):
        return data.matrix if job.options.weights is None else data.unweighted()
    settings = Settings(job.options.default_solver, True, _FILLING_ITERATIONS, _FILLING_TOL)
    start, monitor = STARTS["nndsvd"](data.matrix, job.options.k, stream_key("volume")), Monitor()
    plain = plain_iterate(data.losses, *start, settings, monitor)
    converge(plain, settings, monitor, None)
    return data.matrix.by(plain.w.factor.values, plain.h.factor.values)


def _noise_levels(subspace: Subspace) -> tuple[float, float]:
    """The least, and the likely, variance of the noise along the directions that the components span.

    White noise is the same there as in the next direction. The variability of real materials is not white: it
    falls off over the next directions, and is taken to rise likewise towards the first, by up to twofold.
    """
    first, _, third = subspace.beyond
    least = max(first, _LEAST_NOISE * subspace.mean_squares[-1:].sum()) or 1.0
    return least, least * (min(2.0, first / third) if third and first == least else 1.0)


def _placed(
    matrix: Matrix, subspace: Subspace, H_t: Array, fixed: int, stages: tuple[Volume, Volume], tries: int
) -> Array:
    """H^T at a minimum of the objective within the subspace, for a sample of the rows. Communicates.

    The first stage goes from H^T and from sets of random rows, on few of the rows. The second goes on from
    the lowest of those.
    """
    k, unit = H_t.shape[1], np.sqrt(subspace.mean_squares[0])

    def exact(values: Array) -> Array:
        """Without what depends on the order of sums, which the search would magnify."""
        return np.round(values * 2**24) / 2**24

    drawn = uniform(matrix, 1, "volume")[:, 0] <= _SAMPLE / matrix.shape[0]
    points = matrix.concatenate(subspace.points[drawn])[np.argsort(matrix.concatenate(matrix.rows[drawn]))]
    points, start = exact(points / unit), exact(matrix.inner_products(H_t, subspace.axes) / unit)
    widths = np.exp(exact(np.log(subspace.mean_squares / unit**2) / 2))
    first, second = (Volume(*np.exp(exact(np.log(np.array(volume) / unit**2)))) for volume in stages)
    few = np.ascontiguousarray(points[:: -(-len(points) // _FEW)])
    shares = {len(each): np.zeros((len(each), k)) for each in (few, points)}

    def objective(variables: Array, volume: Volume, points: Array) -> tuple[float, Array]:
        """W is solved for, so the gradient is that at fixed W."""
        B = np.vstack((start[:fixed], variables.reshape(k - fixed, -1) * widths))
        gram, W = B @ B.T, shares[len(points)]
        solve_by_pivoting(W, gram + np.diag(gram.diagonal() == 0), points @ B.T - k * volume.weight)
        residual = W @ B - points
        of_rows = (np.vdot(residual, residual) / 2 + k * volume.weight * W.sum()) / len(W)
        gradient = (W.T @ residual / len(W) + volume.curvature(gram) @ B)[fixed:] * widths
        return (of_rows + volume.of_components(gram)) / volume.weight, gradient.ravel() / volume.weight

    def descended(variables: Array, volume: Volume, points: Array, tol: float) -> Array:
        limits = {"maxiter": _MOST_STEPS, "maxcor": 30, "ftol": tol}
        return minimize(
            objective, variables.ravel(), (volume, points), "L-BFGS-B", jac=True, options=limits
        ).x

    rng = np.random.default_rng(0)
    starts = [start[fixed:], *(rng.choice(points, k - fixed) for _ in range(tries - 1))]
    ends = [descended(B / widths, first, few, 1e-7) for B in starts]
    best = min(ends, key=lambda variables: objective(variables, first, points)[0])
    B = np.vstack((start[:fixed], descended(best, second, points, 1e-11).reshape(k - fixed, -1) * widths))
    # Ranks must agree to the last bit, whatever their processors.
    return subspace.axes @ (unit * matrix.concatenate(B[None])[0].T)


def _summing_scales(W: Partner, m: int, fixed: int) -> Array:
    """What to multiply W's columns by, so that its rows' sums are nearest to 1. The `fixed` ones get 1."""
    gram, sums = W.moments.gram, W.moments.sums
    scales, sizes = np.ones(len(sums)), np.sqrt(gram.diagonal() / m)
    if len(free := fixed + np.flatnonzero(sizes[fixed:])):
        target = (sums[free] - gram[free, :fixed].sum(axis=1)) / sizes[free] / m
        cosines = gram[np.ix_(free, free)] / np.outer(sizes[free], sizes[free]) / m
        root = np.linalg.cholesky(cosines + 1e-10 * np.eye(len(free)))
        # A component that is left no share at all would be infinitely large.
        found = lsq_linear(root.T, np.linalg.solve(root, target), (0.01, np.inf), method="bvls")
        scales[free] = found.x / sizes[free]
    return scales
