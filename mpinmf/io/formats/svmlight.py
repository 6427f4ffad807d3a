"""The svmlight and LIBSVM format: a label, and then `column:value` for each entry of a row."""

import io
from pathlib import Path

import numpy as np

from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.text import read_whole
from mpinmf.runtime.optional import require


def read_svmlight(path: Path, request: Request) -> Contents:
    """Columns count from 1, unless one is numbered 0. Whole labels are the rows' classes."""
    load = require("sklearn.datasets", "reading svmlight").load_svmlight_file
    text = read_whole(path, request.encoding).encode()
    is_multilabel = b"," in text
    matrix, labels = load(io.BytesIO(text), multilabel=is_multilabel)
    if is_multilabel:
        labels = np.array([row[0] if len(row) == 1 else np.nan for row in labels])
    if (labels == np.rint(labels)).all() and len(set(labels)) > 1:
        return Contents(matrix, "svmlight, with its labels", numbered_columns=True, labels=labels.astype(int))
    return Contents(matrix, "svmlight, whose labels are no classes", numbered_columns=True)
