"""All cores, default options: the multifrontal method's accuracy beside the global method's.

It passes with 99% of the explained share, and a squared error within 4% or 0.0002. Runs are capped,
and a star marks a global run that had not converged by then.
"""

from benchmarks.common import Inputs, fit, header, row

GENERATED = ["mesh:100x100", "mesh:20x20x20", "neighbours:10000"]


def accurate_enough(reference: float) -> float:
    """The largest squared error that passes beside the global method's."""
    return min(1 - 0.99 * (1 - reference), max(1.04 * reference, reference + 2e-4))


def run(inputs: Inputs, cap: float) -> None:
    header(
        "matrix", "k", "auto picks", "global, s", "multifrontal, s", "explained", "squared error", "passes"
    )
    for name, A in inputs.each(inputs.suitesparse() + GENERATED):
        for k in (k for k in (64, 256, 1024) if k < min(A.shape)):
            whole, whole_seconds = fit(A, k, method="global", time_limit=cap)
            found, seconds = fit(A, k, method="multifrontal", time_limit=cap)
            choice = fit(A, k, max_iter=1, init="random")[0].method
            errors = found.relative_error**2, whole.relative_error**2
            ratios = f"{found.explained / whole.explained:.3f}", f"{errors[0] / errors[1]:.3f}"
            passes = "yes" if errors[0] <= accurate_enough(errors[1]) else "no"
            row(
                name,
                k,
                choice,
                f"{whole_seconds:.3g}{'' if whole.converged else '*'}",
                seconds,
                *ratios,
                passes,
            )
