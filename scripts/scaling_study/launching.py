"""Running a study's missing points, here or as Slurm jobs."""

import os
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from mpinmf.errors import InputError
from scaling_study.plan import Point, Study


def _command(point: Point, folder: Path, launcher: list[str]) -> list[str]:
    launch = [
        word.replace("{ranks}", str(point.ranks)).replace("{threads}", str(point.threads))
        for word in launcher
    ]
    return [*launch, sys.executable, "-m", "scaling_study.measure", str(folder.resolve()), *map(str, point)]


def _environment() -> dict[str, str]:
    path = [str(Path(__file__).resolve().parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(path)}


def run_here(study: Study, folder: Path, launcher: list[str]) -> None:
    """One point at a time. One that fails, for want of memory say, does not stop the others."""
    for point in study.missing(folder):
        print(f"Running {point.name}", file=sys.stderr, flush=True)
        subprocess.run(_command(point, folder, launcher), env=_environment(), check=False)


def submit(study: Study, folder: Path, launcher: list[str], options: list[str], report: list[str]) -> None:
    """A job for each pair of ranks and threads, then one that runs `report` when they have all ended."""

    def sbatch(name: str, commands: list[list[str]], *resources: str) -> str:
        # Slurm reads % in a log's path as a pattern.
        log = f"--output={str(folder.resolve()).replace('%', '%%')}/%x-%j.log"
        words = ["sbatch", "--parsable", "--export=ALL", f"--job-name=scaling-{name}", log, *resources]
        lines = [f"{shlex.join(command)} || status=$?" for command in commands]
        script = "\n".join(["#!/bin/sh", "status=0", *lines, "exit $status\n"])
        done = subprocess.run(
            [*words, *options],
            input=script,
            env=_environment(),
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        if done.returncode:
            raise InputError(f"sbatch refused the job for {name}. Any that are listed above stay queued.")
        job = done.stdout.strip().partition(";")[0]
        print(f"Submitted job {job}: {name}", flush=True)
        return job

    by_size = defaultdict(list)
    # sbatch refuses two kinds of request for memory at once.
    whole_nodes = ["--exclusive", *["--mem=0"] * (not any(word.startswith("--mem") for word in options))]
    for point in study.missing(folder):
        by_size[point.ranks, point.threads].append(_command(point, folder, launcher))
    jobs = [
        sbatch(f"{ranks}x{threads}", lines, f"--ntasks={ranks}", f"--cpus-per-task={threads}", *whole_nodes)
        for (ranks, threads), lines in by_size.items()
    ]
    after = [f"--dependency=afterany:{':'.join(jobs)}"] if jobs else []
    sbatch("report", [report], "--ntasks=1", *after)
