"""Where a command's output goes: never over a file unasked, and never nowhere."""

import re
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from mpinmf.cli.facts import Facts
from mpinmf.errors import InputError
from mpinmf.io.formats.registry import plain_name
from mpinmf.io.store.output import NameTakenError, OutputError, check_output, check_room, unused_name

_INPUTS = (
    "input",
    "result",
    "fixed_h",
    "weights",
    "row_names",
    "column_names",
    "labels",
    "graph",
    "batch_key",
)
_LEAST_RESULT_BYTES = 16 << 10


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
        # Another job may take the default name at any time, and `write` then finds the next.
        with nullcontext() if named else suppress(NameTakenError):
            check_output(self.path, force=self.force, inputs=inputs_of(arguments))
        self._numbered_from = self.path if named else Path(default)

    def require_room(self, factor_bytes: int) -> None:
        """For a result whose factors take at least that much."""
        check_room(self.path, factor_bytes + _LEAST_RESULT_BYTES)

    def write(self, write: Callable[..., None]) -> Facts:
        """Call `write(path, force=...)`, and return where it wrote, and why if that is not where it should.

        If another job has taken the name in the meantime, both keep their work. If the file cannot be
        written, it goes to the first of the working, home and temporary folders that takes it.
        """
        try:
            return {"output": str(_written(write, self._numbered_from, self.force))}
        except OutputError as failure:
            for folder in (Path.cwd, Path.home, tempfile.gettempdir):
                with suppress(OutputError, OSError, RuntimeError):
                    path = _written(write, Path(folder(), self._numbered_from.name), force=False)
                    return {"output": str(path), "output_failure": str(failure)}
            raise InputError(f"{failure} The working, home and temporary folders failed too.") from failure


def _written(write: Callable[..., None], wanted: Path, force: bool) -> Path:
    while True:
        path = wanted if force else unused_name(wanted)
        with suppress(NameTakenError):
            write(path, force=force)
            return path


def input_stem(source: str) -> str:
    """`A` for `data/A.mtx.gz`, and `mesh-20x20` for `mesh:20x20`."""
    name = re.sub(r"\.[A-Za-z]\w*$", "", plain_name(Path(source)))
    return re.sub(r"[^\w.]+", "-", name).strip("-.")[:60] or "matrix"
