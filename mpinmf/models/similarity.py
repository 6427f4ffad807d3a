"""Making a problem a symmetric sample-by-sample matrix, while that is still spread by rows."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, diags_array, issparse

from mpinmf.arrays import Array, DenseOrSparse, over
from mpinmf.data.job import Job
from mpinmf.data.problem import Problem
from mpinmf.errors import InputError, flag
from mpinmf.parallel.entries import rows_of_transpose
from mpinmf.parallel.rows import move_rows

_BLOCK_ENTRIES = 1 << 20
# Similarities are often computed in float32 or written with few digits.
_ASYMMETRY = 1e-6


def held_rows(job: Job) -> Array:
    return np.arange(*job.problem.bounds[job.comm.rank : job.comm.rank + 2])


def all_samples(job: Job) -> DenseOrSparse:
    """The whole matrix on every rank, in float64. The job gives its rows away. Communicates."""
    problem, m = job.problem, job.problem.shape[0]
    need = problem.stored * (24 if problem.is_sparse else 16)
    job.require_memory(need, "comparing all samples", "Use fewer ranks on a node, and more threads.")
    samples = move_rows(job.comm, problem.take_local(), held_rows(job), lambda rank: np.arange(m))
    return samples.astype(np.float64)


def made_from_samples(job: Job, local: DenseOrSparse, bounds: Array, what: str) -> Problem:
    """The problem of a matrix that takes the samples' place. Communicates."""
    problem = job.problem
    return replace(
        problem,
        local=local.astype(problem.dtype, copy=False),
        bounds=bounds,
        stored=sum(job.comm.allgather(local.size)),
        unit=1.0,
        about=replace(problem.about, column_names=problem.about.row_names),
        notes=[*problem.notes, "factorized the {} of the {:,} x {:,} input".format(what, *problem.shape)],
        feature_names=problem.about.column_names,
    )


def least_entry(job: Job) -> float:
    """Or 0, if that is less. Communicates."""
    return min(job.comm.allgather(float(_values(job.problem.local).min(initial=0))))


def checked_similarity(job: Job, advice: str = "") -> Problem:
    """Refuse an unsymmetric matrix, or if the options say so, average it with its transpose. Communicates."""
    comm, problem, (m, n) = job.comm, job.problem, job.problem.shape
    if m != n:
        raise InputError(f"a matrix of similarities must be square, but this one is {m} x {n}.")
    copies = 2 * job.options.symmetrize + (comm.size > 1) + problem.is_sparse
    job.require_memory(copies * problem.local.size * 12, "transposing the matrix", "Use more nodes.")
    if problem.weights is not None:
        cure = "W W^T has one value for both, so give them one weight, or leave both out."
        _require_symmetry(job, problem.weights.offsets, "the weights and gaps are", cure)
    if not job.options.symmetrize:
        cure = f"Use {flag('symmetrize', True)} to average it with its transpose.{advice}"
        _require_symmetry(job, problem.local, "the matrix is", cure)
        return problem
    local = problem.take_local()
    local = (local + rows_of_transpose(job.comm, local, job.problem.bounds)) * local.dtype.type(0.5)
    return replace(problem, local=local, stored=sum(comm.allgather(local.size)))


def cut_scales(degrees: Array, floor: float = 0.0) -> Array:
    return over(1, np.sqrt(np.maximum(degrees, floor)))


def scaled_for_cuts(job: Job, floor_share: float = 0.0, in_place: bool = False) -> tuple[Problem, Array]:
    """D^-1/2 A D^-1/2, and the row sums. D is those, or at least that share of their median. Communicates."""
    problem, local = job.problem, job.problem.take_local()
    degrees = job.comm.allgatherv(local.sum(axis=1, dtype=np.float64))
    scales = cut_scales(degrees, floor_share * float(np.median(degrees))).astype(problem.dtype)
    own = scales[held_rows(job)]
    if isinstance(local, np.ndarray):
        local = np.multiply(local, own[:, None], out=local if in_place else None)
        local *= scales
    elif len(own):
        local = csr_array(diags_array(own) @ local @ diags_array(scales)).sorted_indices()
    notes = [*problem.notes, "applied normalised-cut scaling"]
    return replace(problem, local=local, unit=1.0, notes=notes), degrees * problem.unit


def _require_symmetry(job: Job, local: DenseOrSparse, subject: str, cure: str) -> None:
    mirror, values, held = (
        rows_of_transpose(job.comm, local, job.problem.bounds),
        _values(local),
        held_rows(job),
    )
    largest = max(job.comm.allgather(float(max(values.max(initial=0), -values.min(initial=0)))))
    step = max(1, len(held) if issparse(local) else _BLOCK_ENTRIES // local.shape[1])
    with job.comm.agreeing():
        for first in range(0, len(held), step):
            gaps = abs(local[first : first + step] - mirror[first : first + step])
            rows, columns = (gaps > _ASYMMETRY * largest).nonzero()
            if len(rows):
                i, j = held[first + rows[0]], columns[0]
                raise InputError(f"{subject} not symmetric: entries ({i}, {j}) and ({j}, {i}) differ. {cure}")


def _values(local: DenseOrSparse) -> Array:
    return local if isinstance(local, np.ndarray) else local.data
