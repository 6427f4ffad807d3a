"""Harwell-Boeing and Rutherford-Boeing files (Duff, Grimes and Lewis): sparse columns in Fortran's fields.

scipy's reader takes no symmetric matrix, pattern or right-hand side, which most of these files have.
"""

import itertools
import re
from pathlib import Path

import numpy as np
from scipy.sparse import csc_array, diags_array

from mpinmf.arrays import Array
from mpinmf.errors import InputError
from mpinmf.io.canonical import canonical_csr, check_shape
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.text import open_text

_MIRROR_SIGNS = {"s": 1, "h": 1, "z": -1}


def read_harwell_boeing(path: Path, request: Request) -> Contents:
    with open_text(path, request.encoding or "latin-1") as file:
        _, counts, sizes, formats = (file.readline().lower() for _ in range(4))
        _, *n_lines = map(int, counts.split())
        kind, (m, n, n_entries) = sizes.split()[0], map(int, sizes.split()[1:4])
        if not re.fullmatch("[ripq][surhz]a", kind):
            raise InputError(f"its type is {kind.upper()}, but only assembled real matrices are supported.")
        check_shape((m, n))
        if any(n_lines[3:]):
            file.readline()
        fields = re.findall(r"\(.*?\)", formats)
        indptr, indices, *values = (
            _numbers(list(itertools.islice(file, n_lines[i])), fields[i], count)
            for i, count in enumerate([n + 1, n_entries] + [n_entries] * (kind[0] in "ri"))
        )
    arrays = values[0] if values else np.ones(n_entries), indices - 1, indptr - 1
    matrix = canonical_csr(csc_array(arrays, shape=(m, n)))
    if kind[1] in _MIRROR_SIGNS:
        matrix = matrix + _MIRROR_SIGNS[kind[1]] * (matrix - diags_array(matrix.diagonal())).T
    return Contents(matrix, f"Harwell-Boeing, type {kind.upper()}")


def _numbers(lines: list[str], form: str, count: int) -> Array:
    """Fields may touch, an exponent may start with D or with its sign alone, and blanks mean nothing."""
    letter, width = re.findall(r"([iefdg])s?(\d+)", form)[0]
    cells = " ".join(lines).split()
    if len(cells) != count:
        size = int(width)
        # Punched cards were numbered after their last field.
        length = size * int(re.findall(r"(\d*)[iefdg]", form)[0] or 1)
        whole = "".join(line.rstrip()[:length].ljust(length) for line in lines)
        cells = [
            whole[at : at + size].replace(" ", "") for at in range(0, min(len(whole), size * count), size)
        ]
    if len(cells) != count or not all(cells):
        raise InputError(
            f"the file is truncated or its header is wrong: {count:,} numbers should follow in {form}."
        )
    if letter == "i":
        return np.fromiter(map(int, cells), np.int64, count)
    try:
        return np.fromiter(map(float, cells), float, count)
    except ValueError:
        text = re.sub(r"(?<=[\d.])(?:[dD]|(?=[-+]))", "e", " ".join(cells))
        return np.fromiter(map(float, text.split()), float, count)
