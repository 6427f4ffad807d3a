"""Counts in place of iterating, and keeps `mpinmf fit --checkpoint`'s promises on signals and exit status."""

import argparse
import signal
import sys
import time
from pathlib import Path

from mpi4py import MPI

parser = argparse.ArgumentParser()
parser.add_argument("--checkpoint", type=Path)
parser.add_argument("--output", type=Path)
parser.add_argument("--max-iter", type=int)
given, _ = parser.parse_known_args()
world, signals = MPI.COMM_WORLD, []
for number in (signal.SIGUSR1, signal.SIGTERM):
    signal.signal(number, lambda number, _: signals.append(number))

done = world.bcast(int(given.checkpoint.read_text()) if given.checkpoint.exists() else 0)
for iteration in range(done + 1, given.max_iter + 1):
    if world.rank == 0:
        print(f"global {iteration}/{given.max_iter}", file=sys.stderr, flush=True)
    time.sleep(0.1)
    if world.allreduce(len(signals)):
        if world.rank == 0:
            given.checkpoint.write_text(str(iteration))
        sys.exit(75)
given.output.touch()
