"""`mpinmf report`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpinmf.cli.destination import Destination, add_result_and_output
from mpinmf.cli.facts import Facts
from mpinmf.cli.summary import Line

if TYPE_CHECKING:
    from mpinmf.parallel.comm import Communicator

ABOUT = "show a result as one self-contained HTML page"


def add_arguments(parser: ArgumentParser) -> None:
    add_result_and_output(parser, help="the page to write (default: a new RESULT.html, here)")
    parser.add_argument("--title", help="the page's heading (default: the result file's name)")


def run(arguments: Namespace, comm: "Communicator", mpi_comm: Any) -> Facts | None:
    """The work of rank 0 alone. Communicates."""
    return comm.on_root(lambda: _report(arguments))


def _report(arguments: Namespace) -> Facts:
    from mpinmf.analysis.report import write_report
    from mpinmf.result import Result

    source = Path(arguments.input)
    destination = Destination(arguments, f"{source.stem}.html")
    result = Result.load(source)
    written = destination.write(partial(write_report, result, title=arguments.title or source.name))
    return {"result": arguments.input, "shape": result.shape, "k": result.k, **written}


def describe(facts: Facts) -> Iterator[Line]:
    yield "result", "{}: {:,} x {:,}, k = {}".format(facts["result"], *facts["shape"], facts["k"])
