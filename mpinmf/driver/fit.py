"""One factorization or transform, from the caller's data to a `Result`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from mpinmf.data.diagnostics import input_notes
from mpinmf.data.distribution import grid_for
from mpinmf.data.givens import Givens, read_givens
from mpinmf.data.job import Job, new_job, with_givens
from mpinmf.data.problem import load_problem
from mpinmf.data.streamed import load_batches
from mpinmf.driver.assembly import assemble
from mpinmf.driver.idle_options import idle_notes
from mpinmf.errors import InputError, flag
from mpinmf.methods.global_method import solve_globally
from mpinmf.methods.multifrontal.choice import choose_method
from mpinmf.models.combinations import takes_signed_data
from mpinmf.models.graph import laplacian_of
from mpinmf.models.model import Model, model_for
from mpinmf.options import Options
from mpinmf.parallel.comm import Communicator
from mpinmf.result import Result
from mpinmf.runtime.signals import catching_signals
from mpinmf.runtime.timing import phase
from mpinmf.solvers.monitor import Callback, Monitor
from mpinmf.solvers.solve import Solution

# What HDF5 spends on a string beside its characters.
_BYTES_PER_NAME = 32


class Call(NamedTuple):
    """The arguments of `factorize`, checked, and the threads that this rank has."""

    data: Any
    options: Options
    threads: int
    distributed: bool = False
    gather: str = "root"
    callback: Callback | None = None
    on_size: Callable[[int], None] | None = None
    """Told on the root, before any iteration, the least bytes that the factors and their names will take."""
    stream: Any = None
    """The mini-batch method's `Stream`, if `data` is only the next of the rows."""


def fit_once(comm: Communicator, call: Call) -> Result:
    """Communicates."""
    model = model_for(call.options)
    if not comm.broadcast(call.options.checkpoint is not None):
        return _fit(_completed(_job(comm, call), model), model, call)
    with catching_signals(pass_on=True) as signals:
        from mpinmf.checkpoint.checkpointer import FileCheckpointer, checked_place
        from mpinmf.checkpoint.identity import identity_of

        path = comm.broadcast(comm.on_root(lambda: checked_place(call.options.checkpoint)))
        job = _job(comm, call)
        with phase("checkpoint", whole=True):
            identity = identity_of(comm, job.problem, job.options)
        job = _completed(job, model)
        checkpointer = FileCheckpointer(job, path, signals, identity)
        job.monitor.checkpointer, job.monitor.active = checkpointer, True
        return replace(_fit(job, model, call), resumed_from=checkpointer.resumed_from)


def transform_once(comm: Communicator, call: Call, fitted: Result | None) -> Result:
    """`fitted` is the root's. Communicates."""
    from mpinmf.methods.transform import transform_in_blocks, transform_rows

    job = _job(comm, call, fitted)
    labels = job.problem.about.labels
    _announce_size(job, call, 1 if job.problem.is_sparse else job.options.k)
    job.problem.notes += comm.broadcast(idle_notes(job, "transform"))
    solve = transform_in_blocks if job.problem.is_streamed else transform_rows
    job, solution = solve(job, model_for(job.options), fitted)
    result = assemble(job, solution, call.gather, method="transform", reason="", threads=call.threads)
    result.fixed_names = comm.broadcast(fitted and fitted.fixed_names)
    return _scored(job, result, labels)


def _job(comm: Communicator, call: Call, fitted: Result | None = None) -> Job:
    options = call.options
    load = load_batches if options.batch_size else load_problem
    problem = load(comm, call.data, options, call.distributed, fitted, takes_signed_data(options))
    if call.stream:
        call.stream.adopt(problem)
    if comm.broadcast((labels := problem.about.labels) is not None):
        from mpinmf.analysis.scores import check_scoring

        if call.gather == "none" and comm.size > 1:
            raise InputError('scoring labels needs all of W, so it cannot go with gather="none".')
        comm.on_root(lambda: None if labels is None else check_scoring(labels, options.k, options.clustering))
    monitor = Monitor(call.callback, options.time_limit)
    monitor.active = comm.any(monitor.active)
    return new_job(comm, problem, options, monitor)


def _completed(job: Job, model: Model) -> Job:
    """With the matrix that the model factorizes, and the caller's factors."""
    problem, options = job.problem, job.options
    if not (model.is_symmetric or problem.is_streamed):
        k, names = options.k if options.fixed_h is None else None, problem.about.column_names
        problem.notes += input_notes(job.comm, problem.local, problem.shape, k, names)
    laplacian = laplacian_of(job) if options.graph_penalty else None
    job = replace(job, problem=model.prepare(job))
    givens, form = None, model.form
    if options.named_start is None or options.fixed_h is not None:
        givens = job.comm.on_root(
            lambda: read_givens(job.problem, options, form.signed_h, form.h_rows or options.k)
        )
    return with_givens(job, form, (givens or Givens())._replace(laplacian=laplacian))


def _fit(job: Job, model: Model, call: Call) -> Result:
    labels = job.problem.about.labels
    grid_for(job)
    # A resumed run keeps its method, even if --grid would now sway the choice.
    choice = job.monitor.checkpointer.settled(
        "choice", lambda: dict(zip(("method", "reason"), _method(job, call), strict=True))
    )
    facts: dict[str, Any] = choice | {"threads": call.threads}
    job.problem.notes += job.comm.broadcast(idle_notes(job, facts["method"]))
    _announce_size(job, call, 1 if facts["method"] == "multifrontal" else job.options.k)
    if facts["method"] == "global":
        stage = "global" if job.options.model == "nmf" else job.options.model
        solution, facts["grid"] = solve_globally(job, model, job.givens.start, stage)
    elif facts["method"] == "mini-batch":
        from mpinmf.methods.mini_batch import solve_in_batches

        solution = solve_in_batches(job, model, call.stream)
    else:
        solution, facts["tree"] = _solve_multifrontal(job, model)
    result = assemble(job, solution, call.gather, **facts)
    if job.options.fixed_h is not None and model.ties_scale and result.relative_error > 1:
        result.notes.append(
            f"the fit is worse than none: under {flag('model', job.options.model)} nothing makes up for the "
            f"scale of {flag('fixed_h')}, so make its rows smaller"
        )
    return _scored(job, result, labels)


def _method(job: Job, call: Call) -> tuple[str, str]:
    """The method, and why."""
    if not (size := job.options.batch_size):
        return choose_method(job)
    if size < job.problem.shape[0] or call.stream:
        return "mini-batch", ""
    return "global", "one batch holds all the rows"


def _solve_multifrontal(job: Job, model: Any) -> tuple[Solution, Any]:
    from mpinmf.methods.multifrontal.method import solve_multifrontal

    if not model.is_symmetric:
        return solve_multifrontal(job)
    from mpinmf.methods.symmetric_multifrontal import solve_symmetric

    return solve_symmetric(job, model)


def _announce_size(job: Job, call: Call, per_row: int) -> None:
    if not job.comm.broadcast(call.on_size is not None):
        return
    problem = job.problem
    names = (*(problem.about.row_names or ()), *(problem.about.column_names or ()))
    size = (
        sum(problem.shape) * per_row * problem.dtype.itemsize
        + len(names) * _BYTES_PER_NAME
        + sum(map(len, names))
    )
    job.comm.on_root(lambda: call.on_size and call.on_size(size))


def _scored(job: Job, result: Result, labels: Any) -> Result:
    """With how well its clusters agree with the root's `labels`, if there are any."""
    if not job.comm.broadcast(labels is not None):
        return result
    from mpinmf.analysis.scores import score_labels

    def score() -> tuple[dict[str, float], list[str]]:
        try:
            return score_labels(result, labels, clustering=job.options.clustering, seed=job.options.seed), []
        except Exception as error:
            return {}, [f"the labels could not be scored: {error!r}"]

    with phase("score"):
        scores, notes = job.comm.broadcast(job.comm.on_root(score))
    return replace(result, figures=result.figures | scores, notes=result.notes + notes)
