"""The factors that a caller gives: a start, and known rows of H."""

import os
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from mpinmf.arrays import Array, Pair, as_dense, transposed
from mpinmf.data.preparation import match_columns
from mpinmf.data.problem import Problem, as_dataset
from mpinmf.data.validation import prepare_option
from mpinmf.errors import InputError
from mpinmf.io.dataset import Dataset
from mpinmf.options import NAMED_STARTS, Options
from mpinmf.result import Result
from mpinmf.runtime.timing import phase


class Givens(NamedTuple):
    start: Pair | None = None
    fixed: Array | None = None
    """The known columns of H^T."""
    coefficients: Array | None = None
    """Those of the start, if it is a result of the convex model: m x k, with H^T = A^T times them."""


def read_givens(problem: Problem, options: Options, signed_h: bool, h_rows: int) -> Givens:
    """Checked, in float64 and in the data's units, on the rank that has the problem's names."""
    (m, n), k = problem.shape, options.k
    start = fixed = coefficients = None
    if options.named_start is None:
        W, H, coefficients = _start_of(options.init)
        W, H = prepare_option(W, "--init", "float64"), prepare_option(H, "--init", "float64", signed=signed_h)
        if (W.shape, H.shape) != ((m, k), (h_rows, n)):
            raise InputError(
                "--init has W of {} x {} and H of {} x {}, ".format(*W.shape, *H.shape)
                + f"but this problem needs {m} x {k} and {h_rows} x {n}."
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
        known = known if issparse(known) else np.atleast_2d(known)
        H = prepare_option(known, "--fixed-h", "float64", signed=signed_h)
        if H.shape[1] != n or H.shape[0] > h_rows:
            raise InputError(
                "--fixed-h is {} x {}, ".format(*H.shape)
                + f"but it needs one row for each of at most k = {h_rows} components, and {n} columns."
            )
        fixed = as_dense(H).T
    return Givens(start, fixed, coefficients)


def _start_of(init: Any) -> tuple[Any, Any, Array | None]:
    if isinstance(init, str | os.PathLike):
        if not os.path.exists(init):  # noqa: PTH110
            raise InputError(f"--init must be {', '.join(NAMED_STARTS)} or a result file, but {init} is not.")
        with phase("read"):
            init = Result.load(init)
    if isinstance(init, Result):
        return *init.factors, None if init.coefficients is None else init.coefficients.T
    if not isinstance(init, tuple | list) or len(init) != 2:
        raise InputError(f"init must be {', '.join(NAMED_STARTS)}, a result or a pair (W, H).")
    return init[0], init[1], None
