"""Graph-regularised NMF (Cai, He, Han and Huang, 2011), as a term that any model's objective may have.

With L the graph's Laplacian at a mean degree of 5, component j pays weight |h_j|^2 w_j . L w_j / 2. That is
the paper's tr(W^T L W) with H at unit norm, so no rescaling dodges it.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, diags_array

from mpinmf.arrays import Array, Sparse
from mpinmf.data.job import Job
from mpinmf.data.problem import companions_of
from mpinmf.errors import InputError, flag
from mpinmf.linalg.matrix import Matrix
from mpinmf.models.neighbors import neighbor_links
from mpinmf.objectives.loss import Partner
from mpinmf.objectives.penalties import Shift
from mpinmf.objectives.row_wise import RowWiseLoss
from mpinmf.parallel.links import Links
from mpinmf.parallel.rows import scatter_rows
from mpinmf.runtime.timing import phase
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.side import Regulariser

# That of the paper's graph of five neighbours, whatever the units of the links.
_MEAN_DEGREE = 5


def laplacian_of(job: Job) -> Sparse | None:
    """Of the given graph or the rows' neighbours, on the root. The job keeps its matrix. Communicates."""
    problem = job.problem
    if job.options.graph is not None:
        return job.comm.on_root(lambda: _laplacian(_given_links(job)))
    links, _, count = neighbor_links(replace(job, problem=replace(problem)))
    problem.notes.append(f"the graph links each row to its {count} nearest")
    return job.comm.on_root(lambda: _laplacian(links))


def add_graph(job: Job, iterate: Iterate) -> None:
    """Put the term of the job's Laplacian on both sides. Communicates."""
    loss, weight = iterate.loss, job.options.graph_penalty or 0.0
    if isinstance(loss, RowWiseLoss) and loss.observed.has_gaps and job.options.graph is None:
        raise InputError(f"the rows' neighbours are found from whole rows, so gaps need a {flag('graph')}.")
    if isinstance(loss, RowWiseLoss) and loss.squared_norm:
        # So that it stands to this loss as it would to the squared error over all entries.
        share = loss.observed.total_weight / math.prod(loss.matrix.shape)
        weight *= share * 2 * loss.trivial / loss.squared_norm
    local = csr_array(scatter_rows(job.comm, job.givens.laplacian, iterate.w.rows))
    degrees = np.asarray(local[np.arange(local.shape[0]), iterate.w.rows] if local.nnz else local.sum(axis=1))
    laplacian = Links(job.comm, local.astype(loss.dtype), iterate.w.rows)
    # Where the two factors are one, its update sees half of the objective's gradient.
    on_w = _Smoothness(loss.matrix, laplacian, degrees, weight * len(iterate.sides) / 2)
    iterate.w.add(on_w)
    iterate.h.add(_OnComponents(on_w, counts=iterate.h is iterate.w))


class _Smoothness(Regulariser):
    """On W. L is at most twice its diagonal, which gives a bound that couples no rows."""

    def __init__(self, matrix: Matrix, laplacian: Links, degrees: Array, weight: float) -> None:
        self._matrix, self._laplacian, self._weight = matrix, laplacian, weight
        self._bounds = (2 * degrees).astype(matrix.dtype)
        self._seen: Partner | None = None

    def roughness(self, w: Partner) -> Array:
        """weight w_j . L w_j for each component."""
        if self._seen is not w:
            self._seen, self._image = w, self._laplacian.times(w.values)
            with phase("gram"):
                own = np.einsum("ij,ij->j", w.values, self._image, dtype=np.float64)
            self._roughness = self._weight * self._matrix.allreduce(own, "allreduce").clip(0)
        return self._roughness

    def shift(self, own: Partner, other: Partner) -> Shift:
        self.roughness(own)
        with phase("update"):
            weights = (self._weight * other.moments.gram.diagonal()).astype(self._image.dtype)
            diagonal = np.einsum("i,j->ij", self._bounds, weights)
            linear = self._image * weights
            linear -= diagonal * own.values
            return Shift(linear, diagonal, np.zeros(len(weights)))

    def value(self, own: Partner, other: Partner) -> float:
        return float(self.roughness(own) @ other.moments.gram.diagonal()) / 2


class _OnComponents(Regulariser):
    """The same term as H sees it: an L2 penalty on each component."""

    def __init__(self, on_w: _Smoothness, counts: bool) -> None:
        self._on_w, self._counts = on_w, counts

    def shift(self, own: Partner, other: Partner) -> Shift:
        roughness = self._on_w.roughness(other)
        return Shift(0 * roughness, roughness, 0 * roughness)

    def value(self, own: Partner, other: Partner) -> float:
        return self._on_w.value(other, own) if self._counts else 0.0


def _given_links(job: Job) -> Sparse:
    problem = job.problem
    companions = companions_of(problem.about, problem.shape)
    links = csr_array(companions.graph(job.options.graph))
    problem.notes += companions.notes
    links = links - diags_array(links.diagonal())
    if not (largest := links.max()):
        raise InputError(f"{flag('graph')} links no two rows.")
    if abs(links - links.T).max() > 1e-6 * largest:
        problem.notes.append(f"{flag('graph')}: averaged it with its transpose")
    return links / largest + links.T / largest


def _laplacian(links: Sparse) -> Sparse:
    degrees = links.sum(axis=1)
    return csr_array((diags_array(degrees) - links) * (_MEAN_DEGREE / (degrees.mean() or 1))).sorted_indices()
