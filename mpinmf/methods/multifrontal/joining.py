"""From the solved leaves of all ranks to the whole problem's figures. The factors stay where they are."""

from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.data.job import Job
from mpinmf.kernels.csr import as_scipy
from mpinmf.parallel.assemble import Pieces, assemble_rows, stacked
from mpinmf.parallel.rows import even_bounds
from mpinmf.runtime.timing import phase
from mpinmf.solvers.loop import HISTORY
from mpinmf.solvers.solve import Solution


class SolvedLeaf(NamedTuple):
    """One rank's part of one leaf. Its factors have the rows and components of the whole problem."""

    leaf: int
    factors: tuple[Pieces, Pieces]
    weights: Array
    squared_norm: float
    squared_error: float
    converged: bool
    history: Array


class Leaves(NamedTuple):
    """This rank's pieces of W and of H^T, and on every rank the figures of all leaves."""

    factors: list[Pieces]
    entries: Array
    """(2, leaves): the non-zeros of each leaf's factors."""
    weights: Array
    squared_norm: float
    squared_error: float
    converged: bool
    history: Array

    def solution(self, job: Job) -> Solution:
        """Communicates."""
        comm, factors, held = job.comm, [], []
        with phase("gather"):
            for pieces, count in zip(self.factors, job.problem.shape, strict=True):
                bounds = even_bounds(count, comm.size)
                factors.append(as_scipy(assemble_rows(comm, pieces, bounds), job.options.k))
                held.append(np.arange(*bounds[comm.rank : comm.rank + 2]))
        return Solution(factors[0], factors[1], held[0], held[1], *self[2:])


def join_leaves(
    job: Job, solved: list[SolvedLeaf], plan: list[range], firsts: Array, started: float
) -> Leaves:
    """Fronts are disjoint, and each component lies within one, so the errors add up. Communicates.

    The history is as if the leaves had iterated side by side, each staying at its last value.
    """
    comm = job.comm
    steps = np.arange(max(comm.allgather(max((len(part.history) for part in solved), default=0))))
    weights, seconds = np.zeros(job.options.k), np.zeros(len(steps))
    # For each leaf: its factors' entries, three figures, and then its objectives and squared errors.
    table = np.zeros((len(plan), 5 + 2 * len(steps)))
    for part in solved:
        row, history = table[part.leaf], part.history
        row[:2] = [pieces.rows[0][-1] for pieces in part.factors]
        if len(history):
            history = history[np.minimum(steps, len(history) - 1)]
            seconds += history["seconds"]
        if plan[part.leaf][0] == comm.rank:
            weights[firsts[part.leaf] : firsts[part.leaf] + len(part.weights)] = part.weights
            row[2:5] = part.squared_norm, part.squared_error, not part.converged
            shares = np.append(history["objective"], history["relative_error"] ** 2) if len(history) else 1
            row[5:] = part.squared_norm * shares
    weights, table = comm.allreduce(weights), comm.allreduce(table)
    totals = table.sum(axis=0)
    history = np.zeros(len(steps), HISTORY)
    history["iteration"] = steps + 1
    history["objective"], errors = totals[5:].reshape(2, -1) / (totals[2] or 1)
    history["relative_error"] = np.sqrt(errors)
    history["seconds"] = np.max(comm.allgather((started + seconds).clip(max=job.monitor.seconds)), axis=0)
    factors = [stacked([part.factors[side] for part in solved], job.problem.dtype) for side in range(2)]
    return Leaves(
        factors,
        table[:, :2].T.astype(int),
        weights,
        float(totals[2]),
        float(totals[3]),
        not totals[4],
        history,
    )
