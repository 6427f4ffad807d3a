"""Excel and OpenDocument workbooks. A sheet is read as the text that a spreadsheet would save of it."""

import csv
import dataclasses
import io
from pathlib import Path
from typing import Any

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.detection import from_lines
from mpinmf.io.formats.tables.sample import sample_text
from mpinmf.runtime.optional import require


def read_workbook(path: Path, request: Request) -> Contents:
    """The sheet that `variable` names, or the only one with a block of numbers."""
    calamine = require("python_calamine", "reading a workbook")
    with path.open("rb") as file:
        book = calamine.CalamineWorkbook.from_filelike(file)
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    if request.variable not in (None, *names):
        raise InputError(f"no sheet is named {request.variable!r}. There are: {', '.join(names)}.")
    sheets = {
        name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        for name in ([request.variable] if request.variable else names)
    }
    filled = [name for name, rows in sheets.items() if rows]
    tables = [name for name in filled if sum(map(_has_numbers, sheets[name][:200])) > 1] or filled
    if len(tables) != 1:
        several = f"several sheets could be the data: {', '.join(tables)}. Choose one with --variable."
        raise InputError(several if tables else "it has no cells.")
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [int(cell) if type(cell) is float and cell.is_integer() else cell for cell in row]
        for row in sheets[tables[0]]
    )
    sample = sample_text(text.getvalue(), separator="\t")
    contents = from_lines(sample, request)
    others = f" (of {', '.join(filled)})" if filled[1:] else ""
    description = contents.description.replace("tab-separated", f"workbook, sheet {tables[0]}{others},", 1)
    return dataclasses.replace(contents, description=description)


def _has_numbers(row: list[Any]) -> bool:
    return any(type(cell) in (int, float) for cell in row)
