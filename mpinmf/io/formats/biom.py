"""BIOM tables, in HDF5 (version 2) or JSON (version 1), read as samples by observations."""

import json
from pathlib import Path

import h5py
import numpy as np
from scipy.sparse import coo_array, csr_array

from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.hdf5_foreign import load_dataset, open_file
from mpinmf.io.formats.text import as_names, read_whole


def is_biom(file: h5py.File) -> bool:
    return "sample/ids" in file and "observation/ids" in file


def read_biom(path: Path, request: Request) -> Contents:
    if h5py.is_hdf5(path):
        with open_file(path, for_strings=True) as file:
            samples, observations = (as_names(file[f"{side}/ids"][()]) for side in ("sample", "observation"))
            arrays = tuple(
                load_dataset(file[f"sample/matrix/{part}"]) for part in ("data", "indices", "indptr")
            )
        matrix = csr_array(arrays, shape=(len(samples), len(observations)))
    else:
        table = json.loads(read_whole(path, request.encoding))
        samples, observations = (
            as_names([item["id"] for item in table[side]]) for side in ("columns", "rows")
        )
        matrix = np.array(table["data"], float).T
        if table["matrix_type"] == "sparse":
            j, i, values = matrix.reshape(3, -1)
            matrix = coo_array(
                (values, (i.astype(int), j.astype(int))), shape=(len(samples), len(observations))
            )
    return Contents(matrix, "BIOM, samples by observations", samples, observations)
