"""Signals and kills, sent to the command and to its launcher."""

import signal
import sys
from pathlib import Path

import pytest
from test_mpirun import ENDLESS, MPINMF, _in_an_empty_folder, finish, launch, started  # noqa: F401

from mpinmf import factorize

COMMAND = f"{ENDLESS} --checkpoint run.checkpoint -o result.h5"


def saved_iteration():
    options = {"method": "global", "tol": 0, "max_iter": 10**9, "checkpoint": "run.checkpoint"}
    return factorize("lowrank:40x30", 3, time_limit=0, **options).resumed_from


@pytest.mark.parametrize(
    ("ranks", "number"), [(None, signal.SIGINT), (None, signal.SIGTERM), (2, signal.SIGUSR1)]
)
def test_a_signal_saves_and_ends_the_command_with_status_75(ranks, number):
    with launch(ranks, COMMAND) if ranks else started(sys.executable, *MPINMF, *COMMAND.split()) as process:
        assert "global 1/" in process.stderr.readline()
        process.send_signal(number)
        status, _, err = finish(process)
    assert status == 75, err
    assert list(Path().iterdir()) == [Path("run.checkpoint")]
    assert err.count(f"saved iteration {saved_iteration()} in") == 1


def test_a_rank_that_is_killed_while_saving_ends_the_job_and_loses_nothing():
    program = (
        "import os, sys; from mpi4py import MPI; from mpinmf.cli.main import main\n"
        "from mpinmf.checkpoint import checkpointer\n"
        "def records(state, shared, whole=checkpointer.records_of, saves=[]):\n"
        "    saves.append(1)\n"
        "    for record in whole(state, shared):\n"
        "        yield record\n"
        "        if MPI.COMM_WORLD.rank == 1 and len(saves) == 3: os.kill(os.getpid(), 9)\n"
        "checkpointer.records_of = records\n"
        "sys.exit(main())"
    )
    with launch(2, f"{COMMAND} --checkpoint-every 0", ("-c", program)) as process:
        assert finish(process)[0] not in (0, 75)
    assert saved_iteration() == 2
    assert list(Path().iterdir()) == [Path("run.checkpoint")]
