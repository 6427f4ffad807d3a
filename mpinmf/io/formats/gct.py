"""GenePattern's GCT files, which have genes by samples, read as samples by genes.

A version and the sizes come first. In the table below them, annotations lie between the names and the data:
one column in version 1.2, and as many columns and rows as the sizes say in version 1.3.
"""

import itertools
import re
from pathlib import Path

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.tables.body import read_body
from mpinmf.io.formats.tables.sample import Sample, sample_file, sample_text
from mpinmf.io.formats.tables.selection import selection
from mpinmf.io.formats.text import read_whole

_N_SIZES = {"#1.2": 2, "#1.3": 4}
# A cell that opens with a quote, but is not one quoted text. The format itself has no quoting.
_STRAY_QUOTE = re.compile(r'"(?<![^\t\n]")(?!(?:[^"\t\n]|"")*"(?:[\t\n]|$))[^\t\n]*')


def is_gct(sample: Sample) -> bool:
    return sample.rows[0].cells[0] in _N_SIZES and len(_sizes(sample)) == _N_SIZES[sample.rows[0].cells[0]]


def read_gct(path: Path, request: Request) -> Contents:
    """The annotations of genes and of samples are the vectors."""
    sample = sample_file(path, request)
    if not is_gct(sample):
        raise InputError("a GCT file starts with a line #1.2 or #1.3, and then a line of its sizes.")
    if '"' in (text := read_whole(path, request.encoding)) and "\t" in text:
        text = _STRAY_QUOTE.sub(lambda cell: '"{}"'.format(cell[0].replace('"', '""')), text)
        sample = sample_text(text, separator="\t")
    n_genes, n_samples, *annotations = _sizes(sample)
    n_about_genes, n_about_samples = annotations or (1, 0)
    top = list(itertools.islice(sample.all_rows(sample.rows[1].last_line + 1), 1 + n_about_samples))
    left, width = 1 + n_about_genes, top[0].width
    chosen, dropped = selection(request, top[0].cells[:width])
    numeric = [j for j in (range(left, width) if chosen is None else chosen) if j not in dropped]
    body = read_body(
        sample, top[-1].last_line + 1, width, numeric, set(range(left)) - set(numeric), request.decimal
    ).checked()
    if (len(body.numbers), width - left) != (n_genes, n_samples):
        raise InputError(
            f"the file is truncated or its header is wrong: {n_genes:,} genes by {n_samples:,} samples are "
            f"declared, but {len(body.numbers):,} by {width - left:,} follow."
        )
    of_genes = {top[0].cells[j]: body.frame[j].tolist() for j in range(left)}
    of_samples = {row.cells[0]: [row.cells[j] for j in numeric] for row in top[1:]}
    return Contents(
        body.numbers.T,
        f"GCT {sample.rows[0].cells[0][1:]}, samples by genes",
        [top[0].cells[j] for j in numeric],
        body.frame[0].tolist(),
        *request.fetch_sides(of_samples, of_genes),
    )


def _sizes(sample: Sample) -> list[int]:
    words = " ".join(cell for row in sample.rows[1:2] for cell in row.cells).split()
    return list(map(int, words)) if all(map(str.isdecimal, words)) else []
