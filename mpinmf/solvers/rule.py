"""The seam between the alternating loop and a solver."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import ClassVar

from mpinmf.arrays import Array
from mpinmf.kernels.row_tile import Steps
from mpinmf.runtime.slots import State

# What one entry of A costs in a product, in multiply-adds of a dense kernel.
_SPARSE_ENTRY_COST = 4


def product_cost(shape: tuple[int, int], stored: int, is_sparse: bool, k: int) -> float:
    """See `Rule`."""
    entries = stored * (_SPARSE_ENTRY_COST if is_sparse else 1)
    return (entries + shape[1] * k / 2) / max(1, shape[0] * k)


class Rule(ABC):
    """Updates one factor while the other stands still. Each factor has its own instance.

    `accelerate` is False for the textbook method. `product_cost` is what forming `cross` and `gram`
    costs, in multiples of one product of the factor with `gram`. It follows from the sizes of the
    whole problem, so a rule that spends effort by it does the same at any rank count.
    """

    extrapolates: ClassVar[bool] = False
    """Whether the loop extrapolates between this rule's updates, when accelerating."""
    tol = 0.0
    """The loop's tolerance."""

    def __init__(self, accelerate: bool, product_cost: float) -> None:
        self.accelerate = accelerate
        self.product_cost = product_cost

    def state(self, rows: Array) -> State:
        """What one update leaves for the next, in a factor of which this rank has `rows`."""
        return {}

    @abstractmethod
    def update(self, factor: Array, gram: Array, cross: Array) -> None:
        """Move each row x >= 0 of `factor`, in place, towards the minimum of x @ gram @ x / 2 - c @ x.

        `factor` and `cross`, whose rows are the c, are C-contiguous m x k arrays of one precision,
        and m may be 0. `gram` is k x k in float64: semidefinite to rounding, with
        a positive diagonal. Neither `gram` nor `cross` is changed, and nothing is communicated.
        A row's result does not depend on which other rows are in `factor`.
        """

    def row_steps(self, is_quadratic: bool, signed: bool) -> Steps | None:
        """This rule's form for a `RowWiseLoss`'s kernel and a partner that may be `signed`, if it has one."""
        return None

    def observe(self, objective: float) -> None:  # noqa: B027
        """Told after each iteration under a `RowWiseLoss`, and after any above a trivial model's."""


def rule_named(solver: str) -> type[Rule]:
    """The rule of a `--solver` name: class ActiveSet of the module active_set for "active-set"."""
    module = import_module(f"{__package__}.rules.{solver.replace('-', '_')}")
    rule: type[Rule] = getattr(module, solver.title().replace("-", ""))
    return rule
