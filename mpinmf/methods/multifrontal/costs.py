"""About how many seconds each step takes on one core, for choosing between ways of doing a job.

The constants were fitted on one AVX2 processor, to within about a third over meshes, graphs and text.
Only their ratios matter. They are never measured at run time, so that a choice does not depend on the
machine or the rank count. Sizes may be arrays. `sides` is m + n.
"""

from typing import Any

LOOP_SECONDS = 8e-5
"""What the interpreter takes for one iteration of dense factors."""


def dense_iteration(sides: Any, nonzeros: Any, k: Any) -> Any:
    """A HALS iteration with dense factors."""
    return 1e-9 * k * (0.27 * nonzeros + sides * (2.5 + 0.125 * k))


def sparse_update(rows: int, nonzeros: int, per_row: float, neighbours: float) -> float:
    """Half an iteration with sparse factors. A component overlaps `neighbours` others."""
    return 1e-9 * (
        3.1 * nonzeros * per_row + rows * (13 + 28 * per_row + 3.5 * per_row**2 + 0.13 * neighbours**2)
    )


def up_to_refinement(sides: int, nonzeros: int, k: int, height: int) -> float:
    """Dissecting, allocating and solving the leaves roughly."""
    leaves = 2**height
    return 4e-8 * nonzeros * height + 1.8e-3 * leaves + 14 * dense_iteration(sides, nonzeros, k / leaves)
