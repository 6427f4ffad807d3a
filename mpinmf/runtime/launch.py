"""Finding out whether an MPI launcher started this process, without loading MPI when none did."""

import os
import re
from typing import Any

from mpinmf.errors import InputError

# How many processes each launcher says it started, and which of them this is.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
# These launchers give a process its rank but not the size.
_RANK_ONLY = ("PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE")


def _announced_size() -> int | None:
    return next((int(os.environ[size]) for size, _ in _LAUNCHERS if size in os.environ), None)


def announced_rank() -> int:
    """This process's number according to its launcher, or 0."""
    names = [rank for size, rank in _LAUNCHERS if size in os.environ] + list(_RANK_ONLY)
    return next((int(os.environ[name]) for name in names if name in os.environ), 0)


def announced_on_node() -> int:
    """How many processes the launcher says it started on this node, or 1."""
    for name in ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE"):
        if os.environ.get(name, "").isdigit():
            return int(os.environ[name])
    # Slurm writes 6, 6, 6, 5 as "6(x3),5".
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    counts = [int(count) for count, nodes in runs for _ in range(int(nodes or 1))]
    node = int(os.environ.get("SLURM_NODEID", "0"))
    return counts[node] if node < len(counts) else 1


def launched_world() -> Any:
    """MPI's world communicator under a launcher, else None. Refuses a launch that MPI did not join up."""
    announced = _announced_size()
    size = announced or 1
    if size == 1 and not any(name in os.environ for name in _RANK_ONLY):
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        # Where PMIx is Slurm's default, srun gives even a lone task a rank.
        if announced == 1:
            return None
        raise InputError(
            "this job has several processes, but mpi4py found no MPI library. Load your site's MPI, "
            "or install one with: python -m pip install mpich"
        ) from error
    if MPI.COMM_WORLD.Get_size() == 1 and (size > 1 or announced_rank() > 0):
        library = MPI.get_vendor()[0]
        raise InputError(
            f"the launcher started {size} processes, but {library} sees each of them alone, so all would do "
            f"the same work. Use the mpirun that belongs to this {library}, or under Slurm "
            "`srun --mpi=pmi2` (MPICH) or `srun --mpi=pmix` (Open MPI)."
        )
    return MPI.COMM_WORLD
