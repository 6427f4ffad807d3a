"""Finding out whether an MPI launcher started this process, without loading MPI when none did."""

import os
import re
import signal
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mpinmf.errors import InputError

# The variables in which each launcher gives a process its rank, the size, and the size on its node.
# Those that can run inside another's step come first, since they pass on its variables.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"),
    ("MPIRUN_RANK", "MPIRUN_NPROCS", ""),
    ("PMI_ID", "", "MPI_LOCALNRANKS"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),
    ("PALS_RANKID", "", "PALS_LOCAL_SIZE"),
    ("ALPS_APP_PE", "", ""),
    ("PMIX_RANK", "", ""),
)
_SLURM = ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "")
# A launch within another may by chance give a process the same rank and size again.
_DAEMONS = ("hydra", "mpirun", "mpiexec", "prte", "orted")


class Launch(NamedTuple):
    """What the launcher says. Not all of them give the size."""

    rank: int = 0
    size: int | None = 1
    on_node: int = 1
    variable: str = ""


def announced_launch() -> Launch:
    """The launch that this process is part of, which is one of a single process if there is none."""
    launch = _from_variables()
    if launch.size == 1:
        return launch
    owner = _other_owner()
    if owner is None:
        return launch
    # A rank's child still shares the node with the other ranks.
    return Launch(on_node=launch.on_node if owner == "rank" else 1)


def announced_rank() -> int:
    return announced_launch().rank


def launched_world() -> Any:
    """MPI's world communicator under a launcher, else None. Refuses a launch that MPI did not join up."""
    launch = announced_launch()
    if launch.size == 1:
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "a launcher started this job, but mpi4py found no MPI library. Load your site's MPI, "
            "or install one with: python -m pip install mpich"
        ) from error
    world, library = MPI.COMM_WORLD, MPI.get_vendor()[0]
    # Without a size, rank 0 must ask whether MPI has met the launcher. MPICH and its kin then have an
    # application number. Open MPI always has one, but meets launchers only through PMIx.
    has_met = "PMIX_RANK" in os.environ if library == "Open MPI" else world.Get_attr(MPI.APPNUM) is not None
    if world.Get_size() == 1 and (launch.size or launch.rank or not has_met):
        alone = "" if launch.size else f" For one process, unset {launch.variable}."
        raise InputError(
            f"the launcher started {launch.size or 'its'} processes, but {library} sees each of them alone, "
            f"so all would do the same work. Use the mpirun that belongs to this {library}, or under Slurm "
            f"`srun --mpi=pmi2` (MPICH) or `srun --mpi=pmix` (Open MPI).{alone}"
        )
    return world


def _from_variables() -> Launch:
    launchers = list(_LAUNCHERS)
    if "SLURM_STEP_NUM_TASKS" in os.environ:
        # Slurm's own PMIx gives no size, but its step does.
        is_slurms = os.environ.get("PMIX_NAMESPACE", "slurm").startswith("slurm")
        launchers.insert(len(launchers) - is_slurms, _SLURM)
    for names in launchers:
        rank, size, _ = map(_number, names)
        if rank is not None:
            on_node = next(filter(None, (_number(each[2]) for each in launchers)), None)
            return Launch(rank, size, on_node or _slurm_tasks_on_node(), names[0])
    return Launch()


def _number(name: str) -> int | None:
    return int(text) if (text := os.environ.get(name, "")).isdecimal() else None


def _slurm_tasks_on_node() -> int:
    # Slurm writes 6, 6, 6, 5 as "6(x3),5".
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    counts = [int(count) for count, nodes in runs for _ in range(int(nodes or 1))]
    node = _number("SLURM_NODEID") or 0
    return counts[node] if node < len(counts) else 1


@cache
def _other_owner() -> Literal["rank", "step"] | None:
    """Whose launch the variables describe, if this process has only inherited them.

    A "rank" that uses mpi4py has joined it already. The "step" of `srun -n 4 --pty bash` passes them to each
    command at its prompt, and to any job that is submitted there, but its other tasks run neither.
    """
    import psutil

    own = _launch_variables(os.environ)
    with suppress(psutil.Error, OSError):
        ancestor = psutil.Process()
        while ancestor := ancestor.parent():
            if ancestor.name() == "slurmstepd":
                return "step" if " ".join(ancestor.cmdline()).rstrip().endswith(".batch]") else None
            if ancestor.name().startswith(_DAEMONS) or _launch_variables(ancestor.environ()) != own:
                break
            if b"/mpi4py/MPI." in Path(f"/proc/{ancestor.pid}/maps").read_bytes():
                return "rank"
            if "SLURM_PTY_PORT" in os.environ and _is_interactive_shell(ancestor.pid):
                return "step"
    return None


def _is_interactive_shell(pid: int) -> bool:
    """Such a shell ignores Ctrl-Z, which is for its commands."""
    (ignored,) = re.findall(rb"SigIgn:\s*(\w+)", Path(f"/proc/{pid}/status").read_bytes())
    return bool(int(ignored, 16) >> signal.SIGTSTP - 1 & 1)


def _launch_variables(environment: Mapping[str, str]) -> list[str | None]:
    return [environment.get(name) for names in (*_LAUNCHERS, _SLURM) for name in names]
