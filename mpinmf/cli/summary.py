"""The closing summary on standard output, as text or as JSON."""

import json
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from mpinmf.cli.facts import Facts
from mpinmf.runtime.log import deliver, say

Line: TypeAlias = tuple[str, str]
"""A label and its text."""


def show(facts: Facts, arguments: Namespace) -> int:
    """Returns the exit status: 1 if a script would not find what it asked for, and otherwise 0."""
    if failure := facts.get("output_failure"):
        say(f"mpinmf: warning: {failure} It was saved as {facts['output']} instead.")
    if arguments.json:
        # JSON has no NaN or infinity; they become null.
        text = json.dumps(json.loads(json.dumps(facts), parse_constant=lambda _: None)) + "\n"
    else:
        lines = [] if getattr(arguments, "quiet", False) else list(arguments.command.describe(facts))
        lines += _output_line(facts, arguments.output, always=bool(lines)) if "output" in facts else []
        width = max((len(label) for label, _ in lines), default=0)
        text = "".join(f"{label:{width}}  {words}\n" for label, words in lines)
    error = deliver(text, sys.stdout)
    # A reader that has left, as `head` does, wanted no more.
    if unprinted := error is not None and not isinstance(error, BrokenPipeError):
        where = f" The output is in {facts['output']}." if "output" in facts else ""
        say(f"mpinmf: the summary could not be printed: {error}.{where}")
    return int(unprinted or bool(failure and arguments.output))


def _output_line(facts: Facts, asked: str | None, always: bool) -> list[Line]:
    if asked is not None and Path(asked) == Path(facts["output"]):
        return [("written to", facts["output"])] if always else []
    was_taken = asked is not None and "output_failure" not in facts
    return [("written to", facts["output"] + f" ({asked} appeared during the run, and was kept)" * was_taken)]


def result_lines(facts: Facts, method: Iterable[Line]) -> Iterator[Line]:
    """`method` says how the factors were found."""
    yield input_line(facts)
    yield from method
    yield "ran on", workers(facts)
    yield "relative error", f"{facts['relative_error']:.6g}"
    yield "explained", f"{facts['explained']:.2%} of the squared norm"
    yield from ((name.replace("_", " "), f"{value:.6g}") for name, value in facts["figures"].items())
    yield "non-zero", ", ".join(f"{100 * share:.3g}% of {name}" for name, share in facts["density"].items())
    yield from (("note", note) for note in facts["notes"])
    yield from time_lines(facts["timings"], facts["ranks"])


def input_line(facts: Facts) -> Line:
    size = "{:,} x {:,}".format(*facts["shape"])
    stored = "dense" if facts["nnz"] is None else counted(facts["nnz"], "non-zero")
    how = f" ({facts['description']})" if facts.get("description") else ""
    # Where a graph or a kernel matrix took the samples' place, the shape is its own, and a note has theirs.
    samples = re.search(r"the ([\d,]+ x [\d,]+) input", " ".join(facts.get("notes", ())))
    return "input", f"{facts['input']}{how}: " + (samples[1] if samples else f"{size}, {stored}")


def tree_lines(tree: Facts) -> Iterator[Line]:
    leaves = counted(tree["n_leaves"], "leaf", "leaves")
    yield "tree", f"height {tree['height']}, {leaves}, {tree['ordering']} dissection by {tree['partitioner']}"
    shares = tree["row_separator_share"], tree["column_separator_share"]
    yield "separators", "{:.1%} of the rows, {:.1%} of the columns".format(*shares)


def time_lines(timings: Facts, ranks: int) -> Iterator[Line]:
    """The longest phase first."""
    columns = ("minimum", "mean", "maximum") if ranks > 1 else ("mean",)
    total = sum(spread["mean"] for spread in timings.values())
    phases = sorted(timings.items(), key=lambda item: -item[1]["maximum"])
    rows = [[name, *(f"{spread[column]:.3f}" for column in columns)] for name, spread in phases]
    yield "time", f"{total:.3f} s"
    yield from table("", [["phase", *(columns if ranks > 1 else ["seconds"])], *rows])


def table(label: str, rows: Sequence[Sequence[str]]) -> Iterator[Line]:
    """The first column is set to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, (first, *rest) in enumerate(rows):
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        yield "" if number else label, "  ".join(cells)


def workers(facts: Facts) -> str:
    each = " each" if facts["ranks"] > 1 else ""
    return f"{counted(facts['ranks'], 'rank')}, {counted(facts['threads'], 'thread')}{each}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
