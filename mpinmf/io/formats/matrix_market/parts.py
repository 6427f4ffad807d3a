"""Plain Matrix Market files on all ranks: each parses a range of lines, and passes the entries on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.io.canonical import canonical_csr
from mpinmf.io.formats.matrix_market.lines import (
    Header,
    Span,
    both_triangles,
    line_blocks,
    parse_span,
    refuse_fractions,
    refuse_mirror_images,
)
from mpinmf.io.unread import Unread, own_range, require_share
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.entries import rows_from_entries, send_to_rows
from mpinmf.parallel.rows import even_bounds


@dataclass(frozen=True, kw_only=True)
class UnreadLines(Unread):
    path: Path
    header: Header
    body: int
    """The offset of the first byte after the header."""

    def own_rows(self, comm: Communicator) -> DenseOrSparse:
        header = self.header
        copies = 1 if header.symmetry == "general" else 2
        require_share(comm, 28 * copies * header.n_entries, f"reading {header.n_entries:,} entries")
        entries = self._listed(comm)
        if header.symmetry != "general":
            self._check_triangles(comm, *entries[:2])
        with self.reading(comm):
            refuse_fractions(entries[2], header)
        if header.symmetry != "general":
            entries = both_triangles(entries, header)
        if self.transposed:
            entries[:2] = entries[1], entries[0]
        if header.layout == "array":
            own = rows_from_entries(comm, entries, self.shape, even_bounds(self.shape[0], comm.size))
            return own.toarray()
        own = rows_from_entries(comm, entries, self.shape)
        with self.reading(comm):
            return canonical_csr(own)

    def _listed(self, comm: Communicator) -> list[Array]:
        """The rows, columns and values on this rank's lines. Communicates."""
        with self.reading(comm):
            start, stop, counts = self._measure(comm)
        # Line numbers, and an array's positions, follow from what the earlier ranks have.
        lines_before, entries_before = np.cumsum([(0, 0), *comm.allgather(counts)], axis=0)[
            comm.rank
        ].tolist()
        is_last, left = comm.rank == comm.size - 1, max(0, self.header.n_entries - entries_before)
        span = Span(left if is_last else min(left, counts[1]), lines_before, stop, is_last)
        with self.reading(comm), self.path.open("rb") as file:
            file.seek(start)
            stored: Any = parse_span(file, self.header, span)
        if self.header.layout == "array":
            entries = [*_positions(self.header, entries_before, stored.size), stored.ravel()]
        else:
            entries = [*stored.coords, stored.data]
        return entries

    def _measure(self, comm: Communicator) -> tuple[int, int, tuple[int, int]]:
        """The bytes of the lines that begin in this rank's share, and how many are lines and entries."""
        lines = entries = 0
        with self.path.open("rb") as file:
            cuts = []
            for offset in own_range(comm, self.path.stat().st_size - self.body):
                file.seek(self.body + offset - 1)
                file.readline()
                cuts.append(file.tell())
            file.seek(cuts[0])
            for block in line_blocks(file, cuts[1]):
                ends = np.frombuffer(block.translate(None, b" \t\r"), np.uint8) == ord("\n")
                lines += int(np.count_nonzero(ends))
                entries += int(np.count_nonzero(ends[1:] > ends[:-1]))
        return cuts[0], cuts[1], (lines, entries)

    def _check_triangles(self, comm: Communicator, rows: Array, columns: Array) -> None:
        """An entry and its mirror image meet at the rank of their smaller index. Communicates."""
        if comm.any(bool((rows < columns).any())) and comm.any(bool((rows > columns).any())):
            bounds = even_bounds(self.shape[0], comm.size)
            _, rows, columns = send_to_rows(comm, [np.minimum(rows, columns), rows, columns], bounds)
            with self.reading(comm):
                refuse_mirror_images(rows, columns, self.header)


def _positions(header: Header, first: int, count: int) -> list[Array]:
    """The rows and columns of `count` successive values of the array layout, which goes down the columns."""
    m, n = header.shape
    tops = (np.arange(n) + (header.symmetry == "skew-symmetric")) * (header.symmetry != "general")
    ends = np.cumsum(m - tops)
    columns = np.repeat(np.arange(n, dtype=np.int32), np.diff(ends.clip(first, first + count), prepend=first))
    rows = np.arange(first + m, first + m + count)
    rows -= ends[columns]
    return [rows.astype(np.int32), columns]
