"""No option is ignored in silence: one that is allowed, but has nothing to act on, gets a note."""

from mpinmf.data.job import Job
from mpinmf.errors import flag
from mpinmf.options import PENALTY_OPTIONS


def idle_notes(job: Job, method: str) -> list[str]:
    """For a fit by that method. They are complete on the root."""
    options, is_frontal = job.options, method == "multifrontal"
    cases = (
        ("grid", options.has_own_loss and options.grid != (job.comm.size, 1), "each rank holds whole rows"),
        ("grid", is_frontal, "the matrix is split along its tree, unless the factors fill in"),
        ("grid", method == "mini-batch", "each rank holds whole rows"),
        ("forget_factor", method != "mini-batch", "no batch follows another"),
        ("partitioner", not is_frontal or options.tree is not None, "no dissection was made"),
        ("allocation", options.named_start is None, "the given start takes the place of the leaves"),
        ("checkpoint_every", options.checkpoint is None, f"there is no {flag('checkpoint')}"),
        ("clustering", job.problem.about.labels is None, f"there are no {flag('labels')}"),
        ("prior", not options.is_weighted, "no entries are left out"),
        ("unit_norm", not options.given(*PENALTY_OPTIONS), "there are no penalties"),
        *((name, options.sum_to_one, "every row of W has the same sum") for name in ("l1_w", "squared_l1_w")),
        ("unit_norm", options.sum_to_one, "the sums of W's rows fix the scale"),
        ("graph", not options.graph_penalty, f"{flag('graph_penalty')} is 0"),
        ("neighbors", not options.graph_penalty and options.model != "symmetric", "no graph was made"),
        ("accelerate", options.model == "tri", "every update is exact"),
    )
    return [
        f"{flag(f'no_{name}' if getattr(options, name) is False else name)} had no effect, since {reason}"
        for name, is_idle, reason in cases
        if is_idle and options.given(name)
    ]
