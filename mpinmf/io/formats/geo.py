"""The Gene Expression Omnibus's series matrices and SOFT data sets, read as they lie: probes by samples."""

import csv
import dataclasses
import re
from pathlib import Path

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.tables.sample import sample_text
from mpinmf.io.formats.tables.table import from_table
from mpinmf.io.formats.text import read_whole

_BEGIN = re.compile(r'^"?!(series_matrix|dataset)_table_begin.*\n', re.MULTILINE)
_ELSEWHERE = "The values of a sequencing study are among its supplementary files."


def read_geo(path: Path, request: Request) -> Contents:
    """A series' lines about its samples, such as `Sample_title`, are vectors."""
    text = read_whole(path, request.encoding)
    if not (begin := _BEGIN.search(text)):
        raise InputError(
            "it has no table of all samples. For a series' family file, download GSEnnn_series_matrix.txt.gz "
            f"from the same page of GEO, and read that. {_ELSEWHERE}"
        )
    end = text.rfind(f"!{begin[1]}_table_end")
    if end < 0:
        raise InputError(f"the file is truncated: it lacks the line !{begin[1]}_table_end.")
    table = text[begin.end() : text.rfind("\n", 0, end) + 1]
    if table.strip().count("\n") < 1:
        raise InputError(f"its table has no rows. {_ELSEWHERE}")
    above = text[: begin.end()].split("\n")
    # Blank lines keep the numbers that messages give.
    sample = sample_text("\n" * (len(above) - 1) + table)
    headings = sample.rows[0].cells[: sample.rows[0].width]
    about = {}
    for key, *cells in csv.reader(
        (line for line in above if "!Sample_" in line[:9]), delimiter=sample.separator
    ):
        # Each of the characteristics has a line, whose cells begin with its name.
        name, colon, _ = (cells or [""])[0].partition(": ")
        about[name if colon and "characteristics" in key else key[1:]] = cells[: len(headings) - 1]
    samples = [heading for heading in headings if heading.startswith("GSM")] or headings[1:]
    own = tuple(name for name in request.vectors if name in headings)
    request.fetch([*headings[:2], *about, *own], str)
    columns = samples if request.columns is None else request.columns
    contents = from_table(
        sample, dataclasses.replace(request, header=True, name_column=True, columns=columns, vectors=own)
    )
    places = [headings.index(name) - 1 for name in contents.column_names or ()]
    vectors = {name: [about[name][j] for j in places] for name in request.vectors if name not in own}
    title = "GEO series matrix" if begin[1] == "series_matrix" else "GEO SOFT data set"
    return dataclasses.replace(
        contents, description=f"{title}, probes by samples", vectors=contents.vectors | vectors
    )
