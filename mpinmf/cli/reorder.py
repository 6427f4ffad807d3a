"""`mpinmf reorder`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from statistics import median_low
from typing import TYPE_CHECKING, Any

import mpinmf
from mpinmf.cli.arguments import add_input, add_options, given_options
from mpinmf.cli.destination import Destination, add_output, input_stem
from mpinmf.cli.facts import Facts, spread_facts, tree_facts
from mpinmf.cli.summary import Line, input_line, table, time_lines, tree_lines
from mpinmf.options import READING_OPTIONS
from mpinmf.runtime.timing import Spread, keep_ledger, phase

if TYPE_CHECKING:
    from mpinmf.dissection.tree import Tree
    from mpinmf.parallel.comm import Communicator

ABOUT = "dissect a sparse matrix, and write its permutations and tree"

_HEIGHT_WITHOUT_K = 4
_FRONT_FIGURES: dict[str, Any] = {"minimum": min, "median": median_low, "maximum": max}


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        f"With neither -k nor --height, the height is {_HEIGHT_WITHOUT_K}. "
        "Only the pattern of the non-zeros counts, so negative entries are accepted."
    )
    add_input(parser)
    parser.add_argument("-k", type=int, help="dissect as `fit` would for this many components")
    add_output(parser, "tree")
    add_options(
        parser, (*READING_OPTIONS, "negatives", "height", "ordering", "partitioner"), with_defaults=False
    )


def run(arguments: Namespace, comm: "Communicator", mpi_comm: Any) -> Facts | None:
    """Communicates."""
    from mpinmf.io.store.tree_file import write_tree

    destination = comm.on_root(lambda: Destination(arguments, f"{input_stem(arguments.input)}-tree.h5"))
    keywords = ({"height": _HEIGHT_WITHOUT_K} if arguments.k is None else {}) | given_options(arguments)
    # Looking it up imports the API, which is no part of the dissection's time.
    reorder = mpinmf.reorder
    with keep_ledger() as ledger:
        tree = reorder(arguments.input, comm=mpi_comm, **keywords)
        with phase("write"):
            written = comm.on_root(lambda: destination and destination.write(partial(write_tree, tree)))
    if not written:
        return None
    return {
        "input": arguments.input,
        "shape": (tree.n_rows, tree.n_columns),
        "nnz": int(tree.front_nnz.sum()),
        **tree_facts(tree),
        **_sizes(tree),
        "timings": spread_facts({name: Spread(time, time, time) for name, time in ledger.seconds.items()}),
        **written,
    }


def _sizes(tree: "Tree") -> Facts:
    """Of the separators, in all at each level from the root down, and of each front."""
    levels = [tree.depth == depth for depth in range(tree.height)]
    rows, columns = tree.row_separator_sizes, tree.column_separator_sizes
    fronts = [tree.front(leaf) for leaf in range(tree.n_leaves)]
    return {
        "separators": {
            "rows": [int(rows[level].sum()) for level in levels],
            "columns": [int(columns[level].sum()) for level in levels],
        },
        "fronts": {
            "rows": [len(front[0]) for front in fronts],
            "columns": [len(front[1]) for front in fronts],
            "nnz": tree.front_nnz.tolist(),
        },
    }


def describe(facts: Facts) -> Iterator[Line]:
    yield input_line(facts)
    yield from tree_lines(facts)
    sizes = zip(facts["separators"]["rows"], facts["separators"]["columns"], strict=True)
    if levels := [[str(level), f"{rows:,}", f"{columns:,}"] for level, (rows, columns) in enumerate(sizes)]:
        yield from table("", [["level", "rows", "columns"], *levels])
    fronts = [
        [name, *(f"{pick(sizes):,}" for sizes in facts["fronts"].values())]
        for name, pick in _FRONT_FIGURES.items()
    ]
    yield from table("fronts", [["", "rows", "columns", "non-zeros"], *fronts])
    yield from time_lines(facts["timings"], 1)
