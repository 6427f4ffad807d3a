"""Where a command's output goes: never over a file unasked, and never nowhere."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mpinmf.errors import InputError
from mpinmf.io.formats.registry import plain_name
from mpinmf.io.store.output import check_output, unused_name

_INPUTS = ("input", "result", "fixed_h", "weights", "row_names", "column_names", "labels")


def add_output(parser: ArgumentParser, suffix: str, extension: str = ".h5") -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help=f"the file to write (default: a new INPUT-{suffix}{extension}, here)",
    )
    parser.add_argument("--force", action="store_true", help="replace the file that -o names, if it exists")
    parser.add_argument("--quiet", action="store_true", help="print no progress and no summary")


def add_result_and_output(parser: ArgumentParser, **output: Any) -> None:
    """For the commands that turn a result into other files. `output` describes -o."""
    parser.add_argument("input", metavar="RESULT", help="a file that `mpinmf fit` or `transform` wrote")
    parser.add_argument("-o", "--output", metavar="FILE", **output)
    parser.add_argument("--force", action="store_true", help="replace what -o names, if it exists")
    parser.add_argument("--quiet", action="store_true", help="print no summary")


def inputs_of(arguments: Namespace) -> list[Path]:
    """The files that a command reads, which no output may replace."""
    given = vars(arguments)
    # A run may replace the result that it continues, unless its checkpoint will need that start again.
    names = (*_INPUTS, "init") if given.get("checkpoint") else _INPUTS
    return [Path(given[name]) for name in names if given.get(name)]


class Destination:
    """Made on rank 0 before any work, which raises InputError if the output could not be written."""

    def __init__(self, arguments: Namespace, default: str) -> None:
        """Without -o, the file is the `default`, or if that is taken a numbered one."""
        named = arguments.output is not None
        if named and arguments.output.endswith("/"):
            raise InputError(f"{arguments.output}: this names a folder; name a file for the output.")
        self.path = Path(arguments.output) if named else unused_name(Path(default))
        self.force = named and arguments.force
        check_output(self.path, force=self.force, inputs=inputs_of(arguments))

    def write(self, write: Callable[..., None]) -> str:
        """Call `write(path, force=...)`, and return the path.

        If another job has taken the name in the meantime, both keep their work.
        """
        path = self.path if self.force else unused_name(self.path)
        write(path, force=self.force)
        return str(path)


def input_stem(source: str) -> str:
    """`A` for `data/A.mtx.gz`, and `mesh-20x20` for `mesh:20x20`."""
    name = re.sub(r"\.[A-Za-z]\w*$", "", plain_name(Path(source)))
    return re.sub(r"[^\w.]+", "-", name).strip("-.")[:60] or "matrix"
