"""AnnData objects, and .h5ad files through them."""

import warnings
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.naming import as_names
from mpinmf.runtime.optional import require


def read_h5ad(path: Path, request: Request) -> Contents:
    anndata = require("anndata", "reading an .h5ad file")
    # Its remarks on old layouts and repeated names do not bear on the matrix.
    with warnings.catch_warnings(action="ignore"):
        contents = _left_unread(path, request, anndata) if request.in_parts else None
        if contents:
            return contents
        # Given a stream, HDF5 takes no lock, which many cluster file systems lack.
        with path.open("rb") as stream:
            return from_anndata(anndata.read_h5ad(stream), request)


def _left_unread(path: Path, request: Request, anndata: Any) -> Contents | None:
    """The annotations, with a large matrix left in the file. anndata's backed mode would load the layers."""
    from mpinmf.io.formats.hdf5_foreign import encoding_of, open_file
    from mpinmf.io.formats.hdf5_parts import left_unread

    with open_file(path) as file:
        if encoding_of(file) != "anndata":
            return None

        def holder(group: Any) -> SimpleNamespace:
            return SimpleNamespace(X=group.get("X"), var=anndata.io.read_elem(group["var"]))

        data = holder(file)
        data.raw = holder(file["raw"]) if "raw/X" in file else None
        data.obs, data.layers = anndata.io.read_elem(file["obs"]), dict(file.get("layers", {}))
        data.isbacked = False
        contents = from_anndata(data, request)
        unread = left_unread(path, contents.matrix)
    if unread is None or unread.shape != (len(contents.row_names or ()), len(contents.column_names or ())):
        return None
    return replace(contents, matrix=unread)


def from_anndata(data: Any, request: Request) -> Contents:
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
    matrix = holder.X if chosen in ("X", "raw") else data.layers[chosen.removeprefix("layers/")]
    if hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    elif data.isbacked:
        matrix = matrix[:]

    columns = {name: table for table in (holder.var, data.obs) for name in table.columns}
    vectors = request.fetch(columns, lambda name: columns[name][name])
    others = [name for name in offered if name != chosen]
    description = f"AnnData, {chosen}" + (f" (--variable can choose {', '.join(others)})" if others else "")
    return Contents(matrix, description, as_names(data.obs.index), as_names(holder.var.index), vectors)
