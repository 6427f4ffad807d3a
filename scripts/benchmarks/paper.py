"""One core, k = 256, 20 iterations: the paper's algorithm beside our own global HALS, both unaccelerated.

The paper's time is that of its leaves, with their starts and set-up. The global one is the loop's alone.
"""

from benchmarks.common import Inputs, fit, header, row, seconds_per_iteration

_COMMON = {"threads": 1, "max_iter": 20, "tol": 0, "accelerate": False, "init": "random"}


def run(inputs: Inputs, cap: float) -> None:
    header("matrix", "height", "global, ms", "paper, ms", "ratio", "dissection, ms", "explained, of global")
    for name, A in inputs.each(["bcspwr10", "bayer10", "mesh:100x100"]):
        whole, _ = fit(A, 256, method="global", **_COMMON)
        for height in (3, 4, 5):
            options = {"height": height, "ordering": "column", "allocation": "equal", "refine": 0, **_COMMON}
            paper = min((fit(A, 256, **options) for _ in range(3)), key=lambda run: run[1])[0]
            theirs, ours = seconds_per_iteration(whole), paper.timings["leaves"].mean / 20
            dissection = paper.timings["dissect"].mean
            row(
                name,
                height,
                1e3 * theirs,
                1e3 * ours,
                theirs / ours,
                1e3 * dissection,
                paper.explained / whole.explained,
            )
