"""One point of a study. Every rank runs this under the launcher, given FOLDER METHOD SOLVER THREADS RANKS."""

import sys
from pathlib import Path
from time import perf_counter
from typing import Any

import mpinmf
from mpinmf.cli.facts import result_facts
from mpinmf.errors import InputError
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.join import joined
from mpinmf.parallel.threads import cores_on
from mpinmf.runtime.launch import announced_rank, launched_world
from mpinmf.runtime.timing import keep_ledger
from scaling_study.plan import Point, Study, write_whole

# Getting the matrix in and the factors out: these depend on the file system and the caches.
UNTIMED = ("threads", "read", "check", "compile", "distribute", "gather")


def _timed_run(study: Study, point: Point, comm: Any) -> tuple[float, float, mpinmf.Result]:
    """This rank's seconds without and with the untimed phases, and the result. Communicates."""
    gather = "root" if point.method == "multifrontal" else "none"
    with keep_ledger() as ledger:
        result = mpinmf.factorize(study.input_at(point), comm=comm, gather=gather, **study.options_at(point))
    timed = sum(seconds for name, seconds in ledger.seconds.items() if name not in UNTIMED)
    return timed, sum(ledger.seconds.values()), result


def _seconds_queued() -> float:
    """How long this thread has been ready to run while others had the cores; 0 where Linux does not say."""
    try:
        return int(Path("/proc/self/schedstat").read_text().split()[1]) * 1e-9
    except OSError:
        return 0.0


def measure(folder: Path, point: Point, team: Communicator, comm: Any) -> None:
    """Communicates."""
    with team.agreeing():
        study = Study.load(folder)
        if team.size != point.ranks:
            raise InputError(f"--launcher started {team.size} ranks where {point.ranks} were asked for.")
    # Ranks that wait for another to compile book that as communication, so the first run does not count.
    _timed_run(study, point, comm)
    began, queued = perf_counter(), _seconds_queued()
    runs = (_timed_run(study, point, comm) for _ in range(study.repeats))
    seconds, whole_seconds, result = min(runs, key=lambda run: run[0])
    waited = max(team.allgather((_seconds_queued() - queued) / (perf_counter() - began)))
    node = team.on_this_node()
    crowded = team.any(point.threads * node.size > cores_on(node) or result.threads < point.threads)
    nodes = sum(team.allgather(node.is_root))

    def write() -> None:
        # Saving adds its own time to the result's timings.
        facts = result_facts(result)
        if point.method == "multifrontal":
            # The model counts traffic from the tree and the factors' patterns.
            result.save(point.result_in(folder))
        own = {"seconds": seconds, "whole_seconds": whole_seconds, "oversubscribed": crowded, "nodes": nodes}
        write_whole(point.record_in(folder), facts | own | {"waited_for_cores": waited})

    team.on_root(write)


def main() -> int:
    folder, method, solver, threads, ranks = sys.argv[1:]
    try:
        comm = launched_world()
        with joined(comm) as team:
            measure(Path(folder), Point(method, solver, int(threads), int(ranks)), team, comm)
    except InputError as error:
        if announced_rank() == 0:
            print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
