"""No option is ignored in silence: one that is allowed, but has nothing to act on, gets a note."""

from collections.abc import Iterable
from dataclasses import replace

from mpinmf.data.job import Job
from mpinmf.errors import flag
from mpinmf.options import PENALTY_OPTIONS, Options

_Case = tuple[str, bool, str]
"""An option, whether it is idle, and why."""


def idle_notes(job: Job, method: str) -> list[str]:
    """For a fit by that method, or a "transform". They are complete on the root."""
    options = job.options
    unscored = ("clustering", job.problem.about.labels is None, f"there are no {flag('labels')}")
    of_the_fit = () if method == "transform" else _of_a_fit(options, job.comm.size, method)
    is_known = method != "transform" and job.settings.penalties.fixed == options.k
    return _notes(options, (*of_the_fit, unscored, ("sparseness_h", is_known, "every row of H is fixed")))


def idle_in_search(options: Options, ranks: int, has_gaps: bool) -> list[str]:
    """For select-k, every fit of which leaves entries out."""
    cases = (
        *_of_a_fit(replace(options, missing="nan"), ranks, "global"),
        ("prior", not has_gaps, "complete data is searched without it"),
        ("checkpoint_every", options.checkpoint is not None, "select-k saves after each k"),
        *(
            (name, True, "select-k keeps no factors")
            for name in ("sort", "labels", "clustering", "image_shape")
        ),
    )
    return _notes(options, cases)


def _of_a_fit(options: Options, ranks: int, method: str) -> tuple[_Case, ...]:
    is_frontal = method == "multifrontal"
    terms = (*PENALTY_OPTIONS, "sparseness_w", "sparseness_h", "graph", "graph_penalty", "sum_to_one")
    is_plain = method == "global" and not (options.has_own_loss or options.given(*terms))
    is_direct = (options.model, options.solver) in (("orthogonal", "hals"), ("nmf", "als"))
    return (
        ("grid", options.has_own_loss and options.grid != (ranks, 1), "each rank holds whole rows"),
        ("grid", is_frontal, "the matrix is split along its tree, unless the factors fill in"),
        ("grid", method == "mini-batch", "each rank holds whole rows"),
        ("forget_factor", method != "mini-batch", "no batch follows another"),
        ("method", method == "mini-batch", "the rows are taken in batches"),
        ("partitioner", not is_frontal or options.tree is not None, "no dissection was made"),
        ("allocation", options.named_start is None, "the given start takes the place of the leaves"),
        ("checkpoint_every", options.checkpoint is None, f"there is no {flag('checkpoint')}"),
        ("prior", not options.is_weighted, "no entries are left out"),
        ("unit_norm", not options.given(*PENALTY_OPTIONS), "there are no penalties"),
        *((name, options.sum_to_one, "every row of W has the same sum") for name in ("l1_w", "squared_l1_w")),
        ("unit_norm", options.sum_to_one, "the sums of W's rows fix the scale"),
        ("graph", not options.graph_penalty, f"{flag('graph_penalty')} is 0"),
        ("neighbors", not options.graph_penalty and options.model != "symmetric", "no graph was made"),
        ("accelerate", options.model == "tri", "every update is exact"),
        ("accelerate", is_plain and is_direct, "every update is one solve, with no extrapolation"),
    )


def _notes(options: Options, cases: Iterable[_Case]) -> list[str]:
    return [
        f"{flag(f'no_{name}' if getattr(options, name) is False else name)} had no effect, since {reason}"
        for name, is_idle, reason in cases
        if is_idle and options.given(name)
    ]
