"""About how many seconds each step takes on one core, for choosing between ways of doing a job.

The constants were fitted on one AVX-512 processor, to within about a third over meshes, graphs and text.
Only their ratios matter. They are never measured at run time, so that a choice does not depend on the
machine or the rank count. Sizes may be arrays. `sides` is m + n.
"""

from typing import Any

import numpy as np

LOOP_SECONDS = 8e-5
"""What the interpreter takes for one iteration of dense factors."""


def dense_iteration(sides: Any, nonzeros: Any, k: Any) -> Any:
    """A HALS iteration with dense factors."""
    return 1e-9 * k * (0.15 * nonzeros + sides * (1.7 + 0.065 * k))


def leaf_iteration(sides: Any, nonzeros: Any, k: Any) -> Any:
    """A leaf's whole cost, for each of its iterations. Narrow factors cost as much as a vector's worth."""
    return (k > 0) * (LOOP_SECONDS + dense_iteration(sides, nonzeros, k + 4)) + 1e-9 * nonzeros


def sparse_update(rows: int, work: Any) -> float:
    """Half an iteration with sparse factors, given the `work` that the kernel counted."""
    components, gram_entries, vectors, words = work
    return 1e-9 * (10 * rows + 96 * components + 6 * gram_entries + 0.8 * vectors + 10 * words)


def leaf_update(rows: Any, nonzeros: Any, entries: Any) -> Any:
    """What a leaf's rows will cost in half an iteration with sparse factors, given their entries."""
    return 1e-9 * (
        8 * rows + nonzeros * np.minimum(1.5, 0.1 + 3 * entries / np.maximum(rows, 1)) + 20 * entries
    )


def up_to_refinement(sides: int, nonzeros: int, k: int, height: int) -> float:
    """Dissecting, allocating and solving the leaves roughly."""
    leaves = 2**height
    return 4e-8 * nonzeros * height + 1.8e-3 * leaves + 14 * dense_iteration(sides, nonzeros, k / leaves)
