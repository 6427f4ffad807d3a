"""Saving the leaves, whose loops run on different ranks and at their own pace."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import chain

from mpinmf.checkpoint.checkpointer import FileCheckpointer
from mpinmf.checkpoint.file import read_records
from mpinmf.checkpoint.records import Record, load, records_of, within
from mpinmf.parallel.comm import Communicator
from mpinmf.runtime.slots import State
from mpinmf.runtime.timing import phase
from mpinmf.solvers.checkpointer import Checkpointer


class LeafCheckpointer(Checkpointer):
    """Each rank holds the records of its leaves that are not running, and brings them to every meeting.

    A rank goes to a meeting when its own clock or a signal says so, and waits there for the others.
    """

    saves = True

    def __init__(self, checkpoint: Checkpointer, plan: list[range]) -> None:
        """Send each saved leaf to the first of the ranks that `plan` now gives it. Communicates."""
        assert isinstance(checkpoint, FileCheckpointer)
        self._checkpoint, comm = checkpoint, checkpoint.comm
        self.has_lower_tol = checkpoint.has_lower_tol
        self._saved = set(checkpoint.saved_groups)
        self._held: dict[str, list[Record]] = {}
        self._group, self._subcomm, self._iteration = "", Communicator(), checkpoint.resumed_from
        with phase("checkpoint", whole=True):
            for leaf, ranks in enumerate(plan):
                if (group := f"leaves/{leaf}") in self._saved:
                    self._deal(comm, group, ranks[0])

    def _deal(self, comm: Communicator, group: str, holder: int) -> None:
        records = read_records(self._checkpoint.path, group)
        own = comm.on_root(lambda: list(records)) or []
        if holder and comm.is_root:
            comm.neighbor_exchange({holder: own}, [])
        elif comm.rank == holder:
            self._held[group] = comm.neighbor_exchange({}, [0])[0] if holder else own

    def begin(self, leaf: int, subcomm: Communicator) -> None:
        """The next loop is this leaf's, on the ranks of `subcomm`."""
        self._group, self._subcomm = f"leaves/{leaf}", subcomm
        self.resumes = self._group in self._saved

    def end(self) -> None:
        """Meet the ranks that still have leaves, until the last meeting saves them all. Communicates."""
        while self._checkpoint.meet(self._records(), self._iteration, busy=False):
            pass
        self._held.clear()

    @property
    def due(self) -> bool:
        return self._checkpoint.due

    def resume(self, state: State) -> bool:
        is_whole = load(self._subcomm, state, iter(self._held.get(self._group, ())))
        return is_whole and self._checkpoint.is_of_this_release

    def pause(self, state: State, iteration: int) -> bool:
        self._held.pop(self._group, None)
        self._meet(iteration, within(self._group, records_of(state, self._subcomm.is_root)))
        return self._checkpoint.closed

    def finish(self, state: State, iteration: int) -> None:
        self._held[self._group] = deepcopy(list(records_of(state, self._subcomm.is_root)))
        self._iteration = max(self._iteration, iteration)
        if self.due or self._checkpoint.monitor.halted:
            self._meet(iteration, ())

    def _meet(self, iteration: int, running: Iterable[Record]) -> None:
        self._checkpoint.meet(chain(self._records(), running), max(self._iteration, iteration), busy=True)

    def _records(self) -> Iterator[Record]:
        for group, records in self._held.items():
            yield from within(group, records)
