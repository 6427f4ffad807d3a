"""Making the job's problem a symmetric sample-by-sample matrix, while that is still spread by rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, issparse

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.data.job import Job
from mpinmf.errors import InputError
from mpinmf.linalg.matrix import Matrix
from mpinmf.methods.global_method import spread
from mpinmf.models.base import over
from mpinmf.parallel.rows import move_rows
from mpinmf.parallel.square import SymmetricMatrix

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


def replace_problem(job: Job, local: DenseOrSparse, bounds: Array, what: str) -> None:
    """Put a matrix that was made from the samples in their place. Communicates."""
    problem = job.problem
    problem.notes.append("factorized the {} of the {:,} x {:,} input".format(what, *problem.shape))
    problem.feature_names = problem.about.column_names
    problem.about = replace(problem.about, column_names=problem.about.row_names)
    problem.local, problem.bounds, problem.unit = local.astype(problem.dtype, copy=False), bounds, 1.0
    problem.stored = sum(job.comm.allgather(local.size))


def least_entry(job: Job) -> float:
    """Or 0, if that is less. Communicates."""
    return min(job.comm.allgather(float(_values(job.problem.local).min(initial=0))))


def check_similarity(job: Job, advice: str = "") -> None:
    """Refuse an unsymmetric matrix, or if the options say so, average it with its transpose. Communicates."""
    comm, problem, (m, n) = job.comm, job.problem, job.problem.shape
    if m != n:
        raise InputError(f"a matrix of similarities must be square, but this one is {m} x {n}.")
    local, bounds, held = problem.local, problem.bounds, held_rows(job)
    copies = 2 * job.options.symmetrize + (comm.size > 1) + problem.is_sparse
    job.require_memory(copies * local.size * 12, "transposing the matrix", "Use more nodes.")
    mirror: Any = move_rows(
        comm, local, held, lambda rank: np.arange(m), lambda rank: np.arange(*bounds[rank : rank + 2])
    ).T
    mirror = mirror.tocsr() if issparse(mirror) else mirror
    if job.options.symmetrize:
        problem.local = (local + mirror) * local.dtype.type(0.5)
        problem.stored = sum(comm.allgather(problem.local.size))
        return
    values = _values(local)
    largest = max(comm.allgather(float(max(values.max(initial=0), -values.min(initial=0)))))
    step = max(1, len(held) if problem.is_sparse else _BLOCK_ENTRIES // m)
    with comm.agreeing():
        for first in range(0, len(held), step):
            gaps = abs(local[first : first + step] - mirror[first : first + step])
            rows, columns = (gaps > _ASYMMETRY * largest).nonzero()
            if len(rows):
                i, j = held[first + rows[0]], columns[0]
                raise InputError(
                    f"the matrix is not symmetric: entries ({i}, {j}) and ({j}, {i}) differ. "
                    f"Use --symmetrize to average it with its transpose.{advice}"
                )


def cut_scales(degrees: Array, floor: float = 0.0) -> Array:
    return over(1, np.sqrt(np.maximum(degrees, floor)))


def scale_for_cuts(job: Job, floor_share: float = 0.0, in_place: bool = False) -> Array:
    """A becomes D^-1/2 A D^-1/2. Returns D: the row sums, or that share of their median. Communicates."""
    problem, local = job.problem, job.problem.local
    degrees = np.concatenate(job.comm.allgather(local.sum(axis=1, dtype=np.float64)))
    scales = cut_scales(degrees, floor_share * float(np.median(degrees))).astype(problem.dtype)
    own = scales[held_rows(job)]
    if isinstance(local, np.ndarray):
        problem.local = np.multiply(local, own[:, None], out=local if in_place else None)
        problem.local *= scales
    elif len(own):
        problem.local = csr_array(diags_array(own) @ local @ diags_array(scales)).sorted_indices()
    problem.notes.append("applied normalised-cut scaling")
    unit, problem.unit = problem.unit, 1.0
    return degrees * unit


def spread_square(job: Job, k: int | None = None) -> Matrix:
    """Communicates."""
    return SymmetricMatrix(job.comm, spread(job, k))


def _values(local: DenseOrSparse) -> Array:
    return local if isinstance(local, np.ndarray) else local.data
