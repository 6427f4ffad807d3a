"""Names that stay text in a spreadsheet, and are the same names when the table is read back."""

import re

# A name that already starts with apostrophes gets one more, so that the step can be undone.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def escaped(name: str) -> str:
    """With an apostrophe before what a spreadsheet would take for a formula."""
    return f"'{name}" if _FORMULA.match(name) and not _NUMBER.fullmatch(name) else name


def unescaped(cell: str) -> str:
    """The inverse of `escaped`. Other apostrophes stay."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
