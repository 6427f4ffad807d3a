"""`mpinmf select-k`."""

import csv
import hashlib
import io
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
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
_NOT_TAKEN = ("k", "method", "fixed_h", "weights", "clustering", "checkpoint_every")
_NAMES = [
    name
    for name, option in OPTIONS.items()
    if name not in _NOT_TAKEN and option.metadata["group"] != "multifrontal"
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
    destination = comm.on_root(lambda: _destination(arguments, with_plot=not no_plot))
    # Unless the user names one, the checkpoint is named by the search, so that the same command finds it.
    search = hashlib.sha256(repr((arguments.input, arguments.holdout, sorted(keywords.items()))).encode())
    own = comm.broadcast(
        destination
        and destination.path.with_name(f"{input_stem(arguments.input)}-{search.hexdigest()[:8]}.resume")
    )
    with showing_progress(comm.is_root and not arguments.quiet) as callback:
        keywords = {"checkpoint": own, "holdout": arguments.holdout, "callback": callback} | keywords
        selection = mpinmf.select_k(arguments.input, ks, comm=mpi_comm, **keywords)
    written = comm.on_root(lambda: destination and _write(selection, destination, no_plot, own))
    if not written:
        return None
    facts = {"table": selection.table, "recommended": selection.recommended, "advice": selection.advice}
    return {"input": arguments.input, **facts, **written, "notes": written["notes"] + selection.notes}


def describe(facts: Facts) -> Iterator[Line]:
    yield "input", facts["input"]
    heads = [name.replace("_", " ") for name in facts["table"][0]]
    yield from table(
        "evidence", [heads, *([f"{value:.5g}" for value in row.values()] for row in facts["table"])]
    )
    yield "recommended", f"k = {facts['recommended']}: {facts['advice']}"
    yield "plot", facts["plot"] or f"skipped: {facts['notes'][0]}"
    yield from (("note", note) for note in facts["notes"][not facts["plot"] :])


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


def _destination(arguments: Namespace, with_plot: bool) -> Destination:
    """The table's, which is checked before any work, as is the plot's place beside it."""
    destination = Destination(arguments, f"{input_stem(arguments.input)}-select-k.csv")
    path = destination.path
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: select-k writes a table, so name a .csv file.")
    if with_plot and arguments.output is not None:
        check_output(path.with_suffix(".png"), force=destination.force, inputs=inputs_of(arguments))
    return destination


def _write_table(selection: "Selection", path: Path, *, force: bool) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(selection.table[0]))
    writer.writeheader()
    writer.writerows(selection.table)
    with draft_of(path, force=force) as stream:
        stream.write(text.getvalue().encode())


def _write(selection: "Selection", destination: Destination, no_plot: str | None, checkpoint: Path) -> Facts:
    """The table, and then the plot, whose failure costs only itself."""
    written = destination.write(partial(_write_table, selection))
    with suppress(OSError):
        checkpoint.unlink()
    plot, force = Path(written["output"]).with_suffix(".png"), destination.force
    force &= "output_failure" not in written
    plot = plot if force else unused_name(plot)
    if not no_plot:
        try:
            with draft_of(plot, force=force) as stream:
                selection.plot().savefig(stream, format="png", dpi=150)
        except InputError as error:
            no_plot = str(error)
    return {"plot": None if no_plot else str(plot), "notes": [no_plot] if no_plot else [], **written}
