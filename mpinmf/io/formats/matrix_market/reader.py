"""A whole Matrix Market file as a matrix."""

from pathlib import Path

import numpy as np
from scipy.sparse import coo_array

from mpinmf.arrays import Array
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.matrix_market.lines import (
    Header,
    Span,
    both_triangles,
    mirrored,
    parse_span,
    read_header,
    refuse_fractions,
    refuse_mirror_images,
    truncated,
)
from mpinmf.io.formats.registry import COMPRESSIONS
from mpinmf.io.formats.text import open_bytes
from mpinmf.io.unread import is_large
from mpinmf.runtime.memory import require_memory


def read_matrix_market(path: Path, request: Request) -> Contents:
    """Read the coordinate layout as a sparse matrix and the array layout as a dense one, in float64."""
    with open_bytes(path) as file:
        header = read_header(file)
        description = f"Matrix Market, {header.layout} {header.field} {header.symmetry}"
        is_plain, size = path.suffix.lower() not in COMPRESSIONS, path.stat().st_size
        if is_plain and header.n_entries > size:
            raise truncated(header, "far fewer")
        if request.in_parts and is_plain and is_large(size):
            from mpinmf.io.formats.matrix_market.parts import UnreadLines

            return Contents(
                UnreadLines(sides=header.shape, path=path, header=header, body=file.tell()), description
            )
        require_memory(16 * header.n_entries, f"reading {header.n_entries:,} entries")
        stored = parse_span(file, header, Span(header.n_entries))

    if header.layout == "coordinate":
        values, matrix = stored.data, _expand_coordinate(stored, header)
    else:
        values = stored.ravel()
        matrix = _expand_array(values, header)
    refuse_fractions(values, header)
    return Contents(matrix, description)


def _expand_coordinate(stored: coo_array, header: Header) -> coo_array:
    if header.symmetry == "general":
        return stored
    refuse_mirror_images(stored.row, stored.col, header)
    rows, columns, values = both_triangles([*stored.coords, stored.data], header)
    return coo_array((values, (rows, columns)), shape=header.shape)


def _expand_array(values: Array, header: Header) -> Array:
    if header.symmetry == "general":
        return values.reshape(header.shape, order="F")
    # The lower triangle by columns comes in the order of the upper one by rows.
    upper = ~np.tri(header.shape[0], k=0 if header.symmetry == "skew-symmetric" else -1, dtype=bool)
    matrix = np.zeros(header.shape)
    matrix[upper] = mirrored(values, header)
    matrix.T[upper] = values
    return matrix
