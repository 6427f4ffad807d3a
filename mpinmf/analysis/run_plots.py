"""Plots of how a run went."""

from typing import TYPE_CHECKING

import numpy as np

from mpinmf.analysis.canvas import BLUE, GREY, HALF, ORANGE, name_ticks, new_axes, new_figure, whole_ticks
from mpinmf.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_MARKERS = 60
_MOST_PHASES = 12
_RANGE_FOR_LOGARITHM = 20


def plot_convergence(result: Result) -> "Figure":
    """The relative error at each iteration; or the objective, if the run did not minimise that error.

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
    >>> mpinmf.plot_convergence(result).savefig("convergence.png")
    """
    history = result.history
    errors, objectives = history["relative_error"], history["objective"]
    penalised = any(value for name, value in result.options.items() if "l1_" in name or "l2_" in name)
    other_aim = penalised or result.options.get("loss", "frobenius") != "frobenius"
    use_objective = np.isfinite(objectives).any() and (other_aim or not np.isfinite(errors).any())
    values, name = (objectives, "objective") if use_objective else (errors, "relative error")
    known = np.isfinite(values)
    values = values[known]

    figure = new_figure(HALF, 3.2)
    axes = new_axes(figure, xlabel="iteration", ylabel=name)
    axes.plot(history["iteration"][known], values, ".-" if len(values) <= _MOST_MARKERS else "-", color=BLUE)
    if len(values) and 0 < _RANGE_FOR_LOGARITHM * values.min() < values.max():
        axes.set_yscale("log")
    else:
        axes.ticklabel_format(axis="y", useOffset=False)
    if not use_objective:
        axes.axhline(result.relative_error, color=ORANGE, linestyle=":", label="final error")
        axes.legend(frameon=False)
    whole_ticks(axes.xaxis)
    return figure


def plot_timings(result: Result) -> "Figure":
    """The mean seconds in the longest phases, with a line from the quickest rank to the slowest.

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
    >>> mpinmf.plot_timings(result).savefig("timings.png")
    """
    phases = sorted(result.timings, key=lambda name: -result.timings[name].maximum)[:_MOST_PHASES]
    least, mean, most = np.array([result.timings[name] for name in phases]).reshape(-1, 3).T
    figure = new_figure(HALF, 3.2)
    axes = new_axes(figure, xlabel="seconds")
    bars = axes.barh(range(len(phases)), mean, color=BLUE)
    if result.ranks > 1:
        axes.hlines(range(len(phases)), least, most, color=ORANGE, label="quickest to slowest rank")
        figure.legend(frameon=False, loc="outside upper right")
    else:
        axes.bar_label(bars, fmt="{:.3f}", padding=3, fontsize=8, color=GREY)
        axes.margins(x=0.15)
    name_ticks(axes.yaxis, phases)
    axes.invert_yaxis()
    return figure
