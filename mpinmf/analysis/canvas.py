"""What all plots share. Figures are made without pyplot, so they need no display and no closing."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from mpinmf.analysis.text import shown
from mpinmf.runtime.optional import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#5b6573"
HALF, WIDE = 5.4, 11.0
"""The widths of figures, in inches."""

_LONGEST_NAME = 24


def new_figure(width: float, height: float) -> "Figure":
    return require("matplotlib.figure", "a plot").Figure((width, height), layout="constrained")


def new_axes(figure: "Figure", *place: Any, **settings: Any) -> "Axes":
    """`place` is as in `add_subplot`, and `settings` as in `Axes.set`."""
    axes = figure.add_subplot(*place)
    axes.set(**settings)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelsize=9)
    return axes


def name_ticks(axis: "Axis", names: Iterable[object], **style: Any) -> None:
    """Ticks at 0, 1 and so on, whose labels are never read as mathematics or TeX."""
    labels = [shown(name, _LONGEST_NAME) for name in names]
    axis.set_ticks(range(len(labels)), labels, parse_math=False, usetex=False, **style)


def whole_ticks(axis: "Axis") -> None:
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axis.set_major_formatter("{x:,.0f}")
