"""What `--method auto` and an unset `--height` decide. No choice depends on the rank count."""

from scipy.sparse import issparse

from mpinmf.data.job import Job
from mpinmf.dissection.density import without_lines
from mpinmf.dissection.partitioners import has_partitioner
from mpinmf.errors import flag
from mpinmf.methods.multifrontal import costs
from mpinmf.methods.multifrontal.dense_lines import choose_dense_lines
from mpinmf.methods.multifrontal.reach import reached_shares
from mpinmf.models.combinations import MULTIFRONTAL_NEEDS, obstacle
from mpinmf.options import MULTIFRONTAL_OPTIONS
from mpinmf.runtime.timing import phase

_FEWEST_COMPONENTS_PER_LEAF = 8
# Without small separators, the leaves are still a good start, and dense factors take over if need be. That is
# worth a try if it costs no more than this many dense iterations, and there are enough leaves.
_ITERATIONS_WORTH_A_TRY, _LEAST_K_FOR_A_TRY = 3, 160
# Neighbourhoods in a 3D mesh grow by a factor of 3 in the third step; in a random graph, by far more.
_MOST_GROWTH = 6
# The shares of the rows that one step, and three, may reach.
_MOST_ROWS, _MOST_ROWS_IN_THREE = 0.4, 0.25


def choose_height(sides: int, nonzeros: int, k: int) -> int:
    """The height that gets to the refinement soonest. Even a small k gets one level."""
    highest = max(1, (k // _FEWEST_COMPONENTS_PER_LEAF).bit_length() - 1)
    return min(range(1, highest + 1), key=lambda height: costs.up_to_refinement(sides, nonzeros, k, height))


def choose_method(job: Job) -> tuple[str, str]:
    """The method, and why if the choice was ours. Communicates."""
    options = job.options
    if options.method != "auto":
        return options.method, ""
    if reason := obstacle(options, *MULTIFRONTAL_NEEDS):
        return "global", f"the multifrontal method needs {reason}"
    for name in options.given(*MULTIFRONTAL_OPTIONS):
        return "multifrontal", f"{flag(name)} was given"
    start = job.givens.start
    for applies, reason in (
        (not job.problem.is_sparse, "the matrix is dense"),
        (options.grid is not None, "--grid was given"),
        (
            options.solver != "hals",
            f"only hals can keep the factors sparse, and the solver is {options.solver}",
        ),
        (job.comm.broadcast(start is not None and not all(map(issparse, start))), "the given start is dense"),
    ):
        if applies:
            return "global", reason
    with phase("choose", whole=True):
        method, reason = _by_structure(job)
        if method == "multifrontal" and not job.comm.broadcast(job.comm.on_root(has_partitioner)):
            return "global", "no partitioner is installed"
        return method, reason


def _by_structure(job: Job) -> tuple[str, str]:
    problem, k = job.problem, job.options.k
    (m, n), nonzeros = problem.shape, problem.stored
    dense = costs.dense_iteration(m + n, nonzeros, k)
    sparse = 8 * costs.LOOP_SECONDS + costs.leaf_update(m + n, 2 * nonzeros, m + n)
    if dense < 0.5 * sparse or not nonzeros:
        return "global", f"at k = {k}, dense factors cost less than sparse ones could"
    overhead = costs.up_to_refinement(m + n, nonzeros, k, choose_height(m + n, nonzeros, k))
    return _by_reach(job, overhead <= _ITERATIONS_WORTH_A_TRY * dense and k >= _LEAST_K_FOR_A_TRY)


def _by_reach(job: Job, is_worth_a_try: bool) -> tuple[str, str]:
    comm, local, k = job.comm, job.problem.local, job.options.k
    top = job.problem.bounds[comm.rank]
    if (lines := choose_dense_lines(job)).size:
        local = without_lines(local, top, *lines)
        if not comm.any(local.nnz > 0):
            return "multifrontal", "a few dense rows and columns hold all of the non-zeros"
    shares = reached_shares(comm, local, top)
    first = next(shares)
    if first > _MOST_ROWS:
        return "global", f"a row shares columns with {first:.0%} of the others, so the factors would fill in"
    second, third = next(shares), next(shares)
    evidence = f"three steps from a row reach {third:.1%} of the others"
    if third <= min(_MOST_ROWS_IN_THREE, _MOST_GROWTH * second):
        return "multifrontal", f"{evidence}, so separators are small and the factors stay sparse"
    if is_worth_a_try:
        return "multifrontal", f"at k = {k}, the leaves are a cheap start even if the factors fill in"
    return "global", f"{evidence}, so there are no small separators"
