"""NeNMF: Nesterov's optimal gradient method on each subproblem (Guan, Tao, Luo and Yuan, 2012)."""

from mpinmf.arrays import Array
from mpinmf.kernels.nenmf import nesterov_steps
from mpinmf.solvers.rule import Rule


class Nenmf(Rule):
    """Momentum needs a run of steps: ten, or when accelerated as many as the cost of a product repays."""

    extrapolates = True

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        nesterov_steps(factor, gram, cross, self.steps)

    @property
    def steps(self) -> int:
        return min(100, int(3 + 3 * self.product_cost**0.5)) if self.accelerate else 10
