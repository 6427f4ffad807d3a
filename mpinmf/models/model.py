"""What a recipe says, and plain NMF, which every other recipe changes only where it differs."""

from enum import Enum
from importlib import import_module
from typing import ClassVar, NamedTuple

from mpinmf.arrays import Array, over
from mpinmf.data.distribution import Distributed
from mpinmf.data.job import Form, Job
from mpinmf.data.problem import Problem
from mpinmf.objectives.constraints import NonNegative
from mpinmf.objectives.loss import Loss, Partner
from mpinmf.objectives.sum_to_one import SumToOne
from mpinmf.options import Options
from mpinmf.result import Result
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.loop import Run
from mpinmf.solvers.pruning import prune
from mpinmf.solvers.side import dense_side
from mpinmf.solvers.solve import Solution, amended, finish, plain_iterate


class Need(Enum):
    """What one part of a fit may need, and another may lack. Each completes "... needs"."""

    POSITIVE_FIT = "fitted values that cannot be negative"
    ENTRIES = "an approximation of the input's own entries"
    GAPS = "a model that can do without some of the entries"
    FREE_ROWS = "components that may be any vectors"
    PLAIN_W = "columns of W that may be any non-negative vectors"
    PLAIN_H = "rows of H that may be any non-negative vectors"
    ENTRIES_OF_H = "components that have entries"
    SUBPROBLEMS = "a subproblem that takes iterations to solve"
    SHARED_GRAM = "one sparse Gram matrix for all rows"
    LOCAL_COMPONENTS = "components that each keep to a part of the matrix"
    FREE_W = "a W that may be any non-negative matrix"
    LIKELIHOOD = "a Gaussian or Poisson likelihood"
    SEPARATE_ROWS = "rows of W that are separate problems once H is known"
    CLOSED_FORM = "a loss under which each row's best single component has a closed form"
    UNBOUNDED_LOSS = "a loss that grows without bound, or its penalty would cost more than giving rows up"
    SYMMETRIC_LOSS = "a loss that treats rows and columns alike"
    NEW_ROWS = "components that do not depend on the new rows"


class Start(NamedTuple):
    """This rank's rows of what a fit begins with, in the solver's units."""

    factors: tuple[Array, Array] | None
    """W and H^T, with any known components in place; None where the model is to draw its own."""
    known: Array | None
    """The fixed columns of H^T."""


class NewRows(NamedTuple):
    """What a transform solves: the loss of W, and the components in the solver's units."""

    job: Job
    loss: Loss
    partner: Partner


class Model:
    """Non-negative W and H. The methods that take a job communicate."""

    signed_data: ClassVar[bool] = False
    """Whether the input may have negative entries, if the loss allows."""
    is_symmetric: ClassVar[bool] = False
    """Whether `prepare` gives a symmetric matrix, whose two factors are to be spread alike."""
    needs: ClassVar[tuple[Need, ...]] = ()
    """What it must have of the other parts."""
    ties_scale: ClassVar[bool] = False
    """Whether W follows from H, so that a larger H is not made up for by a smaller W."""
    draws_start: ClassVar[bool] = False
    """Whether `auto` and `random` are starts of the model's own."""
    solves_w_last: ClassVar[bool] = False
    """Whether the result's W is the one that `transform` would give."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @property
    def form(self) -> Form:
        return Form()

    @property
    def has_free_w(self) -> bool:
        """Whether the recipe asks no more of W than `w_constraint` does here, and solves for it last."""
        return self.options.model == "nmf"

    @property
    def width(self) -> int:
        """How many columns of a factor to keep room for."""
        return self.options.k

    def lacks(self) -> dict[Need, str]:
        """What other parts cannot have of this model, and why."""
        return {}

    def w_constraint(self) -> NonNegative:
        return SumToOne() if self.options.sum_to_one else NonNegative()

    def prepare(self, job: Job) -> Problem:
        """The matrix to factorize."""
        return job.problem

    def iterate(self, job: Job, data: Distributed, start: Start) -> Iterate:
        assert start.factors is not None
        if not self.options.sum_to_one:
            return plain_iterate(data.losses, *start.factors, job.settings, job.monitor)
        (W, H_t), fixed = start.factors, job.settings.penalties.fixed
        if job.options.named_start not in (None, "pure"):
            # A drawn start divides its scale in any way. The average row is to have equal shares.
            means = W.shape[1] * data.matrix.allreduce(W.sum(axis=0, dtype=float)) / data.matrix.shape[0]
            H_t[:, fixed:] *= means[fixed:]
            W *= over(1, means)
        w = dense_side(data.losses[0], W, job.settings, False, self.w_constraint())
        return Iterate(w, dense_side(data.losses[1], H_t, job.settings, True))

    def finish(self, job: Job, iterate: Iterate, run: Run) -> Solution:
        """From the best factors, which the sides hold."""
        w, h, figures = iterate.w, iterate.h, {}
        if self.options.prune and len(run.history):
            shift = w.penalties.shift(w.view.moments, h.view.moments) if w.is_penalised else None
            figures = prune(w, h.view, shift and shift.times(w.loss.strength))
            run = amended(iterate, run)
        elif (self.solves_w_last or self.options.sum_to_one) and len(run.history):
            w.minimise(h.view)
            run = amended(iterate, run)
        solution = finish(iterate, run, w_is_unit=self.form.unit_norm == "W")
        solution.figures.update(figures)
        return solution

    def new_rows(self, job: Job, fitted: Result | None) -> NewRows | None:
        """For the root's `fitted` result; None if the job's rows are to be fitted by its components as they
        are.
        """
        return None


def model_for(options: Options) -> Model:
    """The recipe of a `--model` name: class MinVolume of the module min_volume for "min-volume"."""
    if options.model == "nmf":
        return Model(options)
    module = import_module(f"{__package__}.{options.model.replace('-', '_')}")
    model: Model = getattr(module, options.model.title().replace("-", ""))(options)
    return model
