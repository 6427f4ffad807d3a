"""`mpinmf export`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpinmf.cli.destination import add_result_and_output
from mpinmf.cli.facts import Facts
from mpinmf.cli.summary import Line

if TYPE_CHECKING:
    from mpinmf.parallel.comm import Communicator

ABOUT = "write a result's factors for other programs"


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "A .csv, .tsv or .mtx file holds one matrix, so without --factor, -o out.csv writes out-W.csv, "
        "out-H.csv and out-weights.csv."
    )
    add_result_and_output(parser, required=True, help="a .csv, .tsv, .mtx, .npz, .mat or .h5ad file")
    parser.add_argument(
        "--factor", metavar="NAME", help="write only W, H, S or weights, to exactly that file"
    )
    parser.add_argument(
        "--units",
        default="fitted",
        help="counts: components sum to 1, and W has the data's units; proportions: W's rows sum to 1 too",
    )
    parser.add_argument(
        "--layout", default="auto", help="dense, sparse or auto: dense, unless a sparse factor is large"
    )
    parser.add_argument(
        "--into", metavar="DATA", help="an .h5ad to copy, or any other input, to go with the factors"
    )
    parser.add_argument("--key", default="nmf", help="their name in an .h5ad (default: nmf, as in X_nmf)")


def run(arguments: Namespace, comm: "Communicator", mpi_comm: Any) -> Facts | None:
    """The work of rank 0 alone. Communicates."""
    return comm.on_root(lambda: _export(arguments))


def _export(arguments: Namespace) -> Facts:
    from mpinmf.analysis.export import export_result
    from mpinmf.result import Result

    source = Path(arguments.input)
    keywords = {
        name: getattr(arguments, name) for name in ("factor", "units", "layout", "into", "key", "force")
    }
    files, notes = export_result(Result.load(source), arguments.output, inputs=(source,), **keywords)
    return {"result": arguments.input, "notes": notes, "files": list(map(str, files))}


def describe(facts: Facts) -> Iterator[Line]:
    yield from (("note", note) for note in facts["notes"])
    yield from (("" if number else "written to", file) for number, file in enumerate(facts["files"]))
