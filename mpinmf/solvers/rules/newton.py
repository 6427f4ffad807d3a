"""Projected Newton steps on each row's free variables."""

from mpinmf.arrays import Array
from mpinmf.kernels.newton import newton_steps
from mpinmf.solvers.rule import Rule


class Newton(Rule):
    """Accelerated, it takes several steps where products are dear; a row stops at its minimum."""

    extrapolates = True

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        newton_steps(factor, gram, cross, self.steps)

    @property
    def steps(self) -> int:
        return min(8, int(1 + self.product_cost / 30)) if self.accelerate else 1
