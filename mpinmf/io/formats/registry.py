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


_COLUMNS = ("columns", "drop_columns")
_TEXT = ("header", "decimal", *_COLUMNS)
_VARIABLE = ("variable",)
_BOEING_TYPES = tuple(f".{values}{symmetry}a" for values in "rip" for symmetry in "usrz")

FORMATS = {
    "mtx": Format("Matrix Market", "matrix_market.reader.read_matrix_market", (".mtx", ".mm")),
    "table": Format("table", "detection.read_lines", takes=(*_TEXT, "name_column")),
    "triplets": Format("triplets", "detection.read_triplets", (".triplets", ".coo"), _TEXT),
    "edges": Format("edge list", "detection.read_edges", (".edges", ".edgelist", ".el"), _TEXT),
    "docword": Format("UCI docword", "docword.read_docword"),
    "gct": Format("GCT", "gct.read_gct", (".gct",), ("decimal", *_COLUMNS)),
    "geo": Format("GEO", "geo.read_geo", (".soft",), ("decimal", *_COLUMNS)),
    "svmlight": Format("svmlight", "svmlight.read_svmlight", (".svm", ".svmlight", ".libsvm")),
    "hb": Format("Harwell-Boeing", "harwell_boeing.read_harwell_boeing", (".hb", ".rb", *_BOEING_TYPES)),
    "excel": Format(
        "workbook",
        "workbook.read_workbook",
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
        (*_VARIABLE, "header", "name_column", *_COLUMNS),
    ),
    "parquet": Format("Parquet", "parquet.read_parquet", (".parquet", ".pq"), ("name_column", *_COLUMNS)),
    "h5ad": Format("AnnData", "annotated.read_h5ad", (".h5ad",), _VARIABLE),
    "zarr": Format("zarr", "annotated.read_zarr", (".zarr",), _VARIABLE),
    "loom": Format("loom", "loom.read_loom", (".loom",), _VARIABLE),
    "biom": Format("BIOM", "biom.read_biom", (".biom",)),
    "envi": Format("ENVI", "envi.read_envi", (".hdr",)),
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
    (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".counts"),
    FORMATS["table"].takes,
)
"""Files whose lines, and not their names, tell a table from triplets, edges and the other formats of text."""

COUNT_WORDS = (
    "For documents, count their words first, with scikit-learn: "
    'scipy.sparse.save_npz("counts.npz", CountVectorizer().fit_transform(texts)).'
)
_FROM_R = (
    "R's own files are not read. In R, get the matrix or data frame x with {}, and save it with "
    'write.csv(x, "x.csv"). Save a sparse one with Matrix::writeMM(x, "x.mtx"), and its names with '
    'writeLines(rownames(x), "rows.txt") and writeLines(colnames(x), "columns.txt"). '
    'A Seurat object has its matrix in SeuratObject::LayerData(x, layer = "counts").'
)
ADVICE = {
    (".rds",): _FROM_R.format("x <- readRDS(file)"),
    (".rdata", ".rda"): _FROM_R.format("load(file)"),
    (".zip", ".tar", ".tgz", ".qza"): "it is an archive. Unpack it, and give the matrix's file or folder.",
}
"""What to do with files of other kinds, by their suffixes."""
