"""Alternating least squares (Berry and others, 2007)."""

from mpinmf.arrays import Array
from mpinmf.kernels.als import clipped_least_squares
from mpinmf.solvers.rule import Rule


class Als(Rule):
    """Solves without the constraint and then clips, so the objective can rise."""

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        clipped_least_squares(factor, gram, cross)
