"""The command line under a real launcher. Time-outs turn a rank that is left waiting into a failure."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import mpinmf

TIMEOUT = 300
MPINMF = ("-m", "mpinmf")
ENDLESS = "fit lowrank:40x30 -k 3 --method global --tol 0 --max-iter 1000000000"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))


@contextmanager
def started(*line):
    pipe = subprocess.PIPE
    # Once this process has started MPI, its C environment holds variables that os.environ does not.
    with subprocess.Popen(line, stdout=pipe, stderr=pipe, text=True, env=os.environ) as process:
        try:
            yield process
        finally:
            # Unlike a kill, this lets the launcher end its ranks.
            process.terminate()


def finish(process):
    """The exit status, standard output and standard error."""
    out, err = process.communicate(timeout=TIMEOUT)
    return process.returncode, out, err


def launch(ranks, command, program=MPINMF):
    return started("mpirun", "-n", str(ranks), sys.executable, *program, *command.split())


def mpirun(ranks, command, program=MPINMF):
    with launch(ranks, command, program) as process:
        return finish(process)


def with_fault(rank_is, fault):
    """The command line, with a `fault` in the iterations of some ranks."""
    return "-c", (
        "import sys; from mpi4py import MPI; from mpinmf.cli.main import main\n"
        "from mpinmf.solvers.monitor import Monitor\n"
        f"if MPI.COMM_WORLD.rank {rank_is}: Monitor.report = lambda *_: {fault}\n"
        "sys.exit(main())"
    )


def test_24_ranks_give_the_result_of_one_process():
    expected = mpinmf.factorize("mesh:40x40", 32, method="multifrontal", height=4, max_iter=10, refine=3)
    command = "fit mesh:40x40 -k 32 --method multifrontal --height 4 --max-iter 10 --refine 3 -o r.h5 --json"
    status, out, err = mpirun(24, command)
    assert status == 0, err
    facts, result = json.loads(out), mpinmf.load("r.h5")
    assert (facts["ranks"], facts["tree"]["n_leaves"]) == (24, 16)
    np.testing.assert_allclose(result.W, expected.W, atol=1e-8)
    np.testing.assert_allclose(result.H, expected.H, atol=1e-8)
    assert facts["relative_error"] == pytest.approx(expected.relative_error, rel=1e-10)
    assert list(Path().iterdir()) == [Path("r.h5")]


def test_fit_and_transform_print_each_line_once():
    for command in ("fit lowrank:40x30 -k 3 --max-iter 5 -o r.h5", "transform r.h5 lowrank:9x30 -o t.h5"):
        status, out, err = mpirun(3, command)
        assert status == 0, err
        lines = (out + err).splitlines()
        assert len(set(lines)) == len(lines)
        assert "\r" not in err
        assert "3 ranks" in out
        assert re.search("phase +minimum +mean +maximum", out)
    expected = mpinmf.transform("r.h5", "lowrank:9x30")
    np.testing.assert_allclose(mpinmf.load("t.h5").W, expected.W, atol=1e-8)


@pytest.mark.parametrize(
    ("command", "text"),
    [("fit --help", "usage:"), ("info", "3 ranks"), ("reorder mesh:9x9 --height 1", "2 leaves")],
)
def test_other_commands_print_once(command, text):
    status, out, err = mpirun(3, command)
    assert (status, out.count(text), err) == (0, 1, "")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit negative.npy", "required: -k"),
        ("fit negative.npy -k 0", "-k must be"),
        ("fit absent.mtx -k 2", "no such file"),
        ("fit negative.npy -k 2", "--negatives"),
        ("fit mesh:5x5 -k 2 -o negative.npy", "exists"),
        ("transform negative.npy mesh:5x5", "not an mpinmf result"),
        ("reorder absent.mtx", "no such file"),
    ],
)
def test_bad_input_gets_one_message(command, message):
    np.save("negative.npy", -np.ones((4, 3)))
    status, out, err = mpirun(3, command)
    assert (status, out) == (2, "")
    assert re.fullmatch(f"mpinmf: error: .*{message}.*\n", err)
    assert list(Path().iterdir()) == [Path("negative.npy")]


def test_one_rank_that_fails_ends_the_job():
    status, _, err = mpirun(3, ENDLESS, with_fault("== 1", "1 / 0"))
    assert status == 1
    assert (err.count("rank 1 failed"), err.count("ZeroDivisionError")) == (1, 1)
    assert list(Path().iterdir()) == []


def test_a_failure_on_every_rank_is_printed_once():
    status, _, err = mpirun(3, ENDLESS, with_fault(">= 0", "1 / 0"))
    assert (status, err.count("ZeroDivisionError")) == (1, 1)


def test_ctrl_c_ends_the_job():
    with launch(3, ENDLESS) as process:
        assert "global 1/" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        status, _, err = finish(process)
    assert (status, err.count("interrupted")) == (130, 1)
    assert "Traceback" not in err
    assert list(Path().iterdir()) == []


def test_every_rank_of_a_script_may_save_at_once():
    script = (
        "import mpinmf; from mpi4py import MPI\n"
        "result = mpinmf.factorize('lowrank:40x30', 3, comm=MPI.COMM_WORLD, max_iter=5)\n"
        "if MPI.COMM_WORLD.rank == 3: MPI.COMM_WORLD.recv(source=0)\n"
        "result.save('r.h5')\n"
        "if MPI.COMM_WORLD.rank == 0: MPI.COMM_WORLD.send('saved', 3)\n"
        "assert (mpinmf.load('r.h5').W == result.W).all()"
    )
    assert mpirun(4, "", ("-m", "mpi4py", "-c", script)) == (0, "", "")
    assert list(Path().iterdir()) == [Path("r.h5")]


def test_a_fit_without_comm_and_a_ranks_own_command_stay_out_of_the_launch():
    """Only one rank does either, and MPI must still start after the fit, as it can only once."""
    script = (
        "import subprocess, sys, mpinmf\n"
        "from mpinmf.runtime.launch import announced_rank\n"
        "if announced_rank() == 1: mpinmf.factorize('mesh:12x12', 16, method='multifrontal', max_iter=2)\n"
        "assert not [name for name in ('mpi4py.MPI', 'petsc4py.PETSc') if name in sys.modules]\n"
        "from mpi4py import MPI\n"
        "assert MPI.COMM_WORLD.allreduce(1) == 2\n"
        "if announced_rank() == 1: subprocess.run([sys.executable, '-m', *sys.argv[1:]], check=True)"
    )
    assert mpirun(2, "mpinmf fit mesh:5x5 -k 2 -o r.h5 --quiet", ("-c", script)) == (0, "", "")
    assert mpinmf.load("r.h5").ranks == 1
