"""A study's tables, as CSV files and on the screen."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean
from types import ModuleType

from mpinmf.analysis.text import shown, spreadsheet_cell
from mpinmf.runtime.optional import MissingPackageError, require
from mpinmf.runtime.timing import Figures
from scaling_study.plan import CLOCKS, Point, Record, Row, Study

_PRINTED = (
    "whole_seconds",
    "whole_speedup",
    "seconds",
    "speedup",
    "n_iter",
    "relative_error",
    "oversubscribed",
)
_MOST_WAITING = 0.05


def report(study: Study, folder: Path) -> None:
    """Write and print what has been measured."""
    records = study.records(folder)
    if not records:
        return
    title = (
        f"{'Weak' if study.weak else 'Strong'} scaling: {shown(study.input, 80)}{' per core' * study.weak}"
    )
    title += f", k = {study.options['k']}, "
    title += f"{study.iterations} iterations" if study.iterations else "default start and stopping rule"
    measured = {point: _measured_row(study, records, point) for point in records}
    _write_csv(folder / "measured.csv", measured.items())
    _write_csv(
        folder / "repeats.csv", ((point, row) for point in records for row in records[point]["repeats"])
    )
    _write_csv(
        folder / "ranks.csv", ((point, row) for point in records for row in _rank_rows(records[point]))
    )
    _print_table(title, measured)
    if busy := [point.name for point, row in measured.items() if row["disturbed"]]:
        print(
            f"Other programs took the cores of {', '.join(busy)}, so those times are too long. "
            f"To measure them again, remove their files from {folder / 'points'}."
        )
    if plots := _plots():
        title += f"\n{shown(_distinct('processor', *records.values()), 100)}"
        plots.scaling(folder / "scaling", title, measured, records, study.weak)
        plots.phases(folder / "phases", title, measured, records)
    print(f"\nThe tables{' and plots' * bool(plots)} are in {folder}.")


def _plots() -> ModuleType | None:
    """matplotlib is optional and slow to load, and submitting jobs has no use for it."""
    try:
        require("matplotlib", "\nPlotting")
    except MissingPackageError as error:
        print(error)
        return None
    from scaling_study import plots

    return plots


def _distinct(name: str, *records: Record) -> str:
    return "; ".join(dict.fromkeys(rank[name] for record in records for rank in record["by_rank"]))


def _fastest(record: Record, clock: str) -> float:
    return min(repeat[f"{clock}seconds"] for repeat in record["repeats"])


def _measured_row(study: Study, records: dict[Point, Record], point: Point) -> Row:
    """Gains are against the fewest cores with the same method and solver, taken to be fully efficient."""
    record = records[point]
    alike = (other for other in records if (other.method, other.solver) == (point.method, point.solver))
    base = min(alike, key=lambda other: (records[other]["oversubscribed"], other.cores, other.ranks))
    waited = min(record["repeats"], key=lambda repeat: repeat["whole_seconds"])["waited_for_cores"]
    row = {name: record[name] for name in ("nodes", "oversubscribed")}
    row |= {"disturbed": waited > _MOST_WAITING and not record["oversubscribed"], "waited_for_cores": waited}
    for clock in CLOCKS:
        seconds = _fastest(record, clock)
        gain = _fastest(records[base], clock) / seconds if seconds else float("nan")
        speedup = gain * (point.cores if study.weak else base.cores)
        row |= {f"{clock}seconds": seconds, f"{clock}speedup": speedup}
        row[f"{clock}efficiency"] = speedup / point.cores
    row |= {"threads_granted": record["threads"], "input": study.input_at(point)}
    row |= dict(zip(("rows", "columns"), record["shape"], strict=True))
    row |= {name: record[name] for name in ("nnz", "k", "n_iter", "relative_error")}
    row |= {name: _distinct(name, record) for name in ("processor", "host", "bound_to")}
    by_rank = [rank["phases"] for rank in record["by_rank"]]
    for name in dict.fromkeys(name for phases in by_rank for name in phases):
        for figure in Figures._fields:
            values = [phases[name][figure] if name in phases else 0 for phases in by_rank]
            spread = {"minimum": min(values), "mean": fmean(values), "maximum": max(values)}
            column = f"{name}_{figure.removesuffix('_sent')}"
            row |= {f"{column}_{statistic}": value for statistic, value in spread.items() if any(values)}
    return row


def _rank_rows(record: Record) -> Iterator[Row]:
    for number, rank in enumerate(record["by_rank"]):
        for name, figures in rank["phases"].items():
            yield {
                "rank": number,
                "host": rank["host"],
                "bound_to": rank["bound_to"],
                "phase": name,
            } | figures


def _write_csv(path: Path, table: Iterable[tuple[Point, Row]]) -> None:
    rows = [point._asdict() | {"cores": point.cores} | row for point, row in table]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        for row in rows:
            writer.writerow(
                {name: spreadsheet_cell(x) if isinstance(x, str) else x for name, x in row.items()}
            )


def _print_table(title: str, table: dict[Point, Row]) -> None:
    lines = [[*Point._fields, *_PRINTED]]
    for point, row in table.items():
        cells = (*point, *(row[name] for name in _PRINTED))
        lines.append([f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(f"\n{title}")
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
