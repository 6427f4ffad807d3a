"""`mpinmf fit`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import mpinmf
from mpinmf.cli.arguments import OPTIONS, add_input, add_options, given_options
from mpinmf.cli.destination import Destination, add_output, input_stem
from mpinmf.cli.facts import Facts, density_over_ranks, result_facts
from mpinmf.cli.progress import showing_progress
from mpinmf.cli.summary import Line, result_lines, tree_lines
from mpinmf.options import Options

if TYPE_CHECKING:
    from mpinmf.parallel.comm import Communicator

ABOUT = "factorize a matrix and write the result"


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s INPUT -k K [-o FILE] [options]"
    add_input(parser)
    add_output(parser, "kK")
    add_options(parser, OPTIONS)


def run(arguments: Namespace, comm: "Communicator", mpi_comm: Any) -> Facts | None:
    """Communicates."""
    from mpinmf.io.store.spread_result import saved_by_root

    keywords = given_options(arguments)
    with comm.agreeing():
        options = Options(**keywords)
    default = f"{input_stem(arguments.input)}-k{options.k}.h5"
    destination = comm.on_root(lambda: Destination(arguments, default))
    with showing_progress(comm.is_root and not arguments.quiet) as callback:
        result = mpinmf.factorize(
            arguments.input,
            comm=mpi_comm,
            gather="auto",
            callback=callback,
            _on_size=destination.require_room if destination else None,
            **keywords,
        )
    written = saved_by_root(comm, result, lambda whole: destination and destination.write(whole.save))
    nonzeros = comm.gather(result.nonzeros) if comm.size > 1 else []
    if not written:
        return None
    facts = {"input": arguments.input, **result_facts(result), **written}
    return facts | {"density": density_over_ranks(result, nonzeros)} if nonzeros else facts


def describe(facts: Facts) -> Iterator[Line]:
    return result_lines(facts, _method_lines(facts))


def _method_lines(facts: Facts) -> Iterator[Line]:
    options = facts["options"]
    yield "method", f"{facts['method']}, k = {facts['k']}, {options['solver']}, {options['dtype']}"
    if options["model"] != "nmf":
        yield "model", options["model"]
    if facts["reason"]:
        yield "chosen because", facts["reason"]
    if facts["tree"]:
        yield from tree_lines(facts["tree"])
    if facts["grid"] and facts["ranks"] > 1:
        yield "grid", "{} x {}".format(*facts["grid"])
    yield "iterations", f"{facts['n_iter']}, {'converged' if facts['converged'] else 'not converged'}"
