"""The best of several starts, and how well the others agree with it."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from mpinmf.arrays import Array, DenseOrSparse, as_dense, column_squares, scale_columns, transposed
from mpinmf.errors import InputError
from mpinmf.fitting import Call, fit_once
from mpinmf.options import READING_OPTIONS, Options
from mpinmf.parallel.crews import SMALL_BYTES, Crews
from mpinmf.parallel.team import Team
from mpinmf.problem import as_dataset
from mpinmf.result import Result


def fit_best(team: Team, call: Call) -> Result:
    """Communicates. Each start is a whole run, so a time limit or a callback ends only that start."""
    if call.gather == "none" and team.size > 1:
        raise InputError('--restarts compares whole factors, so it cannot go with gather="none".')
    if call.options.checkpoint is not None:
        raise InputError("--checkpoint saves one run, so it cannot go with --restarts.")
    recorded = call.options.recorded()
    call = read_once(team, call)
    crews, call = side_by_side(team, call, call.options.restarts)
    best: Any = None
    shapes, errors = {}, {}

    def work(start: int) -> Result:
        return fit_once(
            crews.own, call._replace(options=options_for_start(call.options, start), gather="root")
        )

    for finished in crews.run(range(call.options.restarts), work):
        for start, result in finished:
            shapes[start], errors[start] = components_of(result), result.relative_error
            # Starts that reach one minimum differ by rounding, which must not decide between them.
            if best is None or objective_of(result) < objective_of(best[1]) - 1e-12:
                best = start, result
    if team.is_root:
        start, result = best
        agreement = stability(shapes.pop(start), list(shapes.values()))
        best = replace(
            result,
            ranks=team.size,
            options=recorded | {name: result.options[name] for name in ("dtype", "fixed_components")},
            parts=result.parts | {"stability": agreement, "restart_errors": np.array(list(errors.values()))},
            figures=result.figures | {"mean_stability": agreement.mean(), "least_stability": agreement.min()},
        )
    if call.gather == "all":
        return team.broadcast(best)
    stub = team.broadcast(best and _without_factors(best))
    return best or stub


def read_once(team: Team, call: Call) -> Call:
    """The same call, with its files read. Communicates."""
    data = call.data
    with team.agreeing():
        if (
            data is not None
            and (team.is_root or call.distributed)
            and getattr(data, "shape", (1,))[:1] != (0,)
        ):
            data = as_dataset(data, **call.options.reading)
        elif not call.distributed:
            data = None
    defaults = Options(k=1)
    return call._replace(
        data=data,
        options=replace(call.options, **{name: getattr(defaults, name) for name in READING_OPTIONS}),
    )


def side_by_side(team: Team, call: Call, tasks: int) -> tuple[Crews, Call]:
    """Crews for that many runs, one only for a large matrix, and this rank's crew's call. Communicates."""
    small = team.is_root and not call.distributed and 12 * np.size(call.data.matrix) <= SMALL_BYTES
    count = min(tasks, team.size) if team.broadcast(small and call.options.grid is None) else 1
    crews = Crews(team, count)
    data, options = crews.to_leaders((call.data, call.options)) or (None, call.options)
    return crews, call._replace(data=data, options=options)


def options_for_start(options: Options, start: int) -> Options:
    """The first start is the usual one. The others are random, since NNDSVD hardly depends on its seed."""
    return replace(options, restarts=1, seed=options.seed + start, init="random" if start else options.init)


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
