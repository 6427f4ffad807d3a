"""What the scripts that reproduce the two papers share: arguments, files, the clock and tables."""

import argparse
import csv
import sys
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from time import process_time
from typing import Any, TypeVar

from benchmarks.common import describe_machine, header, row
from threadpoolctl import threadpool_limits

from mpinmf import InputError

Row = dict[str, Any]
T = TypeVar("T")

DPI = 90


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def new_parser(description: str | None, iterations: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder of data, which is searched at every depth")
    parser.add_argument("output", type=Path, help="a folder for the CSV files and plots")
    for flag, default, meaning in (
        ("--iterations", iterations, "of every run"),
        ("--repeats", 3, "of every run; the fastest counts"),
    ):
        parser.add_argument(flag, type=positive, default=default, help=f"{meaning} (default: {default})")
    parser.add_argument("--seed", type=int, default=0, help="of the starts (default: 0)")
    return parser


def run(
    parser: argparse.ArgumentParser, words: Sequence[str] | None, study: Callable[[argparse.Namespace], None]
) -> None:
    """Carry out a study on one thread, since idle threads spin and would count as CPU time."""
    arguments = parser.parse_args(words)
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")
    print(describe_machine())
    try:
        arguments.output.mkdir(parents=True, exist_ok=True)
        with threadpool_limits(1):
            study(arguments)
    except (InputError, OSError) as error:
        parser.error(str(error))


def find(folder: Path, *patterns: str) -> Path | None:
    """The first file below `folder` whose name matches a pattern, in any letter case."""
    for path in sorted(folder.rglob("*")):
        if any(fnmatchcase(path.name.lower(), pattern.lower()) for pattern in patterns) and path.is_file():
            return path
    return None


def skip(name: str, reason: object) -> None:
    print(f"Skipped {name}: {reason}", file=sys.stderr)


def least_cpu(work: Callable[[], T], repeats: int) -> tuple[T, float]:
    """The answer and the CPU seconds of the fastest call. A second call has no kernel left to load."""
    runs = []
    for _ in range(repeats):
        started = process_time()
        runs.append((work(), process_time() - started))
    return min(runs, key=lambda timed: timed[1])


def write_csv(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def print_table(rows: list[Row]) -> None:
    header(*rows[0])
    for cells in rows:
        row(*("" if cell is None else cell for cell in cells.values()))
