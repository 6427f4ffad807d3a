"""Other programs' HDF5 files: datasets, and sparse matrices stored as groups."""

from pathlib import Path
from typing import Any

import h5py
from scipy.sparse import csc_array, csr_array

from mpinmf.errors import InputError
from mpinmf.io.canonical import NUMERIC_KINDS
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.annotated import read_h5ad
from mpinmf.io.formats.biom import is_biom, read_biom
from mpinmf.io.formats.hdf5_foreign import encoding_of, load_dataset, open_file
from mpinmf.io.formats.hdf5_parts import left_unread
from mpinmf.io.formats.loom import is_loom, read_loom
from mpinmf.io.formats.tenx import from_10x_groups, matrix_groups
from mpinmf.io.formats.variables import from_variables

_SPARSE = {"csr_matrix": csr_array, "csc_matrix": csc_array}


def read_hdf5(path: Path, request: Request) -> Contents:
    with open_file(path, for_strings=True) as file:
        if matrix_groups(file):
            return from_10x_groups(path, file, request)
        is_anndata = encoding_of(file) == "anndata" or (
            "obs" in file and encoding_of(file["obs"]) == "dataframe"
        )
        reader = read_h5ad if is_anndata else read_loom if is_loom(file) else None
        if reader or (is_biom(file) and request.variable is None):
            return (reader or read_biom)(path, request)
    with open_file(path) as file:
        return _from_datasets(path, file, request)


def _from_datasets(path: Path, file: h5py.File, request: Request) -> Contents:
    shapes, names = {}, []

    def note(name: str, item: Any) -> None:
        if "pandas_type" in item.attrs:
            raise InputError("pandas spreads a table over several datasets. Save it with to_parquet instead.")
        if isinstance(item, h5py.Dataset):
            names.append(name)
            if item.dtype.kind in NUMERIC_KINDS and item.shape is not None:
                shapes[name] = item.shape
        elif encoding_of(item) in _SPARSE:
            shapes[name] = tuple(item.attrs["shape"].tolist())

    def load(name: str) -> Any:
        item = file[name]
        if isinstance(item, h5py.Dataset):
            return load_dataset(item)
        parts = tuple(load_dataset(item[part]) for part in ("data", "indices", "indptr"))
        return _SPARSE[encoding_of(item)](parts, shape=shapes[name])

    def load_matrix(name: str) -> Any:
        return (request.in_parts and left_unread(path, file[name])) or load(name)

    file.visititems(note)
    relative = Request(request.variable and request.variable.lstrip("/"), vectors=request.vectors)
    return from_variables(shapes, names, load, relative, "HDF5, dataset", load_matrix)
