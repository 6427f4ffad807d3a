"""`mpinmf transform`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import mpinmf
from mpinmf.cli.arguments import add_input, add_options, given_options
from mpinmf.cli.destination import Destination, add_output, input_stem
from mpinmf.cli.facts import Facts, result_facts
from mpinmf.cli.summary import Line, result_lines
from mpinmf.options import TRANSFORM_OPTIONS

if TYPE_CHECKING:
    from mpinmf.parallel.comm import Communicator

ABOUT = "find W for new rows, with the H of a result"


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "--transpose, --negatives, --dtype and --missing default to those of the result."
    parser.add_argument("result", metavar="RESULT", help="a file that `mpinmf fit` wrote")
    add_input(parser)
    add_output(parser, "transformed")
    add_options(parser, TRANSFORM_OPTIONS, with_defaults=False)


def run(arguments: Namespace, comm: "Communicator", mpi_comm: Any) -> Facts | None:
    """Communicates."""
    destination = comm.on_root(
        lambda: Destination(arguments, f"{input_stem(arguments.input)}-transformed.h5")
    )
    keywords = given_options(arguments)
    result = mpinmf.transform(
        arguments.result,
        arguments.input,
        comm=mpi_comm,
        gather="root",
        _on_size=destination.require_room if destination else None,
        **keywords,
    )
    written = comm.on_root(lambda: destination and destination.write(result.save))
    if not written:
        return None
    return {"input": arguments.input, "result": arguments.result, **result_facts(result), **written}


def describe(facts: Facts) -> Iterator[Line]:
    method = f"transform with the H of {facts['result']}, k = {facts['k']}, {facts['options']['dtype']}"
    return result_lines(facts, [("method", method)])
