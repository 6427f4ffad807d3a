"""GenePattern's GCT files, which have genes by samples, read as samples by genes.

A version and the sizes come first. In the table below them, annotations lie between the names and the data:
one column in version 1.2, and as many columns and rows as the sizes say in version 1.3.
"""

import itertools
from pathlib import Path

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.tables.body import read_body
from mpinmf.io.formats.tables.sample import Sample, take_sample

_N_SIZES = {"#1.2": 2, "#1.3": 4}


def is_gct(sample: Sample) -> bool:
    return sample.rows[0].cells[0] in _N_SIZES and len(_sizes(sample)) == _N_SIZES[sample.rows[0].cells[0]]


def read_gct(path: Path, request: Request) -> Contents:
    sample = take_sample(path, request.encoding, request.decimal)
    if not is_gct(sample):
        raise InputError("a GCT file starts with a line #1.2 or #1.3, and then a line of its sizes.")
    return from_gct(sample, request)


def from_gct(sample: Sample, request: Request) -> Contents:
    """The annotations of genes and of samples are the vectors."""
    n_genes, n_samples, *annotations = _sizes(sample)
    n_about_genes, n_about_samples = annotations or (1, 0)
    top = list(itertools.islice(sample.all_rows(sample.rows[1].last_line + 1), 1 + n_about_samples))
    left, width = 1 + n_about_genes, top[0].width
    body = read_body(
        sample, top[-1].last_line + 1, width, list(range(left, width)), range(left), request.decimal
    )
    if body.numbers.shape != (n_genes, n_samples):
        raise InputError(
            f"the file is truncated or its header is wrong: {n_genes:,} genes by {n_samples:,} samples are "
            "declared, but {:,} by {:,} follow.".format(*body.numbers.shape)
        )
    known = {top[0].cells[j]: body.frame[j].tolist() for j in range(left)}
    known |= {row.cells[0]: row.cells[left:width] for row in top[1:]}
    return Contents(
        body.numbers.T,
        f"GCT {sample.rows[0].cells[0][1:]}, samples by genes",
        top[0].cells[left:width],
        body.frame[0].tolist(),
        request.fetch(known, known.__getitem__),
    )


def _sizes(sample: Sample) -> list[int]:
    words = " ".join(cell for row in sample.rows[1:2] for cell in row.cells).split()
    return list(map(int, words)) if all(map(str.isdecimal, words)) else []
