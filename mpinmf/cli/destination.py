"""Where a command's output goes: never over a file unasked, and never nowhere."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from mpinmf.errors import InputError
from mpinmf.io.output import check_output, unused_name


def add_output(parser: ArgumentParser, suffix: str, extension: str = ".h5") -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help=f"the file to write (default: a new INPUT-{suffix}{extension}, here)",
    )
    parser.add_argument("--force", action="store_true", help="replace the file that -o names, if it exists")
    parser.add_argument("--quiet", action="store_true", help="print no progress and no summary")


class Destination:
    """Made on rank 0 before any work, which raises InputError if the output could not be written."""

    def __init__(self, arguments: Namespace, suffix: str, *other_inputs: str | None) -> None:
        """Without -o, the file is named after the input and `suffix`."""
        named = arguments.output is not None
        if named and arguments.output.endswith("/"):
            raise InputError(f"{arguments.output}: this names a folder; name a file for the output.")
        self._path = Path(arguments.output if named else f"{input_stem(arguments.input)}-{suffix}.h5")
        self._force = named and arguments.force
        inputs = [Path(name) for name in (arguments.input, *other_inputs) if name is not None]
        check_output(self._path if named else unused_name(self._path), force=self._force, inputs=inputs)

    def write(self, write: Callable[..., None]) -> str:
        """Call `write(path, force=...)`, and return the path.

        If another job has taken the name in the meantime, both keep their work.
        """
        path = self._path if self._force else unused_name(self._path)
        write(path, force=self._force)
        return str(path)


def input_stem(source: str) -> str:
    """`A` for `data/A.mtx.gz`, and `mesh-20x20` for `mesh:20x20`."""
    name = re.sub(r"\.[A-Za-z]\w*(\.(gz|bz2))?$", "", Path(source).name)
    return re.sub(r"[^\w.]+", "-", name).strip("-.")[:60] or "matrix"
