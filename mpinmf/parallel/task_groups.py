"""Independent tasks side by side, each on a group of the communicator's ranks."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from mpinmf.parallel.comm import Communicator

Task = TypeVar("Task")

# Up to this size a copy of the matrix for each group is harmless, and all ranks would gain little on it.
SMALL_BYTES = 1 << 27


class TaskGroups:
    """The communicator, split into `count` groups of nearly equal size. Communicates."""

    def __init__(self, comm: Communicator, count: int) -> None:
        self._comm, self._count = comm, count
        self._index = comm.rank * count // comm.size
        self.own = comm.split(self._index) if count > 1 else comm

    def to_leaders(self, value: Any) -> Any:
        """The communicator's root's value on each group's root. With one group, every rank keeps its own."""
        if self._count == 1:
            return value
        leaders = self._comm.split(0 if self.own.is_root else 1 + self._comm.rank)
        return leaders.broadcast(value) if self.own.is_root else None

    def run(self, tasks: Sequence[Task], work: Callable[[Task], Any]) -> Iterator[list[tuple[Task, Any]]]:
        """After each round, yield its tasks and what their groups' roots returned; empty but on the root.

        A group calls `work` together. An InputError in any group is raised on the whole communicator.
        """
        for first in range(0, len(tasks), self._count):
            done = []
            with self._comm.agreeing():
                done = [(task, work(task)) for task in tasks[first : first + self._count][self._index :][:1]]
            yield [pair for pairs in self._comm.gather(done if self.own.is_root else []) for pair in pairs]
