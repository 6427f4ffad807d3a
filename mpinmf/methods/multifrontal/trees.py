"""The frontal tree of a job: the one that it was given, or a new dissection."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Sparse
from mpinmf.data.problem import Problem
from mpinmf.dissection.spread import dissect_spread
from mpinmf.dissection.tree import Tree
from mpinmf.errors import InputError, flag
from mpinmf.methods.multifrontal.choice import choose_height
from mpinmf.methods.multifrontal.fronts import front_pieces
from mpinmf.options import Options
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import shift_rows, weighted_bounds
from mpinmf.runtime.timing import phase


def spread_evenly(comm: Communicator, problem: Problem) -> None:
    """Make the matrix sparse, and give no rank much more than its share of the non-zeros. Communicates."""
    local = csr_array(problem.take_local())
    counts = comm.allgather(local.nnz)
    if max(counts) > 1.25 * np.mean(counts):
        with phase("distribute"):
            bounds = weighted_bounds(comm, np.diff(local.indptr) + 1, comm.size)
            local, problem.bounds = shift_rows(comm, local, problem.bounds, bounds), bounds
    problem.local, problem.stored = local, sum(counts)


def tree_for(comm: Communicator, problem: Problem, options: Options) -> Tree:
    """On every rank. It never has more leaves than k. Communicates."""
    local = csr_array(problem.local)
    with phase("dissect", whole=True):
        if comm.broadcast(options.tree is not None):
            for name in options.given("height", "ordering", "partitioner"):
                raise InputError(
                    f"{flag(name)} says how to dissect, but --tree gives the dissection. Leave one out."
                )
            tree = comm.broadcast(comm.on_root(lambda: _given(options.tree, problem.shape, options.k)))
            return _checked(comm, local, int(problem.bounds[comm.rank]), tree)
        nonzeros = sum(comm.allgather(local.nnz))
        height = (
            choose_height(sum(problem.shape), nonzeros, options.k)
            if options.height is None
            else options.height
        )
        return dissect_spread(
            comm,
            local,
            problem.bounds,
            height=height,
            max_leaves=options.k,
            ordering=options.ordering,
            partitioner=options.partitioner,
        )


def _given(tree: Any, shape: tuple[int, int], k: int) -> Tree:
    if isinstance(tree, str | os.PathLike):
        from mpinmf.io.store.hdf5 import opened
        from mpinmf.io.store.tree_file import stored_tree

        with opened(Path(tree), "tree") as file:
            tree = stored_tree(file)
    if not isinstance(tree, Tree):
        raise InputError("--tree must be a file that reorder wrote; in Python also a Tree.")
    if (tree.n_rows, tree.n_columns) != shape:
        raise InputError(
            f"--tree is of a {tree.n_rows} x {tree.n_columns} matrix, not of {shape[0]} x {shape[1]}."
        )
    if tree.n_leaves > k:
        raise InputError(f"--tree has {tree.n_leaves} leaves, which is more than k = {k}. Use a lower tree.")
    if not tree.is_well_formed():
        raise InputError("--tree is damaged. Run reorder again.")
    return tree


def _checked(comm: Communicator, local: Sparse, first: int, tree: Tree) -> Tree:
    """The tree, if its fronts have the matrix's non-zeros between them. Communicates."""
    (indptr, _, _), places = front_pieces(local, first, tree, np.arange(tree.n_leaves))
    found = comm.allreduce(np.append(np.diff(indptr[places.searchsorted(tree.row_offsets)]), local.nnz))
    if found[:-1].sum() != found[-1] or (found[:-1] != tree.front_nnz).any():
        raise InputError(
            "--tree is of a matrix with other non-zeros. Run reorder on this one, read in the same way."
        )
    return tree
