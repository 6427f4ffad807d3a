"""The global method under mpirun, one thread per rank: milliseconds per iteration on 1 and 2 ranks."""

from benchmarks.common import Inputs, command, header, row, seconds_per_iteration

_OPTIONS = ("--method", "global", "--threads", 1, "--init", "random", "--max-iter", 30, "--tol", 0)


def run(inputs: Inputs, cap: float) -> None:
    header("matrix", "k", "1 rank", "2 ranks", "efficiency")
    cases = {"20 Newsgroups": 64, "Visium": 64, "powerlaw:100000x20000": 32, "lowrank:10000x3000": 32}
    for name, A in inputs.each(cases):
        times = [
            [seconds_per_iteration(command(A, ranks, "-k", cases[name], *_OPTIONS)[1]) for ranks in (1, 2)]
            for _ in range(2)
        ]
        one, two = map(min, zip(*times, strict=True))
        row(name, cases[name], 1e3 * one, 1e3 * two, f"{one / two / 2:.0%}")
