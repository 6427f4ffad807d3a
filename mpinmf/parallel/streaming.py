"""Letting the root go through arrays that it could not hold, one piece at a time."""

from collections.abc import Callable
from typing import Any

from mpinmf.parallel.comm import Communicator, T

Ask = Callable[[int, Any], Any]
"""Gives a rank's answer to a question, which must not be None."""


def on_root_asking(comm: Communicator, work: Callable[[Ask], T], answer: Callable[[Any], Any]) -> T | None:
    """`Communicator.on_root`, while the other ranks stand by to `answer`. Communicates.

    Nothing is sent unasked, so the work may fail at any point and leave no message under way.
    """

    def ask(rank: int, question: Any) -> Any:
        return comm.neighbor_exchange({rank: question}, [rank])[0] if rank else answer(question)

    with comm.agreeing():
        if comm.is_root:
            try:
                return work(ask)
            finally:
                comm.neighbor_exchange(dict.fromkeys(range(1, comm.size)), [])
        question: Any
        while (question := comm.neighbor_exchange({}, [0])[0]) is not None:
            comm.neighbor_exchange({0: answer(question)}, [])
        return None
