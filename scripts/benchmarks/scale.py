"""All cores, default options: the whole command on large neighbour graphs, making the graph included."""

import resource

from benchmarks.common import Inputs, command, header, row, timed


def run(inputs: Inputs, cap: float) -> None:
    command("neighbours:20000", 1, "-k", 128)  # compiles
    header(
        "points", "non-zeros", "k", "seconds", "of which dissection", "peak, GiB", "iterations", "explained"
    )
    for points, k in ((100_000, 410), (1_000_000, 4096)):
        (summary, result), seconds = timed(command, f"neighbours:{points}", 1, "-k", k)
        # The largest child so far, which is this one as the sizes grow.
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        dissection = result.timings["dissect"].mean
        row(
            f"{points:,}",
            f"{summary['nnz']:,}",
            k,
            seconds,
            dissection,
            peak,
            result.n_iter,
            result.explained,
        )
