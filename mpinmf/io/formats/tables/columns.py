"""From the columns of a text table, a sheet or a DataFrame to the data and its names."""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.registry import COUNT_WORDS
from mpinmf.io.formats.tables.cells import (
    MISSING,
    as_ids,
    could_name,
    holds_numbers,
    is_counter,
    is_identifier,
    is_text,
    is_whole,
    names_one,
)
from mpinmf.io.formats.tables.evidence import FEW, GRID, find_annotation, find_key, trailing_grid
from mpinmf.io.formats.tables.margins import without_margins
from mpinmf.io.formats.tables.selection import selection

_IDS, _TEXT = "numbers taken as names, not as data", "text left out"
_CODE = re.compile(
    r"(?:zip|post|postal)[ _.]?code|zip5|zcta5?|(?:(?:county|tract)[ _.]?)?fips(?:[ _.]?code)?|"
    r"geoid|isbn|pmid|taxid",
    re.IGNORECASE,
)


class Loaded(NamedTuple):
    """All m rows: the numeric columns as a matrix, and any column as text."""

    numbers: Any
    cells: Callable[[int], list[str]]
    description: str
    faults: dict[int, Callable[[], InputError]]
    """What is wrong with each column that cannot be data. Its other cells are NaN in `numbers`."""


class Columns(NamedTuple):
    """A source's columns by position. `cells` and `holds_words` may look at only the first rows.

    `load(numeric, words)` reads all the rows, and refuses a number in a column that was taken for words.
    """

    headings: list[str]
    has_header: bool
    cells: Callable[[int], list[str]]
    holds_words: Callable[[int], bool]
    load: Callable[[list[int], list[int]], Loaded]

    def listed(self, places: Collection[int]) -> str:
        names = [self.headings[j] or str(j + 1) for j in sorted(places)]
        return ", ".join(names[:8]) + f" and {len(names) - 8:,} more" * (len(names) > 8)


def from_columns(
    columns: Columns,
    request: Request,
    used: Sequence[int],
    has_names: Callable[[int], bool],
    notes: list[str],
    index: list[str] | None = None,
) -> Contents:
    """The data among the `used` columns. `has_names` judges the first, and `index` names the rows already."""
    headings, seeks = columns.headings, request.name_column is not False
    numbered = headings if columns.has_header else [str(j + 1) for j in range(len(headings))]
    requested = request.fetch(numbered, numbered.index)
    chosen, dropped = selection(request, headings)
    kept = set(chosen or _places_of(request.kept_columns, headings))
    free = [j for j in used if j not in dropped and j not in requested.values()]
    first = [
        j
        for j in free[:1]
        if seeks and j not in (chosen or ()) and (request.name_column or (j not in kept and has_names(j)))
    ]
    roles = dict.fromkeys(first, _IDS)
    roles |= _by_first_rows(columns, free[len(first) :], kept, seeks, bool(first or index))
    numeric = [j for j in chosen or free if j not in roles and j not in requested.values()]
    if not numeric or chosen == []:
        raise InputError(f"no column holds numbers. For pairs of names, use --format edges. {COUNT_WORDS}")
    loaded = columns.load(numeric, [j for j in roles if roles[j] == _TEXT and j > numeric[0] and not chosen])

    def named() -> tuple[list[str] | None, list[int]]:
        leading = [j for j in sorted(roles) if j < min(numeric) and seeks]
        return _names(None if request.name_column else index, leading, roles, loaded.cells)

    (names, naming), numbers, rows = named(), loaded.numbers, slice(None)
    if isinstance(numbers, np.ndarray):
        known = request.kept_rows, {headings[j] for j in kept}
        rows, staying = without_margins(numbers, names, [headings[j] for j in numeric], *known, notes)
        numbers, numeric = numbers[rows, staying], numeric[staying]
        if seeks and not chosen and numbers.dtype.kind != "c" and min(numbers.shape) > 1:
            words = [j for j in sorted(roles) if roles[j] == _TEXT]
            # Beside names of their own, the rows may have coordinates, one of them known by its heading.
            later = [j for j in roles if roles[j] == _IDS and j > max(naming, default=-1)]
            before = loaded.cells(later[-1]) if later else names
            if found := _by_numbers(columns, request, numbers, numeric, before and before[rows], words, kept):
                numbers = numbers[:, [i for i, j in enumerate(numeric) if j not in found]]
                numeric, roles = [j for j in numeric if j not in found], roles | found
                names, naming = named()
    for j in filter(loaded.faults.__contains__, numeric):
        raise loaded.faults[j]()

    for role in dict.fromkeys(roles.values()):
        places = [j for j in roles if roles[j] == role and (role != _TEXT or j not in naming)]
        if role == _IDS:
            places = [
                j for j in places if (headings[j] or j not in first) and holds_numbers(columns.cells(j)[:100])
            ]
        if places:
            notes.append(f"{role}: column {columns.listed(places)}")
    remarks = [loaded.description, *[f"names in column {columns.listed(naming)}"] * bool(naming)]
    if left := dropped | set(free if chosen else ()).difference(numeric, roles):
        remarks.append(f"without column {columns.listed(left)}, as asked")
    return Contents(
        numbers,
        ", ".join(remarks + notes),
        names and names[rows],
        [headings[j] for j in numeric] if columns.has_header else None,
        {name: loaded.cells(j)[rows] for name, j in requested.items()},
        notes=tuple(notes),
    )


def _by_first_rows(
    columns: Columns, free: list[int], kept: Collection[int], seeks: bool, is_leading: bool
) -> dict[int, str]:
    """The columns of text, and those whose heading and cells agree that they are ids."""
    roles = {}
    for j in free:
        may_lead = seeks and is_leading and columns.has_header and j != free[-1]
        if j in kept:
            is_leading = False
        elif seeks and holds_ids(columns, j, may_lead):
            roles[j] = _IDS if may_lead else "ids left out"
        elif columns.holds_words(j):
            roles[j] = _TEXT
        else:
            is_leading = False
    return roles


def _by_numbers(
    columns: Columns,
    request: Request,
    numbers: Array,
    numeric: list[int],
    names: list[str] | None,
    words: list[int],
    kept: Collection[int],
) -> dict[int, str]:
    """The columns that firm evidence sets aside. Raises InputError with any other as a question."""
    found: dict[int, str] = {}
    is_narrow = (not names or is_counter(names)) and len(numeric) <= 2 + FEW
    key = find_key(numbers, names) or trailing_grid(numbers)
    if key and not (places := {numeric[i] for i in key.columns}) & {*kept}:
        if is_narrow and len(places) == 2 and (len(numeric) == 3 or key.what != GRID):
            if request.is_table:
                return {}
            raise could_be_entries(f"columns {columns.listed(places)} {key.what}")
        if not key.is_firm:
            raise _question(columns, sorted(places), numeric, key.what)
        found = dict.fromkeys(places, _IDS)
        numbers, numeric = np.delete(numbers, key.columns, 1), [j for j in numeric if j not in places]
    after_text = np.searchsorted(words, numeric).tolist()
    runs = [list(run) for _, run in itertools.groupby(range(len(numeric)), after_text.__getitem__)]
    for finding in find_annotation(numbers, runs):
        doubted = [numeric[i] for i in finding.columns if numeric[i] not in kept]
        if finding.is_firm:
            found |= dict.fromkeys(doubted, f"annotation left out (numbers that {finding.what})")
        elif doubted and is_narrow and not columns.has_header and doubted[0] > 1:
            if not request.is_table:
                raise could_be_entries(f"the numbers in column {columns.listed(doubted)} {finding.what}")
        elif doubted:
            raise _question(columns, doubted, [j for j in numeric if j not in found], finding.what)
    return found


def _question(columns: Columns, doubted: list[int], numeric: list[int], what: str) -> InputError:
    def spelled(places: list[int]) -> str:
        runs = [
            [j for _, j in run] for _, run in itertools.groupby(enumerate(places), lambda at: at[1] - at[0])
        ]
        return shlex.quote(",".join("-".join(word(j) for j in sorted({run[0], run[-1]})) for run in runs))

    def word(j: int) -> str:
        """A position, unless that would be taken for another column's heading."""
        return (
            columns.headings[j]
            if any(map(str.isdecimal, columns.headings)) and columns.headings[j]
            else str(j + 1)
        )

    return InputError(
        f"column {columns.listed(doubted)} could be annotation or data: the numbers {what}. Say which with "
        f"--drop-columns {spelled(doubted)} or --columns {spelled(numeric)} (drop_columns or columns)."
    )


def could_be_entries(reason: str) -> InputError:
    return InputError(
        f"it could be a list of entries or a table: {reason}. Say which with --format triplets (rows and "
        "columns differ), --format edges (a graph) or --format table, or give the data's --columns."
    )


def _places_of(names: Sequence[str], headings: list[str]) -> set[int]:
    """The columns with those names. Of too many with one name the last count, since ids come first."""
    wanted, places = Counter(names), set()
    for j in reversed(range(len(headings)) if names else ()):
        if wanted[headings[j]]:
            wanted[headings[j]] -= 1
            places.add(j)
    return places


def holds_ids(columns: Columns, j: int, is_leading: bool) -> bool:
    """Any heading may be a counted word, so the cells must agree, and the more so after the data's start."""
    heading = columns.headings[j]
    if is_leading and (not heading or heading.startswith("Unnamed: ") or names_one(heading)):
        return could_name(columns.cells(j))
    is_code = _CODE.fullmatch(heading) is not None
    if not is_code and not (heading.lower().endswith("id") and is_identifier(heading)):
        return False
    ids = [cell for cell in as_ids(columns.cells(j)) if cell not in MISSING and not is_text(cell)]
    if not ids or not all(map(is_whole, ids)):
        return False
    are_long, are_distinct = min(map(len, ids)) > 3, len(set(ids)) == len(ids) > 2
    return are_long if is_code else are_distinct or (are_long and heading.lower() != "id")


def _names(
    index: list[str] | None, leading: list[int], roles: dict[int, str], load: Callable[[int], list[str]]
) -> tuple[list[str] | None, list[int]]:
    """The rows' names, and their columns: as many of the leading ones as it takes to tell the rows apart."""
    names, naming = index, list[int]()
    for j in leading:
        # A few repeated gene symbols are no reason to add their descriptions.
        is_enough = names and len(set(names)) >= len(names) * (
            0.8 if roles[j] != _IDS and len(naming) < 2 else 1
        )
        if names is None or (len(naming) == 1 and not index and is_counter(names)):
            if roles[j] in (_IDS, _TEXT):
                names, naming = as_ids(load(j)), [j]
        elif not is_enough:
            names = [f"{a} {b}" for a, b in zip(names, as_ids(load(j)), strict=True)]
            naming.append(j)
    ids = [j for j in leading if roles[j] == _IDS]
    if names and not set(naming) <= set(ids) and len(set(names)) < 0.95 * len(names):
        return _names(index, ids, roles, load)
    return names, naming
