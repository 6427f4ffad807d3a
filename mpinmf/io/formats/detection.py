"""Telling the formats of text apart by their first lines."""

import re
from pathlib import Path

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.docword import is_docword, read_docword
from mpinmf.io.formats.gct import is_gct, read_gct
from mpinmf.io.formats.geo import read_geo
from mpinmf.io.formats.matrix_market.reader import read_matrix_market
from mpinmf.io.formats.registry import COUNT_WORDS, FORMATS
from mpinmf.io.formats.svmlight import read_svmlight
from mpinmf.io.formats.tables.entries import from_entries
from mpinmf.io.formats.tables.kinds import kind_of
from mpinmf.io.formats.tables.sample import Sample, sample_file
from mpinmf.io.formats.tables.table import from_table
from mpinmf.io.formats.text import open_text

_OPENINGS = {
    "mtx": (r"(?i)%%matrixmarket", read_matrix_market),
    "geo": (r'"?(?:!Series_|!series_matrix|\^(?:DATABASE|DATASET|SERIES) =)', read_geo),
    "svmlight": (
        r"(?:#.*\n)*[-+.\d]+(?:,\d+)*(?:[ \t]+qid:\d+)?[ \t]+\d+:[-+.\de]+(?:[ \t]+\d+:|\s*\n)",
        read_svmlight,
    ),
}


def read_text(path: Path, request: Request) -> Contents:
    with open_text(path, request.encoding) as file:
        start = file.read(4096).lstrip()
    for name, (opening, reader) in _OPENINGS.items():
        if re.match(opening, start):
            request.check(FORMATS[name].takes, f"the {FORMATS[name].title} format")
            return reader(path, request)
    sample = sample_file(path, request)
    for name, is_one, reader in (("gct", is_gct, read_gct), ("docword", is_docword, read_docword)):
        if is_one(sample):
            request.check(FORMATS[name].takes, f"the {FORMATS[name].title} format")
            return reader(path, request)
    try:
        return from_lines(sample, request)
    except InputError as error:
        words = start.split()
        if COUNT_WORDS in str(error) or sum(map(str.isalpha, words)) < max(
            0.6 * len(words), 2 * start.count("\n")
        ):
            raise
        raise InputError(f"{error} {COUNT_WORDS}") from error


def from_lines(sample: Sample, request: Request) -> Contents:
    """A table or a list of entries."""
    kind = request.kind or (kind_of(sample, request) if request.name_column is None else "table")
    return (
        from_table(sample, request)
        if kind == "table"
        else from_entries(sample, request, is_graph=kind == "edges")
    )


def read_lines(path: Path, request: Request) -> Contents:
    return from_lines(sample_file(path, request), request)


def read_triplets(path: Path, request: Request) -> Contents:
    return from_entries(sample_file(path, request), request, is_graph=False)


def read_edges(path: Path, request: Request) -> Contents:
    return from_entries(sample_file(path, request), request, is_graph=True)
