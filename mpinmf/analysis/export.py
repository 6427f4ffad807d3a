"""A result's factors in other programs' formats."""

import math
import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from scipy.sparse import csr_array, issparse

from mpinmf.analysis import export_formats as formats
from mpinmf.analysis.components import Table, require_whole, table_of, tables
from mpinmf.analysis.export_h5ad import write_h5ad
from mpinmf.analysis.units import in_units
from mpinmf.arrays import densified
from mpinmf.errors import InputError
from mpinmf.io.store.output import check_output, draft_of
from mpinmf.result import Result

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_ONE_TABLE: dict[str, Callable[[Table, BinaryIO], None]] = {
    **{suffix: partial(formats.write_delimited, delimiter=mark) for suffix, mark in _DELIMITERS.items()},
    ".mtx": formats.write_matrix_market,
}
_ALL_TABLES = {".npz": formats.write_npz, ".mat": formats.write_mat}
_SUFFIXES = (*_ONE_TABLE, *_ALL_TABLES, ".h5ad")
_LAYOUTS = ("auto", "dense", "sparse")

# Up to this many entries, what a user's script finds in the file does not depend on the method.
_MOST_DENSE = 2**25
# Each takes four bytes or more, nearly all of them for zeros.
_MOST_SPELLED_OUT = 2**28

_Writer = Callable[[BinaryIO], list[str] | None]


class Exported(NamedTuple):
    files: list[Path]
    notes: list[str]
    """What the user should know, such as rows that could not be matched."""


def export_result(
    result: Result,
    path: str | os.PathLike[str],
    *,
    factor: str | None = None,
    units: str = "fitted",
    layout: str = "auto",
    into: str | os.PathLike[str] | None = None,
    key: str = "nmf",
    force: bool = False,
    inputs: tuple[Path, ...] = (),
) -> Exported:
    """Write the factors for other programs. No file appears until all are whole.

    Parameters
    ----------
    result : Result
    path : str or path
        Ends in .csv, .tsv, .mtx, .npz, .mat or .h5ad. The first three hold one matrix, so `out.csv` becomes
        `out-W.csv` (m x k), `out-H.csv` (k x n) and so on.
    factor : {"W", "H", "S", "weights"}, optional
        Write only this matrix, to exactly `path`.
    units : {"fitted", "counts", "proportions"}
        As in `to_frame`.
    layout : {"auto", "dense", "sparse"}
        "auto" is dense, unless a sparse factor is large or goes to .mtx.
    into : str or path, optional
        For an .h5ad, the data to go with the factors: another .h5ad, or any file that `read` takes.
    key : str
        In an .h5ad, W is `obsm["X_<key>"]` and the transpose of H is `varm["<key>_loadings"]`.
    force : bool
        Replace existing files, which are otherwise refused.
    inputs : tuple of Path
        Files that not even `force` may replace.

    Returns
    -------
    files : list of Path
    notes : list of str
        What to know, such as rows that could not be matched.

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize("lowrank:30x20", 3)
    >>> [file.name for file in mpinmf.export_result(result, "out.csv").files]
    ['out-W.csv', 'out-H.csv', 'out-weights.csv']
    """
    require_whole(result)
    result = in_units(result, units)
    path, source = Path(path), None if into is None else Path(into)
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"{path}: the name must end in one of {', '.join(_SUFFIXES)}, to give the format.")
    if source is not None and suffix != ".h5ad":
        raise InputError(f"--into is for an .h5ad file, but the output is {path}.")
    if layout not in _LAYOUTS:
        raise InputError(f"--layout must be one of {', '.join(_LAYOUTS)}, not {layout!r}.")
    chosen = _chosen(result, suffix, factor, layout)
    sparse = [name for name, table in chosen.items() if issparse(table.matrix) and suffix not in _DELIMITERS]
    notes = [f"{name} is written as a sparse matrix." for name in sparse]

    writers: dict[Path, _Writer]
    if suffix == ".h5ad":
        writers = {path: partial(write_h5ad, result, chosen, source=source, key=key, force=force)}
    elif suffix in _ALL_TABLES:
        writers = {path: partial(_ALL_TABLES[suffix], result, chosen)}
    elif factor is not None:
        writers = {path: partial(_ONE_TABLE[suffix], chosen[factor])}
    else:
        writers = _one_file_each(result, chosen, path)
    for file in writers:
        check_output(file, force=force, inputs=[*inputs, *([source] if source else [])])
    with ExitStack() as drafts:
        for file, write in writers.items():
            notes += write(drafts.enter_context(draft_of(file, force=force))) or []
    return Exported(list(writers), notes)


def _chosen(result: Result, suffix: str, factor: str | None, layout: str) -> dict[str, Table]:
    if factor is not None and suffix not in _ONE_TABLE:
        raise InputError(f"--factor is for {', '.join(_ONE_TABLE)}; a {suffix} file holds them all.")
    wanted = tables(result) if factor is None else {factor: table_of(result, factor)}
    return {name: _arranged(name, table, suffix, layout) for name, table in wanted.items()}


def _arranged(name: str, table: Table, suffix: str, layout: str) -> Table:
    """The table, dense or sparse as it will be written."""
    entries, is_sparse = math.prod(table.matrix.shape), issparse(table.matrix)
    if suffix in _DELIMITERS:
        if layout == "sparse":
            raise InputError(f"a {suffix} table cannot be sparse. Use .mtx, .npz, .mat or .h5ad.")
        if is_sparse and layout == "auto" and entries > _MOST_SPELLED_OUT:
            raise InputError(
                f"{name} is sparse, and as a table would take over {4 * entries / 2**30:,.0f} GiB. "
                "Use .mtx, .npz, .mat or .h5ad, or insist with --layout dense."
            )
        return table
    if name not in ("W", "H"):
        return table
    if layout == "auto" and is_sparse and (suffix == ".mtx" or entries > _MOST_DENSE):
        return table
    if layout == "sparse":
        return table._replace(matrix=csr_array(table.matrix))
    return table._replace(matrix=densified(table.matrix, name, "Use --layout sparse."))


def _one_file_each(result: Result, chosen: dict[str, Table], path: Path) -> dict[Path, _Writer]:
    suffix = path.suffix.lower()
    writers: dict[Path, _Writer] = {
        path.with_stem(f"{path.stem}-{name}"): partial(_ONE_TABLE[suffix], table)
        for name, table in chosen.items()
    }
    if suffix == ".mtx":
        for kind, names in formats.given_names(result).items():
            writers[path.with_name(f"{path.stem}-{kind}.csv")] = partial(formats.write_names, names)
    return writers
