"""Multiplicative updates (Lee and Seung, 2001)."""

from mpinmf.arrays import Array
from mpinmf.kernels.mu import multiplicative_steps
from mpinmf.solvers.rule import Rule


class Mu(Rule):
    """Accelerated, it takes several steps per product (Gillis and Glineur, 2012).

    It then also lets every entry that is too small catch up by a gradient step, not only the zeros.
    """

    extrapolates = True

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        multiplicative_steps(factor, gram, cross, self.steps, lift_all=self.accelerate)

    @property
    def steps(self) -> int:
        return min(100, int(4 + self.product_cost)) if self.accelerate else 1
