"""Saving a result whose dense factors stay spread over the ranks."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import hstack, vstack

from mpinmf.arrays import Array
from mpinmf.io.store.record import R, Record
from mpinmf.parallel.comm import Communicator, T
from mpinmf.parallel.streaming import Ask, on_root_asking

_PIECE_BYTES = 8 << 20


def saved_by_root(comm: Communicator, result: R, save: Callable[[R], T]) -> T | None:
    """`save` on the root, given a result that is whole as far as writing it goes. Communicates."""
    m, n = result.shape
    if comm.broadcast((len(result.rows), len(result.columns)) == (m, n)):
        return comm.on_root(lambda: save(result))
    shares: list[Any] = comm.gather((result.rows, result.columns, result.row_names, result.column_names))

    def answer(question: tuple[int, slice]) -> Any:
        side, span = question
        return result.factors[1][:, span] if side else result.factors[0][span]

    def work(ask: Ask) -> T:
        W, H = (_whole(result, side, [share[side] for share in shares], ask) for side in (0, 1))
        row_names, column_names = (
            [name for share in shares for name in share[side] or ()] or None for side in (2, 3)
        )
        whole = replace(result, factors=(W, H), rows=range(m), columns=range(n))
        whole.row_names, whole.column_names = row_names, column_names
        saved = save(whole)
        result.timings = whole.timings
        return saved

    return on_root_asking(comm, work, answer)


def _whole(result: Record, side: int, ranges: list[range], ask: Ask) -> Any:
    """W for side 0, whose rows the ranks have `ranges` of, and H for side 1, whose columns they have."""
    # Only the root needs h5py.
    from mpinmf.io.store.hdf5 import Streamed

    own = result.factors[side]
    if not isinstance(own, np.ndarray):
        return (vstack, hstack)[side]([ask(rank, (side, slice(None))) for rank in range(len(ranges))], "csr")
    shape = (own.shape[0], result.shape[1]) if side else (result.shape[0], own.shape[1])
    return Streamed(shape, own.dtype, partial(_pieces, own, side, ranges, ask))


def _pieces(own: Array, side: int, ranges: list[range], ask: Ask) -> Iterator[tuple[int, int, Array]]:
    step = 1 + _PIECE_BYTES // (own.shape[1 - side] * own.itemsize)
    for rank, held in enumerate(ranges):
        for first in range(0, len(held), step):
            top, left = (0, held[first]) if side else (held[first], 0)
            yield top, left, ask(rank, (side, slice(first, first + step)))
