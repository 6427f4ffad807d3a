"""One point of a study. Every rank runs this under the launcher, given FOLDER METHOD SOLVER THREADS RANKS."""

import os
import platform
import re
import sys
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

import mpinmf
from mpinmf.cli.facts import result_facts
from mpinmf.errors import InputError
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.join import joined
from mpinmf.parallel.threads import cores_on
from mpinmf.runtime.launch import announced_rank, launched_world
from mpinmf.runtime.timing import Figures
from scaling_study.plan import Point, Record, Study, write_whole


def _timed_run(study: Study, point: Point, world: Communicator, comm: Any) -> tuple[Record, Record]:
    """The slowest rank's times, and this rank's account of the run. Communicates."""
    world.barrier()
    began, queued = perf_counter(), _seconds_queued()
    result = mpinmf.factorize(
        study.input_at(point), comm=comm, gather=study.gather, **study.options_at(point)
    )
    whole = perf_counter() - began
    phases = {name: Figures(*ranks[world.rank].item())._asdict() for name, ranks in result.by_rank.items()}
    # The history has the end of each iteration. The first is taken to be as long as the others.
    ends = result.history["seconds"]
    iterating = float(np.ptp(ends)) * len(ends) / (len(ends) - 1) if len(ends) > 1 else 0.0
    times = {
        "whole_seconds": whole,
        "seconds": iterating,
        "waited_for_cores": (_seconds_queued() - queued) / whole,
    }
    by_rank = world.allgather(times)
    return {name: max(own[name] for own in by_rank) for name in times}, result_facts(result) | {
        "phases": phases
    }


def _placement() -> Record:
    """Where this rank runs."""
    described = Path("/proc/cpuinfo")
    model = re.search(r"(?m)^model name\s*: (.+)", described.read_text()) if described.exists() else None
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    return {
        "host": platform.node(),
        "processor": model[1] if model else platform.machine(),
        "bound_to": " ".join(map(str, cores)),
    }


def _seconds_queued() -> float:
    """How long this thread has been ready to run while others had the cores; 0 where Linux does not say."""
    try:
        return int(Path("/proc/self/schedstat").read_text().split()[1]) * 1e-9
    except OSError:
        return 0.0


def measure(folder: Path, point: Point, world: Communicator, comm: Any) -> None:
    """Communicates."""
    with world.agreeing():
        study = Study.load(folder)
        if world.size != point.ranks:
            raise InputError(f"--launcher started {world.size} ranks where {point.ranks} were asked for.")
    # The first run compiles or loads the kernels, and fills the file system's cache.
    runs = [_timed_run(study, point, world, comm) for _ in range(1 + study.repeats)][1:]
    facts = min(runs, key=lambda run: run[0]["whole_seconds"])[1]
    node = world.on_this_node()
    facts |= {
        "oversubscribed": world.any(
            point.threads * node.size > cores_on(node) or facts["threads"] < point.threads
        ),
        "nodes": sum(world.allgather(node.is_root)),
        "repeats": [times for times, _ in runs],
        "by_rank": world.gather(_placement() | {"phases": facts.pop("phases")}),
    }
    world.on_root(lambda: write_whole(point.record_in(folder), facts))


def main() -> int:
    folder, method, solver, threads, ranks = sys.argv[1:]
    try:
        comm = launched_world()
        with joined(comm) as world:
            measure(Path(folder), Point(method, solver, int(threads), int(ranks)), world, comm)
    except InputError as error:
        if announced_rank() == 0:
            print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
