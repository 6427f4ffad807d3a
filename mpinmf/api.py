"""What Python users call. The command line is a thin front over this."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mpinmf.assembly import GATHERS, assemble, book
from mpinmf.errors import InputError
from mpinmf.global_method import grid_for, solve_globally
from mpinmf.io.dataset import Dataset
from mpinmf.io.reading import read
from mpinmf.job import Job, make_job
from mpinmf.multifrontal.choice import choose_method
from mpinmf.multifrontal.method import dissect_as_asked, solve_multifrontal
from mpinmf.multifrontal.tree import Tree
from mpinmf.options import ROOTS_OWN, TRANSFORM_OPTIONS, Options
from mpinmf.parallel.team import Team, joined
from mpinmf.parallel.threads import choose_threads, use_threads
from mpinmf.problem import load_problem
from mpinmf.projection import options_of, project_rows
from mpinmf.result import Result
from mpinmf.solvers.solve import Solution
from mpinmf.solvers.watch import Callback, Progress, Watch
from mpinmf.timing import keep_ledger

__all__ = ["Dataset", "InputError", "Progress", "Result", "factorize", "load", "read", "reorder", "transform"]


def factorize(
    data: Any,
    k: int,
    *,
    comm: Any = None,
    distributed: bool = False,
    gather: str = "all",
    callback: Callback | None = None,
    **options: Any,
) -> Result:
    """Find non-negative W (m x k) and H (k x n) with W H close to the m x n matrix `data`.

    `data` is an array, a scipy sparse matrix, a `Dataset`, a path or a generator's spec. `options` are
    those of `mpinmf fit`, with underscores. `callback` is given a `Progress`, and may return True to stop.

    With an mpi4py communicator `comm`, all its ranks call this together, with the same options. `data`
    is then rank 0's, unless `distributed` says that each rank passes its own block of rows. `gather`
    says who gets the factors: "all" ranks, the "root", or "none", which leaves each rank a range of
    W's rows and of H's columns. Bad input raises ValueError, on every rank.
    """
    with keep_ledger() as ledger, joined(comm) as team:
        checked = _agreed_options(team, {"k": k, **options}, gather, distributed)
        with _started(team, data, checked, distributed, callback) as (job, threads):
            bounds = job.problem.bounds
            grid = grid_for(job)
            method, reason = choose_method(job)
            if method == "multifrontal":
                solution, tree = solve_multifrontal(job)
                facts: dict[str, Any] = {"tree": tree}
            else:
                solution, facts = _solve_on_grid(job), {"grid": grid}
            result = assemble(
                job, solution, gather, bounds, method=method, reason=reason, threads=threads, **facts
            )
        book(result, team, ledger)
    return result


def transform(
    result: Result | str | os.PathLike[str] | None,
    data: Any,
    *,
    comm: Any = None,
    distributed: bool = False,
    gather: str = "all",
    **options: Any,
) -> Result:
    """The best W for new rows, with the H and the penalties of `result`, which may be a file.

    The other arguments are those of `factorize`; `result` is rank 0's. The options are `variable`,
    `threads`, and `negatives` and `dtype`, which default to the result's.
    """
    with keep_ledger() as ledger, joined(comm) as team:
        model = team.on_root(lambda: result if isinstance(result, Result) else load(result or ""))
        with team.agreeing():
            if unknown := options.keys() - set(TRANSFORM_OPTIONS):
                raise InputError(f"transform has no option {min(unknown)}.")
        keywords = team.broadcast(team.on_root(lambda: options_of(model))) | options
        checked = _agreed_options(team, keywords, gather, distributed)
        with _started(team, data, checked, distributed, None) as (job, threads):
            bounds = job.problem.bounds
            if checked.loss == "frobenius" and not checked.is_weighted:
                solution = project_rows(job, model)
            else:
                from mpinmf.losses.method import project_with_loss

                solution = project_with_loss(job, model)
            projected = assemble(
                job, solution, gather, bounds, method="transform", reason="", threads=threads
            )
        book(projected, team, ledger)
    return projected


def reorder(data: Any, k: int | None = None, **options: Any) -> Tree:
    """The dissection that a multifrontal `factorize` with these arguments starts from, on this process.

    Without `k`, the tree has as many leaves as `height` allows.
    """
    if k is None and options.get("height") is None:
        raise InputError("give k, a height or both, to say how far to dissect.")
    # Only the pattern matters, so negative entries are as good as any.
    checked = Options.of(**{"k": 2**31 if k is None else k, "negatives": "abs"} | options)
    return dissect_as_asked(load_problem(Team(), data, checked, distributed=False).piece, checked)


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result file."""
    return Result.load(path)


def _solve_on_grid(job: Job) -> Solution:
    if job.options.model != "nmf":
        from mpinmf.models.method import solve_model

        return solve_model(job)
    if job.options.loss != "frobenius" or job.options.is_weighted:
        from mpinmf.losses.method import solve_with_loss

        return solve_with_loss(job)
    return solve_globally(job)


def _agreed_options(team: Team, keywords: dict[str, Any], gather: str, distributed: bool) -> Options:
    """Ranks that differ in their options would part ways and hang. Given factors are the root's alone."""
    with team.agreeing():
        options = Options.of(**keywords)
        if gather not in GATHERS:
            raise InputError(f"gather must be one of {', '.join(GATHERS)}, not {gather!r}.")
    if team.size > 1:
        own = options.recorded() | {"gather": gather, "distributed": distributed, "threads": None}
        root = team.broadcast(own | {"init": options.named_start or "given"})
        with team.agreeing():
            if differing := [name for name in own if own[name] != root[name] and name not in ROOTS_OWN]:
                raise InputError(f"every rank must pass the same options, but {differing[0]} differs.")
        if not team.is_root:
            # Each rank's own rows come with their own weights.
            roots_own = {name: root[name] for name in ROOTS_OWN if not (distributed and name == "weights")}
            options = Options.of(**keywords | roots_own)
    return options


@contextmanager
def _started(
    team: Team, data: Any, options: Options, distributed: bool, callback: Callback | None
) -> Iterator[tuple[Job, int]]:
    node = team.on_this_node()
    with use_threads(choose_threads(node, options.threads)) as threads:
        problem = load_problem(team, data, options, distributed)
        watch = Watch(callback, options.time_limit)
        watch.active = team.any(watch.active)
        yield make_job(team, node, problem, options, watch), threads
