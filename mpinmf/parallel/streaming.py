"""Letting the root go through arrays that it could not hold, one piece at a time."""

from collections.abc import Callable
from typing import Any

from mpinmf.parallel.team import T, Team

Ask = Callable[[int, Any], Any]
"""Gives a rank's answer to a question, which must not be None."""


def on_root_asking(team: Team, work: Callable[[Ask], T], answer: Callable[[Any], Any]) -> T | None:
    """`Team.on_root`, while the other ranks stand by to `answer`. Communicates.

    Nothing is sent unasked, so the work may fail at any point and leave no message under way.
    """

    def ask(rank: int, question: Any) -> Any:
        return team.trade({rank: question}, [rank])[0] if rank else answer(question)

    with team.agreeing():
        if team.is_root:
            try:
                return work(ask)
            finally:
                team.trade(dict.fromkeys(range(1, team.size)), [])
        question: Any
        while (question := team.trade({}, [0])[0]) is not None:
            team.trade({0: answer(question)}, [])
        return None
