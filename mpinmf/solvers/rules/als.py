"""Alternating least squares (Berry and others, 2007)."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.als import clipped_least_squares
from mpinmf.kernels.hals import hals_sweeps
from mpinmf.runtime.slots import State, slots
from mpinmf.solvers.rule import Rule


class Als(Rule):
    """Solves without the constraint and then clips, so the objective can rise.

    Between nearly parallel components it can settle above that of zero factors. From the first iteration that
    ends there, a row that clipping would make worse takes a coordinate sweep instead.
    """

    _guarded = False

    def state(self, rows: Array) -> State:
        return slots(self, guarded="_guarded")

    def observe(self, objective: float) -> None:
        self._guarded |= objective > 1

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        before = factor.copy() if self._guarded else None
        clipped_least_squares(factor, gram, cross)
        if before is not None:
            worse = np.einsum("ij,ij->i", factor - before, (factor + before) @ gram / 2 - cross) >= 0
            hals_sweeps(before, gram, cross, 1)
            factor[worse] = before[worse]
