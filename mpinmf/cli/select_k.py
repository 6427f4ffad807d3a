"""`mpinmf select-k`."""

import csv
import hashlib
import io
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mpinmf
from mpinmf.cli.arguments import OPTIONS, add_input, add_options, given_options
from mpinmf.cli.destination import Destination, add_output, input_stem, inputs_of
from mpinmf.cli.facts import Facts
from mpinmf.cli.progress import showing_progress
from mpinmf.cli.summary import Line, table
from mpinmf.errors import InputError
from mpinmf.io.store.output import check_output, draft_of, unused_name
from mpinmf.runtime.optional import MissingPackageError, require

if TYPE_CHECKING:
    from mpinmf.driver.selection.evidence import Selection
    from mpinmf.parallel.comm import Communicator

ABOUT = "compare a range of k by held-out error and stability"
_NOT_TAKEN = ("k", "method", "model", "fixed_h", "weights", "clustering", "checkpoint_every")
_NAMES = [
    name
    for name, option in OPTIONS.items()
    if name not in _NOT_TAKEN and option.metadata["group"] not in ("variants", "multifrontal")
]


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s INPUT -k RANGE [-o FILE] [options]"
    parser.epilog = "--restarts is 3 unless given. With matplotlib, a .png plot is written beside the table."
    add_input(parser)
    parser.add_argument(
        "-k", dest="ks", required=True, metavar="RANGE", help="2:20, 10:100:10 or 4,8,16; ends count"
    )
    parser.add_argument(
        "--holdout", type=float, default=0.1, metavar="SHARE", help="what to hide (default: 0.1)"
    )
    add_output(parser, "select-k", ".csv")
    add_options(parser, _NAMES, with_defaults=False)


def run(arguments: Namespace, comm: "Communicator", mpi_comm: Any) -> Facts | None:
    """Communicates."""
    ks, keywords = _parse_range(arguments.ks), given_options(arguments)
    no_plot = comm.on_root(_why_no_plot)
    paths = comm.on_root(lambda: _outputs(arguments, with_plot=not no_plot))
    # Unless the user names one, the checkpoint is named by the search, so that the same command finds it.
    search = hashlib.sha256(repr((arguments.input, arguments.holdout, sorted(keywords.items()))).encode())
    own = comm.broadcast(
        paths and paths[0].with_name(f"{input_stem(arguments.input)}-{search.hexdigest()[:8]}.resume")
    )
    with showing_progress(comm.is_root and not arguments.quiet) as callback:
        keywords = {"checkpoint": own, "holdout": arguments.holdout, "callback": callback} | keywords
        selection = mpinmf.select_k(arguments.input, ks, comm=mpi_comm, **keywords)
    comm.on_root(lambda: _write(selection, paths[0], paths[1], own) if paths else None)
    if paths is None:
        return None
    facts = {"table": selection.table, "recommended": selection.recommended, "advice": selection.advice}
    plot = {"plot": paths[1] and str(paths[1]), "notes": [no_plot] if no_plot else []}
    return {"input": arguments.input, **facts, **plot, "output": str(paths[0])}


def describe(facts: Facts) -> Iterator[Line]:
    yield "input", facts["input"]
    heads = [name.replace("_", " ") for name in facts["table"][0]]
    yield from table(
        "evidence", [heads, *([f"{value:.5g}" for value in row.values()] for row in facts["table"])]
    )
    yield "recommended", f"k = {facts['recommended']}: {facts['advice']}"
    yield "plot", facts["plot"] or f"skipped: {facts['notes'][0]}"


def _parse_range(text: str) -> list[int]:
    ks: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,6})(?::(\d{1,6})(?::([1-9]\d*))?)?\s*", part)
        if not match:
            raise InputError(f"-k must be a range such as 2:20, 10:100:10 or 4,8,16, not {text!r}.")
        ks += range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))
    return ks


def _why_no_plot() -> str | None:
    try:
        require("matplotlib", "the plot")
    except MissingPackageError as error:
        return str(error)
    return None


def _outputs(arguments: Namespace, with_plot: bool) -> tuple[Path, Path | None]:
    """The table's and the plot's, both checked before any work."""
    destination = Destination(arguments, f"{input_stem(arguments.input)}-select-k.csv")
    path, plot = destination.path, destination.path.with_suffix(".png")
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: select-k writes a table, so name a .csv file.")
    if not with_plot:
        return path, None
    plot = unused_name(plot) if arguments.output is None else plot
    check_output(plot, force=destination.force, inputs=inputs_of(arguments))
    return path, plot


def _write(selection: "Selection", table_path: Path, plot_path: Path | None, checkpoint: Path) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(selection.table[0]))
    writer.writeheader()
    writer.writerows(selection.table)
    with draft_of(table_path) as table_file:
        table_file.write(text.getvalue().encode())
        if plot_path:
            with draft_of(plot_path) as plot_file:
                selection.plot().savefig(plot_file, format="png", dpi=150)
    checkpoint.unlink(missing_ok=True)
