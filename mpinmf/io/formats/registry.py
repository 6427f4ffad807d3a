"""The input formats. Nothing heavy is imported here, so the command line can list them."""

from pathlib import Path
from typing import NamedTuple

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
"""The module that opens a text file with each suffix."""


def plain_name(path: Path) -> str:
    """The file's name without the suffix of any compression."""
    return path.stem if path.suffix.lower() in COMPRESSIONS else path.name


class Format(NamedTuple):
    """`reader` is `module.function` in this package, and `takes` the fields of Request that it heeds."""

    title: str
    reader: str
    suffixes: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()


_TEXT = ("header", "decimal")
_VARIABLE = ("variable",)

FORMATS = {
    "mtx": Format("Matrix Market", "matrix_market.reader.read_matrix_market", (".mtx", ".mm")),
    "table": Format("table", "tables.table.read_table", takes=(*_TEXT, "name_column")),
    "triplets": Format("triplets", "tables.entries.read_triplets", (".triplets", ".coo"), _TEXT),
    "edges": Format("edge list", "tables.entries.read_edges", (".edges", ".edgelist", ".el"), _TEXT),
    "docword": Format("UCI docword", "docword.read_docword"),
    "gct": Format("GCT", "gct.read_gct", (".gct",), ("decimal",)),
    "parquet": Format("Parquet", "frames.read_parquet", (".parquet", ".pq"), ("name_column",)),
    "h5ad": Format("AnnData", "annotated.read_h5ad", (".h5ad",), _VARIABLE),
    "10x": Format("10x Genomics", "tenx.read_10x", takes=_VARIABLE),
    "hdf5": Format("HDF5", "hdf5_arrays.read_hdf5", (".h5", ".hdf5", ".hdf", ".he5"), _VARIABLE),
    "mat": Format("MATLAB", "matlab.reader.read_matlab", (".mat",), _VARIABLE),
    "npy": Format("NumPy .npy", "npy.read_npy", (".npy",)),
    "npz": Format("NumPy .npz", "npz.read_npz", (".npz",), _VARIABLE),
    "petsc": Format("PETSc binary", "petsc_binary.read_petsc", (".petsc", ".bin")),
}
FORMAT_NAMES = tuple(FORMATS)

TEXT = Format(
    "text",
    "detection.read_text",
    (".csv", ".tsv", ".tab", ".txt", ".dat", ".data"),
    FORMATS["table"].takes,
)
"""Files whose lines, and not their names, tell a table from triplets, edges, docword or GCT."""
