"""Which rows make a batch, and a batch as a job of its own."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mpinmf.arrays import Array
from mpinmf.data.job import Job
from mpinmf.data.problem import Problem
from mpinmf.linalg.columns import stream_key
from mpinmf.options import Options
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import even_bounds, shift_rows
from mpinmf.runtime.timing import phase

# A file is read in runs of consecutive rows: at most this long, and at least this many to a batch.
_RUN = 32
_LEAST_ENTRIES = 1 << 16


class Shuffle:
    """One pass over m rows, in batches of at most `size`, drawn alike at any rank count.

    A batch has one run from each of several equal stretches of the matrix. So sorted rows do no harm, and
    ranks that hold ranges of rows have like shares of it.
    """

    def __init__(self, m: int, size: int, *labels: object) -> None:
        self._m, self._run = m, min(max(size // _RUN, 1), _RUN)
        runs = -(-m // self._run)
        count = 1 if size >= m else -(-runs // (size // self._run))
        stretches = np.arange(-(-runs // count) * count).reshape(-1, count)
        self._runs = np.random.default_rng(stream_key(*labels)).permuted(stretches, axis=1)

    def __len__(self) -> int:
        return self._runs.shape[1]

    def __getitem__(self, batch: int) -> Array:
        """The numbers of its rows, ascending."""
        rows = (self._run * self._runs[:, batch, None] + np.arange(self._run)).ravel()
        return rows[rows < self._m]


def spread_evenly(job: Job) -> None:
    """Give each rank its share of a matrix that the root has in memory. Communicates."""
    comm, problem, m = job.comm, job.problem, job.problem.shape[0]
    if problem.bounds[1] == m and not problem.is_streamed:
        bounds = even_bounds(m, comm.size)
        with phase("distribute"):
            problem.local = shift_rows(comm, problem.local, problem.bounds, bounds)
            if (weights := problem.weights) is not None:
                problem.weights = replace(
                    weights, offsets=shift_rows(comm, weights.offsets, problem.bounds, bounds)
                )
        problem.bounds = bounds


def own_part(job: Job, rows: Array) -> Array:
    """Where this rank has those of the ascending `rows` that it has."""
    bounds = job.problem.bounds[job.comm.rank :][:2]
    return rows[slice(*rows.searchsorted(bounds))] - bounds[0]


def batch_job(job: Job, own: Array | slice, gathered: bool = False) -> Job:
    """A job for one process: this rank's rows `own`. If `gathered`, it communicates for all ranks'."""
    problem, weights, alone = job.problem, job.problem.weights, Communicator()
    join = (job.comm if gathered else alone).allgatherv
    with (job.comm if gathered else alone).agreeing(), phase("read"):
        local = problem.local[own]
    local, weights = join(local), weights and replace(weights, offsets=join(weights.offsets[own]))
    bounds = np.array([0, local.shape[0]])
    batch = Problem(local, bounds, local.size, problem.unit, problem.about, weights=weights)
    return replace(job, comm=alone, node=alone, problem=batch, given_bounds=bounds)


def blocks_of(job: Job) -> Iterator[tuple[slice, Job]]:
    """This rank's rows in order, each block as a job of its own."""
    step = block_rows(job.options, job.problem.shape[1])
    for top in range(0, job.problem.local.shape[0], step):
        yield (own := slice(top, top + step)), batch_job(job, own)


def block_rows(options: Options, n: int) -> int:
    """How many rows to read at a time where the result does not depend on it."""
    return max(options.batch_size or 1, _LEAST_ENTRIES // n)


def of_all_blocks(comm: Communicator, own: list[tuple[int, dict[str, float]]]) -> dict[str, float]:
    """The whole matrix's figures, given the rows and the figures of this rank's blocks. Communicates."""
    rows, figures = zip(*(block for blocks in comm.allgather(own) for block in blocks), strict=True)
    values = {name: [each[name] for each in figures] for name in figures[0]}
    return {
        name: float(np.average(each, weights=rows) if name.endswith("_per_row") else sum(each))
        for name, each in values.items()
    }
