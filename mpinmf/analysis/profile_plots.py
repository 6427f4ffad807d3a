"""Whole components, and each row's shares of them."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mpinmf.analysis.canvas import BLUE, GREY, WIDE, name_ticks, new_axes, new_figure, whole_ticks
from mpinmf.analysis.components import (
    component_title,
    feature_kind,
    feature_names,
    heaviest,
    profile,
    row_names,
)
from mpinmf.analysis.entries import even_groups, group_means
from mpinmf.analysis.factor_plots import by_largest, chosen_components
from mpinmf.analysis.text import shown
from mpinmf.analysis.units import in_units
from mpinmf.arrays import Array, as_dense
from mpinmf.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_BARS, _MOST_NAMED_ROWS, _MOST_STACKS = 128, 64, 400
_LONGEST_TITLE = 40
_SMOOTH = 0.8
_SUBSTITUTION = re.compile(r"[ACGT]\[([CT]>[ACGT])\][ACGT]")


def has_readable_profiles(result: Result) -> bool:
    """Whether the features are few, or in an order along which the components vary smoothly."""
    if feature_kind(result) == "sample":
        return False
    if result.shape[1] <= _MOST_BARS or _positions(result) is not None:
        return True
    return _is_smooth(result)


def plot_profiles(result: Result, components: Sequence[int] | None = None) -> "Figure":
    """Each component over all the features, with its bootstrap intervals if it has any.

    Parameters
    ----------
    result : Result
    components : sequence of int, optional
        Their indices; by default the 16 heaviest.

    Returns
    -------
    matplotlib.figure.Figure
        Bars for up to 128 features, and curves for more or for spectra. Mutation types such as `A[C>T]G` are
        grouped by their substitution.

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize("lowrank:30x20", 3)
    >>> mpinmf.plot_profiles(result).savefig("profiles.png")
    """
    chosen, n = chosen_components(result, components), result.shape[1]
    names, positions = feature_names(result), _positions(result)
    as_bars = n <= _MOST_BARS and positions is None and not _is_smooth(result)
    order, colours = _grouped(names) if as_bars else (np.arange(n), BLUE)
    across = 1 if as_bars and n > _MOST_BARS // 3 else min(2, len(chosen))
    lines, x = math.ceil(len(chosen) / across), np.arange(n) if positions is None else positions
    figure = new_figure(WIDE, 0.9 + 1.15 * lines)
    for place, component in enumerate(chosen):
        axes, values = new_axes(figure, lines, across, place + 1), profile(result, component)[order]
        title = shown(component_title(result, component), _LONGEST_TITLE)
        axes.set_title(title, loc="left", fontsize=10, pad=2, parse_math=False)
        has_bounds = "H_lower" in result.parts and result.S is None
        bounds = [
            as_dense(result.parts[name])[component, order] for name in ("H_lower", "H_upper") * has_bounds
        ]
        if as_bars:
            axes.bar(x, values, color=colours)
        else:
            axes.plot(x, values, color=BLUE, linewidth=1.2)
        if bounds and as_bars:
            axes.vlines(x, *bounds, color="black", linewidth=0.7)
        elif bounds:
            axes.fill_between(x, *bounds, color=BLUE, alpha=0.25, linewidth=0)
        axes.margins(x=0.005)
        if place < len(chosen) - across:
            axes.tick_params(labelbottom=False, bottom=False)
        elif as_bars and result.column_names is not None:
            name_ticks(
                axes.xaxis, [names[i] for i in order.tolist()], rotation=90, fontsize=6.5 if n > 64 else 8
            )
        elif positions is None:
            axes.set_xlabel(feature_kind(result))
            whole_ticks(axes.xaxis)
    return figure


def plot_shares(result: Result, components: Sequence[int] | None = None) -> "Figure":
    """A stacked bar for each row: the share of its fitted total that each component has.

    Parameters
    ----------
    result : Result
    components : sequence of int, optional
        Their indices; by default the 16 heaviest. The others are stacked together.

    Returns
    -------
    matplotlib.figure.Figure
        Over 64 rows are grouped by their largest share, and over 400 are averaged in runs.

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize("lowrank:30x20", 3)
    >>> mpinmf.plot_shares(result).savefig("shares.png")
    """
    chosen, m = chosen_components(result, components), result.shape[0]
    shares, is_named = in_units(result, "proportions").factors[0], m <= _MOST_NAMED_ROWS
    runs = even_groups(np.arange(m) if is_named else by_largest(shares), _MOST_STACKS)
    means = group_means(shares, runs, even_groups(np.arange(result.k), result.k))
    layers = [(shown(component_title(result, j), _LONGEST_TITLE), means[:, j]) for j in chosen]
    figure = new_figure(WIDE, 4.2)
    axes = new_axes(figure, ylabel="share", ylim=(0, 1), xlim=(-0.5, m - 0.5))
    _stack(axes, layers, np.delete(means, chosen, axis=1).sum(axis=1), m)
    if is_named:
        name_ticks(axes.xaxis, row_names(result), rotation=90, fontsize=8)
        axes.vlines(np.arange(1, m) - 0.5, 0, 1, color="white", linewidth=2)
    else:
        axes.set_xlabel("rows, by largest share")
        whole_ticks(axes.xaxis)
    return figure


def _stack(axes: "Axes", layers: list[tuple[str, Array]], others: Array, m: int) -> None:
    from matplotlib import colormaps

    palette = [colormaps["tab20"](i) for i in (*range(0, 14, 2), 16, 18, *range(1, 14, 2), 17, 19)]
    coloured = [(*layer, palette[i % len(palette)]) for i, layer in enumerate(layers) if layer[1].any()]
    coloured += [("others", others, GREY)] * bool(others.any())
    edges, bottom, drawn = np.linspace(-0.5, m - 0.5, len(others) + 1), np.zeros(len(others)), []
    for _, values, colour in coloured:
        drawn.append(
            axes.stairs(bottom + values, edges, baseline=bottom, fill=True, color=colour, linewidth=0)
        )
        drawn[-1].set_rasterized(m > _MOST_NAMED_ROWS)
        bottom = bottom + values
    if drawn:
        legend = axes.legend(drawn[::-1], ["-"] * len(drawn), loc="upper left", bbox_to_anchor=(1, 1.02))
        legend.set_frame_on(False)
        # Set afterwards, since a legend leaves out a name that starts with an underscore.
        for text, (name, *_) in zip(legend.get_texts(), coloured[::-1], strict=True):
            text.set(text=name, parse_math=False, fontsize=8)


def _positions(result: Result) -> Array | None:
    """The features' names as numbers, such as wavelengths, if they run one way."""
    try:
        positions = np.array(result.column_names or ["none"], float)
    except ValueError:
        return None
    steps = np.diff(positions)
    is_axis = np.isfinite(positions).all() and (all(steps > 0) or all(steps < 0))
    return positions if is_axis and _is_smooth(result) else None


def _is_smooth(result: Result) -> bool:
    """Whether a feature's value says much about its neighbour's, in the heaviest components."""
    if result.image_shape is not None:
        return True
    rows = np.array([profile(result, j) for j in heaviest(result, 4)], float)
    rows = (rows - rows.mean(axis=1, keepdims=True)) / (abs(rows).max() or 1)
    is_smooth = np.vdot(rows[:, 1:], rows[:, :-1]) > _SMOOTH * np.vdot(rows, rows)
    return bool(is_smooth) and isinstance(result.factors[1], np.ndarray)


def _grouped(names: Sequence[str | int]) -> tuple[Array, Any]:
    """The order and the colours of the bars."""
    kinds = [_SUBSTITUTION.fullmatch(str(name)) for name in names]
    if not all(kinds):
        return np.arange(len(names)), BLUE
    groups = np.unique([kind[1] for kind in kinds if kind], return_inverse=True)[1]
    order = np.lexsort((np.array(names), groups))
    return order, [f"C{group}" for group in groups[order]]
