"""The UCI bag-of-words layout: the numbers of documents, words and entries, then `document word count`."""

from pathlib import Path

from scipy.sparse import coo_array

from mpinmf.errors import InputError
from mpinmf.io.canonical import check_shape
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.tables.body import read_body
from mpinmf.io.formats.tables.sample import Sample, sample_file


def is_docword(sample: Sample) -> bool:
    rows = sample.records[:4]
    return [row.width for row in rows] == [1, 1, 1, 3] and all(row.cells[0].isdecimal() for row in rows)


def read_docword(path: Path, request: Request) -> Contents:
    sample = sample_file(path, request)
    if not is_docword(sample):
        raise InputError(
            "a docword file starts with three lines of one number each: documents, words, entries."
        )
    sizes = sample.records[:3]
    m, n, n_entries = (int(row.cells[0]) for row in sizes)
    check_shape((m, n))
    counts, frame, *_ = read_body(sample, sizes[-1].last_line + 1, 3, [2], [], ".").checked()
    if len(counts) != n_entries:
        raise InputError(
            f"the file is truncated or its header is wrong: {n_entries:,} entries are declared, "
            f"but {len(counts):,} follow."
        )
    documents, words = frame[0].to_numpy(), frame[1].to_numpy()
    for ids, side, what in ((documents, m, "document"), (words, n, "word")):
        if ids.dtype.kind != "i" or ids.min() < 1 or ids.max() > side:
            raise InputError(
                f"every {what} must be a whole number from 1 to {side:,}, as the header declares."
            )
    matrix = coo_array((counts[:, 0], (documents - 1, words - 1)), shape=(m, n))
    return Contents(matrix, "UCI docword, documents by words", numbered_columns=True)
