"""Cell Ranger's feature-barcode matrices, as folders and as HDF5, read as cells by genes."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mpinmf.errors import InputError
from mpinmf.io.canonical import canonical_csr, format_shape
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.matrix_market.reader import read_matrix_market
from mpinmf.io.formats.registry import COUNT_WORDS, plain_name
from mpinmf.io.formats.text import as_names, open_text
from mpinmf.io.formats.variables import choose_variable
from mpinmf.io.unread import SomeColumns, Unread

_GENES = "Gene Expression"


def read_10x(path: Path, request: Request) -> Contents:
    if path.is_file():
        from mpinmf.io.formats.hdf5_foreign import open_file

        with open_file(path, for_strings=True) as file:
            return from_10x_groups(path, file, request)
    matrix_file = _find(path, "matrix.mtx")
    feature_file = _find(path, "features.tsv", "genes.tsv", "peaks.bed")
    features, barcodes = (_lines(file, request) for file in (feature_file, _find(path, "barcodes.tsv")))
    if plain_name(feature_file).endswith(".bed"):
        features = [["{}:{}-{}".format(*line)] * 2 + ["Peaks"] for line in features if line[0][0] != "#"]
    try:
        matrix = read_matrix_market(matrix_file, request).matrix.T
    except InputError as error:
        raise InputError(f"{matrix_file.name}: {error}") from error
    columns = dict(zip(("id", "name", "feature_type"), map(list, zip(*features, strict=False)), strict=False))
    return _cells_by_genes(
        matrix, [line[0] for line in barcodes], columns, request, request.variable, "folder"
    )


def matrix_groups(file: Any) -> list[str]:
    """An HDF5 file's groups in the 10x layout: `matrix`, or before Cell Ranger 3 one for each genome."""
    parts = {"barcodes", "data", "indices", "indptr", "shape"}
    return [name for name, group in file.items() if hasattr(group, "keys") and parts <= set(group)]


def from_10x_groups(path: Path, file: Any, request: Request) -> Contents:
    from mpinmf.io.formats.hdf5_parts import compressed_unread

    shapes = {name: tuple(file[name]["shape"][()][::-1].tolist()) for name in matrix_groups(file)}
    is_new = "matrix/features" in file
    name = "matrix" if is_new else choose_variable(shapes, request.variable)
    group = file[name]
    paths = {"id": "genes", "name": "gene_names"}
    if is_new:
        paths = {column: f"features/{column}" for column in ("id", "name", "feature_type")}
    columns = {column: as_names(group[where][()]) for column, where in paths.items()}
    # Genes by cells stored by columns is cells by genes stored by rows.
    unread = request.in_parts and compressed_unread(path, group, shapes[name], by_columns=False)
    matrix = unread or csr_array(
        tuple(group[part][()] for part in ("data", "indices", "indptr")), shape=shapes[name]
    )
    kind, layout = (request.variable, "HDF5") if is_new else (None, f"HDF5, genome {name}")
    return _cells_by_genes(matrix, as_names(group["barcodes"][()]), columns, request, kind, layout)


def _find(folder: Path, *names: str) -> Path:
    """Archives such as GEO put a sample's name before each file's."""
    found = {plain_name(path): path for path in sorted(folder.glob("[!.]*"))}
    found = {name: path for name, path in found.items() if name.endswith(names)}
    if len(found) != 1:
        held = ", ".join(sorted(found)) or "none"
        raise InputError(
            f"a folder is read as 10x, if not Parquet or zarr, and needs one {' or '.join(names)}; "
            f"this has {held}." + f" {COUNT_WORDS}" * any(folder.glob("*.txt"))
        )
    return found.popitem()[1]


def _lines(path: Path, request: Request) -> list[list[str]]:
    with open_text(path, request.encoding) as file:
        return list(csv.reader(filter(str.strip, file), delimiter="\t"))


def _cells_by_genes(
    matrix: Any,
    barcodes: list[str],
    columns: dict[str, list[str]],
    request: Request,
    kind: str | None,
    layout: str,
) -> Contents:
    shape = len(barcodes), len(columns["id"])
    if matrix.shape != shape:
        raise InputError(
            f"there are {shape[0]:,} barcodes and {shape[1]:,} features, but the matrix has "
            f"{format_shape(matrix.shape)} cells by features."
        )
    types = columns.get("feature_type", [_GENES] * shape[1])
    kinds = list(dict.fromkeys(types))
    kind = kind or (_GENES if _GENES in kinds else "all")
    if kind not in (*kinds, "all"):
        raise InputError(f"no feature is of type {kind!r}. --variable takes {', '.join(kinds)} or all.")
    description = f"10x Genomics {layout}, cells by {'peaks' if 'Peaks' in (kind, *kinds[:1]) else 'genes'}"
    # Antibody counts are on another scale, and would dominate the genes.
    if kind != "all" and len(kinds) > 1:
        kept = np.flatnonzero(np.array(types) == kind)
        if isinstance(matrix, Unread):
            matrix = SomeColumns(sides=(shape[0], kept.size), path=matrix.path, whole=matrix, kept=kept)
        else:
            matrix = canonical_csr(matrix)[:, kept]
        columns = {name: [values[j] for j in kept] for name, values in columns.items()}
        description += f", only {kind} (--variable all keeps the {shape[1] - kept.size:,} other features)"
    names = columns.get("name", columns["id"])
    return Contents(matrix, description, barcodes, names, request.fetch(columns, columns.__getitem__))
