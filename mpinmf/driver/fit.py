"""One factorization or transform, from the caller's data to a `Result`."""

from dataclasses import replace
from typing import Any, NamedTuple

from mpinmf.data.job import Job, make_job
from mpinmf.data.problem import load_problem
from mpinmf.driver.assembly import assemble
from mpinmf.errors import InputError
from mpinmf.methods.global_method import grid_for, solve_globally
from mpinmf.methods.multifrontal.choice import choose_method
from mpinmf.methods.multifrontal.method import solve_multifrontal
from mpinmf.methods.transform import project_rows
from mpinmf.options import Options
from mpinmf.parallel.comm import Communicator
from mpinmf.result import Result
from mpinmf.runtime.signals import catching_signals
from mpinmf.runtime.timing import phase
from mpinmf.solvers.monitor import Callback, Monitor
from mpinmf.solvers.solve import Solution


class Call(NamedTuple):
    """The arguments of `factorize`, checked, and the threads that this rank has."""

    data: Any
    options: Options
    threads: int
    distributed: bool = False
    gather: str = "root"
    callback: Callback | None = None


def fit_once(comm: Communicator, call: Call) -> Result:
    """Communicates."""
    if not comm.broadcast(call.options.checkpoint is not None):
        return _fit(_job(comm, call), call)
    with catching_signals(pass_on=True) as signals:
        from mpinmf.checkpoint.checkpointer import FileCheckpointer, checked_place

        path = comm.broadcast(comm.on_root(lambda: checked_place(call.options.checkpoint)))
        job = _job(comm, call)
        checkpoint = FileCheckpointer(job, path, signals)
        job.monitor.checkpointer, job.monitor.active = checkpoint, True
        return replace(_fit(job, call), resumed_from=checkpoint.resumed_from)


def _fit(job: Job, call: Call) -> Result:
    comm = job.comm
    bounds, labels, grid = job.problem.bounds, job.problem.about.labels, grid_for(job)
    # A resumed run keeps its method, even if --grid would now sway the choice.
    choice = job.monitor.checkpointer.settled(
        "choice", lambda: dict(zip(("method", "reason"), choose_method(job), strict=True))
    )
    facts: dict[str, Any] = choice | {"threads": call.threads}
    if facts["method"] == "multifrontal":
        solution, facts["tree"] = solve_multifrontal(job)
    else:
        # A loss of its own needs whole rows, whatever the grid.
        solution, facts["grid"] = _solve_on_grid(job), (comm.size, 1) if job.options.has_own_loss else grid
    return _scored(job, assemble(job, solution, call.gather, bounds, **facts), labels)


def transform_once(comm: Communicator, call: Call, model: Result | None) -> Result:
    """`model` is the root's. Communicates."""
    job = _job(comm, call, model)
    bounds, labels = job.problem.bounds, job.problem.about.labels
    if job.options.has_own_loss:
        from mpinmf.losses.method import project_with_loss

        solution = project_with_loss(job, model)
    else:
        solution = project_rows(job, model)
    result = assemble(job, solution, call.gather, bounds, method="transform", reason="", threads=call.threads)
    return _scored(job, result, labels)


def _job(comm: Communicator, call: Call, model: Result | None = None) -> Job:
    problem = load_problem(comm, call.data, call.options, call.distributed, model)
    if call.gather == "none" and comm.size > 1 and comm.broadcast(problem.about.labels is not None):
        raise InputError('scoring labels needs all of W, so it cannot go with gather="none".')
    monitor = Monitor(call.callback, call.options.time_limit)
    monitor.active = comm.any(monitor.active)
    return make_job(comm, comm.on_this_node(), problem, call.options, monitor)


def _solve_on_grid(job: Job) -> Solution:
    if job.options.model != "nmf":
        from mpinmf.models.method import solve_model

        return solve_model(job)
    if job.options.has_own_loss:
        from mpinmf.losses.method import solve_with_loss

        return solve_with_loss(job)
    return solve_globally(job)


def _scored(job: Job, result: Result, labels: Any) -> Result:
    """With how well its clusters agree with the root's `labels`, if there are any."""
    if not job.comm.broadcast(labels is not None):
        return result
    from mpinmf.analysis.scores import score_labels

    how: dict[str, Any] = {"clustering": job.options.clustering, "seed": job.options.seed}
    with phase("score"):
        scores = job.comm.broadcast(job.comm.on_root(lambda: score_labels(result, labels, **how)))
    return replace(result, figures=result.figures | scores)
