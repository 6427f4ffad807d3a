"""Plots of the components. A factor too large to draw is averaged in blocks, and never made dense."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mpinmf.analysis.canvas import BLUE, HALF, WIDE, name_ticks, new_axes, new_figure, whole_ticks
from mpinmf.analysis.components import (
    component_label,
    component_title,
    feature_kind,
    feature_names,
    heaviest,
    leading_features,
    profile,
    profiles,
    require_whole,
    row_names,
    table_of,
)
from mpinmf.analysis.entries import even_groups, group_means
from mpinmf.analysis.text import shown
from mpinmf.arrays import Array, DenseOrSparse, as_dense, largest_in_rows
from mpinmf.errors import InputError
from mpinmf.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DEFAULT_COMPONENTS = 16
"""How many of the heaviest components a plot shows, unless it is told which."""

_MOST_BARS = 128
_MOST_CELLS = 256
_MOST_NAMES = 40
_NAMES_ACROSS = 64
_MOST_PIXELS = 160
_MAPS_PER_LINE = 4
_LONGEST_TITLE = 24


def plot_weights(result: Result) -> "Figure":
    """A bar for each component's weight: the Frobenius norm of its term.

    Parameters
    ----------
    result : Result

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize("lowrank:30x20", 3)
    >>> mpinmf.plot_weights(result).savefig("weights.png")
    """
    figure = new_figure(WIDE, 2.2)
    axes = new_axes(figure, xlabel="component", ylabel="weight")
    if result.k <= _MOST_BARS:
        axes.bar(range(result.k), result.weights, color=BLUE)
    else:
        axes.stairs(result.weights, np.arange(result.k + 1) - 0.5, fill=True, color=BLUE, rasterized=True)
    axes.margins(x=0.01)
    _component_ticks(axes, result)
    return figure


def plot_heat_map(result: Result, factor: str = "W") -> "Figure":
    """A whole factor, with W's rows and H's columns grouped by their largest component.

    Parameters
    ----------
    result : Result
    factor : {"W", "H", "S"}
        Beyond 256 cells a side, a cell is the mean of a block.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize("lowrank:30x20", 3)
    >>> mpinmf.plot_heat_map(result, "H").savefig("H.png")
    """
    require_whole(result)
    table = table_of(result, factor)
    tall = table.matrix.T if factor == "H" else table.matrix
    tall = tall if isinstance(tall, np.ndarray) else tall.tocsr()
    count, k = tall.shape
    order = np.arange(count) if factor == "S" else by_largest(tall)
    cells = group_means(tall, even_groups(order, _MOST_CELLS), even_groups(np.arange(k), _MOST_CELLS))

    names = feature_names(result) if factor == "H" else row_names(result)
    label = f"{feature_kind(result) if factor == 'H' else 'row'}s, by largest component"
    across = table.row_kind if factor == "H" else table.column_kind
    figure = new_figure(HALF, 5.4 if count <= _MOST_NAMES else 4.4)
    axes = new_axes(figure, xlabel=across.replace("_", " "), ylabel="component" if factor == "S" else label)
    averaged = cells.shape != tall.shape
    _heat(axes, cells, f"mean of {factor}" if averaged else factor, (-0.5, k - 0.5, count - 0.5, -0.5))
    _component_ticks(axes, result, are_components=across == "component")
    if factor != "S" and count <= _MOST_NAMES:
        name_ticks(axes.yaxis, [names[i] for i in order.tolist()], fontsize=8)
    else:
        whole_ticks(axes.yaxis)
    return figure


def plot_top_features(
    result: Result, components: Sequence[int] | None = None, count: int | None = None
) -> "Figure":
    """A heat map of the components' top features, by name.

    Parameters
    ----------
    result : Result
    components : sequence of int, optional
        Their indices; by default the 16 heaviest.
    count : int, optional
        The features of each component; by default as many as fit.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize("lowrank:30x20", 3)
    >>> mpinmf.plot_top_features(result, [0, 2], count=5).savefig("features.png")
    """
    chosen = chosen_components(result, components)
    rows = profiles(result)[chosen]
    leaders = list(leading_features(result, max(1, _NAMES_ACROSS // len(chosen)) if count is None else count))
    columns = list(dict.fromkeys(i for j in chosen for i in leaders[j].indices.tolist())) or [0]
    figure = new_figure(WIDE, 2.2 + 0.2 * len(chosen))
    axes = new_axes(figure, ylabel="component")
    _heat(axes, as_dense(rows[:, columns]), "value")
    names = feature_names(result)
    name_ticks(axes.xaxis, [names[i] for i in columns], rotation=90, fontsize=8)
    name_ticks(axes.yaxis, [component_label(result, j) for j in chosen])
    return figure


def plot_abundances(result: Result, components: Sequence[int] | None = None) -> "Figure":
    """Each component's column of W as an image, above its spectrum.

    Parameters
    ----------
    result : Result
        Of a cube (height, width, bands), or of a fit with `image_shape`.
    components : sequence of int, optional
        Their indices; by default the 16 heaviest.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize("lowrank:30x20", 3, image_shape=(5, 6))
    >>> mpinmf.plot_abundances(result).savefig("maps.png")
    """
    if result.image_shape is None:
        raise InputError("abundance maps need the result of a cube, or `image_shape` set to (height, width).")
    chosen = chosen_components(result, components)
    height, width = result.image_shape
    if height * width != result.shape[0]:
        raise InputError(f"an image of {height} x {width} pixels does not have {result.shape[0]:,} of them.")
    # Where H has a column for each pixel, it holds no spectra.
    panels = 2 if feature_kind(result) == "band" else 1
    pixels = [even_groups(np.arange(side), _MOST_PIXELS) for side in (height, width)]
    lines = math.ceil(len(chosen) / _MAPS_PER_LINE)
    across = math.ceil(len(chosen) / lines)
    map_height = 2.1 * min(max(height / width, 0.3), 1.5)
    figure = new_figure(WIDE * across / _MAPS_PER_LINE, (map_height + 0.75 * panels) * lines)
    grid = figure.add_gridspec(panels * lines, across, height_ratios=[map_height, 0.9][:panels] * lines)
    for place, component in enumerate(chosen):
        line, column = divmod(place, across)
        axes = new_axes(figure, grid[panels * line, column])
        axes.set_title(shown(component_title(result, component), _LONGEST_TITLE), parse_math=False)
        image = as_dense(result.factors[0][:, [component]]).reshape(height, width)
        drawn = axes.imshow(
            group_means(image, *pixels), vmin=0, interpolation="none", extent=(0, width, height, 0)
        )
        axes.set_axis_off()
        figure.colorbar(drawn, cax=axes.inset_axes((1.03, 0, 0.04, 1))).ax.tick_params(labelsize=8)
        if panels == 2:
            spectrum = new_axes(figure, grid[2 * line + 1, column], xlabel="band")
            spectrum.plot(profile(result, component), color=BLUE, linewidth=1.2)
            whole_ticks(spectrum.xaxis)
    return figure


def chosen_components(result: Result, components: Sequence[int] | None) -> list[int]:
    """Those that a plot was asked for, checked, or else the heaviest."""
    require_whole(result)
    if components is None:
        return heaviest(result, DEFAULT_COMPONENTS)
    chosen = [int(component) for component in components]
    if not chosen or min(chosen) < 0 or max(chosen) >= result.k:
        raise InputError(f"choose one or more components from 0 to {result.k - 1}, not {chosen}.")
    return chosen


def _component_ticks(axes: "Axes", result: Result, are_components: bool = True) -> None:
    if are_components and result.fixed_names and result.k <= _MOST_NAMES:
        name_ticks(axes.xaxis, [component_label(result, j) for j in range(result.k)], rotation=90, fontsize=8)
    else:
        whole_ticks(axes.xaxis)


def by_largest(tall: DenseOrSparse) -> Array:
    """The rows by their largest component, the strongest first within each, and empty ones last."""
    largest = largest_in_rows(tall)
    strength = np.asarray(tall[np.arange(len(largest)), largest])
    return np.lexsort((-strength, np.where(largest < 0, tall.shape[1], largest)))


def _heat(axes: "Axes", cells: Array, label: str, extent: Any = None) -> None:
    from matplotlib.colors import Normalize, PowerNorm

    top = float(np.abs(cells).max()) or 1.0
    # A few entries of a factor are far above the rest, which a linear scale would leave blank.
    colours, norm = ("RdBu", Normalize(-top, top)) if cells.min() < 0 else ("Blues", PowerNorm(0.5, 0, top))
    drawn = axes.imshow(cells, cmap=colours, norm=norm, aspect="auto", interpolation="none", extent=extent)
    axes.figure.colorbar(drawn, ax=axes, label=label, pad=0.02, aspect=30).ax.tick_params(labelsize=8)
