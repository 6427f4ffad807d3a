"""Tiles: a few rows of a factor, transposed so that one vector spans several rows."""

from typing import Any

from mpinmf.kernels.jit import helper
from mpinmf.kernels.simd import at, lanes, transpose_square

# 4 components of 3 vectors, their operands and a broadcast fill the 16 registers of AVX2.
TILE_VECTORS = 3


@helper
def transpose(
    source: Any, source_stride: int, target: Any, target_stride: int, rows: int, columns: int
) -> None:
    """Copy a block of rows x columns numbers, transposed. Strides count numbers."""
    step = lanes(source)
    if rows < step or columns < step:
        for i in range(rows):
            for j in range(columns):
                target[j * target_stride + i] = source[i * source_stride + j]
        return
    # The last square of each side overlaps its neighbour instead of running over the edge.
    for top in range(0, rows, step):
        i = min(top, rows - step)
        for left in range(0, columns, step):
            j = min(left, columns - step)
            square = at(source, i * source_stride + j)
            transpose_square(square, source_stride, at(target, j * target_stride + i), target_stride)
