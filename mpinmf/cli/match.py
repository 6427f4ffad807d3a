"""`mpinmf match`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from mpinmf.cli.facts import Facts
from mpinmf.cli.summary import Line

if TYPE_CHECKING:
    from mpinmf.parallel.comm import Communicator

ABOUT = "pair a result's components with those of a reference table"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="RESULT", help="a result file")
    parser.add_argument("reference", metavar="REFERENCE", help="known components, lying either way")
    parser.add_argument("--variable", metavar="NAME", help="the matrix to take from a file of several")


def run(arguments: Namespace, comm: "Communicator", mpi_comm: Any) -> Facts | None:
    """The work of rank 0 alone. Communicates."""
    return comm.on_root(lambda: _match(arguments))


def _match(arguments: Namespace) -> Facts:
    from mpinmf.analysis.matching import matches
    from mpinmf.io.reading import read
    from mpinmf.result import Result

    reference, variable = arguments.reference, arguments.variable
    found = matches(
        Result.load(arguments.input), read(reference, variable=variable) if variable else reference
    )
    return {"result": arguments.input, "matches": [match._asdict() for match in found]}


def describe(facts: Facts) -> Iterator[Line]:
    for match in facts["matches"]:
        label = (
            match["component"] if isinstance(match["component"], str) else f"component {match['component']}"
        )
        yield label, "{reference}: cosine {cosine:.3f}, {degrees:.1f} degrees".format(**match)
