"""The scripts in jobs/, and launches of every kind, under a real Slurm that this module starts."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from local_slurm import TIMEOUT, running_slurm, why_not

import mpinmf

ROOT = Path(__file__).parents[1]
# Whatever a shell, a glob or an option parser would make something of.
AWKWARD = "-a b;'$(touch x)*%j"
FIT = "(-k 3 --method global --init random --max-iter 5 --tol 0 --json --quiet)"

# Each rank is shown a node of 24 cores, so that its threads can only be bounded by the allocation.
THREADS = """
import os
os.sched_getaffinity, os.cpu_count = lambda _: set(range(24)), lambda: 24
from mpinmf.runtime import cgroup
cgroup.cpu_quota = lambda: 24
from mpinmf.runtime.launch import launched_world
from mpinmf.parallel.join import joined
from mpinmf.parallel.threads import choose_threads
with joined(launched_world()) as team:
    if threads := team.gather(choose_threads(team.on_this_node(), None)):
        print(threads)
"""


@pytest.fixture(scope="module")
def daemons():
    if reason := why_not():
        (pytest.fail if os.environ.get("MPINMF_REQUIRE_SLURM") else pytest.skip)(reason)
    with running_slurm() as running:
        yield running


@pytest.fixture
def slurm(daemons, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield daemons
    daemons.cancel_all_jobs()


@pytest.fixture
def matrix(slurm):
    A = mpinmf.read("lowrank:60x50").matrix
    np.save(f"{AWKWARD}.npy", A)
    return A


def submit(slurm, name, *resources, **settings):
    """Edit the settings at the top of a script, as a user would, and submit it. Returns the job's number."""
    top, mark, rest = (ROOT / "jobs" / name).read_text().partition("# End of the settings.")
    Path("scripts").symlink_to(ROOT / "scripts")
    # Unless these tests were started by scripts/run, it would build an environment.
    for key, value in (settings | ({} if "MPINMF_ENV" in os.environ else {"run": "env"})).items():
        top = top.replace(re.search(f"(?m)^{key}=.*", top)[0], f"{key}={value}")
    Path(name).write_text(top + mark + rest)
    return slurm.run("sbatch", "--parsable", *resources, name)


def log_of(job):
    log = Path(f"slurm-{job}.out")
    return log.read_text() if log.exists() else ""


def finish(slurm, job, status=0):
    slurm.wait_for_all_jobs()
    assert slurm.field(job, "ExitCode") == f"{status}:0", log_of(job)
    return log_of(job)


def rows_of(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("script", "resources", "nodes", "ranks"),
    [
        ("one-node.sbatch", [], 1, 24),
        ("several-nodes.sbatch", ["--nodes=2", "--ntasks-per-node=2"], 2, 4),
    ],
    ids=["one node, mpirun", "several nodes, srun"],
)
def test_a_job_gives_the_result_of_one_process(slurm, matrix, script, resources, nodes, ranks):
    expected = mpinmf.factorize(matrix, 3, method="global", init="random", max_iter=5, tol=0)
    names = {"input": shlex.quote(f"{AWKWARD}.npy"), "output": shlex.quote(f"{AWKWARD}.h5")}
    job = submit(slurm, script, *resources, options=FIT, **names)
    # srun first says that this cluster cannot bind.
    facts = json.loads(finish(slurm, job).splitlines()[-1])
    assert (facts["ranks"], int(slurm.field(job, "NumNodes"))) == (ranks, nodes)
    np.testing.assert_allclose(mpinmf.load(f"{AWKWARD}.h5").W, expected.W, atol=1e-8)
    assert not Path("x").exists()


@pytest.mark.parametrize(
    ("resources", "launcher", "threads"),
    [
        ("-n1", "", [1]),
        ("-n1 -c5", "", [5]),
        ("-N1 -n2 -c3", "mpirun", [3, 3]),
        ("-N1 -n8", "mpirun -n 2", [4, 4]),
        ("-N2 -n2 -c4", "mpirun", [4, 4]),
        ("-N2 -n2 -c4 --exclusive", "srun --mpi=pmi2 -c4", [4, 4]),
    ],
)
def test_threads_follow_the_allocation(slurm, resources, launcher, threads):
    command = shlex.join([*launcher.split(), sys.executable, "-c", THREADS])
    job = slurm.run("sbatch", "--parsable", *resources.split(), "--wrap", command)
    assert json.loads(finish(slurm, job)) == threads


def test_plain_srun_is_refused_with_the_cure(slurm):
    job = submit(slurm, "several-nodes.sbatch", "--nodes=2", "--ntasks-per-node=1", launcher="(srun)")
    slurm.wait_for_all_jobs()
    assert slurm.field(job, "JobState") == "FAILED"
    assert log_of(job).count("srun --mpi=pmi2") == 1
    assert not list(Path().glob("*.h5"))


def test_commands_at_the_prompt_of_srun_pty_and_jobs_sent_from_it_are_no_part_of_its_step(slurm):
    Path("commands").write_text(
        'fit="$PYTHON -m mpinmf fit mesh:9x9 -k 16 --method multifrontal --json --quiet"\n'
        "$fit >typed\n"
        'echo "$($fit)" >substituted\n'
        "mpirun -launcher fork -n 2 $fit >launched </dev/null\n"
        'sbatch --output=submitted --wrap "$fit"\n'
    )
    keyboard, terminal = os.openpty()
    line = "srun", "--mpi=pmi2", "-N1", "-n4", "--pty", "bash", "--norc"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    os.write(keyboard, b". ./commands; exit\n")
    subprocess.run(
        line, env=slurm.environment | {"PYTHON": sys.executable}, timeout=TIMEOUT, check=True, **streams
    )
    os.close(keyboard)
    os.close(terminal)
    slurm.wait_for_all_jobs()
    names = "typed", "substituted", "launched", "submitted"
    assert [json.loads(Path(name).read_text())["ranks"] for name in names] == [1, 1, 2, 1]


def submit_long_run(slurm, iterations, **settings):
    options = f"(-k 3 --method global --tol 0 --max-iter {iterations})"
    settings = {"input": "lowrank:60x50", "options": options} | settings
    return submit(slurm, "long-run.sbatch", "--ntasks=2", **settings)


def test_a_long_run_requeues_at_the_time_limit_but_not_when_cancelled(slurm):
    def iterations():
        assert slurm.field(job, "JobState") in ("PENDING", "RUNNING"), log_of(job)
        return [int(number) for number in re.findall(r"global (\d+)/", log_of(job))]

    # Like Intel MPI's mpirun, this is a script that passes no signal on.
    Path("wrapper").write_text('mpirun "$@"\nexit $?\n')
    job = submit_long_run(slurm, 10**9, launcher="(sh wrapper -n 2)")
    slurm.wait_for(iterations)
    # This is what --signal does, without the wait: Slurm looks at time limits only twice a minute.
    slurm.run("scancel", "--batch", "--signal=USR1", job)
    slurm.wait_for(lambda: slurm.field(job, "JobState") != "RUNNING")
    assert slurm.field(job, "Restarts") == "1", log_of(job)
    slurm.wait_for(lambda: slurm.field(job, "JobState") == "PENDING")
    before = iterations()
    assert Path("long-run.checkpoint").exists()

    # A requeued job waits two minutes, and a node refuses one that comes back within the same second.
    slurm.run("scontrol", "update", f"JobId={job}", "StartTime=now+3")
    slurm.wait_for(lambda: len(iterations()) > len(before))
    assert iterations()[len(before)] > before[-1]

    slurm.cancel_all_jobs()
    assert (slurm.field(job, "JobState"), slurm.field(job, "Restarts")) == ("CANCELLED", "1")
    assert not Path("long-run.h5").exists()


@pytest.mark.parametrize(("iterations", "status"), [(3, 0), ("many", 2)], ids=["done", "failed"])
def test_a_long_run_that_ends_is_not_requeued(slurm, iterations, status):
    job = submit_long_run(slurm, iterations)
    finish(slurm, job, status)
    assert (slurm.field(job, "Restarts"), Path("long-run.h5").exists()) == ("0", status == 0)


def test_the_strong_scaling_job_writes_its_study(slurm):
    settings = {"input": "lowrank:60x50", "options": "(-k 3 --iterations 3 --repeats 1)", "ranks": "1,2"}
    job = submit(slurm, "strong-scaling.sbatch", **settings)
    finish(slurm, job)
    assert [row["ranks"] for row in rows_of(f"scaling-{job}/measured.csv")] == ["1", "2"]


def test_a_study_submits_a_job_for_each_size_and_one_for_the_report(slurm, matrix):
    options = ["-k", "3", "--ranks", "1,2", "--iterations", "3", "--repeats", "1", f"--output={AWKWARD}"]
    how = ["--slurm", "--launcher=srun --mpi=pmi2 -n {ranks} -c {threads}", "--sbatch=--time=5"]
    out = slurm.run(sys.executable, ROOT / "scripts/scaling.py", *options, *how, "--", f"{AWKWARD}.npy")
    slurm.wait_for_all_jobs()
    logs = [log.read_text() for log in Path(AWKWARD).glob("*.log")]
    states = [slurm.field(job, "JobState") for job in re.findall(r"job (\d+)", out)]
    assert (states, len(logs)) == (["COMPLETED"] * 3, 3), logs
    rows = rows_of(Path(AWKWARD, "measured.csv"))
    assert [(row["ranks"], row["input"]) for row in rows] == [(ranks, f"'{AWKWARD}.npy") for ranks in "12"]
    assert not Path("x").exists()
