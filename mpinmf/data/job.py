"""Everything that a method needs, in the units that it solves in."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array, Pair, as_dense, scale_columns
from mpinmf.data.givens import Givens
from mpinmf.data.problem import Problem, unit_for
from mpinmf.errors import InputError
from mpinmf.linalg.ranking import descending
from mpinmf.objectives.penalties import Penalties, Penalty
from mpinmf.options import Options
from mpinmf.parallel.budget import require_on_nodes
from mpinmf.parallel.comm import Communicator
from mpinmf.solvers.monitor import Monitor
from mpinmf.solvers.settings import Moves, Settings

_COMPONENTS_THAT_MAKE_A_MOVE_SLIGHT = 64


class Form(NamedTuple):
    """What a job must know of its model's factors."""

    unit_norm: str | None = "H"
    """The factor that has unit norm when there are no penalties; None where the two are one."""
    signed_h: bool = False
    h_rows: int | None = None
    """Where S lies between the factors, the rows of H, which are then no components and have no units."""


@dataclass(frozen=True)
class Job:
    """One factorization. `new_job` makes it, and `with_givens` completes it for its model."""

    comm: Communicator
    node: Communicator
    problem: Problem
    options: Options
    monitor: Monitor
    settings: Settings
    given_bounds: Array
    """Those of the rows as the ranks brought or read them."""
    units: tuple[Any, Any] = (1.0, 1.0)
    """What W and H are to be multiplied by in the end: a number, or one for each component."""
    givens: Givens = field(default_factory=Givens)
    """The caller's factors, on the root only."""

    def require_memory(self, own_bytes: float, what: str, advice: str) -> None:
        """Refuse, on every rank, unless each node can hold what its ranks ask for. Communicates."""
        require_on_nodes(self.comm, self.node, own_bytes, what, advice)

    def order_of(self, weights: Array) -> Array:
        """The result's order of components: the fixed ones, and then by weight."""
        fixed = self.settings.penalties.fixed if self.options.sort else len(weights)
        return np.append(np.arange(fixed), fixed + descending(weights[fixed:], dtype=self.problem.dtype))


def new_job(comm: Communicator, problem: Problem, options: Options, monitor: Monitor) -> Job:
    """Communicates."""
    settings = Settings(options.solver, options.accelerate, options.max_iter, options.tol)
    return Job(comm, comm.on_this_node(), problem, options, monitor, settings, problem.bounds)


def penalties_of(options: Options, fixed: int) -> Penalties:
    """As W sees them, in the data's units."""
    on_w = Penalty(options.l1_w, options.l2_w, options.squared_l1_w)
    on_h = Penalty(options.l1_h, options.l2_h, options.squared_l1_h)
    if (on_w or on_h) and (options.sum_to_one or not options.unit_norm):
        on_w, on_h = replace(on_w, counts=True), replace(on_h, counts=True)
    return Penalties(on_w, on_h, fixed)


def with_givens(job: Job, form: Form, givens: Givens) -> Job:
    """The job with its penalties, and the root's factors, in the solver's units. Communicates."""
    comm, problem, options, (start, fixed) = job.comm, job.problem, job.options, givens[:2]
    count = comm.broadcast(0 if fixed is None or form.h_rows else fixed.shape[1])
    penalties = penalties_of(options, count) if form.unit_norm else penalties_of(options, count).shared()
    on_w, on_h = penalties.own, penalties.other

    # The data's unit goes to the factor that will not have unit norm, or half to each.
    unit_h = 1.0
    if options.sum_to_one:
        unit_h = problem.unit
    elif not form.unit_norm or (on_w and on_h and not count):
        unit_h = math.sqrt(problem.unit)
    elif not count and (on_h or (form.unit_norm == "W" and not on_w)):
        unit_h = problem.unit
    unit_w = problem.unit / unit_h
    penalties = penalties.rescaled(unit_w, unit_h)
    units: tuple[Any, Any] = (unit_w, unit_h)
    if count and form.unit_norm and not options.sum_to_one:
        scales = np.ones(options.k)
        scales[:count] = comm.broadcast(comm.on_root(lambda: _units_of(fixed, problem, bool(on_w))))
        units = (unit_w / scales, unit_h * scales)
    if fixed is not None:
        fixed = (fixed / (np.resize(units[1], count) if count else 1)).astype(problem.dtype)
    if start is not None and not form.h_rows:
        start = _in_range(
            start, units, problem.dtype, 0 if (on_w and on_h) or options.sum_to_one else options.k - count
        )

    warm_up = options.accelerate and options.named_start is not None and bool(on_w.l1 or on_h.l1)
    settings = job.settings._replace(penalties=penalties, moves=_moves(problem, options), warm_up=warm_up)
    settings = settings._replace(sparseness=(options.sparseness_w, options.sparseness_h))
    return replace(job, settings=settings, units=units, givens=givens._replace(start=start, fixed=fixed))


def _moves(problem: Problem, options: Options) -> Moves:
    """Sparse data has many minima, which differ in the parts of it that got a component."""
    is_plain = options.model == "nmf" and not options.has_own_loss
    is_plain &= not options.given("graph_penalty", "sparseness_w", "sparseness_h")
    is_left_to_us = options.named_start == "auto" and options.solver == "hals" and options.accelerate
    pays = problem.is_sparse and options.k < _COMPONENTS_THAT_MAKE_A_MOVE_SLIGHT
    return Moves.ONCE_SETTLED if is_plain and is_left_to_us and pays else Moves.NEVER


def _units_of(fixed: Any, problem: Problem, w_is_penalised: bool) -> list[float]:
    """What to divide each fixed component by, so that its squares stay in range."""
    units = [unit_for(largest, problem.dtype) for largest in abs(fixed).max(axis=0)]
    if w_is_penalised and set(units) != {1}:
        raise InputError("--fixed-h is too large or too small to go with a penalty on W. Rescale it.")
    return units


def _in_range(start: Pair, units: tuple[Any, Any], dtype: np.dtype, free: int) -> Pair:
    """A start in the solver's units. The last `free` components may divide their scale in any way."""
    k = start[0].shape[1]
    W, H_t = (
        scale_columns(X, np.ones(k) / unit) if np.any(unit != 1) else X
        for X, unit in zip(start, units, strict=True)
    )
    if any(unit_for(abs(X).max(), dtype) != 1 for X in (W, H_t)):
        exponents = [np.frexp(as_dense(abs(X).max(axis=0)).ravel())[1] for X in (W, H_t)]
        shift = np.ldexp(1.0, (exponents[1] - exponents[0]) // 2 * (np.arange(k) >= k - free))
        W, H_t = scale_columns(W, shift), scale_columns(H_t, 1 / shift)
    return W.astype(dtype, copy=False), H_t.astype(dtype, copy=False)
