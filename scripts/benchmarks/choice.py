"""All cores, default options: the seconds of `--method auto` beside each method's, all capped alike."""

from benchmarks.accuracy import GENERATED
from benchmarks.common import Inputs, fit, header, row


def run(inputs: Inputs, cap: float) -> None:
    header("matrix", "k", "auto picks", "auto", "global", "multifrontal", "auto, of the better")
    names = [*inputs.suitesparse(), *GENERATED, "neighbours:50000", "classic3", "20 Newsgroups"]
    for name, A in inputs.each(names):
        for k in (k for k in (16, 64, 256) if k < min(A.shape)):
            chosen, auto = fit(A, k, time_limit=cap)
            if auto >= 1:
                others = [
                    fit(A, k, method=method, time_limit=cap)[1] for method in ("global", "multifrontal")
                ]
                row(name, k, chosen.method, auto, *others, auto / min(others))
