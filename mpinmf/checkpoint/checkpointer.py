"""When a run saves, and what the ranks agree on when they meet to do so."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from time import perf_counter

from mpinmf.checkpoint import file
from mpinmf.checkpoint.identity import difference, has_lower_tol, identity_of_givens
from mpinmf.checkpoint.records import Record, load, records_of, within
from mpinmf.data.job import Job
from mpinmf.errors import InputError
from mpinmf.io.store.output import check_output, discard_drafts_of
from mpinmf.parallel.streaming import Ask, on_root_asking
from mpinmf.runtime.log import say
from mpinmf.runtime.signals import stop_for
from mpinmf.runtime.slots import State
from mpinmf.runtime.timing import phase
from mpinmf.solvers.checkpointer import Checkpointer, Values


def checked_place(given: object) -> Path:
    """The path; InputError unless a run can keep its checkpoint there."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"checkpoint must be the name of a file, not {given!r}.")
    path = Path(given)
    check_output(path, force=True)
    if path.exists():
        file.read_header(path)
    discard_drafts_of(path)
    return path


class FileCheckpointer(Checkpointer):
    """The checkpointer of the loops that all ranks run together. The file holds the state of the latest."""

    saves = True

    def __init__(self, job: Job, path: Path, signals: list[int], identity: Values) -> None:
        """Read what an earlier run saved, or refuse it. `path` is the root's. Communicates."""
        self.comm, self.path, self.monitor = job.comm, path, job.monitor
        self._notes, self._signals, self._every = job.problem.notes, signals, job.options.checkpoint_every
        with phase("checkpoint", whole=True):
            self._identity = identity | identity_of_givens(job.givens)
            header, self.saved_groups = self.comm.broadcast(self.comm.on_root(self._read))
        self.has_lower_tol = bool(header.identity) and has_lower_tol(header.identity, identity)
        self.is_of_this_release = header.identity.get("release") == identity["release"]
        self.resumed_from: int = header.iteration
        self.monitor.earlier = header.seconds
        self._settled: dict[str, Values] = header.settled
        self.resumes = "loop" in self.saved_groups
        self.closed = False
        """Set by a halt. What the run does after that to get a result is no part of the uninterrupted one."""
        self._next = perf_counter() + self._every

    @property
    def due(self) -> bool:
        return bool(self._signals) or perf_counter() >= self._next

    def has(self, name: str) -> bool:
        return name in self._settled

    def settled(self, name: str, make: Callable[[], Values]) -> Values:
        if name not in self._settled:
            self._settled[name] = make()
        return self._settled[name]

    def resume(self, state: State) -> bool:
        self.resumes = False
        with phase("checkpoint", whole=True):
            return load(self.comm, state, file.read_records(self.path, "loop")) and self.is_of_this_release

    def pause(self, state: State, iteration: int) -> bool:
        self.finish(state, iteration)
        return self.closed

    def finish(self, state: State, iteration: int) -> None:
        self.meet(within("loop", records_of(state, self.comm.is_root)), iteration, busy=False)

    def meet(self, records: Iterable[Record], iteration: int, busy: bool) -> bool:
        """Save all ranks' records, and stop if any has had a signal. Communicates.

        Returns whether a `busy` rank will come to another meeting.
        """
        if self.closed:
            return False
        comm = self.comm
        comm.barrier()
        with phase("checkpoint", whole=True):
            own = (max(self._signals, default=0), self.monitor.halted, busy, iteration)
            number, self.closed, busy, iteration = map(max, zip(*comm.allgather(own), strict=True))
            iteration += sum(len(values.get("history", ())) for values in self._settled.values())
            header = file.Header(iteration, self.monitor.seconds, self._identity, self._settled)
            failure = self._save(header, records)
        self._next = perf_counter() + self._every
        if number and failure:
            raise InputError(f"stopped by a signal, but the checkpoint was not saved: {failure}")
        if number:
            raise stop_for(number, f"saved iteration {iteration} in {self.path}; run it again to resume")
        if failure and (note := f"a checkpoint was not saved: {failure}") not in self._notes:
            self._notes.append(note)
            if comm.is_root:
                say(f"mpinmf: {note} The run goes on.")
        if self.closed:
            self.monitor.halt()
        return busy and not self.closed

    def _save(self, header: file.Header, own: Iterable[Record]) -> str | None:
        """Returns why it failed, on every rank."""
        records = iter(own)

        def of_all_ranks(ask: Ask) -> Iterator[Record]:
            for rank in range(self.comm.size):
                while record := ask(rank, "next"):
                    yield record

        try:
            on_root_asking(
                self.comm,
                lambda ask: file.write(self.path, header, of_all_ranks(ask)),
                lambda _: next(records, ()),
            )
        except InputError as error:
            return str(error)
        return None

    def _read(self) -> tuple[file.Header, list[str]]:
        if not self.path.exists():
            return file.Header(0, 0.0, {}, {}), []
        header, groups = file.read_header(self.path)
        if words := difference(header.identity, self._identity):
            raise InputError(
                f"{self.path}: this checkpoint is of another run: {words}. Remove it, or name another file."
            )
        return header, groups
