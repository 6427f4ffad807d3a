"""A study's pictures, each as PNG and PDF."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from scaling_study.plan import CLOCKS, Point, Record, Row

# For each reason not to trust a point: its marker, its hatching and its label.
_FLAWS = {
    "oversubscribed": ("x", "//", "oversubscribed: not a measure of scaling"),
    "disturbed": ("^", "..", "disturbed by other programs"),
}


@contextmanager
def _figure(stem: Path, title: str, panels: tuple[int, int], height: float) -> Iterator[Any]:
    """Yields the axes. What is labelled in the first of them goes into the legend."""
    figure = Figure(figsize=(11, height), layout="constrained")
    figure.suptitle(title, parse_math=False, fontsize=10, wrap=True)
    axes = figure.subplots(*panels, squeeze=False, sharey="col")
    yield axes
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    # Publishers refuse matplotlib's default Type 3 fonts.
    with rc_context({"pdf.fonttype": 42}):
        for suffix in (".png", ".pdf"):
            figure.savefig(stem.with_suffix(suffix), dpi=120)


def _flaw(row: Row) -> str | None:
    return next((name for name in _FLAWS if row[name]), None)


def _draw(axis: Any, repeats: dict[Point, Any], measured: dict[Point, Row]) -> None:
    """Each point's first repeat is its fastest. Only sound points are joined."""
    for number, (series, members) in enumerate(groupby(repeats, key=lambda point: point.series)):
        points, colour = list(members), f"C{number}"
        sound = [point for point in points if not _flaw(measured[point])]
        axis.plot([p.cores for p in sound], [repeats[p][0] for p in sound], "o-", color=colour, label=series)
        for point in points:
            axis.plot([point.cores] * len(repeats[point]), repeats[point], "_-", color=colour, linewidth=1)
            if flaw := _flaw(measured[point]):
                axis.plot(point.cores, repeats[point][0], _FLAWS[flaw][0], color=colour, fillstyle="none")


def scaling(
    stem: Path, title: str, measured: dict[Point, Row], records: dict[Point, Record], weak: bool
) -> None:
    """Time, speed-up and efficiency, of the whole call and of the iterations. A bar has a tick per repeat."""
    cores = sorted({point.cores for point in measured})
    labels = {"seconds": "seconds", "speedup": "scaled " * weak + "speed-up", "efficiency": "efficiency"}
    with _figure(stem, title, (2, 3), 7.5) as axes:
        for line, (clock, timed) in zip(axes, CLOCKS.items(), strict=True):
            times = {p: np.sort([run[f"{clock}seconds"] for run in records[p]["repeats"]]) for p in measured}
            times = {point: seconds for point, seconds in times.items() if seconds[0]}
            for axis, (column, label) in zip(line, labels.items(), strict=True):
                gains = {p: measured[p][clock + column] * own[0] / own for p, own in times.items()}
                _draw(axis, times if column == "seconds" else gains, measured)
                axis.set(xscale="log", xlabel="cores (ranks x threads)", ylabel=f"{timed}: {label}")
                axis.set_xticks(cores, map(str, cores))
                axis.set_xticks([], minor=True)
                axis.grid(alpha=0.3)
            line[1].plot(cores, cores, ":", color="grey")
            line[2].axhline(1, linestyle=":", color="grey")
        seconds, speedup, efficiency = axes[0]
        for axis in (seconds, speedup):
            axis.set_yscale("log")
            axis.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
            axis.yaxis.set_major_formatter("{x:g}")
        efficiency.set_ylim(0, max(1.05, efficiency.get_ylim()[1]))
        efficiency.yaxis.set_major_formatter(PercentFormatter(1))
        seconds.plot([], [], ":", color="grey", label="ideal")
        seconds.plot([], [], "_", color="grey", label="a repeat")
        for name, (marker, _, label) in _FLAWS.items():
            if any(row[name] for row in measured.values()):
                seconds.plot([], [], marker, color="grey", fillstyle="none", label=label)


def phases(stem: Path, title: str, measured: dict[Point, Row], records: dict[Point, Record]) -> None:
    """Each phase's own work, and then the transfer and the waiting of all phases."""

    def means(name: str, figure: str) -> Any:
        return np.array([row.get(f"{name}_{figure}_mean", 0.0) for row in measured.values()])

    names = dict.fromkeys(
        name for own in records.values() for rank in own["by_rank"] for name in rank["phases"]
    )
    work = {name: means(name, "seconds") - means(name, "waiting") - means(name, "transfer") for name in names}
    whole = sum(means(name, "seconds") for name in names)
    # Phases too short to be seen would only use up the colours.
    shown = {name: seconds for name, seconds in work.items() if (seconds / whole).max() >= 0.03}
    shown["the rest"] = sum(work.values()) - sum(shown.values())
    colours = [colormaps["tab20"](number % 14) for number in range(len(shown))] + ["0.35", "0.85"]
    shown |= {figure: sum(means(name, figure) for name in names) for figure in ("transfer", "waiting")}
    labels = [f"{point.series}: {point.ranks} rank{'s' * (point.ranks > 1)}" for point in records]
    with _figure(stem, title, (1, 1), 2.8 + 0.3 * len(records)) as ((axis,),):
        reached = np.zeros(len(records))
        for colour, (name, seconds) in zip(colours, shown.items(), strict=True):
            axis.barh(labels, seconds, left=reached, color=colour, label=name)
            reached += seconds
        for name, (_, hatch, label) in _FLAWS.items():
            if flawed := [place for place, row in enumerate(measured.values()) if row[name]]:
                axis.barh(flawed, reached[flawed], fill=False, hatch=hatch, label=label)
        axis.invert_yaxis()
        axis.set_xlim(0, 1.03 * reached.max())
        axis.set_xlabel("seconds of the fastest whole call, mean over the ranks")
