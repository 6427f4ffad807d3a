"""Each variant's milliseconds per iteration at k = 16 on one thread, and with ten times the rows.

An iteration's work grows with the stored entries: tenfold, but a hundredfold for a kernel matrix.
"""

from benchmarks.common import Inputs, fit, header, row, seconds_per_iteration

_DENSE = ("lowrank:5000x500", "lowrank:50000x500")
_SPARSE = ("powerlaw:10000x5000", "powerlaw:100000x5000")
_CASES = [
    *((model, names) for model in ("semi", "convex", "orthogonal", "tri") for names in (_DENSE, _SPARSE)),
    ("symmetric", ("lowrank:10000x3", "lowrank:100000x3")),
    ("kernel", ("lowrank:1000x20", "lowrank:10000x20")),
]


def run(inputs: Inputs, cap: float) -> None:
    header("model", "matrix", "ms", "ten times the rows", "ms", "growth")
    options = {"threads": 1, "max_iter": 10, "tol": 0, "time_limit": cap}
    for model, names in _CASES:
        times = [
            1e3 * seconds_per_iteration(fit(A, 16, model=model, **options)[0]) for _, A in inputs.each(names)
        ]
        if len(times) == len(names):
            row(model, names[0], times[0], names[1], times[1], times[1] / times[0])
