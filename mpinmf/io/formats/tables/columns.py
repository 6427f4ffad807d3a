"""The columns of a table or DataFrame that are not data: names, ids and text."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from mpinmf.io.formats.tables.cells import (
    MISSING,
    as_ids,
    could_name,
    is_counter,
    is_identifier,
    is_text,
    is_whole,
)

_CODE = re.compile(
    r"(?:zip|post|postal)[ _.]?code|zip5|zcta5?|(?:(?:county|tract)[ _.]?)?fips(?:[ _.]?code)?|"
    r"geoid|isbn|pmid|taxid",
    re.IGNORECASE,
)
# These also head counts: of a word, of products, of lines.
_MAYBE_CODE = re.compile(r"(?:.*[ _.])?(?:code|zip|plz|sku|upc|entrez)", re.IGNORECASE)


class Columns(NamedTuple):
    """A source's columns by position. Cells are fetched only under a heading that calls for a look."""

    headings: list[str]
    cells: Callable[[int], list[str]]
    holds_numbers: Callable[[int], bool]
    holds_words: Callable[[int], bool]

    def listed(self, places: Sequence[int]) -> str:
        return ", ".join(self.headings[j] or str(j + 1) for j in places)


class Roles(NamedTuple):
    """Positions of the columns that name the rows, of later ids and of text, with notes on them."""

    ids: list[int]
    keys: list[int]
    words: list[int]
    notes: list[str]


def find_roles(
    columns: Columns, free: list[int], kept: Collection[int], ids: list[int], *, leading: bool, later: bool
) -> Roles:
    """What the `free` columns hold, after those already taken as `ids`. The `kept` ones are data.

    `leading` and `later` say whether to look for ids before and after the first column of data.
    """
    headings, ids = columns.headings, list(ids)
    for j in free if leading else ():
        if j in kept or j == len(headings) - 1:
            break
        if _holds_ids(columns, j):
            ids.append(j)
        elif columns.holds_numbers(j):
            break
    rest = [j for j in free if j not in kept and j not in ids]
    keys = [j for j in rest if later and is_key(columns, j)]
    words = [j for j in rest if j not in keys and columns.holds_words(j)]
    found = {
        "numbers taken as names, not as data": [j for j in ids if headings[j] and columns.holds_numbers(j)],
        "ids left out": keys,
        "text left out": words,
        "read as data, though it may hold codes": [
            j for j in rest if later and j not in keys and _may_hold_codes(columns, j)
        ],
    }
    notes = [f"{what}: column {columns.listed(places)}" for what, places in found.items() if places]
    return Roles(ids, keys, words, notes)


def places_of(names: Sequence[str], headings: list[str]) -> set[int]:
    """The columns with those names. Of too many with one name the last count, since ids come first."""
    wanted, places = Counter(names), set()
    for j in reversed(range(len(headings))):
        if wanted[headings[j]]:
            wanted[headings[j]] -= 1
            places.add(j)
    return places


def is_plural(heading: str) -> bool:
    """A column headed `users` or `cells` may count them, where `user` identifies one."""
    return heading.lower().endswith("s") and not heading.lower().endswith(("ids", "names"))


def _holds_ids(columns: Columns, j: int) -> bool:
    """Whether a leading column identifies the rows."""
    heading = columns.headings[j]
    if not heading or heading.startswith("Unnamed: ") or (is_identifier(heading) and not is_plural(heading)):
        return could_name(columns.cells(j))
    return is_key(columns, j)


def is_key(columns: Columns, j: int) -> bool:
    """Whether a column in any place holds ids. Any heading may be a counted word, so the cells must agree."""
    heading = columns.headings[j].lower()
    is_code = _CODE.fullmatch(heading) is not None
    if not is_code and not (heading.endswith("id") and is_identifier(columns.headings[j])):
        return False
    ids = _whole_numbers(columns.cells(j))
    are_long, are_distinct = min(map(len, ids), default=0) > 3, len(set(ids)) == len(ids) > 2
    if is_code:
        return are_long
    return are_distinct or (are_long and heading != "id")


def _may_hold_codes(columns: Columns, j: int) -> bool:
    if not _MAYBE_CODE.fullmatch(columns.headings[j]):
        return False
    lengths = set(map(len, _whole_numbers(columns.cells(j))))
    return len(lengths) == 1 and min(lengths) > 3


def _whole_numbers(cells: list[str]) -> list[str]:
    """The numbers among the cells, or none if any has a fraction."""
    numbers = [cell for cell in as_ids(cells) if cell not in MISSING and not is_text(cell)]
    return numbers if all(map(is_whole, numbers)) else []


def names_from(columns: list[list[str]]) -> list[str]:
    """The first column of ids that does more than count the rows or, if it repeats, all such joined."""
    telling = [cells for cells in columns[:-1] if not is_counter(cells)]
    if not telling or len(set(telling[0])) < len(telling[0]):
        telling.append(columns[-1])
    if len(telling) == 1 or len(set(telling[0])) == len(telling[0]):
        return telling[0]
    return [" ".join(cells) for cells in zip(*telling, strict=True)]
