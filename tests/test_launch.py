"""What each launcher says, and the command line among limits and streams that are not as usual."""

import os
import resource
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from processes import attempt

import mpinmf
from mpinmf.cli import fit
from mpinmf.cli.main import main
from mpinmf.runtime.launch import announced_launch
from mpinmf.runtime.memory import require_memory

MPINMF = sys.executable, "-m", "mpinmf"
FIT = "fit", "lowrank:40x30", "-k", "3", "--max-iter", "5", "-o", "r.h5"
GIB = 2**30
# Launchers that start their daemons with srun, one on each node, pass this on to the ranks.
ONE_TASK = "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 SLURM_STEP_TASKS_PER_NODE=1"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def variables(text):
    return dict(word.split("=") for word in text.split())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", (0, 1, 1)),
        ("SLURM_PROCID=0 SLURM_NTASKS=8", (0, 1, 1)),
        (f"{ONE_TASK} PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0", (0, 1, 1)),
        (
            "SLURM_STEP_NUM_TASKS=11 SLURM_PROCID=9 SLURM_STEP_TASKS_PER_NODE=4(x2),3 SLURM_NODEID=2",
            (9, 11, 3),
        ),
        (f"{ONE_TASK} PMI_RANK=2 PMI_SIZE=8 MPI_LOCALNRANKS=4", (2, 8, 4)),
        (f"{ONE_TASK} PMI_RANK=0 PMI_SIZE=1 PMI_ID=2 MPI_LOCALNRANKS=4", (2, None, 4)),
        (f"{ONE_TASK} OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_LOCAL_SIZE=4", (2, 8, 4)),
        (f"{ONE_TASK} MV2_COMM_WORLD_RANK=2 MV2_COMM_WORLD_SIZE=8 MV2_COMM_WORLD_LOCAL_SIZE=4", (2, 8, 4)),
        (f"{ONE_TASK} MPIRUN_RANK=2 MPIRUN_NPROCS=8", (2, 8, 1)),
        (f"{ONE_TASK} PALS_RANKID=2 PALS_LOCAL_SIZE=4", (2, None, 4)),
        (f"{ONE_TASK} PMIX_RANK=2 PMIX_NAMESPACE=prterun-7", (2, None, 1)),
    ],
)
def test_the_innermost_launcher_gives_rank_and_sizes(monkeypatch, text, expected):
    monkeypatch.setattr(os, "environ", variables(text))
    assert announced_launch()[:3] == expected


def test_a_launcher_that_gives_only_a_port_and_a_number_is_joined():
    if "HYDRA" not in attempt("mpirun", "--version").stdout:
        pytest.skip("-pmi-port is an option of MPICH's launcher")
    done = attempt("mpirun", "-pmi-port", "-n", "2", *MPINMF, *FIT)
    assert (done.returncode, mpinmf.load("r.h5").ranks) == (0, 2), done.stderr


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0", 1),
        ("SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1", 0),
        ("PALS_RANKID=0", 1),
        ("PALS_RANKID=1", 1),
    ],
)
def test_a_launch_that_mpi_did_not_join_is_refused_aloud(text, lines):
    program = "import sys; from mpinmf.cli import main; main._SECONDS_FOR_RANK_0 = 0; sys.exit(main.main())"
    done = attempt(sys.executable, "-c", program, *FIT, **variables(text))
    assert (done.returncode, done.stdout, list(Path().iterdir())) == (2, "", [])
    assert done.stderr.count("\n") == done.stderr.count("srun --mpi=pmi2") == lines


def test_the_version_needs_no_other_rank():
    done = attempt(*MPINMF, "--version", PMI_RANK=0, PMI_SIZE=4)
    assert (done.returncode, done.stdout) == (0, f"mpinmf {mpinmf.__version__}\n")


@pytest.mark.parametrize("streams", ["2>/dev/full | true", "<&- >&- 2>&-"])
def test_a_log_that_cannot_be_written_changes_no_outcome(streams):
    """The second fit is refused, since its result exists."""
    script = (
        f'set -o pipefail; for words in "$*" "$*" --help; do "$0" -m mpinmf $words {streams}; echo $?; done'
    )
    done = attempt("bash", "-c", script, sys.executable, *FIT)
    assert (done.stdout.split(), done.stderr) == (["0", "2", "0"], "")
    assert mpinmf.load("r.h5").W.shape == (40, 3)


@contextmanager
def limited(kind, n_bytes):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


@pytest.mark.parametrize(
    ("kind", "in_use", "name"), [(resource.RLIMIT_AS, "vms", "-v"), (resource.RLIMIT_DATA, "data", "-d")]
)
def test_a_ulimit_bounds_each_process_and_not_their_sum(kind, in_use, name):
    with limited(kind, getattr(psutil.Process().memory_info(), in_use) + GIB // 8):
        require_memory(GIB // 4, "W", own_bytes=GIB // 16)
        with pytest.raises(
            mpinmf.InputError, match=rf"W needs 256.0 MiB .* but 1\d\d.\d MiB .*ulimit {name}"
        ):
            require_memory(GIB // 4, "W")


def test_memory_that_runs_out_unforeseen_is_one_line(monkeypatch, capsys):
    monkeypatch.setattr(fit, "run", lambda *_: bytearray(2**50))
    with limited(resource.RLIMIT_AS, 1024 * GIB):
        assert main(FIT) == 2
    assert capsys.readouterr().err == "mpinmf: error: memory ran out. `ulimit -v` allows 1,024.0 GiB.\n"
