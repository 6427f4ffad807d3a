"""Everything that a method needs, in the units that it solves in."""

import math
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from mpinmf.arrays import DenseOrSparse, Pair, as_dense, scale_columns, transposed
from mpinmf.data.preparation import match_columns
from mpinmf.data.problem import Problem, as_dataset, unit_for
from mpinmf.data.validation import prepare_option
from mpinmf.errors import InputError
from mpinmf.io.dataset import Dataset
from mpinmf.options import NAMED_STARTS, Options
from mpinmf.parallel.budget import require_on_nodes
from mpinmf.parallel.comm import Communicator
from mpinmf.result import Result
from mpinmf.runtime.timing import phase
from mpinmf.solvers.monitor import Monitor
from mpinmf.solvers.penalties import Penalties, Penalty
from mpinmf.solvers.settings import Moves, Settings

_COMPONENTS_THAT_MAKE_A_MOVE_SLIGHT = 64


@dataclass
class Job:
    """One factorization. `start` (W and H^T) and `fixed` (columns of H^T) are on the root only."""

    comm: Communicator
    node: Communicator
    problem: Problem
    options: Options
    settings: Settings
    monitor: Monitor
    units: tuple[Any, Any]
    """What W and H are to be multiplied by in the end: a number, or one for each component."""
    start: Pair | None
    fixed: DenseOrSparse | None

    @property
    def has_dense_start(self) -> bool:
        return self.start is not None and not all(map(issparse, self.start))

    def require_memory(self, own_bytes: float, what: str, advice: str) -> None:
        """Refuse, on every rank, unless each node can hold what its ranks ask for. Communicates."""
        require_on_nodes(self.comm, self.node, own_bytes, what, advice)


def penalties_of(options: Options, fixed: int) -> Penalties:
    """As W sees them, in the data's units."""
    on_w = Penalty(options.l1_w, options.l2_w, options.squared_l1_w)
    on_h = Penalty(options.l1_h, options.l2_h, options.squared_l1_h)
    if (on_w or on_h) and not options.unit_norm:
        on_w, on_h = replace(on_w, counts=True), replace(on_h, counts=True)
    return Penalties(on_w, on_h, fixed)


def make_job(
    comm: Communicator, node: Communicator, problem: Problem, options: Options, monitor: Monitor
) -> Job:
    """Read and check any given factors on the root. Communicates."""
    start, fixed = comm.on_root(lambda: _given_factors(problem, options)) or (None, None)
    penalties = penalties_of(options, comm.broadcast(0 if fixed is None else fixed.shape[1]))
    on_w, on_h = penalties.own, penalties.other

    # The data's unit goes to the factor that will not have unit norm, or half to each.
    unit_h = 1.0
    if on_h and options.fixed_h is None:
        unit_h = math.sqrt(problem.unit) if on_w else problem.unit
    unit_w = problem.unit / unit_h
    penalties = penalties.rescaled(unit_w, unit_h)
    units: tuple[Any, Any] = (unit_w, unit_h)
    if penalties.fixed:
        scales = np.ones(options.k)
        scales[: penalties.fixed] = comm.broadcast(
            comm.on_root(lambda: _units_of(fixed, problem, bool(on_w)))
        )
        units = (unit_w / scales, unit_h * scales)
        if fixed is not None:
            fixed = (fixed / scales[: penalties.fixed]).astype(problem.dtype)
    if start is not None:
        start = _in_range(start, units, problem.dtype, 0 if on_w and on_h else options.k - penalties.fixed)

    warm_up = options.accelerate and options.named_start is not None and bool(on_w.l1 or on_h.l1)
    settings = Settings(
        options.solver,
        options.accelerate,
        options.max_iter,
        options.tol,
        penalties,
        _moves(problem, options),
        warm_up,
    )
    return Job(comm, node, problem, options, settings, monitor, units, start, fixed)


def _moves(problem: Problem, options: Options) -> Moves:
    """Sparse data has many minima, which differ in the parts of it that got a component."""
    is_plain = options.model == "nmf" and not options.has_own_loss
    is_left_to_us = options.named_start == "auto" and options.solver == "hals" and options.accelerate
    pays = problem.is_sparse and options.k < _COMPONENTS_THAT_MAKE_A_MOVE_SLIGHT
    return Moves.ONCE_SETTLED if is_plain and is_left_to_us and pays else Moves.NEVER


def _units_of(fixed: Any, problem: Problem, w_is_penalised: bool) -> list[float]:
    """What to divide each fixed component by, so that its squares stay in range."""
    units = [unit_for(largest, problem.dtype) for largest in fixed.max(axis=0)]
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
    if any(unit_for(X.max(), dtype) != 1 for X in (W, H_t)):
        exponents = [np.frexp(as_dense(X.max(axis=0)).ravel())[1] for X in (W, H_t)]
        shift = np.ldexp(1.0, (exponents[1] - exponents[0]) // 2 * (np.arange(k) >= k - free))
        W, H_t = scale_columns(W, shift), scale_columns(H_t, 1 / shift)
    return W.astype(dtype, copy=False), H_t.astype(dtype, copy=False)


def _given_factors(problem: Problem, options: Options) -> tuple[Pair | None, DenseOrSparse | None]:
    (m, n), k = problem.shape, options.k
    start = fixed = None
    if options.named_start is None:
        W, H = (prepare_option(factor, "--init", "float64") for factor in _pair(options.init))
        if (W.shape, H.shape) != ((m, k), (k, n)):
            raise InputError(
                "--init has W of {} x {} and H of {} x {}, ".format(*W.shape, *H.shape)
                + f"but this problem needs {m} x {k} and {k} x {n}."
            )
        start = W, transposed(H)
    if options.fixed_h is not None:
        known = options.fixed_h
        if isinstance(known, str | os.PathLike) and os.fspath(known).lower().endswith((".h5", ".hdf5")):
            known = Result.load(known)
        if isinstance(known, Result):
            known = Dataset(known.factors[1], column_names=known.column_names)
        names = problem.about.column_names
        known = match_columns(as_dataset(known, _kept=names or ()), names)[0].matrix
        H = prepare_option(known if issparse(known) else np.atleast_2d(known), "--fixed-h", "float64")
        if H.shape[1] != n or H.shape[0] > k:
            raise InputError(
                "--fixed-h is {} x {}, ".format(*H.shape)
                + f"but it needs one row for each of at most k = {k} components, and {n} columns."
            )
        fixed = as_dense(H).T
    return start, fixed


def _pair(init: Any) -> tuple[Any, Any]:
    if isinstance(init, str | os.PathLike):
        if not os.path.exists(init):  # noqa: PTH110
            raise InputError(f"--init must be {', '.join(NAMED_STARTS)} or a result file, but {init} is not.")
        with phase("read"):
            init = Result.load(init)
    if isinstance(init, Result):
        return init.factors
    if not isinstance(init, tuple | list) or len(init) != 2:
        raise InputError(f"init must be {', '.join(NAMED_STARTS)}, a result or a pair (W, H).")
    return init[0], init[1]
