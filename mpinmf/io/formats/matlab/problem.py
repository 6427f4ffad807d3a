"""Which variables of a MATLAB file can be the matrix, in any version."""

import dataclasses
from collections.abc import Collection

from mpinmf.io.dataset import Request

_SUITESPARSE = "Problem.A"
NUMERIC_CLASSES = {"double", "single", "logical", "sparse"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def with_default(request: Request, names: Collection[str]) -> Request:
    """A SuiteSparse problem may hold right-hand sides and coordinates too, but its matrix is A."""
    is_problem = request.variable is None and _SUITESPARSE in names
    return dataclasses.replace(request, variable=_SUITESPARSE) if is_problem else request
