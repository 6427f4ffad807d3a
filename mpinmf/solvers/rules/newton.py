"""Projected Newton steps on each row's free variables."""

from mpinmf.arrays import Array
from mpinmf.kernels.newton import newton_steps
from mpinmf.kernels.row_tile import Steps
from mpinmf.solvers.rule import Rule


class Newton(Rule):
    """Accelerated, it takes several steps where products are dear; a row stops at its minimum."""

    extrapolates = True

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        newton_steps(factor, gram, cross, self.steps)

    @property
    def steps(self) -> int:
        return min(8, int(1 + self.product_cost / 30)) if self.accelerate else 1

    def row_steps(self, is_quadratic: bool, signed: bool) -> Steps | None:
        """Under a divergence, a scalar Newton step for each component.

        A multiplicative step sets the row's scale and moves all its components at once; on text, sweeps that
        follow one end at a lower divergence than sweeps alone.
        """
        return None if is_quadratic else Steps(multiplicative=int(self.accelerate), sweeps=1)
