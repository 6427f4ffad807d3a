"""Plots of a dissection."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mpinmf.analysis.canvas import BLUE, GREY, HALF, ORANGE, new_axes, new_figure, whole_ticks
from mpinmf.arrays import Array
from mpinmf.dissection.tree import Tree
from mpinmf.errors import InputError
from mpinmf.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LABELLED_DEPTH = 3
_MOST_VECTOR_LEAVES = 64


def plot_tree(source: Result | Tree) -> "Figure":
    """The tree, with the size of each upper separator, above the non-zeros of each leaf's front.

    Parameters
    ----------
    source : Result or Tree
        A multifrontal result, or what `reorder` returns.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import mpinmf
    >>> tree = mpinmf.reorder("mesh:12x12", height=2)
    >>> mpinmf.plot_tree(tree).savefig("tree.png")
    """
    tree = _tree_of(source)
    first, last = _leaf_ranges(tree)
    x, y = (first + last) / 2, tree.depth
    sizes = tree.row_separator_sizes + tree.column_separator_sizes
    many = tree.n_leaves > _MOST_VECTOR_LEAVES
    limits = (-0.6, tree.n_leaves - 0.4)

    figure = new_figure(HALF, 5.0)
    grid = figure.add_gridspec(2, 1, height_ratios=[3, 1])
    axes = new_axes(figure, grid[0], ylabel="level", xticks=[], xlim=limits, ylim=(tree.height + 0.3, -0.5))
    axes.spines["bottom"].set_visible(False)
    above = tree.parent[:-1]
    lines: dict[str, Any] = {"color": GREY, "linewidth": 0.4 if many else 1, "rasterized": many, "zorder": 1}
    axes.hlines(y[above], x[:-1], x[above], **lines)
    axes.vlines(x[:-1], y[above], y[:-1], **lines)
    inner = np.unique(above)
    for nodes, colour in ((inner, ORANGE), (tree.leaf_nodes, BLUE)):
        area = np.clip(400 / 2.0 ** np.minimum(y[nodes], 10), 1, 30)
        axes.scatter(x[nodes], y[nodes], area, color=colour, linewidths=0, rasterized=many)
    for node in inner[y[inner] <= _LABELLED_DEPTH]:
        below: dict[str, Any] = {
            "xytext": (0, -5),
            "textcoords": "offset points",
            "ha": "center",
            "va": "top",
        }
        axes.annotate(f"{sizes[node]:,}", (x[node], y[node]), fontsize=7.5, **below)
    whole_ticks(axes.yaxis)

    bars = new_axes(figure, grid[1], xlabel="leaf", ylabel="non-zeros", xlim=limits)
    if many:
        bars.stairs(
            tree.front_nnz, np.arange(tree.n_leaves + 1) - 0.5, fill=True, color=BLUE, rasterized=True
        )
    else:
        bars.bar(range(tree.n_leaves), tree.front_nnz, color=BLUE)
    whole_ticks(bars.xaxis)
    whole_ticks(bars.yaxis)
    return figure


def plot_reordered(source: Result | Tree) -> "Figure":
    """A's non-zeros in the tree's order. A front is a leaf's block with its part of the separators.

    Parameters
    ----------
    source : Result or Tree
        A multifrontal result, or what `reorder` returns.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import mpinmf
    >>> tree = mpinmf.reorder("mesh:12x12", height=2)
    >>> mpinmf.plot_reordered(tree).savefig("reordered.png")
    """
    tree = _tree_of(source)
    figure = new_figure(HALF, 5.0)
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import LogNorm
    from matplotlib.patches import Patch

    m, n = tree.n_rows, tree.n_columns
    axes = new_axes(figure, xlabel="columns, reordered", ylabel="rows, reordered")
    many = tree.n_leaves > _MOST_VECTOR_LEAVES
    legend = []
    for boxes, colour, name in zip(_blocks(tree), (BLUE, ORANGE), ("leaf", "separator"), strict=True):
        style: dict[str, Any] = {
            "facecolor": (colour, 0.16),
            "edgecolor": (colour, 0.8),
            "linewidth": 0.2 if many else 0.6,
        }
        axes.add_collection(PolyCollection(list(boxes), rasterized=many, zorder=3, **style))
        legend.append(Patch(label=name, **style))
    if tree.sketch is not None and tree.sketch.any():
        # The scale starts below 1, so that a lone non-zero is grey and not white.
        norm = LogNorm(0.1 / tree.sketch.max(), tree.sketch.max())
        cells = np.ma.masked_equal(tree.sketch, 0)
        axes.imshow(cells, cmap="Greys", norm=norm, extent=(0, n, m, 0), interpolation="none", zorder=2)
    axes.set(xlim=(0, n), ylim=(m, 0), aspect="auto")
    axes.spines[:].set(visible=True, color=GREY)
    figure.legend(handles=legend, loc="outside upper right", ncols=2, frameon=False)
    whole_ticks(axes.xaxis)
    whole_ticks(axes.yaxis)
    return figure


def _tree_of(source: Result | Tree) -> Tree:
    if isinstance(source, Tree):
        return source
    if source.tree is None:
        raise InputError(f"only a multifrontal result has a tree, and this one's method is {source.method}.")
    return source.tree


def _first_nodes(tree: Tree) -> Array:
    """(nodes,): in postorder, a node's subtree is the nodes from this one up to itself."""
    first = np.arange(len(tree.parent))
    for node, parent in enumerate(tree.parent[:-1].tolist()):
        first[parent] = min(first[parent], first[node])
    return first


def _leaf_ranges(tree: Tree) -> tuple[Array, Array]:
    """(nodes,) twice: the first and last leaf under each node."""
    ends = np.searchsorted(tree.leaf_nodes, np.arange(len(tree.parent)), side="right") - 1
    return ends[_first_nodes(tree)], ends


def _blocks(tree: Tree) -> tuple[Array, Array]:
    """The corners (boxes, 4, 2) of the leaves' blocks and of the separators' strips, which hold all of A."""
    nodes, first = np.arange(len(tree.parent)), _first_nodes(tree)
    top, left = (
        np.cumsum(np.bincount(owner[owner >= 0] + 1, minlength=len(nodes) + 1))
        for owner in (tree.row_node, tree.column_node)
    )
    # Rows of an ancestor's separator may meet this node's columns, but that lies in the ancestor's strip.
    tall = np.stack([left[nodes], left[nodes + 1], top[first], top[nodes + 1]], axis=1)
    wide = np.stack([left[first], left[nodes], top[nodes], top[nodes + 1]], axis=1)
    is_leaf = first == nodes
    return _corners(tall[is_leaf]), _corners(np.concatenate([tall[~is_leaf], wide[~is_leaf]]))


def _corners(boxes: Array) -> Array:
    """From rows of left, right, top and bottom. Empty boxes are dropped."""
    filled = (boxes[:, 0] < boxes[:, 1]) & (boxes[:, 2] < boxes[:, 3])
    return boxes[filled][:, [[0, 2], [1, 2], [1, 3], [0, 3]]]
