"""Everything that a method needs, in the units that it solves in."""

import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from mpinmf.arrays import DenseOrSparse, as_dense, transposed
from mpinmf.errors import InputError
from mpinmf.memory import require_memory
from mpinmf.options import NAMED_STARTS, Options
from mpinmf.parallel.team import Team
from mpinmf.problem import Problem, as_dataset
from mpinmf.result import Result
from mpinmf.solvers.penalties import Penalties, Penalty
from mpinmf.solvers.settings import Settings
from mpinmf.solvers.watch import Watch
from mpinmf.validation import prepare_option

Pair = tuple[DenseOrSparse, DenseOrSparse]


@dataclass
class Job:
    """One factorization. `start` (W and H^T) and `fixed` (columns of H^T) are on the root only."""

    team: Team
    node: Team
    problem: Problem
    options: Options
    settings: Settings
    watch: Watch
    units: tuple[float, float]
    """What W and H are to be multiplied by in the end."""
    start: Pair | None
    fixed: DenseOrSparse | None

    @property
    def has_dense_start(self) -> bool:
        return self.start is not None and not all(map(issparse, self.start))

    def require_memory(self, own_bytes: float, what: str, advice: str) -> None:
        """Refuse, on every rank, unless each node can hold what its ranks ask for. Communicates."""
        on_node = self.node.total(np.array([float(own_bytes)]))[0]
        with self.team.agreeing():
            require_memory(int(on_node), what, advice)


def penalties_of(options: Options, fixed: int) -> Penalties:
    """As W sees them, in the data's units."""
    on_w = Penalty(options.l1_w, options.l2_w, options.squared_l1_w)
    return Penalties(on_w, Penalty(options.l1_h, options.l2_h, options.squared_l1_h), fixed)


def make_job(team: Team, node: Team, problem: Problem, options: Options, watch: Watch) -> Job:
    """Read and check any given factors on the root. Communicates."""
    start, fixed = team.on_root(lambda: _given_factors(problem, options)) or (None, None)
    penalties = penalties_of(options, team.broadcast(0 if fixed is None else fixed.shape[1]))
    on_w, on_h = penalties.own, penalties.other

    # The data's unit goes to the factor that will not have unit norm, or half to each.
    unit_h = 1.0
    if on_h and options.fixed_h is None:
        unit_h = math.sqrt(problem.unit) if on_w else problem.unit
    unit_w = problem.unit / unit_h
    if start is not None:
        W, H_t = start
        if problem.unit != 1 and not (on_w and on_h) and fixed is None and H_t.max() > 0:
            # Nothing then depends on how the start divides the scale, but it must stay in range.
            W, H_t = W * H_t.max() / unit_w / unit_h, H_t / H_t.max()
        else:
            W, H_t = W / unit_w, H_t / unit_h
        start = W.astype(problem.dtype), H_t.astype(problem.dtype)

    penalties = penalties.rescaled(unit_w, unit_h)
    settings = Settings(options.solver, options.accelerate, options.max_iter, options.tol, penalties)
    return Job(team, node, problem, options, settings, watch, (unit_w, unit_h), start, fixed)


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
        known = known.factors[1] if isinstance(known, Result) else as_dataset(known).matrix
        H = prepare_option(
            known if issparse(known) else np.atleast_2d(known), "--fixed-h", problem.dtype.name
        )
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
        init = Result.load(init)
    if isinstance(init, Result):
        return init.factors
    if not isinstance(init, tuple | list) or len(init) != 2:
        raise InputError(f"init must be {', '.join(NAMED_STARTS)}, a result or a pair (W, H).")
    return init[0], init[1]
