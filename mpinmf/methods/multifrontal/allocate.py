"""Sharing the k components among the leaves."""

from collections.abc import Callable

import numpy as np

from mpinmf.arrays import Array
from mpinmf.dissection.tree import Tree
from mpinmf.linalg.ranking import descending

# The last singular values of a sketch come out too low, so it is this much wider than what is used of it.
_MARGIN = 1.4


def equal_shares(tree: Tree, k: int) -> Array:
    """The paper's rule. What is left over goes to the leaves with the most non-zeros."""
    if not tree.front_nnz.any():
        return np.zeros(1, int)
    shares = np.full(tree.n_leaves, k // tree.n_leaves)
    shares[np.argsort(-tree.front_nnz, kind="stable")[: k % tree.n_leaves]] += 1
    return shares


def energy_shares(tree: Tree, k: int, estimate: Callable[[dict[int, int]], dict[int, Array]]) -> Array:
    """Give the components to the k largest gains over all leaves. A leaf may get none.

    `estimate` maps leaves and counts to `estimate_gains`. Only leaves that take most of the gains
    found so far are asked again. No leaf gets more than its smaller side, which fits it exactly.
    """
    limits = np.minimum(np.diff(tree.row_offsets), np.diff(tree.column_offsets))
    if tree.n_leaves == 1 or limits.sum() <= k:
        return np.minimum(limits, k)
    limits = np.minimum(limits, int(_MARGIN * k) + 2)
    widths = np.minimum(limits, int(1.2 * _MARGIN * k / tree.n_leaves) + 3)
    gains: dict[int, Array] = {}
    wanted = np.arange(tree.n_leaves)
    while len(wanted):
        gains |= estimate({int(leaf): int(widths[leaf]) for leaf in wanted})
        values = np.concatenate([gains[leaf] for leaf in range(tree.n_leaves)])
        winners = np.repeat(np.arange(tree.n_leaves), widths)[descending(values)[:k]]
        shares = np.bincount(winners, minlength=tree.n_leaves)
        wanted = np.flatnonzero((_MARGIN * shares > widths) & (widths < limits))
        widths[wanted] = np.minimum(limits, 2 * widths)[wanted]
    return shares
