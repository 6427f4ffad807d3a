"""A loop's state as a stream of small records, which does not depend on how the rows are spread."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.kernels.buffers import aligned_empty
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import move_rows
from mpinmf.runtime.slots import Slot, State

BLOCK_ENTRIES = 1 << 20


class RowBlock(NamedTuple):
    """Some rows of a tall array, with their numbers."""

    rows: Array
    values: DenseOrSparse


Record = tuple[str, Any]
"""A name, with a `RowBlock` or a small value."""


def records_of(state: State, with_shared: bool) -> Iterator[Record]:
    """This rank's pieces, which may be views, and if `with_shared` the values that all ranks have."""
    for name, (owner, attribute, rows) in state.items():
        value = getattr(owner, attribute)
        if value is None:
            continue
        if rows is not None:
            step = max(1, BLOCK_ENTRIES * len(rows) // max(1, value.size))
            for top in range(0, len(rows), step):
                yield name, RowBlock(rows[top : top + step], value[top : top + step])
        elif with_shared:
            yield name, np.array(value)


def within(group: str, records: Iterable[Record]) -> Iterator[Record]:
    return ((f"{group}/{name}", value) for name, value in records)


def load(comm: Communicator, state: State, records: Iterator[Record]) -> bool:
    """Fill every rank's slots from the root's `records`. Dense arrays are overwritten. Communicates.

    Returns whether they had the present factors, and not only the best.
    """
    is_whole = False
    sparse: dict[str, list[RowBlock]] = defaultdict(list)
    while record := comm.broadcast(comm.on_root(lambda: next(records, None))):
        name, value = record
        if name not in state:
            continue
        is_whole |= name.endswith("/current")
        owner, attribute, rows = slot = state[name]
        if rows is None:
            _set_shared(slot, value)
            continue
        _, own, given = np.intersect1d(rows, value.rows, assume_unique=True, return_indices=True)
        if not isinstance(value.values, np.ndarray):
            sparse[name].append(RowBlock(value.rows[given], value.values[given]))
            continue
        if getattr(owner, attribute) is None:
            setattr(owner, attribute, aligned_empty((len(rows), value.values.shape[1]), value.values.dtype))
        getattr(owner, attribute)[own] = value.values[given]
    for name, slot in state.items():
        if name in sparse:
            _set_sparse(slot, sparse.pop(name))
    return is_whole


def _set_shared(slot: Slot, value: Any) -> None:
    before = getattr(slot.owner, slot.attribute)
    plain = value if isinstance(before, np.ndarray) and not before.dtype.names else np.asarray(value).tolist()
    setattr(slot.owner, slot.attribute, type(before)(*plain) if isinstance(before, tuple) else plain)


def _set_sparse(slot: Slot, pieces: list[RowBlock]) -> None:
    """Stored zeros stay, since a factor and its unextrapolated copy share one pattern."""
    rows, values = zip(*pieces, strict=True)
    stacked = csr_array(vstack(values, format="csr"))
    own = move_rows(Communicator(), stacked, np.concatenate(rows), lambda _: np.asarray(slot.rows))
    setattr(slot.owner, slot.attribute, own)
