"""From the columns of a text table, a sheet or a DataFrame to the data and its names."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.registry import COUNT_WORDS
from mpinmf.io.formats.tables.body import Faults
from mpinmf.io.formats.tables.cells import as_ids, could_name, holds_numbers, is_counter, is_identifier
from mpinmf.io.formats.tables.evidence import judge
from mpinmf.io.formats.tables.margins import without_margins
from mpinmf.io.formats.tables.selection import selection

_IDS, _TEXT = "numbers taken as names, not as data", "text left out"
_CODE = re.compile(r"(?:zip|post(?:al)?)[ _.]?code|zip5|zcta5?|.*fips(?:[ _.]?code)?|geoid|isbn|pmid|taxid")
_FEATURECOUNTS = ["chr", "start", "end", "strand", "length"]
Loaded = tuple[Any, Callable[[int], list[str]], str, Faults]
"""All m rows: the numeric columns as a matrix, any column as text, a description, and the faults."""


class Columns(NamedTuple):
    """A source's columns. Only `load(numeric, words)` reads all the rows, and checks that words are such."""

    headings: list[str]
    has_header: bool
    cells: Callable[[int], list[str]]
    holds_words: Callable[[int], bool]
    has_names: Callable[[int], bool]
    load: Callable[[list[int], list[int]], Loaded]

    def listed(self, places: Collection[int]) -> str:
        names = [self.headings[j] or str(j + 1) for j in sorted(places)]
        return ", ".join(names[:8]) + f" and {len(names) - 8:,} more" * (len(names) > 8)


def from_columns(
    columns: Columns, request: Request, used: Sequence[int], notes: list[str], index: list[str] | None = None
) -> Contents:
    """The data among the `used` columns. An `index` names the rows already."""
    headings, seeks = columns.headings, request.name_column is not False
    numbered = headings if columns.has_header else [str(j + 1) for j in range(len(headings))]
    requested = request.fetch(numbered, numbered.index)
    chosen, dropped = selection(request, headings)
    kept, wanted = set(chosen or ()), Counter(() if chosen else request.kept_columns)
    # Of too many columns with a known name the last count, since ids come first.
    for j in (j for j in reversed(used) if wanted[headings[j]]):
        kept.add(j)
        wanted[headings[j]] -= 1
    free = [j for j in used if j not in dropped and j not in requested.values()]
    may_name = seeks and free and free[0] not in (chosen or ())
    is_named = may_name and (request.name_column or (free[0] not in kept and columns.has_names(free[0])))
    roles, is_leading = dict.fromkeys(free[:1] if is_named else [], _IDS), seeks and bool(is_named or index)
    for j in free[len(roles) :]:
        may_lead = is_leading and j != free[-1]
        if j not in kept and seeks and holds_ids(columns, j, may_lead):
            roles[j] = _IDS if may_lead else "ids left out"
        elif j not in kept and columns.holds_words(j):
            roles[j] = _TEXT
        is_leading = is_leading and j in roles
    # A length is much like a count, so featureCounts' five columns are known as a whole.
    for j in (1, 2) if request.columns is None and not kept else ():
        is_headed = [heading.lower() for heading in headings[j : j + 5]] == _FEATURECOUNTS
        if is_headed and not "".join(columns.cells(j + 3)).strip("+-.;'"):
            roles |= dict.fromkeys(range(j, j + 5), "annotation left out (featureCounts' own)")
    numeric = [j for j in chosen or free if j not in roles and j not in requested.values()]
    if not numeric or chosen == []:
        raise InputError(f"no column holds numbers. For pairs of names, use --format edges. {COUNT_WORDS}")
    words = [j for j in sorted(roles) if roles[j] == _TEXT]
    numbers, cells, about, faults = columns.load(numeric, [j for j in words if j > numeric[0] and not chosen])

    index, rows = None if request.name_column else index, slice(None)
    names, naming = _names(index, roles, seeks * min(numeric), cells)
    if isinstance(numbers, np.ndarray):
        known = request.kept_rows, {headings[j] for j in kept}
        rows, staying = without_margins(numbers, names or [], [headings[j] for j in numeric], known, notes)
        numbers, numeric = numbers[rows, staying], numeric[staying]
        # Beside names of their own, the rows may have coordinates, one of them known by its heading.
        later = [j for j in roles if roles[j] == _IDS and j > max(naming, default=-1)]
        before = (cells(later[-1]) if later else names or [])[rows]
        is_open = seeks and not chosen and numbers.dtype.kind != "c" and min(numbers.shape) > 1
        findings = judge(numbers, before, np.searchsorted(words, numeric)) if is_open else []
        for places, what, verdict in findings:
            doubted = [numeric[i] for i in places if numeric[i] not in kept]
            if verdict == "entries" and doubted and request.kind != "table":
                raise could_be_entries(f"the numbers in column {columns.listed(doubted)} {what}")
            if verdict == "doubtful" and doubted:
                raise _question(columns, doubted, [j for j in numeric if j not in roles], what)
            if verdict == "annotation" or (verdict == "key" and len(doubted) == len(places)):
                role = _IDS if verdict == "key" else f"annotation left out (numbers that {what})"
                roles |= dict.fromkeys(doubted, role)
        if not (is_data := ~np.isin(numeric, list(roles))).all():
            numbers, numeric = numbers[:, is_data], [j for j in numeric if j not in roles]
            names, naming = _names(index, roles, min(numeric), cells)
    if len(numeric) == 1 and [roles[j] for j in naming] == [_IDS] * 2 and not (chosen or request.kind):
        raise could_be_entries(f"columns {columns.listed(naming)} are ids, and one column of values follows")
    for j in filter(faults.__contains__, numeric):
        raise faults[j]()
    # Text that names the rows, and a first column with no heading, surprise nobody.
    quiet = {j for j in roles if roles[j] == _IDS and not holds_numbers(columns.cells(j)[:100])}
    quiet |= {j for j in naming if roles[j] == _TEXT} | {j for j in free[:1] if is_named and not headings[j]}
    noted = {role: {j for j in roles if roles[j] == role} - quiet for role in dict.fromkeys(roles.values())}
    notes += [f"{role}: column {columns.listed(places)}" for role, places in noted.items() if places]
    remarks = [about, *[f"names in column {columns.listed(naming)}"] * bool(naming)]
    if left := dropped | set(free if chosen else ()).difference(numeric, roles):
        remarks.append(f"without column {columns.listed(left)}, as asked")
    description, headed = ", ".join(remarks + notes), [headings[j] for j in numeric if columns.has_header]
    vectors = {name: cells(j)[rows] for name, j in requested.items()}
    return Contents(numbers, description, names and names[rows], headed or None, vectors, notes=tuple(notes))


def _question(columns: Columns, doubted: list[int], numeric: list[int], what: str) -> InputError:
    # A position could be taken for another column's heading.
    are_numbers = any(map(str.isdecimal, columns.headings))
    words = [(are_numbers and heading) or str(j) for j, heading in enumerate(columns.headings, 1)]

    def spelled(places: list[int]) -> str:
        runs = np.split(places, np.flatnonzero(np.diff(places) != 1) + 1)
        return shlex.quote(",".join("-".join(words[j] for j in sorted({run[0], run[-1]})) for run in runs))

    return InputError(
        f"column {columns.listed(doubted)} could be annotation or data: the numbers {what}. Say which with "
        f"--drop-columns {spelled(doubted)} or --columns {spelled(numeric)} (drop_columns or columns)."
    )


def could_be_entries(reason: str) -> InputError:
    return InputError(
        f"it could be a list of entries or a table: {reason}. Say which with --format triplets (rows and "
        "columns differ), --format edges (a graph) or --format table, or give the data's --columns."
    )


def holds_ids(columns: Columns, j: int, is_leading: bool) -> bool:
    """Any heading may be a counted word, so the cells must agree, and the more so after the data's start."""
    heading = columns.headings[j].lower()
    if is_leading and columns.has_header and (not heading or heading.startswith("unnamed: ")):
        return True
    is_code, is_named = _CODE.fullmatch(heading), is_identifier(columns.headings[j])
    if not is_code and not (is_named and (is_leading or heading.endswith("id"))):
        # R heads its row numbers so when it reads its own table back.
        return is_leading and columns.headings[j] == "X" and is_counter(columns.cells(j))
    cells = as_ids(columns.cells(j))
    if not (ids := [cell for cell in cells if cell.isdecimal()]) or not could_name(cells):
        return is_leading and holds_numbers(cells) and len(set(cells)) == len(cells)
    are_long, are_distinct = min(map(len, ids)) > 3, len(set(ids)) == len(ids)
    if is_code or not is_leading:
        return are_long if is_code else (are_distinct and len(ids) > 2) or (are_long and heading != "id")
    # Counts of a word such as `cell` or `users` repeat in no order, and most often at zero.
    may_count = heading.endswith("s") or ("0" in ids and ids != sorted(ids, key=int))
    return are_distinct or heading.endswith(("id", "ids")) or not may_count


def _names(
    index: list[str] | None, roles: dict[int, str], stop: int, load: Callable[[int], list[str]]
) -> tuple[list[str] | None, list[int]]:
    """The rows' names, and their columns: as many of those before `stop` as tell the rows apart."""
    names, naming = index, list[int]()
    for j in sorted(j for j in roles if j < stop):
        # A few repeated gene symbols are no reason to add their descriptions.
        enough = 0.8 if roles[j] != _IDS and len(naming) < 2 else 1
        if names is None or (len(naming) == 1 and not index and is_counter(names)):
            names, naming = (as_ids(load(j)), [j]) if roles[j] in (_IDS, _TEXT) else (names, naming)
        elif len(set(names)) < enough * len(names):
            names, naming = [f"{a} {b}" for a, b in zip(names, as_ids(load(j)), strict=True)], [*naming, j]
    ids = {j: role for j, role in roles.items() if role == _IDS}
    is_vain = names and not ids.keys() >= set(naming) and len(set(names)) < 0.95 * len(names)
    return _names(index, ids, stop, load) if is_vain else (names, naming)
