"""Multifrontal NMF (Sao and Kannan): dissect on the root, solve the leaves, and refine."""

from dataclasses import fields, replace

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import DenseOrSparse, Sparse
from mpinmf.data.job import Job
from mpinmf.dissection.dissect import dissect
from mpinmf.dissection.tree import Tree
from mpinmf.errors import InputError
from mpinmf.kernels.jit import thread_count
from mpinmf.methods.multifrontal.choice import choose_height
from mpinmf.methods.multifrontal.dense_lines import DenseLines, SetAside, choose_dense_lines
from mpinmf.methods.multifrontal.leaves import solve_leaves
from mpinmf.methods.multifrontal.refine import refine
from mpinmf.options import Options
from mpinmf.parallel.comm import Communicator
from mpinmf.runtime.timing import phase
from mpinmf.solvers.checkpointer import Values
from mpinmf.solvers.loop import HISTORY, joined_histories
from mpinmf.solvers.settings import Moves
from mpinmf.solvers.solve import Solution

# Leaves that refinement will go on from need not be polished.
_ROUGH_TOL = 1e-2
# The peak of a dissection, for each non-zero, row and column.
_GRAPH_BYTES = 40


def dissect_as_asked(A: DenseOrSparse, options: Options) -> Tree:
    """The tree for these options. It never has more leaves than k."""
    pattern: Sparse = csr_array(A) if isinstance(A, np.ndarray) else A
    height = choose_height(pattern, options.k) if options.height is None else options.height
    with phase("dissect"):
        return dissect(
            pattern,
            height=height,
            max_leaves=options.k,
            ordering=options.ordering,
            partitioner=options.partitioner,
        )


def solve_multifrontal(job: Job) -> tuple[Solution, Tree]:
    """Communicates. The root comes to hold all of A."""
    comm, problem, options = job.comm, job.problem, job.options
    if options.named_start is None and options.refine == 0:
        raise InputError(
            "a given start takes the place of the leaves, so --refine 0 would leave nothing to do."
        )
    # The sparse kernels' work space, for each thread.
    job.require_memory(700 * options.k * thread_count(), f"k = {options.k}", "Use a smaller k.")
    if options.solver != "hals" and options.refine != 0:
        problem.notes.append(f"refinement is by hals; {options.solver} solves only the leaves")
    problem.move_to_root(comm)
    if not problem.is_sparse:
        problem.local = csr_array(problem.local)
        problem.stored = comm.broadcast(problem.local.nnz)
    checkpointer = job.monitor.checkpointer
    lines = DenseLines(**checkpointer.settled("hubs", lambda: _dense_lines_on_root(job)))
    tree = Tree(**checkpointer.settled("tree", lambda: _dissect_on_root(job)))
    if not lines.size:
        return _solve_along(job, tree), tree
    aside = SetAside(job, lines)
    return aside.joined_to(_solve_along(aside.rest, tree)), tree


def _solve_along(job: Job, tree: Tree) -> Solution:
    """Communicates."""
    comm, problem, options, settings, checkpointer = (
        job.comm,
        job.problem,
        job.options,
        job.settings,
        job.monitor.checkpointer,
    )
    max_iter, tol = (
        (settings.max_iter, settings.tol) if options.refine == "auto" else (int(options.refine), 0.0)
    )
    if options.named_start is None and problem.stored:
        return refine(job, tree, job.givens.start, max_iter, tol)
    start, history = None, np.empty(0, HISTORY)
    if not checkpointer.has("leaves"):
        rough = options.refine == "auto" and settings.tol > 0
        leaf_tol = max(settings.tol, _ROUGH_TOL) if rough else settings.tol
        leaves = solve_leaves(job, tree, settings._replace(tol=leaf_tol, moves=Moves.NEVER))
        if not max_iter or not problem.stored:
            return leaves
        if comm.any(job.monitor.halted):
            return replace(leaves, converged=False)
        start, history = (leaves.W, leaves.H_t) if comm.is_root else None, leaves.history
        del leaves
    earlier = checkpointer.settled("leaves", lambda: {"history": history})["history"]
    refined = refine(job, tree, start, max_iter, tol)
    return replace(refined, history=joined_histories(earlier, refined.history))


def _dense_lines_on_root(job: Job) -> Values:
    """The fields of the dense lines, on every rank. Communicates."""
    return job.comm.broadcast(job.comm.on_root(lambda: choose_dense_lines(job, Communicator())._asdict()))


def _dissect_on_root(job: Job) -> Values:
    """The fields of the tree, on every rank. Communicates."""
    graph_bytes = _GRAPH_BYTES * (job.problem.stored + sum(job.problem.shape)) * job.comm.is_root
    job.require_memory(graph_bytes, "dissecting the matrix on rank 0", "--method global leaves it spread.")
    tree = job.comm.on_root(lambda: dissect_as_asked(job.problem.local, job.options))
    with phase("broadcast"):
        tree = job.comm.broadcast(tree)
    return {field.name: getattr(tree, field.name) for field in fields(Tree)}
