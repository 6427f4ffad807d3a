"""From the arguments to an exit status. Every rank runs this, and only rank 0 prints.

A command is a module with `ABOUT`, `add_arguments(parser)`, `run(arguments, comm, mpi_comm)`, which gives
the facts of the run on rank 0 and None elsewhere, and `describe(facts)`, which makes a summary of them.
"""

import argparse
import io
import os
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

from mpinmf import __version__
from mpinmf.cli import export, fit, info, match, reorder, report, select_k, transform
from mpinmf.cli.interrupt import ending_on_interrupt
from mpinmf.cli.summary import show
from mpinmf.errors import InputError
from mpinmf.runtime.launch import announced_launch, launched_world
from mpinmf.runtime.log import deliver, say
from mpinmf.runtime.memory import out_of_memory
from mpinmf.runtime.signals import SAVED_AND_STOPPED, Stopped, catching_signals

COMMANDS = {
    "fit": fit,
    "transform": transform,
    "select-k": select_k,
    "reorder": reorder,
    "report": report,
    "match": match,
    "export": export,
    "info": info,
}

_FAILED, _BAD_INPUT = 1, 2
_SECONDS_FOR_RANK_0 = 2.0


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # A script's abbreviations would break when options are added.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="mpinmf", description="Non-negative matrix factorization, from a laptop to a cluster."
    )
    parser.add_argument("--version", action="version", version=f"mpinmf {__version__}")
    commands = parser.add_subparsers(title="commands", required=True)
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(name, help=command.ABOUT, description=command.ABOUT)
        command.add_arguments(subparser)
        subparser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
        subparser.set_defaults(command=command, parser=subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0, 2 for bad input or usage, 75 after a signal's checkpoint, or else 1."""
    _fill_closed_streams()
    launch = announced_launch()
    # --help and --version need no MPI, and so work whether or not the other ranks ask for them.
    try:
        with redirect_stdout(io.StringIO()) as asked_for:
            arguments = _parse(argv)
    except SystemExit:
        if launch.rank == 0:
            deliver(asked_for.getvalue(), sys.stdout)
        return 0
    except InputError as error:
        return _refuse_without_mpi(error, launch.rank, speaks=launch.rank == 0)
    try:
        comm = launched_world()
    except InputError as error:
        # Where the launcher gives no size, rank 0 may take itself for the whole job.
        return _refuse_without_mpi(error, launch.rank, speaks=launch.rank < (1 if launch.size else 2))

    is_root = comm is None or comm.Get_rank() == 0
    # A signal that comes after the last save lets the result be written.
    catching = catching_signals(pass_on=False) if _checkpoint_of(arguments) else nullcontext()
    with ending_on_interrupt(comm, is_root), catching:
        return _run(arguments, comm, is_root)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Raises SystemExit after --help and --version."""
    arguments, unknown = build_parser().parse_known_args(argv)
    if unknown:
        # argparse would refer to the program's help, not the command's.
        arguments.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    checkpoint = _checkpoint_of(arguments)
    if checkpoint and arguments.output and os.path.realpath(checkpoint) == os.path.realpath(arguments.output):
        arguments.parser.error("--checkpoint and -o must name different files")
    return arguments


def _checkpoint_of(arguments: argparse.Namespace) -> str | None:
    return getattr(arguments, "checkpoint", None) if arguments.command is fit else None


def _run(arguments: argparse.Namespace, comm: Any, is_root: bool) -> int:
    from mpinmf.parallel.join import joined

    # `joined` ends the job if only some ranks fail, so what comes out of it has reached them all.
    try:
        with joined(comm) as world:
            facts = arguments.command.run(arguments, world, comm)
    except InputError as error:
        return _refuse(error, is_root)
    except MemoryError as error:
        return _refuse(InputError(out_of_memory(error)), is_root)
    except (Stopped, KeyboardInterrupt) as stop:
        if is_root:
            say(f"mpinmf: {stop}")
        return SAVED_AND_STOPPED
    except Exception:
        if is_root:
            say(traceback.format_exc().rstrip())
        return _FAILED
    return show(facts, arguments) if is_root else 0


def _refuse(error: InputError, speaks: bool) -> int:
    if speaks:
        say(f"mpinmf: error: {error}")
    return _BAD_INPUT


def _refuse_without_mpi(error: InputError, rank: int, *, speaks: bool) -> int:
    if rank > 0:
        # Some launchers kill the job at the first failure, which must not come before the message.
        time.sleep(_SECONDS_FOR_RANK_0)
    return _refuse(error, speaks)


def _fill_closed_streams() -> None:
    """After `2>&-` the next file to be opened, perhaps the result, would get what libraries print."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            # A file gets the lowest free number, which is this stream's.
            setattr(sys, name, Path(os.devnull).open("r+"))  # noqa: SIM115
