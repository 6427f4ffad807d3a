"""Notes on input that can be fitted well without the fit meaning anything."""

from collections.abc import Sequence

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.parallel.comm import Communicator

_FEW, _NEARLY_ALL = 3, 0.99
_SAMPLED_ENTRIES = 20_000


def input_notes(
    comm: Communicator,
    local: DenseOrSparse,
    shape: tuple[int, int],
    k: int | None,
    column_names: Sequence[str] | None,
) -> list[str]:
    """The notes for an m x n matrix, of which `local` is this rank's rows, perhaps none. Communicates.

    Only a rank that is given the names has them in its notes.
    """
    notes = []
    if k is not None and k >= min(shape):
        side = "rows" if shape[0] <= shape[1] else "columns"
        notes.append(
            f"k = {k} is no smaller than the number of {side}, {min(shape):,}: the matrix itself is an exact "
            "factorization, so a small error says nothing"
        )
    # A sample of the rows spares most matrices the pass over all of them.
    step = 1 + local.size // _SAMPLED_ENTRIES
    if not len(_heaviest(step * _squares(local[::step]), comm, 0.9)[0]):
        return notes
    columns, share = _heaviest(_squares(local), comm, _NEARLY_ALL)
    if len(columns):
        names = ", ".join(column_names[j] if column_names else str(j + 1) for j in columns)
        notes.append(
            f"{share:.2%} of the squared norm is in column {names}, so the fit hardly sees the rest; "
            "leave out what is no data with --drop-columns, or use --prepare unit-columns"
        )
    return notes


def _squares(rows: DenseOrSparse) -> Array:
    if isinstance(rows, np.ndarray):
        return np.einsum("ij,ij->j", rows, rows, dtype=np.float64)
    return np.bincount(rows.indices, np.square(rows.data, dtype=np.float64), rows.shape[1]).astype(np.float64)


def _heaviest(own_squares: Array, comm: Communicator, least: float) -> tuple[Array, float]:
    """The fewest columns, of a minority, with a share of `least` or more, and that share. Communicates."""
    squares = comm.allreduce(own_squares)
    total, few = squares.sum(), min(_FEW, (int(np.count_nonzero(squares)) - 1) // 2)
    if few > 0 and np.isfinite(total):
        largest = np.argpartition(squares, -few)[-few:]
        largest = largest[np.argsort(-squares[largest])]
        for count, share in enumerate(np.cumsum(squares[largest]) / total, 1):
            if share >= least:
                return np.sort(largest[:count]), share
    return np.empty(0, int), 0.0
