"""Where the data of a text table starts: telling its title, header and units from its numbers."""

import re

import numpy as np

from mpinmf.errors import InputError
from mpinmf.io.formats.tables.cells import (
    MISSING,
    are_years,
    as_floats,
    direction,
    holds_numbers,
    is_counter,
    is_identifier,
    is_text,
    is_whole,
)
from mpinmf.io.formats.tables.sample import Row, Sample, usual

# About as many cells are looked at to tell the columns of numbers.
_CELLS = 200
# A common symbol, or words in brackets other than those that stand for a withheld value.
_UNIT = re.compile(
    r"(?!.(?:(?i:n\.?/?[ads]\.?|[xz])|[DSc]).$)[(\[].*[)\]]|°.*|[-%‰$€£¥]|"
    r"(?i:pp[mbt]|counts?|percent|deg ?[cf]|days?|years?|usd|eur|tpm|cpm|a\.?u\.?)|"
    r"(?:[kMGdcmuµμnp]?(?:[gmsLlMNJWVK]|mol|Pa|Hz|Wh|cal|bar)|h|hr|min|ha|lb|ft|dB|mmHg|1(?=/))"
    r"(?:\^?[23]|[²³])?(?:[/·].+| \w+-\d)?"
)
Layout = tuple[list[str] | None, list[list[str]], int, int, list[str]]
"""The header, the sampled rows of data at the table's width, their first line, the lines skipped, notes."""


def find_layout(sample: Sample, has_header: bool | None) -> Layout:
    length = usual([len(row.cells) for row in sample.records])
    full = [row.cells for row in sample.records if len(row.cells) == length]
    last = full[len(full) > 1 :][-max(3, _CELLS // length) :]
    numeric = [j for j, cells in enumerate(zip(*last, strict=True)) if holds_numbers(cells)][:_CELLS]
    start = _first_row(sample, length, numeric)
    top, *below = rows = sample.rows[start:]
    width = max(min(row.width, length) for row in rows)
    cells, *body = ((row.cells + [""] * width)[:width] for row in rows)
    is_quoted = top.is_quoted and not all(row.is_quoted for row in below)
    # R writes no heading above the names.
    is_short = len(top.cells) + 1 == length and top.width + 1 == width and has_header is not False
    is_numbered = len(body) > 1 and is_counter([row[0] for row in body])
    if top.is_comment:
        first, *rest = top.cells[not top.cells[0].strip("#%") and len(top.cells) > length :]
        cells = [first.lstrip("#% ") or first, *rest][:width]
    elif is_short and (0 not in numeric or is_text(cells[0]) or is_quoted or is_numbered or has_header):
        cells, has_header = ["", *cells[:-1]], True
    elif top.width > width:
        raise InputError(f"line {top.first_line} has {top.width} cells, but the lines below have {length}.")
    if has_header is None:
        has_header = top.is_comment or is_quoted or _is_header(top, cells, body, numeric)
    if not has_header and not top.is_comment:
        return None, [cells, *body], top.first_line, start, []
    (cells, n), notes = _joined_levels(cells, body), []
    words = [word for word in _at(body[n], numeric) if word not in MISSING] if body[n + 1 :] else []
    if body[n + 1 :] and _are_units(body[n], numeric):
        n, notes = n + 1, [f"a row of units skipped: {', '.join(filter(None, body[n]))[:60]}"]
    elif len(words) > 1 and all(map(is_text, words)):
        raise InputError(
            f"{_quoted(below[n])} is below the header, but holds no numbers. If it gives units, write "
            "`units` as its name, or put them in brackets. Leave a missing value empty, or write NA."
        )
    if len(body) == n:
        raise InputError("there are no rows of numbers below the header.")
    return cells if has_header else None, body[n:], rows[n].last_line + 1, start, notes


def _at(cells: list[str], places: list[int]) -> list[str]:
    return [cells[j] for j in places if j < len(cells)]


def _quoted(row: Row) -> str:
    return f"line {row.first_line} ({', '.join(row.cells[:6])[:80]})"


def _are_units(cells: list[str], numeric: list[int]) -> bool:
    """Whether a row is named `units`, or has no name and mostly their symbols."""
    words, name = [word for word in _at(cells, numeric) if word not in MISSING], cells[0].strip("#()[]:- ")
    if name.lower() in ("unit", "units"):
        return any(map(is_text, words))
    is_named = name and not (0 in numeric and _UNIT.fullmatch(cells[0]))
    n_units = sum(bool(_UNIT.fullmatch(word)) for word in words)
    return not is_named and all(map(is_text, words)) and 2 * n_units > len(words)


def _joined_levels(header: list[str], body: list[list[str]]) -> tuple[list[str], int]:
    """A header whose repeats the rows below it tell apart, as one row, and how many rows that took."""
    n = 0
    while n + 1 < len(body) and len(set(filled := list(filter(None, header[1:])))) < len(filled):
        level = [word for word, above in zip(body[n][1:], header[1:], strict=True) if above]
        is_unnamed = not body[n][0] and all(row[0] for row in body[-2:])
        if not all(word and (is_unnamed or is_text(word) or are_years([word])) for word in level):
            break
        header = [header[0], *(f"{a} {b}".strip() for a, b in zip(header[1:], body[n][1:], strict=True))]
        n += 1
    # pandas gives the index's name a row of its own.
    return ([body[n][0], *header[1:]], n + 1) if n and not any(body[n][1:]) else (header, n)


def _first_row(sample: Sample, length: int, numeric: list[int]) -> int:
    """Where the header is, or else the first row of data. What lies above it is title or comment."""
    rows, is_spaced, first_of_data = sample.rows, sample.separator == " ", 0
    ranks: dict[int, tuple[int, ...]] = {}
    for i, row in enumerate(rows):
        filled, above = list(filter(None, row.cells)), rows[i - 1]
        values, last = _at(row.cells, numeric), _at(above.cells, numeric)
        n_words, is_sparse = sum(map(is_text, values)), 2 * len(filled) <= length
        is_title = is_sparse and (is_text(filled[0]) or row.width == 1 < length - 1)
        # With no header between, rows that hold a few numbers just above the data are data, not titles.
        is_joined = above.last_line + 1 == row.first_line and len(above.cells) == len(row.cells)
        if not is_joined or above.is_comment or not any(last) or any(map(is_text, last)):
            first_of_data = i
        if row.is_comment:
            # numpy and QIIME write the header as a comment.
            is_wide = len(row.cells) - (is_spaced and not row.cells[0].strip("#%")) == length
            ranks |= {i: (0, i)} if is_wide and not rows[min(i + 1, len(rows) - 1)].is_comment else {}
        elif numeric and not n_words and not is_title:
            if any(rank[0] or row.cells[0] for rank in ranks.values()):
                break
            is_header = not row.cells[0] or is_identifier(row.cells[0]) or are_years(row.cells[1:])
            return i if is_header else first_of_data
        elif len(row.cells) >= length - 1 and not is_sparse:
            are_marks = len(values) > 1 and (len(set(values)) == 1 or all(v[:1] in "([" for v in values))
            is_below_header = i - 1 in ranks and all(_at(above.cells + [""] * length, numeric))
            if not (is_below_header and (are_marks or _are_units(row.cells, numeric))):
                # Words split at spaces fit the width by chance, so there the lowest line wins.
                ranks[i] = (1, i) if is_spaced else (1 + (2 * n_words > len(values)), len(filled), -i)
            if not numeric:
                break
    return max(ranks, key=ranks.__getitem__) if ranks else rows.index(sample.records[0])


def _is_header(top: Row, cells: list[str], body: list[list[str]], numeric: list[int]) -> bool:
    """A row of words is one. A row of numbers is one if it is firmly unlike those below."""
    n_words = sum(map(is_text, _at(cells, numeric)))
    places = [j for j in numeric if j < len(cells) and cells[j] not in MISSING and not is_text(cells[j])]
    if not body or not places or n_words > len(places):
        return n_words > 0
    numbers, below, n = _at(cells, places), [_at(row, places) for row in body[:10]], len(places)
    corner, names = cells[0], [row[0] for row in body]
    is_distinct, counts = len(set(numbers)) == n, n > 1 and is_counter(numbers)
    is_axis = n > 1 and direction(numbers) and 2 * sum(bool(direction(row)) for row in below) <= len(below)
    fractions = [not is_whole(value) for row in below for value in row]
    is_unlike = is_distinct and all(map(is_whole, numbers)) and np.mean(fractions) > 0.9
    lacks_corner = not corner and all(names) and all(cells[places[0] :])
    has_corner = n_words and is_text(corner)
    if (
        (is_distinct and is_identifier(corner.lstrip("#% ") or corner))
        or (lacks_corner and (0 not in numeric or counts or (is_distinct and is_counter(names))))
        or (is_axis and n > 3 and (lacks_corner or has_corner))
        or (n > 1 and are_years(numbers) and not any(are_years(row[:1]) for row in below))
        or (counts and (is_unlike or has_corner or (numbers[0] == "0" and n > 4 and is_axis)))
    ):
        return True
    values, others = as_floats(numbers), as_floats([x for row in body for x in _at(row, places)])
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    is_far = low < high and np.mean((values < 2 * low - high) | (values > 2 * high - low)) >= 0.5
    # A heading is not to the names as s0 is to s1, and may lack their digit, capital or single letter.
    is_named = 0 not in numeric and re.sub(r"\d+", "0", corner) not in {re.sub(r"\d+", "0", x) for x in names}
    traits = (trait for trait in (r"\d", "[A-Z]", "^.$") if all(re.search(trait, x) for x in names))
    is_odd = is_named and corner[:1].isalpha() and not all(re.search(trait, corner) for trait in traits)
    are_ids, could_head = len(set(filter(is_whole, names))) == len(names), is_distinct and n > 1 < len(body)
    least = 2 if is_named or (counts and (numbers[0] == "0" or 0 not in numeric)) else 3 if counts else 5
    doubts = {
        "it holds both text and numbers": n_words,
        "its first cell is empty, but the rest are numbers": lacks_corner and is_distinct and are_ids,
        "its numbers are in order, and those below are not": is_axis and n > least,
        "its numbers are unlike those below": (is_unlike and n > 2) or (could_head and is_far),
        "its first cell is unlike the names below": could_head and is_odd,
    }
    for reason in filter(doubts.get, doubts):
        raise InputError(
            f"{_quoted(top)} could be a header or data: {reason}. "
            "Say which with --header or --no-header (header=True or False)."
        )
    return False
