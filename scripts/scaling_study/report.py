"""A study's tables, as CSV files and on the screen."""

import csv
from itertools import groupby
from pathlib import Path
from types import ModuleType

from mpinmf.analysis.text import shown, spreadsheet_cell
from mpinmf.runtime.optional import MissingPackageError, require
from scaling_study.model import Network, Row, model_rows
from scaling_study.plan import Point, Record, Study

_MEASURED_COLUMNS = ("seconds", "speedup", "efficiency", "relative_error", "oversubscribed")
_MODEL_COLUMNS = (
    "kind",
    "model_seconds",
    "measured_seconds",
    "model_efficiency",
    "seconds_error",
    "bytes_error",
)
_MOST_WAITING = 0.05


def report(study: Study, folder: Path, network: Network | None, ranks: list[int]) -> None:
    """Write and print what has been measured and, given a network, the model at `ranks`."""
    records = study.records(folder)
    if not records:
        return
    title = (
        f"{'Weak' if study.weak else 'Strong'} scaling: {shown(study.input, 80)}{' per core' * study.weak}"
    )
    title += f", k = {study.options['k']}, {study.iterations} iterations"
    measured = {point: _measured_row(study, records, point) for point in records}
    _write_csv(folder / "measured.csv", measured)
    _print_table(title, measured, _MEASURED_COLUMNS)
    if busy := [point.name for point, row in measured.items() if _was_disturbed(row)]:
        print(
            f"Other programs took the cores of {', '.join(busy)}, so those times are too long. "
            f"To measure them again, remove their files from {folder / 'points'}."
        )
    if plots := _plots():
        plots.scaling(folder / "scaling.png", title, measured, study.weak)
        plots.phases(folder / "phases.png", title, records)

    modelled: dict[Point, Row] = {}
    for _, points in groupby(records, key=lambda point: point.series):
        series = {point: records[point] for point in points}
        for point, row in model_rows(study, folder, series, network, ranks) if network else ():
            gains = _gains(study, records, point, row["model_seconds"])
            modelled[point] = row | {f"model_{name}": value for name, value in gains.items()}
    if modelled:
        caption = f"MODEL, not measured. Network: {network}. {_verdict(modelled)}"
        _write_csv(folder / "model.csv", modelled)
        _print_table(caption, modelled, _MODEL_COLUMNS)
        if plots:
            plots.model(folder / "model.png", f"{title}\n{caption}", modelled)
    else:
        for name in ("model.csv", "model.png"):
            (folder / name).unlink(missing_ok=True)
        if network:
            print("\nThere is no projection, because every point was oversubscribed.")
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


def _was_disturbed(row: Row) -> bool:
    return not row["oversubscribed"] and row["waited_for_cores"] > _MOST_WAITING


def _gains(study: Study, records: dict[Point, Record], point: Point, seconds: float) -> Row:
    """Against the fewest cores with the same method and solver, which are taken to be fully efficient."""
    alike = (other for other in records if (other.method, other.solver) == (point.method, point.solver))
    base = min(alike, key=lambda other: (records[other]["oversubscribed"], other.cores, other.ranks))
    efficiency = records[base]["seconds"] / seconds * (1 if study.weak else base.cores / point.cores)
    return {"speedup": efficiency * point.cores, "efficiency": efficiency}


def _measured_row(study: Study, records: dict[Point, Record], point: Point) -> Row:
    record = records[point]
    row = {name: record[name] for name in ("nodes", "oversubscribed", "seconds", "whole_seconds")}
    row["waited_for_cores"] = record.get("waited_for_cores", 0.0)
    row |= _gains(study, records, point, record["seconds"])
    row |= {"threads_granted": record["threads"], "input": spreadsheet_cell(study.input_at(point))}
    row |= dict(zip(("rows", "columns"), record["shape"], strict=True))
    row |= {name: record[name] for name in ("nnz", "k", "n_iter", "relative_error")}
    for unit, spreads in (("seconds", record["timings"]), ("bytes", record["bytes_sent"])):
        for name, spread in spreads.items():
            row |= {f"{name}_{unit}_{statistic}": value for statistic, value in spread.items()}
    return row


def _verdict(modelled: dict[Point, Row]) -> str:
    checks = [row for row in modelled.values() if row["kind"] == "check"]
    sentences = []
    for name, column in (("Time", "seconds_error"), ("Traffic", "bytes_error")):
        # As factors, since a model that is far too low would never be more than 100% off.
        ratios = [max(1 + row[column], 1e-9) for row in checks if column in row]
        errors = [max(ratio, 1 / ratio) for ratio in ratios]
        points = f"{len(errors)} measured point{'s' * (len(errors) > 1)}"
        sentences.append(
            f"{name} is within a factor of {max(errors):.2f} at {points}."
            if errors
            else f"{name} is unchecked."
        )
    return " ".join(sentences)


def _write_csv(path: Path, table: dict[Point, Row]) -> None:
    rows = [point._asdict() | {"cores": point.cores} | row for point, row in table.items()]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)


def _print_table(title: str, table: dict[Point, Row], columns: tuple[str, ...]) -> None:
    lines = [[*Point._fields, *columns]]
    for point, row in table.items():
        cells = (*point, *(row.get(name, "") for name in columns))
        lines.append([f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(f"\n{title}")
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
