"""Each row's exact minimiser, by the active-set method of Lawson and Hanson."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.hals import hals_sweeps
from mpinmf.kernels.lawson_hanson import solve_by_active_set
from mpinmf.solvers.rule import Rule

_GUESSING_SWEEPS = 3
"""Coordinate sweeps that correct the first passive set; each variable put right saves a solve."""


class ActiveSet(Rule):
    """Rows are grouped by passive set and share its factorization (Van Benthem and Keenan, 2004)."""

    extrapolates = True

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        hals_sweeps(factor, gram, cross, _GUESSING_SWEEPS)
        # In lexical order, neighbouring groups share the start of a factorization as well.
        order = np.lexsort(np.packbits(factor > 0, axis=1).T[::-1])
        solve_by_active_set(factor, gram, cross, order=order)
