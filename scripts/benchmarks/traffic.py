"""24 ranks: the bytes that a rank sends per iteration, on average, in refinement and on the 2D grid.

Each figure is the difference between a longer and a shorter run, so set-up is left out.
"""

from benchmarks.common import Inputs, command, header, row

_SOURCE, _K = "neighbours:50000", 512


def _sent(*options: object) -> float:
    return sum(spread.mean for spread in command(_SOURCE, 24, "-k", _K, *options)[1].bytes_sent.values())


def run(inputs: Inputs, cap: float) -> None:
    refinement = (_sent("--refine", 20) - _sent("--refine", 10)) / 10
    on_grid = ("--method", "global", "--init", "random", "--no-accelerate", "--max-iter")
    grid = _sent(*on_grid, 2) - _sent(*on_grid, 1)
    header("matrix", "k", "2D grid, MB", "refinement, MB", "ratio")
    row(_SOURCE, _K, grid / 1e6, refinement / 1e6, grid / refinement)
