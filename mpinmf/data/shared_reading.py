"""Which ranks read what the caller gave: the root, each its own rows, or all of them one large source."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from mpinmf.arrays import Array
from mpinmf.data.companions import SHARED_READING, Companions
from mpinmf.data.fingerprint import agree, fingerprint
from mpinmf.data.missing import checked_weights
from mpinmf.data.validation import Part
from mpinmf.errors import InputError
from mpinmf.io.canonical import canonical_csr
from mpinmf.io.dataset import Dataset
from mpinmf.io.faults import blaming
from mpinmf.io.reading import read
from mpinmf.io.unread import Unread
from mpinmf.options import Options
from mpinmf.parallel.budget import require_on_nodes
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import shift_rows
from mpinmf.runtime.timing import phase


@dataclass(frozen=True)
class Input(Dataset):
    """Data that remembers how it was read, since its companions may be read long after it."""

    reading: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Share(Input):
    """This rank's rows of a source that all read. All have the columns' names, and the root all the rest."""

    heights: tuple[int, ...] = ()
    """Each rank's number of rows."""
    stored: int = 0
    """The entries that all ranks hold."""

    def part(self, comm: Communicator) -> Part:
        others = sum(self.heights) - self.heights[comm.rank]
        return Part(sum(self.heights[: comm.rank]), others, comm.allgather, comm.agreeing)

    def on_root(self, comm: Communicator) -> Input | None:
        """What the root would have read alone. Communicates."""
        rows = self.matrix
        need = self.stored * (rows.dtype.itemsize + 4 * issparse(rows)) * comm.is_root
        require_on_nodes(comm, comm.on_this_node(), need, "gathering the matrix on rank 0")
        with comm.agreeing():
            rows = canonical_csr(rows) if issparse(rows) else rows
        with phase("distribute"):
            rows = comm.gatherv(rows)
        whole = Input(**{each.name: getattr(self, each.name) for each in fields(Input)})
        return replace(whole, matrix=rows) if comm.is_root else None


def as_dataset(data: Any, **reading: Any) -> Input:
    """`read`, which takes sources and objects alike."""
    with phase("read"):
        found = read(data, **reading)
    shared = data.reading if isinstance(data, Input) else {name: reading.get(name) for name in SHARED_READING}
    known: dict[str, Any] = vars(found) | {"reading": shared}
    return Input(**known)


def has_rows(comm: Communicator, data: Any, distributed: bool) -> bool:
    """Whether this rank's `data` is to be read."""
    return (data is not None and getattr(data, "shape", (1,))[:1] != (0,)) if distributed else comm.is_root


def read_rows(
    comm: Communicator, data: Any, options: Options, distributed: bool, names: list[str] | None = None
) -> Input | None:
    """This rank's rows, if it has any. Either every rank gets a `Share` or none does. Communicates.

    No column with one of the `names` is set aside.
    """
    if isinstance(data, Share):
        return data
    reading = options.reading | {"_kept": names or (), "_nan_is_missing": options.missing == "nan"}
    in_parts = comm.size > 1 and not distributed
    with comm.agreeing():
        found = as_dataset(data, **reading, _in_parts=in_parts) if has_rows(comm, data, distributed) else None
    if not in_parts:
        return found
    check_copies(comm, data)
    is_unread = found and isinstance(found.matrix, Unread)
    shared = comm.broadcast(
        (os.fspath(data), found.matrix, found.column_names) if found and is_unread else None
    )
    if shared is None:
        return found
    source, unread, column_names = shared
    if not unread.suits(comm):
        return comm.on_root(lambda: as_dataset(data, **reading))
    with comm.agreeing(), blaming(source), phase("read", whole=True):
        local = unread.own_rows(comm)
    heights, sizes = zip(*comm.allgather((local.shape[0], local.size)), strict=True)
    known = (vars(found) if found else {}) | {"matrix": local, "column_names": column_names}
    return Share(**known, heights=heights, stored=sum(sizes))


def shared_weights(comm: Communicator, companions: Companions, source: Any, heights: tuple[int, ...]) -> Any:
    """This rank's rows of the weights that the root's `source` gives, for a `Share`. Communicates."""
    found = comm.on_root(lambda: companions.weights(source, in_parts=True))
    if unread := comm.broadcast(found if isinstance(found, Unread) else None):
        # Only the root can say where in the whole file a fault lies, so it reads all of it if there is one.
        with suppress(InputError), phase("read", whole=True):
            if unread.suits(comm):
                with comm.agreeing():
                    own = checked_weights(unread.own_rows(comm))
                bounds = np.cumsum([0, *comm.allgather(own.shape[0])])
                return shift_rows(comm, own, bounds, np.cumsum([0, *heights]))
        companions.notes.clear()
        found = comm.on_root(lambda: companions.weights(source))
    found = comm.on_root(lambda: checked_weights(found))
    with phase("distribute"):
        return comm.scatterv(found, np.array(heights))


def check_copies(comm: Communicator, data: Any) -> None:
    """Other ranks may pass None or the root's matrix. Anything else is rows that would be left out."""
    matrix = data.matrix if isinstance(data, Dataset) else data
    # The sums take a pass over the data, so they are only worked out if there is something to compare.
    if sum(comm.allgather(matrix is not None)) < 2:
        return
    (kind, sums), *others = filter(None, comm.allgather(_mark(matrix)))
    if any(other[0] != kind or not agree(other[1], sums) for other in others):
        raise InputError(
            "the ranks were given different matrices. If each has its own block of rows, pass "
            "distributed=True; otherwise pass None on every rank but 0."
        )


def _mark(matrix: Any) -> tuple[object, Array] | None:
    """A path or a shape, and a fingerprint. What is no matrix is refused later, with the reason."""
    if matrix is None:
        return None
    if isinstance(matrix, str | os.PathLike):
        return (os.fspath(matrix), np.zeros(5))
    try:
        matrix = csr_array(matrix) if issparse(matrix) else np.asarray(matrix)
        with np.errstate(all="ignore"):
            return matrix.shape, np.nan_to_num(fingerprint(matrix.real))
    except (TypeError, ValueError, IndexError):
        return getattr(matrix, "shape", None), np.zeros(5)
