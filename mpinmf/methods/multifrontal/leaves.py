"""The paper's algorithm after the dissection: share k among the fronts, and solve them."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, Pair, Sparse
from mpinmf.data.job import Job
from mpinmf.dissection.tree import Tree
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.regroup import positive_entries
from mpinmf.linalg.columns import stream_key
from mpinmf.linalg.matrix import Matrix
from mpinmf.methods.multifrontal.allocate import energy_shares, equal_shares
from mpinmf.methods.multifrontal.costs import leaf_iteration
from mpinmf.methods.multifrontal.fronts import HeldFronts
from mpinmf.methods.multifrontal.joining import Leaves, SolvedLeaf, join_leaves
from mpinmf.methods.multifrontal.spectrum import estimate_gains, localised_start
from mpinmf.parallel.assemble import Pieces
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.grid import distribute
from mpinmf.parallel.layout import choose_grid
from mpinmf.parallel.schedule import schedule
from mpinmf.runtime.timing import phase
from mpinmf.solvers.settings import Settings
from mpinmf.solvers.solve import solve
from mpinmf.solvers.start import STARTS

# The least work per iteration that repays a rank's part in the collectives of a shared leaf.
LEAST_SHARE_SECONDS = 1e-3


def solve_leaves(job: Job, tree: Tree, fronts: HeldFronts, settings: Settings) -> Leaves:
    """Sparse factors from independent leaves. The `fronts` stay where they were solved. Communicates."""
    comm, k = job.comm, job.options.k
    checkpointer, is_equal = job.monitor.checkpointer, job.options.allocation == "equal"
    shares = checkpointer.settled(
        "allocation",
        lambda: {"shares": equal_shares(tree, k) if is_equal else _by_energy(comm, tree, k, fronts)},
    )["shares"]
    shapes = np.column_stack((np.diff(tree.row_offsets), np.diff(tree.column_offsets)))
    costs = leaf_iteration(shapes.sum(axis=1), tree.front_nnz, shares)
    plan = schedule(costs, fronts.holder, comm.size, LEAST_SHARE_SECONDS)
    own = sorted((leaf for leaf, ranks in enumerate(plan) if comm.rank in ranks), key=lambda i: -len(plan[i]))
    need = max((shares[i] * (32 * shapes[i].sum() / len(plan[i]) + 40 * shares[i]) for i in own), default=0)
    job.require_memory(
        need, "solving the largest leaves", "Use a greater --height, more nodes or a smaller k."
    )
    fronts.distribute(ranks[0] for ranks in plan)

    # A shared leaf comes first, while all of its ranks are free.
    subcomm = Communicator()
    if any(len(ranks) > 1 for ranks in plan):
        subcomm = comm.split(own[0] if own and len(plan[own[0]]) > 1 else len(plan) + comm.rank)
    started, firsts, solved = job.monitor.seconds, np.cumsum(shares) - shares, []
    leaf_checkpointer = None
    if checkpointer.saves:
        from mpinmf.checkpoint.leaves import LeafCheckpointer

        job.monitor.checkpointer = leaf_checkpointer = LeafCheckpointer(checkpointer, plan)
    for leaf in own:
        if leaf_checkpointer:
            leaf_checkpointer.begin(leaf, subcomm)
        front = fronts.held.get(leaf)
        solved.append(
            _solve_leaf(job, subcomm, settings, tree, leaf, front, int(shares[leaf]), int(firsts[leaf]))
        )
        error = np.sqrt(solved[-1].squared_error / (solved[-1].squared_norm or 1))
        job.monitor.report("leaves", len(solved), len(own), float(error))
        subcomm = Communicator()
    if leaf_checkpointer:
        leaf_checkpointer.end()
    job.monitor.checkpointer = checkpointer
    comm.barrier()
    with phase("leaves", whole=True):
        return join_leaves(job, solved, plan, firsts, started)


def _by_energy(comm: Communicator, tree: Tree, k: int, fronts: HeldFronts) -> Array:
    def estimate(counts: dict[int, int]) -> dict[int, Array]:
        own = {
            leaf: estimate_gains(front, counts[leaf], leaf)
            for leaf, front in fronts.held.items()
            if leaf in counts
        }
        comm.barrier()
        return {leaf: gains for part in comm.allgather(own) for leaf, gains in part.items()}

    with phase("allocate", whole=True):
        return energy_shares(tree, k, estimate)


def _solve_leaf(
    job: Job,
    subcomm: Communicator,
    settings: Settings,
    tree: Tree,
    leaf: int,
    front: Sparse | None,
    k: int,
    first: int,
) -> SolvedLeaf:
    """On the ranks of `subcomm`, whose root has the front. `first` is the leaf's first component."""
    rows, columns = tree.front(leaf)
    with phase("leaves", whole=True):
        began = job.monitor.seconds
        local = csr_array((0, len(columns)), dtype=job.problem.dtype) if front is None else front
        bounds = np.array([0] + [len(rows)] * subcomm.size)
        grid = choose_grid(len(rows), len(columns), subcomm.size)
        matrix = distribute(subcomm, local, bounds, grid)
        key = stream_key(job.options.seed, leaf)
        start = _start(
            job, matrix, k, key, lambda: distribute(subcomm, local.astype(np.float64), bounds, grid)
        )
        found = solve(matrix, *start, settings, job.monitor)
        # A resumed leaf began in an earlier run.
        found.history["seconds"] -= found.history["seconds"].min(initial=began)

        def pieces(factor: Array, numbers: Array) -> Pieces:
            return Pieces(positive_entries(np.ascontiguousarray(factor), first), numbers)

        factors = pieces(found.W, rows[found.rows]), pieces(found.H_t, columns[found.columns])
    figures = (found.weights, found.squared_norm, found.squared_error, found.converged, found.history)
    return SolvedLeaf(leaf, factors, *figures)


def _start(job: Job, matrix: Matrix, k: int, key: int, in_float64: Callable[[], Matrix]) -> Pair:
    """Communicates."""
    name = job.options.named_start
    if not k or job.monitor.checkpointer.resumes or (name == "auto" and not job.settings.accelerate):
        name = "random"
    if name in STARTS:
        return STARTS[name](matrix, k, key)
    if matrix.dtype == np.float64:
        return localised_start(matrix, k, key)
    # The start makes choices that float32's rounding, and so the rank count, could sway.
    W, H_t = localised_start(in_float64(), k, key)
    return aligned_copy(W, matrix.dtype), aligned_copy(H_t, matrix.dtype)
