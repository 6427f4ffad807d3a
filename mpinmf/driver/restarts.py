"""The best of several starts, and how well the others agree with it."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from mpinmf.arrays import Array, DenseOrSparse, as_dense, column_squares, scale_columns, transposed
from mpinmf.data.shared_reading import Share, read_rows
from mpinmf.driver.fit import Call, fit_once
from mpinmf.errors import InputError
from mpinmf.options import READING_OPTIONS, Options
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.task_groups import SMALL_BYTES, TaskGroups
from mpinmf.result import Result
from mpinmf.runtime.signals import catching_signals


def fit_best(comm: Communicator, call: Call) -> Result:
    """Communicates. Each start is a whole run, so a time limit or a callback ends only that start."""
    if not comm.broadcast(call.options.checkpoint is not None):
        return _fit_best(comm, call, call.options.restarts)
    # A signal between two starts must stop the next. All ranks save together, so starts run in turn.
    with catching_signals(pass_on=True):
        return _fit_best(comm, call, 1)


def _fit_best(comm: Communicator, call: Call, at_once: int) -> Result:
    if call.gather == "none" and comm.size > 1:
        raise InputError('--restarts compares whole factors, so it cannot go with gather="none".')
    recorded = call.options.recorded()
    if call.options.batch_size:
        # The matrix may be too large to keep between the starts.
        groups = TaskGroups(comm, 1)
    else:
        groups, call = side_by_side(comm, read_once(comm, call, may_stay_spread=True), at_once)
    best: Any = None
    shapes, errors, resumed = {}, {}, 0

    def work(start: int) -> Result:
        return fit_once(
            groups.own, call._replace(options=options_for_start(call.options, start), gather="root")
        )

    for finished in groups.run(range(call.options.restarts), work):
        for start, result in finished:
            shapes[start], errors[start] = components_of(result), result.relative_error
            resumed += result.resumed_from
            # Starts that reach one minimum differ by rounding, which must not decide between them.
            if best is None or objective_of(result) < objective_of(best[1]) - 1e-12:
                best = start, result
    if comm.is_root:
        start, result = best
        agreement = stability(shapes.pop(start), list(shapes.values()))
        best = replace(
            result,
            ranks=comm.size,
            resumed_from=resumed,
            options=recorded | {name: result.options[name] for name in ("dtype", "fixed_components")},
            parts=result.parts | {"stability": agreement, "restart_errors": np.array(list(errors.values()))},
            figures=result.figures | {"mean_stability": agreement.mean(), "least_stability": agreement.min()},
        )
    return shared_out(comm, best, call.gather)


def shared_out(comm: Communicator, result: Any, gather: str) -> Result:
    """The root's result, of which other ranks get the factors only under "all". Communicates."""
    if gather == "all":
        return comm.broadcast(result)
    stub = comm.broadcast(result and _without_factors(result))
    return result or stub


def read_once(comm: Communicator, call: Call, *, may_stay_spread: bool = False) -> Call:
    """The call, with its input read: on the root, unless it is large and may stay spread. Communicates."""
    data = read_rows(comm, call.data, call.options, call.distributed)
    if isinstance(data, Share) and (not may_stay_spread or _is_small(data.stored)):
        data = data.on_root(comm)
    defaults = Options(k=1)
    return call._replace(
        data=data,
        options=replace(call.options, **{name: getattr(defaults, name) for name in READING_OPTIONS}),
    )


def _is_small(entries: int) -> bool:
    return 12 * entries <= SMALL_BYTES


def side_by_side(comm: Communicator, call: Call, tasks: int) -> tuple[TaskGroups, Call]:
    """Groups for that many runs, one only for a large matrix, and this rank's group's call. Communicates."""
    on_root = not (call.distributed or isinstance(call.data, Share))
    small = comm.is_root and on_root and _is_small(np.size(call.data.matrix))
    count = min(tasks, comm.size) if comm.broadcast(small and call.options.grid is None) else 1
    groups = TaskGroups(comm, count)
    data, options = groups.to_leaders((call.data, call.options)) or (None, call.options)
    return groups, call._replace(data=data, options=options)


def options_for_start(options: Options, start: int) -> Options:
    """The first start is the usual one. The others are random, since NNDSVD hardly depends on its seed."""
    if not start:
        return replace(options, restarts=1)
    checkpoint = options.checkpoint and f"{os.fspath(options.checkpoint)}.{start}"
    return replace(options, restarts=1, seed=options.seed + start, init="random", checkpoint=checkpoint)


def objective_of(result: Result) -> float:
    return float(result.history["objective"].min(initial=np.inf))


def components_of(result: Result) -> DenseOrSparse:
    """A unit column for each component: its row of H, or its column of W where H is no feature."""
    W, H = result.factors
    tall = W if result.options["model"] in ("tri", "kernel") else transposed(H)
    tall = tall / (abs(tall).max() or 1)
    norms = np.sqrt(column_squares(tall))
    return scale_columns(tall, 1 / np.where(norms > 0, norms, 1))


def stability(components: DenseOrSparse, others: list[DenseOrSparse]) -> Array:
    """Each component's mean cosine with its partner in the others, paired one to one."""
    total = np.zeros(components.shape[1])
    for other in others:
        cosines = as_dense(components.T @ other)
        total += cosines[linear_sum_assignment(cosines, maximize=True)]
    return total / len(others)


def _without_factors(result: Result) -> Result:
    W, H = result.factors
    return replace(
        result, factors=(W[:0], H[:, :0]), rows=range(0), columns=range(0), row_names=None, column_names=None
    )
