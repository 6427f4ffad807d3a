"""The frontal tree: what a nested dissection found, as plain arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpinmf.arrays import Array


@dataclass(frozen=True, eq=False)
class Tree:
    """A binary tree whose leaves, numbered from left to right, are the fronts of an (m, n) matrix A.

    Fronts are disjoint rectangles A[rows][:, columns] with no empty row or column, and every non-zero lies
    in exactly one. An all-zero matrix has one leaf, with an empty front. `dataclasses.fields` lists all
    that must be stored or sent; the rest is derived on first use.
    """

    n_rows: int
    n_columns: int
    ordering: str
    """`column`, `row` or `alternating`."""
    partitioner: str
    parent: Array
    """(nodes,) int32, in postorder, with -1 at the root, which is last."""
    row_offsets: Array
    """(leaves + 1,) int64: where each front's rows start in `row_indices`."""
    row_indices: Array
    """int32, sorted within each front."""
    column_offsets: Array
    column_indices: Array
    front_nnz: Array
    """(leaves,) int64: the non-zeros in each front."""
    sketch: Array | None = None
    """The reordered matrix's non-zeros, counted on a small grid. See `dissection.sketch`."""

    @property
    def n_leaves(self) -> int:
        return len(self.front_nnz)

    def front(self, leaf: int) -> tuple[Array, Array]:
        """The sorted rows and columns of a leaf's front, as views."""
        return (
            self.row_indices[self.row_offsets[leaf] : self.row_offsets[leaf + 1]],
            self.column_indices[self.column_offsets[leaf] : self.column_offsets[leaf + 1]],
        )

    def is_well_formed(self) -> bool:
        """Whether the arrays of a tree that came from outside are safe to index with."""
        nodes = np.arange(2 * self.n_leaves - 1)
        return (
            len(self.parent) == len(nodes)
            and bool((self.parent[:-1] > nodes[:-1]).all() and self.parent.max() < len(nodes))
            and len(self.leaf_nodes) == self.n_leaves
            and all(
                (offsets.dtype.name, indices.dtype.name) == ("int64", "int32")
                and len(offsets) == self.n_leaves + 1
                and (offsets[0], offsets[-1]) == (0, len(indices))
                and (np.diff(offsets) >= 0).all()
                and 0 <= indices.min(initial=0) <= indices.max(initial=0) < count
                and np.isin(np.flatnonzero(np.diff(indices) <= 0) + 1, offsets).all()
                for offsets, indices, count in self.sides
            )
        )

    @property
    def sides(self) -> tuple[tuple[Array, Array, int], tuple[Array, Array, int]]:
        """The fronts' offsets and indices, and the matrix's count: of rows, and of columns."""
        return (self.row_offsets, self.row_indices, self.n_rows), (
            self.column_offsets,
            self.column_indices,
            self.n_columns,
        )

    @cached_property
    def leaf_nodes(self) -> Array:
        """(leaves,): the node of each leaf."""
        return np.setdiff1d(np.arange(len(self.parent)), self.parent)

    @cached_property
    def depth(self) -> Array:
        """(nodes,): each node's distance from the root."""
        depth = np.zeros_like(self.parent)
        for node in reversed(range(len(depth) - 1)):
            depth[node] = depth[self.parent[node]] + 1
        return depth

    @property
    def height(self) -> int:
        """The depth of the deepest leaf, which may be less than was asked for."""
        return int(self.depth.max())

    @cached_property
    def row_node(self) -> Array:
        """(m,): the lowest node whose subtree holds every front with that row; -1 for an empty row."""
        return self._lowest_nodes(*self.sides[0])

    @cached_property
    def column_node(self) -> Array:
        """(n,): as `row_node`, for columns."""
        return self._lowest_nodes(*self.sides[1])

    @property
    def row_permutation(self) -> Array:
        """(m,): the rows in nested-dissection order: separators after their subtrees, empty rows last."""
        return self._order(self.row_node)

    @property
    def column_permutation(self) -> Array:
        """(n,): as `row_permutation`; the reordered matrix is A[row_permutation][:, column_permutation]."""
        return self._order(self.column_node)

    @property
    def row_separator_sizes(self) -> Array:
        """(nodes,): how many rows each node's separator has; 0 at the leaves."""
        return self._separator_sizes(self.row_node)

    @property
    def column_separator_sizes(self) -> Array:
        """(nodes,): how many columns each node's separator has; 0 at the leaves."""
        return self._separator_sizes(self.column_node)

    @property
    def row_separator_share(self) -> float:
        """The share of the non-empty rows that lie in more than one front."""
        return self._separator_share(self.row_node)

    @property
    def column_separator_share(self) -> float:
        """The share of the non-empty columns that lie in more than one front."""
        return self._separator_share(self.column_node)

    def _lowest_nodes(self, offsets: Array, indices: Array, count: int) -> Array:
        holder = np.repeat(self.leaf_nodes, np.diff(offsets))
        node, last = np.full(count, len(self.parent)), np.full(count, -1)
        np.minimum.at(node, indices, holder)
        np.maximum.at(last, indices, holder)
        node[last < 0] = -1
        # In postorder, the first ancestor of the first leaf that does not precede the last leaf holds both.
        climbing = np.flatnonzero(node < last)
        while len(climbing):
            node[climbing] = self.parent[node[climbing]]
            climbing = climbing[node[climbing] < last[climbing]]
        return node

    def _order(self, node: Array) -> Array:
        # Unsigned, -1 comes last; and numpy sorts narrow integers in linear time.
        return np.argsort(node.astype(np.min_scalar_type(len(self.parent))), kind="stable")

    def _separator_sizes(self, node: Array) -> Array:
        sizes = np.bincount(node[node >= 0], minlength=len(self.parent))
        sizes[self.leaf_nodes] = 0
        return sizes

    def _separator_share(self, node: Array) -> float:
        return float(self._separator_sizes(node).sum() / max(int(np.count_nonzero(node >= 0)), 1))
