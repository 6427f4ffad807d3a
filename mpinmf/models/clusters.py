"""The models' start: k-means on a spectral embedding of the rows, alike at any rank count."""

from math import acosh, ceil, log, sqrt

import numpy as np

from mpinmf.arrays import Array, over, row_squares
from mpinmf.data.job import Job
from mpinmf.linalg.columns import norms_of, scaled, stream_key, uniform
from mpinmf.linalg.matrix import Matrix
from mpinmf.linalg.ranking import first_largest
from mpinmf.linalg.svd import leading_singular, orthonormal

_OVERSAMPLING = 10
_SVD_ROUNDS = 3
# Below this share of the leading squared value, a row's direction is rounding.
_FAINT = 1e-14
_SAMPLE, _SAMPLE_PER_CLUSTER = 2000, 10
_MOST_TRIES, _MOST_LLOYD_STEPS = 8, 20
_MOST_SWAPS, _PATIENCE, _CANDIDATES = 20, 2, 64
# How much one round of filtering may favour a direction, and how much all must favour those wanted.
_ROUND_GAIN, _WANTED_GAIN = 50, 1e5
_MOST_DEGREE = 100
_FEWEST_PRODUCTS = 100


def cluster_start(job: Job, matrix: Matrix, known: Array | None) -> tuple[Array, Array]:
    """The rows' clusters as W, and an H^T that is zero but for the `known` columns. Communicates."""
    W, H_t = singular_clusters(job, matrix, job.options.k), np.zeros((len(matrix.T.rows), job.options.k))
    if known is not None:
        W, H_t[:, : known.shape[1]] = matched(matrix, W, matrix.times(known)), known
    return W, H_t


def matched(matrix: Matrix, clusters: Array, targets: Array) -> Array:
    """The clusters, with the one that is most like each of the `targets` in its place. Communicates."""
    from scipy.optimize import linear_sum_assignment

    units = (scaled(X, over(1, norms_of(matrix, X))) for X in (targets, clusters))
    first = linear_sum_assignment(matrix.inner_products(*units).round(6), maximize=True)[1]
    return clusters.take(np.append(first, np.setdiff1d(np.arange(clusters.shape[1]), first)), axis=1)


def singular_clusters(job: Job, matrix: Matrix, k: int, power: float = 1) -> Array:
    """Indicators of k clusters of the rows' directions, as a factor. Communicates.

    A kernel matrix has the squares of its samples' singular values, so it takes `power` 1/2.
    """
    if job.options.named_start == "random" or job.monitor.checkpointer.resumes:
        return np.eye(k, dtype=matrix.dtype)[uniform(matrix, k, job.options.seed, "random").argmax(axis=1)]
    count = min(k + _OVERSAMPLING, *matrix.shape)
    U, values, _ = leading_singular(matrix, count, stream_key(job.options.seed, "svd"), _SVD_ROUNDS)
    points = U[:, :k] * values[:k] ** power
    # Weighing rows by their length matches the objective, but only if k dimensions hold most of each row.
    directions = (
        over(points, np.sqrt(row_squares(points))[:, None])
        * (row_squares(points) > _FAINT * values[0] ** (2 * power))[:, None]
    )
    first, second = (_indicators(matrix, each, k, job.options.seed) for each in (points, directions))
    return (
        second if _explained(matrix, second, power) > (1 + 1e-6) * _explained(matrix, first, power) else first
    )


def _explained(matrix: Matrix, start: Array, power: float) -> float:
    """How much of the samples a component for each cluster accounts for, after one step. Communicates."""
    if power != 1:
        return float(mean_degrees(matrix, start * matrix.times(start).clip(0)).sum())
    centres = matrix.T.times(start)
    W = start * matrix.times(scaled(centres, over(1, norms_of(matrix, centres))))
    return float(np.sum(norms_of(matrix, matrix.T.times(scaled(W, over(1, norms_of(matrix, W))))) ** 2))


def graph_clusters(job: Job, matrix: Matrix, k: int, is_scaled: bool, power: int) -> Array:
    """Indicators from spectral clustering (Ng, Jordan and Weiss, 2001) of a similarity matrix. Communicates.

    The matrix is symmetric and non-negative, and `is_scaled` if it has its normalised-cut scaling.
    The model explains its eigenvalues to that `power`.
    """
    if job.options.named_start == "random" or job.monitor.checkpointer.resumes:
        return singular_clusters(job, matrix, k)
    scales = np.ones((len(matrix.rows), 1), matrix.dtype)
    if not is_scaled:
        degrees = matrix.times(scales)
        # Without a floor, every stray pair of vertices would be a perfect cluster.
        floor = float(matrix.sum_and_squares[0]) / matrix.shape[0] / 3
        scales = over(1, np.sqrt(np.maximum(degrees, floor)))
    cuts = _indicators(
        matrix, _leading_eigenvectors(matrix, scales, k, job.options.seed), k, job.options.seed
    )
    if is_scaled:
        return cuts
    # The best cuts may miss where the weight of an unscaled matrix lies.
    heavy = singular_clusters(job, matrix, k, 0.5)
    explained = [float(np.sum(mean_degrees(matrix, start) ** power)) for start in (cuts, heavy)]
    return cuts if 2 * explained[0] >= explained[1] else heavy


def mean_degrees(matrix: Matrix, start: Array) -> Array:
    """x^T A x for each column x of `start`, at unit norm. Communicates."""
    unit = scaled(start, over(1, norms_of(matrix, start)))
    return matrix.allreduce(np.einsum("ij,ij->j", unit, matrix.times(unit), dtype=np.float64))


def _leading_eigenvectors(matrix: Matrix, scales: Array, k: int, seed: int) -> Array:
    """Of the matrix scaled on both sides, whose eigenvalues are within [-1, 1].

    Long, thin clusters have eigenvalues too close for plain subspace iteration. Chebyshev filters
    (Zhou, Saad, Tiago and Chelikowsky, 2006) need the square root of its number of products.
    """

    def times(block: Array) -> Array:
        return scales * matrix.times(scales * block)

    m = matrix.shape[0]
    count, tie = min(k + _OVERSAMPLING, m), sqrt(np.finfo(matrix.dtype).eps) / 30
    block = uniform(matrix, count, seed, "eigenvectors") - matrix.dtype.type(0.5)
    # A ring's gap closes with its length in edges, which is of this order.
    products_left, gain = _FEWEST_PRODUCTS + min(2 * m * m // max(1, matrix.stored), 3000 // ceil(k / 8)), 0.0
    while True:
        block = orthonormal(matrix, block)
        image = times(block)
        values, axes = np.linalg.eigh(matrix.inner_products(block, image))
        wanted = float(values[-min(k, count)])
        if count == m or products_left <= 0 or gain > log(_WANTED_GAIN):
            # Equal eigenvalues have no axes of their own, so all of them come along.
            return block @ axes[:, values >= wanted - tie]
        edge = min(max(float(values[0]), -0.5), 1 - tie)
        radius, centre = (edge + 1) / 2, (edge - 1) / 2
        degree = min(_MOST_DEGREE, max(1, int(acosh(_ROUND_GAIN) / acosh((1 - centre) / radius))))
        before, block = block, (image - centre * block) / radius
        for _ in range(degree - 1):
            before, block = block, (times(block) - centre * block) * (2 / radius) - before
        products_left -= degree
        gain += degree * acosh(max(1.0, (wanted - centre) / radius))


def _indicators(matrix: Matrix, points: Array, k: int, seed: int) -> Array:
    """Every rank clusters the same sample of the points, and then places its own."""
    longest = sqrt(matrix.concatenate(row_squares(points).max(initial=0, keepdims=True)).max()) or 1
    # Rounding away what depends on the order of sums makes ties exact.
    points = np.round(points.astype(np.float64) * (2**24 / longest)) / 2**24
    share = (_SAMPLE + _SAMPLE_PER_CLUSTER * k) / matrix.shape[0]
    drawn = uniform(matrix, 1, seed, "sample")[:, 0] <= share
    sample = matrix.concatenate(points[drawn])[np.argsort(matrix.concatenate(matrix.rows[drawn]))]
    weights = row_squares(sample)
    indicators = np.zeros((len(points), k), matrix.dtype)
    if weights.any():
        rng, directions = np.random.default_rng(seed), over(sample, np.sqrt(weights)[:, None])
        best, centres = 0.0, np.zeros((k, points.shape[1]))
        for _ in range(max(1, min(_MOST_TRIES, 256 // k))):
            score, found = _k_means(directions, weights, k, rng)
            if score > best * (1 + 1e-9):
                best, centres = score, found
        # Ranks must agree to the last bit, whatever their processors.
        centres = matrix.concatenate(_swapped(directions, weights, centres, rng)[None])[0]
        indicators[np.arange(len(points)), first_largest(np.maximum(points @ centres.T, 0))] = 1
    return indicators


def _k_means(directions: Array, weights: Array, k: int, rng: np.random.Generator) -> tuple[float, Array]:
    """Spherical k-means from greedy k-means++ seeds: the weighted sum of cosines, and the unit centres."""
    centres, distances = np.zeros((k, directions.shape[1])), np.full(len(directions), 2.0)
    for centre in centres:
        mass = np.cumsum(weights * distances)
        if mass[-1] <= 1e-9 * weights.sum():
            break
        candidates = directions[np.searchsorted(mass, mass[-1] * rng.random(2 + int(log(k))))]
        after = np.clip(1 - candidates @ directions.T, 0, distances)
        chosen = first_largest((mass[-1] - after @ weights)[None].clip(0))[0]
        centre[:], distances = candidates[chosen], after[chosen]
    return _lloyd(directions, weights, centres)


def _swapped(directions: Array, weights: Array, centres: Array, rng: np.random.Generator) -> Array:
    """Lloyd's steps cannot take a spare centre from one cluster to two others that share one. A swap can."""
    k, failures = len(centres), 0
    score = weights @ np.maximum(directions @ centres.T, 0).max(axis=1)
    for _ in range(_MOST_SWAPS if k > 2 else 0):
        cosines = np.maximum(directions @ centres.T, 0)
        second, best = np.partition(cosines, k - 2, axis=1)[:, -2:].T
        mass = np.cumsum(weights * (1 - best).clip(0))
        if failures == _PATIENCE or mass[-1] <= 1e-9 * weights.sum():
            break
        # The spare centre's points can go elsewhere at the least cost.
        costs = np.bincount(first_largest(cosines), weights * (best - second), k)
        spare = first_largest((mass[-1] + costs.max() - costs)[None])[0]
        candidates = directions[np.searchsorted(mass, mass[-1] * rng.random(_CANDIDATES))]
        # One step towards the points that it would win takes most of a candidate's own noise away.
        candidates = ((candidates @ directions.T > best + 1e-9) * weights) @ directions
        candidates = over(candidates, np.linalg.norm(candidates, axis=1, keepdims=True))
        trial = centres.copy()
        trial[spare] = candidates[
            first_largest((np.maximum(candidates @ directions.T, best) @ weights)[None])[0]
        ]
        reached, trial = _lloyd(directions, weights, trial)
        if reached > score * (1 + 1e-9):
            score, centres = reached, trial
        else:
            failures += 1
    return centres


def _lloyd(directions: Array, weights: Array, centres: Array) -> tuple[float, Array]:
    labels, k = np.full(len(directions), -1), len(centres)
    for _ in range(_MOST_LLOYD_STEPS):
        cosines = np.maximum(directions @ centres.T, 0)
        labels, before = first_largest(cosines), labels
        if (labels == before).all():
            break
        sums = np.array([np.bincount(labels, weights * column, k) for column in directions.T]).T
        centres = over(sums, np.linalg.norm(sums, axis=1, keepdims=True))
    return float(weights @ cosines.max(axis=1)), centres
