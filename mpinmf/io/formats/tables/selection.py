"""`--columns` and `--drop-columns`: headings, positions from 1, and ranges of either."""

import csv
import re
from collections.abc import Iterable
from typing import Any

from mpinmf.errors import InputError
from mpinmf.io.dataset import Request


def selection(request: Request, headings: list[str]) -> tuple[list[int] | None, set[int]]:
    """The columns that were called data, in the order given, and those that were called none."""
    places: dict[str, list[int]] = {}
    for j, heading in enumerate(headings):
        places.setdefault(heading, []).append(j)

    def listed(given: Any, option: str) -> list[int]:
        if isinstance(given, str):
            given = [given] if given in places else next(csv.reader([given], skipinitialspace=True), [])
        items = map(str, given if isinstance(given, Iterable) else [given])
        return list(dict.fromkeys(j for item in items for j in _places(item, places, headings, option)))

    dropped = set(listed(() if request.drop_columns is None else request.drop_columns, "--drop-columns"))
    chosen = None if request.columns is None else listed(request.columns, "--columns")
    return chosen and [j for j in chosen if j not in dropped], dropped


def _places(item: str, places: dict[str, list[int]], headings: list[str], option: str) -> Iterable[int]:
    """Headings go before positions, since years and wavelengths head columns too."""
    if item and item in places:
        return places[item]
    # A heading may itself hold a dash, so each one is tried as the range's.
    cuts = [(item[: cut.start()].strip(), item[cut.end() :].strip()) for cut in re.finditer("[-:]", item)]
    for first, last in [(item.strip(),) * 2, *cuts]:
        by_place = not all(end in places for end in (first, last) if end)
        start, stop = (
            int(end) - 1 if end.isdecimal() and by_place else places.get(end, [-1])[0] if end else edge
            for end, edge in ((first, 0), (last, len(headings) - 1))
        )
        if (first or last) and 0 <= start <= stop < len(headings):
            return range(start, stop + 1)
    named = f" They are headed {', '.join(filter(None, headings[:30]))}." if any(headings) else ""
    raise InputError(
        f"{option}: {item!r} is no heading, position or range of the {len(headings):,} columns.{named}"
    )
