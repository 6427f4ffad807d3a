"""Independent tasks side by side, each on a crew of the team's ranks."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from mpinmf.parallel.team import Team

Task = TypeVar("Task")

# Up to this size a copy of the matrix for each crew is harmless, and the whole team would gain little on it.
SMALL_BYTES = 1 << 27


class Crews:
    """The team, split into `count` crews of nearly equal size. Communicates."""

    def __init__(self, team: Team, count: int) -> None:
        self._team, self._count = team, count
        self._index = team.rank * count // team.size
        self.own = team.split(self._index) if count > 1 else team

    def to_leaders(self, value: Any) -> Any:
        """The team's root's value on each crew's root. With one crew, every rank keeps its own."""
        if self._count == 1:
            return value
        leaders = self._team.split(0 if self.own.is_root else 1 + self._team.rank)
        return leaders.broadcast(value) if self.own.is_root else None

    def run(self, tasks: Sequence[Task], work: Callable[[Task], Any]) -> Iterator[list[tuple[Task, Any]]]:
        """After each round, yield its tasks and what their crews' roots returned; empty but on the root.

        A crew calls `work` together. An InputError in any crew is raised on the whole team.
        """
        for first in range(0, len(tasks), self._count):
            done = []
            with self._team.agreeing():
                done = [(task, work(task)) for task in tasks[first : first + self._count][self._index :][:1]]
            yield [pair for pairs in self._team.gather(done if self.own.is_root else []) for pair in pairs]
