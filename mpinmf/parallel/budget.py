"""Refusing work that the ranks of some node have no memory for."""

import numpy as np

from mpinmf.parallel.comm import Communicator
from mpinmf.runtime.memory import held_against_slurm, require_memory


def require_on_nodes(
    comm: Communicator, node: Communicator, own_bytes: float, what: str, advice: str = ""
) -> None:
    """Refuse, on every rank, unless each node can hold what its ranks ask for. Communicates."""
    need, held = node.allreduce(np.array([own_bytes, held_against_slurm()], float))
    with comm.agreeing():
        require_memory(int(need), what, advice, held=int(held), own_bytes=int(own_bytes))
