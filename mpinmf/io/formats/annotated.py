"""AnnData: objects, .h5ad files and zarr stores. Of a file, only one matrix, `obs` and `var` are read."""

import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.text import as_names
from mpinmf.io.heap_check import HeapCheckedFile
from mpinmf.io.unread import Backed
from mpinmf.runtime.optional import require


def read_h5ad(path: Path, request: Request) -> Contents:
    from mpinmf.io.formats.hdf5_foreign import open_file
    from mpinmf.io.formats.hdf5_parts import left_unread

    anndata = require("anndata", "reading an .h5ad file")
    # Its remarks on old layouts and repeated names do not bear on the matrix.
    with warnings.catch_warnings(action="ignore"), open_file(path, for_strings=True) as file:
        if "encoding-type" in file["obs"].attrs:
            return _from_store(file, request, lambda item: request.in_parts and left_unread(path, item))
        # Before version 0.7, the elements did not say what they were. Given a stream, HDF5 takes no lock.
        with HeapCheckedFile(path) as stream:
            return from_anndata(anndata.read_h5ad(stream), request)


def read_zarr(path: Path, request: Request) -> Contents:
    """An AnnData store, or one plain array."""
    with warnings.catch_warnings(action="ignore"):
        store = require("zarr", "reading a zarr store").open(str(path), mode="r")
        if hasattr(store, "shape"):
            request.check((), "a zarr array")
            return Contents(store[...], "zarr array")
        if "obs" not in store:
            raise InputError(
                "this zarr store is not AnnData's. Give the folder of one array or table inside it."
            )
        return _from_store(store, request, lambda item: None)


def _from_store(root: Any, request: Request, left_unread: Callable[[Any], Any]) -> Contents:
    read = require("anndata.io", "reading AnnData").read_elem

    def holder(group: Any) -> SimpleNamespace:
        return SimpleNamespace(X=group.get("X"), var=read(group["var"]))

    data = holder(root)
    data.raw = holder(root["raw"]) if "raw/X" in root else None
    data.obs, data.layers = read(root["obs"]), root.get("layers", {})
    return _chosen(data, request, lambda item: left_unread(item) or read(item))


def from_anndata(data: Any, request: Request) -> Contents:
    def load(matrix: Any) -> Any:
        if request.backed and (backed := Backed.of(matrix)):
            return backed
        return matrix.to_memory() if hasattr(matrix, "to_memory") else matrix[:] if data.isbacked else matrix

    return _chosen(data, request, load)


def _chosen(data: Any, request: Request, load: Callable[[Any], Any]) -> Contents:
    """X, `raw` or a layer, as observations by variables. Vectors are columns of `obs` or `var`."""
    layers = [name for name in data.layers if name is not None]
    offered = (
        ["X"] * (data.X is not None)
        + ["raw"] * (data.raw is not None)
        + [f"layers/{name}" for name in layers]
    )
    asked = request.variable or ("X" if data.X is not None or len(offered) != 1 else offered[0])
    chosen = "raw" if asked in ("raw/X", "raw.X") else asked if asked in offered else f"layers/{asked}"
    if chosen not in offered:
        raise InputError(f"there is no matrix {asked!r}. Choose with --variable from: {', '.join(offered)}.")
    holder = data.raw if chosen == "raw" else data
    matrix = load(holder.X if chosen in ("X", "raw") else data.layers[chosen.removeprefix("layers/")])
    rows, columns = as_names(data.obs.index), as_names(holder.var.index)
    if matrix.shape != (len(rows), len(columns)):
        raise InputError(
            f"damaged: {chosen} does not have a row for each of obs and a column for each of var."
        )
    others = [name for name in offered if name != chosen]
    description = f"AnnData, {chosen}" + (f" (--variable can choose {', '.join(others)})" if others else "")
    return Contents(matrix, description, rows, columns, *request.fetch_sides(data.obs, holder.var))
