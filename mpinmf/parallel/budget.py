"""Refusing work that the ranks of some node have no memory for."""

import numpy as np

from mpinmf.memory import held_against_slurm, require_memory
from mpinmf.parallel.team import Team


def require_on_nodes(team: Team, node: Team, own_bytes: float, what: str, advice: str = "") -> None:
    """Refuse, on every rank, unless each node can hold what its ranks ask for. Communicates."""
    need, held = node.total(np.array([own_bytes, held_against_slurm()], float))
    with team.agreeing():
        require_memory(int(need), what, advice, held=int(held))
