"""MATLAB 7.3 files: HDF5 with every array's axes reversed, and text as 16-bit codes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.sparse import csc_array

from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.hdf5_foreign import load_dataset, open_file, text_attribute
from mpinmf.io.formats.matlab.problem import NUMERIC_CLASSES, with_default
from mpinmf.io.formats.variables import from_variables


def read_matlab_hdf5(path: Path, request: Request) -> Contents:
    with open_file(path, for_strings=True) as file:
        items = dict(_variables(file, ""))
        shapes = {name: _shape(item) for name, item in items.items() if _class(item) in NUMERIC_CLASSES}
        request = with_default(request, shapes)
        return from_variables(shapes, items, lambda name: _load(items[name]), request, "MATLAB 7.3, variable")


def _variables(group: h5py.Group, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, item in group.items():
        # The dataset of an empty array holds its size, and that of a string or a table a reference.
        if name.startswith("#") or item.attrs.get("MATLAB_empty") or item.attrs.get("MATLAB_object_decode"):
            continue
        if isinstance(item, h5py.Group) and "MATLAB_sparse" not in item.attrs:
            yield from _variables(item, f"{prefix}{name}.")
        else:
            yield prefix + name, item


def _class(item: Any) -> str:
    return text_attribute(item, "MATLAB_class")


def _shape(item: Any) -> tuple[int, ...]:
    if isinstance(item, h5py.Dataset):
        return item.shape[::-1]
    return int(item.attrs["MATLAB_sparse"]), item["jc"].size - 1


def _load(item: Any) -> Any:
    if isinstance(item, h5py.Group):
        if "data" not in item:
            return csc_array(_shape(item))
        indices, indptr = (load_dataset(item[part]).astype(np.int64) for part in ("ir", "jc"))
        return csc_array((load_dataset(item["data"]), indices, indptr), shape=_shape(item))
    if item.attrs.get("MATLAB_empty"):
        return np.array([""])
    array = load_dataset(item).T
    if _class(item) == "cell":
        return np.array([_load(item.file[reference]).item() for reference in array.ravel()])
    if _class(item) == "char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le").rstrip() for row in array])
    return array
