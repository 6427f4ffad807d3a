"""The alternating direction method of multipliers (Xu, Yin, Wen and Zhang, 2012)."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.admm import admm_steps
from mpinmf.runtime.slots import State, slots
from mpinmf.solvers.rule import Rule


class Admm(Rule):
    """`factor` is the feasible variable, and the objective at it can rise.

    Accelerated, it takes several steps per product (Huang, Sidiropoulos and Liavas, 2016).
    """

    extrapolates = True
    _multiplier: Array | None = None

    def state(self, rows: Array) -> State:
        return slots(self, rows, multiplier="_multiplier")

    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        if self._multiplier is None or self._multiplier.shape != factor.shape:
            self._multiplier = np.zeros_like(factor)
        admm_steps(factor, self._multiplier, gram, cross, self.steps)

    @property
    def steps(self) -> int:
        return min(30, int(3 + self.product_cost / 2)) if self.accelerate else 1
