"""The edges of a table that are not data: columns of ids, and totals."""

from collections.abc import Callable, Iterable

import numpy as np

from mpinmf.arrays import Array
from mpinmf.io.cells import MISSING, is_counter, is_identifier, is_text, is_whole

_TOTALS = {"total", "totals", "sum", "grand total", "all"}


def holds_ids(heading: str, cells: Iterable[str]) -> bool:
    """Whether a leading column identifies the rows. One headed `users` or `cells` counts them instead."""
    is_plural = heading.lower().endswith("s") and not heading.lower().endswith(("ids", "names"))
    is_headed = not heading or heading.startswith("Unnamed: ") or (is_identifier(heading) and not is_plural)
    return is_headed and all(cell in MISSING or is_whole(cell) or is_text(cell) for cell in cells)


def is_key(heading: str, cells: Callable[[], list[str]]) -> bool:
    """Whether a later column holds ids. There `id` may be a word that is counted, but counts repeat."""
    if not (heading.lower().endswith("id") and is_identifier(heading)):
        return False
    ids = cells()
    return len(set(ids)) == len(ids) > 2 and all(map(is_whole, ids))


def names_from(columns: list[list[str]]) -> list[str]:
    """The first column of ids that does more than count the rows or, if it repeats, all such joined."""
    telling = [cells for cells in columns[:-1] if not is_counter(cells)]
    if not telling or len(set(telling[0])) < len(telling[0]):
        telling.append(columns[-1])
    if len(telling) == 1 or len(set(telling[0])) == len(telling[0]):
        return telling[0]
    return [" ".join(cells) for cells in zip(*telling, strict=True)]


def without_totals(
    numbers: Array, rows: list[str] | None, columns: list[str] | None, remarks: list[str]
) -> Array:
    """The numbers without a last row or column of totals, whose name is popped and remarked on."""
    # pandas' margins may be means of the raw records, which the table cannot confirm.
    are_margins = all(names and len(names) > 1 and names[-1] == "All" for names in (rows, columns))
    if rows and (are_margins or _ends_in_total(numbers, rows)):
        remarks.append(f"the row {rows.pop()} left out")
        numbers = numbers[:-1]
    if columns and (are_margins or _ends_in_total(numbers.T, columns)):
        remarks.append(f"the column {columns.pop()} left out")
        numbers = numbers[:, :-1]
    return numbers


def _ends_in_total(numbers: Array, names: list[str]) -> bool:
    """Whether the last row is named as the sum of the others, and is."""
    if len(names) < 3 or names[-1].lower() not in _TOTALS:
        return False
    return np.allclose(np.nansum(numbers[:-1], axis=0), numbers[-1], rtol=1e-2)
