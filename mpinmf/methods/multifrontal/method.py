"""Multifrontal NMF (Sao and Kannan): dissect, solve the leaves, and refine."""

from dataclasses import fields, replace

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array
from mpinmf.data.job import Job
from mpinmf.dissection.tree import Tree
from mpinmf.errors import InputError
from mpinmf.kernels.csr import as_csr
from mpinmf.kernels.jit import thread_count
from mpinmf.methods.multifrontal.dense_lines import DenseLines, SetAside, choose_dense_lines
from mpinmf.methods.multifrontal.fronts import HeldFronts
from mpinmf.methods.multifrontal.leaves import solve_leaves
from mpinmf.methods.multifrontal.refine import refine
from mpinmf.methods.multifrontal.trees import spread_evenly, tree_for
from mpinmf.parallel.assemble import Pieces, stacked
from mpinmf.solvers.checkpointer import Values
from mpinmf.solvers.loop import HISTORY, joined_histories
from mpinmf.solvers.settings import Moves
from mpinmf.solvers.solve import Solution

# Leaves that refinement will go on from need not be polished.
_ROUGH_TOL = 1e-2
# The sparse kernels' work space, for each component and thread.
_SCRATCH_BYTES = 700


def solve_multifrontal(job: Job) -> tuple[Solution, Tree]:
    """Communicates."""
    problem, options, checkpointer = job.problem, job.options, job.monitor.checkpointer
    if options.named_start is None and options.refine == 0:
        raise InputError(
            "a given start takes the place of the leaves, so --refine 0 would leave nothing to do."
        )
    job.require_memory(_SCRATCH_BYTES * options.k * thread_count(), f"k = {options.k}", "Use a smaller k.")
    if options.solver != "hals" and options.refine != 0:
        problem.notes.append(f"refinement is by hals; {options.solver} solves only the leaves")
    spread_evenly(job.comm, problem)
    lines = DenseLines(**checkpointer.settled("hubs", lambda: choose_dense_lines(job)._asdict()))
    tree = Tree(**checkpointer.settled("tree", lambda: _fields_of(tree_for(job.comm, problem, options))))
    if not lines.size:
        return _solve_along(job, tree), tree
    aside = SetAside(job, lines)
    return aside.joined_to(_solve_along(aside.rest, tree)), tree


def _fields_of(tree: Tree) -> Values:
    return {field.name: getattr(tree, field.name) for field in fields(Tree)}


def _solve_along(job: Job, tree: Tree) -> Solution:
    """Communicates."""
    comm, problem, options, settings = job.comm, job.problem, job.options, job.settings
    checkpointer, fronts = (
        job.monitor.checkpointer,
        HeldFronts(comm, problem.local, problem.bounds[comm.rank], tree),
    )
    history, entries = np.empty(0, HISTORY), np.zeros((2, tree.n_leaves), int)
    if checkpointer.has("leaves") or (options.named_start is None and problem.stored):
        start = _given_pieces(job)
    else:
        tol = max(settings.tol, _ROUGH_TOL) if options.refine == "auto" and settings.tol > 0 else settings.tol
        leaves = solve_leaves(job, tree, fronts, settings._replace(tol=tol, moves=Moves.NEVER))
        if options.refine == 0 or not problem.stored:
            return leaves.solution(job)
        if comm.any(job.monitor.halted):
            return replace(leaves.solution(job), converged=False)
        start, history, entries = leaves.factors, leaves.history, leaves.entries
    earlier: Array = checkpointer.settled("leaves", lambda: {"history": history})["history"]
    entries = checkpointer.settled("fill", lambda: {"entries": entries})["entries"]
    if options.refine != "auto":
        job = replace(job, settings=settings._replace(max_iter=int(options.refine), tol=0.0))
    refined = refine(job, tree, fronts.held, start, entries)
    return replace(refined, history=joined_histories(earlier, refined.history))


def _given_pieces(job: Job) -> list[Pieces]:
    """The root's given start, unless a checkpoint has a later one."""
    if job.givens.start is None or job.monitor.checkpointer.resumes:
        return [stacked([], job.problem.dtype)] * 2
    return [Pieces(as_csr(csr_array(X)), np.arange(X.shape[0])) for X in job.givens.start]
