"""Loom files, which have genes by cells, read as cells by genes."""

from pathlib import Path
from typing import Any

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.hdf5_foreign import load_dataset, open_file
from mpinmf.io.formats.hdf5_parts import left_unread
from mpinmf.io.formats.text import as_names


def is_loom(file: Any) -> bool:
    return {"matrix", "row_attrs", "col_attrs"} <= set(file)


def read_loom(path: Path, request: Request) -> Contents:
    """The main matrix or a layer. Vectors are the attributes of cells and genes."""
    with open_file(path, for_strings=True) as file:
        if not is_loom(file):
            raise InputError("a loom file has a matrix, row_attrs and col_attrs, but this has not.")
        offered = ["matrix", *file.get("layers", ())]
        chosen = (request.variable or "matrix").removeprefix("layers/")
        if chosen not in offered:
            raise InputError(
                f"there is no matrix {chosen!r}. Choose with --variable from: {', '.join(offered)}."
            )
        item = file["matrix" if chosen == "matrix" else f"layers/{chosen}"]
        matrix = (request.in_parts and left_unread(path, item)) or load_dataset(item)
        cells, genes = file["col_attrs"], file["row_attrs"]
        names = (
            _names(cells, "CellID", "obs_names", "cell_names"),
            _names(genes, "Gene", "var_names", "gene_names", "Accession"),
        )
        others = f" (--variable can choose {', '.join(offered[1:])})" * (
            chosen == "matrix" and len(offered) > 1
        )
        vectors, of_columns = request.fetch_sides(cells, genes, lambda dataset: dataset[()])
        return Contents(matrix.T, f"loom, {chosen}{others}, cells by genes", *names, vectors, of_columns)


def _names(attributes: Any, *keys: str) -> list[str] | None:
    return next((as_names(attributes[key][()]) for key in keys if key in attributes), None)
