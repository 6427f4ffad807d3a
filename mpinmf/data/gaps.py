"""Totals of rows and columns that have gaps.

A gap is not a zero. For a total, it counts as its row's level times its column's, which are fitted to the
observed entries by iterative proportional fitting (Deming and Stephan, 1940). So rows that are multiples
of one another get the totals that they would have had whole, whichever of their entries are missing.
"""

from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.parallel.comm import Communicator

_MOST_ROUNDS = 30
_SETTLED = 1e-10


class Gaps(NamedTuple):
    """Which entries of this rank's m_r x n rows are left out. Those hold zeros."""

    listed: Sparse
    """Ones, at the gaps or else at the observed entries."""
    lists_gaps: bool

    def observed(self, values: Array, axis: int) -> Array:
        """For each row (axis 0) or column (axis 1), the sum of `values` over its observed entries."""
        sums = (self.listed.T if axis else self.listed) @ values
        return np.maximum(values.sum() - sums, 0) if self.lists_gaps else sums


def column_totals(comm: Communicator, row_sums: Array, column_sums: Array, gaps: Gaps) -> Array:
    """(n,): the totals over all ranks, from the (m_r,) and (n,) sums of this rank's rows. Communicates."""
    sums = totals = comm.allreduce(column_sums, "prepare")
    is_seen = comm.allreduce(gaps.observed(np.ones(len(row_sums)), 1), "prepare") > 0
    for _ in range(_MOST_ROUNDS):
        levels = row_totals(row_sums, totals, gaps)
        shares = comm.allreduce(np.append(gaps.observed(levels, 1), levels.sum()), "prepare")
        before, totals = totals, sums * _ratio(shares[-1], shares[:-1])
        if np.allclose(totals, before, rtol=_SETTLED, atol=0):
            break
    # Nothing tells a column that was never observed from the average one.
    return np.where(is_seen, totals, totals.sum() / max(1, is_seen.sum()))


def row_totals(row_sums: Array, columns: Array, gaps: Gaps) -> Array:
    """(m_r,): each row's sum, over the share of the `columns`' totals in which it is observed."""
    return row_sums * _ratio(columns.sum(), gaps.observed(columns, 0))


def _ratio(whole: float, parts: Array) -> Array:
    return np.divide(whole, parts, out=np.ones(len(parts)), where=parts > 0)
