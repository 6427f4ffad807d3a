"""Progress on standard error: a bar on a terminal, and plain lines anywhere else."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from mpinmf.runtime.log import say

if TYPE_CHECKING:
    from mpinmf.solvers.monitor import Callback, Progress

# Under mpirun a terminal looks like a log, so lines start often enough for someone who is watching.
_FIRST_GAP, _LONGEST_GAP, _GAP_GROWTH = 1.0, 60.0, 1.3


class Lines:
    """A line at the start of each stage, and then ever less often."""

    def __init__(self) -> None:
        self._stage, self._due, self._gap = "", 0.0, _FIRST_GAP

    def __call__(self, progress: "Progress") -> None:
        if progress.stage == self._stage and progress.seconds < self._due:
            return
        self._stage, self._due = progress.stage, progress.seconds + self._gap
        self._gap = min(self._gap * _GAP_GROWTH, _LONGEST_GAP)
        count = f"{progress.iteration}/{progress.total}"
        line = f"[{progress.seconds:7.1f} s] {progress.stage} {count}, {_error(progress)}"
        say(line)


class Bar:
    """One bar for each stage, which leaves the terminal clean for the summary."""

    def __init__(self) -> None:
        self._bar: Any = None

    def __call__(self, progress: "Progress") -> None:
        from tqdm import tqdm

        if self._bar is None or self._bar.desc != progress.stage:
            self.close()
            self._bar = tqdm(
                desc=progress.stage,
                total=progress.total,
                initial=progress.iteration,
                postfix=_error(progress),
                leave=False,
                dynamic_ncols=True,
            )
        self._bar.set_postfix_str(_error(progress), refresh=False)
        self._bar.update(progress.iteration - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def showing_progress(wanted: bool) -> Iterator["Callback | None"]:
    """The callback for `factorize`."""
    if not wanted or sys.stderr is None:
        yield None
    elif sys.stderr.isatty():
        with closing(Bar()) as bar:
            yield bar
    else:
        yield Lines()


def _error(progress: "Progress") -> str:
    whose = {"leaves": "this leaf's ", "select-k": "held-out "}.get(progress.stage, "")
    return f"{whose}relative error {progress.relative_error:.6g}"
