"""Projected gradients with an Armijo search (Lin, 2007)."""

from mpinmf.arrays import Array
from mpinmf.kernels.pg import FIRST_TRIALS, projected_gradient_steps
from mpinmf.solvers.rule import Rule


class Pg(Rule):
    """Like Lin's, it takes several steps on each subproblem: one cycle of trial lengths.

    Accelerated, their number follows the cost of a product.
    """

    extrapolates = True

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        projected_gradient_steps(factor, gram, cross, self.steps)

    @property
    def steps(self) -> int:
        return min(64, 4 * int(1 + self.product_cost / 8)) if self.accelerate else len(FIRST_TRIALS)
