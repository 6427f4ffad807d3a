"""A study's pictures. Measurements and the model never share a line."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from scaling_study.model import Row
from scaling_study.plan import Point, Record

_CROWDED = "oversubscribed: not a measure of scaling"


@contextmanager
def _figure(path: Path, title: str, panels: int, height: float = 5) -> Iterator[Any]:
    """Yields the axes. What is labelled in the first of them goes into the legend."""
    figure = Figure(figsize=(11, height), layout="constrained")
    figure.suptitle(title, parse_math=False, fontsize=10)
    axes = figure.subplots(1, panels, squeeze=False)[0]
    yield axes
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=120)


def _series(table: dict[Point, Row]) -> Iterator[tuple[str, str, list[Point]]]:
    """Each series with its colour."""
    for number, (name, points) in enumerate(groupby(table, key=lambda point: point.series)):
        yield name, f"C{number}", list(points)


def _draw(
    axis: Any, table: dict[Point, Row], points: list[Point], column: str, *form: str, **style: Any
) -> None:
    axis.plot([point.cores for point in points], [table[point][column] for point in points], *form, **style)


def _over_cores(axis: Any, table: dict[Point, Row], label: str) -> None:
    cores = sorted({point.cores for point in table})
    axis.set_xscale("log")
    axis.set_xticks(cores, map(str, cores))
    axis.set_xticks([], minor=True)
    axis.set(xlabel="cores (ranks x threads)", ylabel=label)
    axis.grid(alpha=0.3)
    if label.endswith("efficiency"):
        axis.set_ylim(0, max(1.05, axis.get_ylim()[1]))
        axis.yaxis.set_major_formatter(PercentFormatter(1))


def scaling(path: Path, title: str, measured: dict[Point, Row], weak: bool) -> None:
    cores = sorted({point.cores for point in measured})
    with _figure(path, title, 2) as (speedup, efficiency):
        for name, colour, points in _series(measured):
            crowded = [point for point in points if measured[point]["oversubscribed"]]
            sound = [point for point in points if point not in crowded]
            for axis, column in ((speedup, "speedup"), (efficiency, "efficiency")):
                _draw(axis, measured, sound, column, "o-", color=colour, label=name)
                _draw(axis, measured, crowded, column, "x", color=colour)
        speedup.plot(cores, cores, ":", color="grey", label="ideal")
        efficiency.axhline(1, linestyle=":", color="grey")
        if any(row["oversubscribed"] for row in measured.values()):
            speedup.plot([], [], "x", color="grey", label=_CROWDED)
        speedup.set_yscale("log", base=2)
        speedup.yaxis.set_major_formatter("{x:g}")
        _over_cores(speedup, measured, "scaled speed-up" if weak else "speed-up")
        _over_cores(efficiency, measured, "efficiency")


def phases(path: Path, title: str, records: dict[Point, Record]) -> None:
    timings = [record["timings"] for record in records.values()]
    means = {
        name: np.array([own[name]["mean"] if name in own else 0 for own in timings])
        for name in dict.fromkeys(name for own in timings for name in own)
    }
    # Phases too short to be seen would only use up the colours.
    whole = np.sum(list(means.values()), axis=0)
    shown = {name: seconds for name, seconds in means.items() if (seconds / whole).max() >= 0.03}
    shown["the rest"] = whole - sum(shown.values())
    crowded = np.array([record["oversubscribed"] for record in records.values()])
    labels = [f"{point.series}: {point.ranks} rank{'s' * (point.ranks > 1)}" for point in records]
    with _figure(path, title, 1, 2.6 + 0.3 * len(records)) as (axis,):
        reached = np.zeros(len(records))
        for number, (name, seconds) in enumerate(shown.items()):
            axis.barh(labels, seconds, left=reached, color=colormaps["tab20"](number % 20), label=name)
            reached += seconds
        if crowded.any():
            axis.barh(np.flatnonzero(crowded), reached[crowded], fill=False, hatch="//", label=_CROWDED)
        axis.invert_yaxis()
        axis.set_xlim(0, 1.03 * reached.max())
        axis.set_xlabel("seconds in each phase, mean over the ranks")


def model(path: Path, title: str, modelled: dict[Point, Row]) -> None:
    with _figure(path, title, 2) as (seconds, efficiency):
        for name, colour, points in _series(modelled):
            style = {"color": colour, "linestyle": "--", "marker": "s", "fillstyle": "none"}
            _draw(seconds, modelled, points, "model_seconds", label=f"model: {name}", **style)
            _draw(efficiency, modelled, points, "model_efficiency", **style)
            timed = [point for point in points if "measured_seconds" in modelled[point]]
            _draw(seconds, modelled, timed, "measured_seconds", "o", color=colour)
        seconds.plot([], [], "o", color="grey", label="measured")
        seconds.set_yscale("log")
        _over_cores(seconds, modelled, "modelled seconds")
        _over_cores(efficiency, modelled, "modelled efficiency")
