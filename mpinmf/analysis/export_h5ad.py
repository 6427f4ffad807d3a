"""The factors in an AnnData file: W in `obsm` and the transpose of H in `varm`, matched by name."""

import re
import shutil
import warnings
from collections import Counter
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
from scipy.sparse import csr_array, diags_array

from mpinmf.analysis.components import Table, feature_kind
from mpinmf.analysis.export_formats import given_names, variables
from mpinmf.arrays import Array, DenseOrSparse, transposed
from mpinmf.errors import InputError
from mpinmf.io.faults import blaming, expecting_damage, explaining
from mpinmf.io.formats.hdf5_foreign import encoding_of, open_file
from mpinmf.io.reading import read
from mpinmf.io.store.hdf5 import writing_hdf5
from mpinmf.result import Result
from mpinmf.runtime.optional import require

_AXES = ("obs", "var")


def write_h5ad(
    result: Result, tables: dict[str, Table], stream: BinaryIO, *, source: Path | None, key: str, force: bool
) -> list[str]:
    """Fill `stream` with the data of `source`, or with names alone, and add the factors. Returns notes.

    They are obsm[X_key] and varm[key_loadings], with the rest in uns[key]. Only `force` replaces those.
    """
    if not re.fullmatch(r"\w[\w.-]*", key):
        raise InputError(f"--key must be a word such as nmf, not {key!r}.")
    anndata = require("anndata", "an .h5ad file")
    named = given_names(result)
    own = [named.get("row_names"), named.get("column_names")]
    with warnings.catch_warnings():
        # Of repeated names and old encodings, which are the source's affair.
        warnings.simplefilter("ignore")
        theirs = _start(anndata, stream, source, own, result.shape)

    rest = variables(result, tables)
    factors = [rest.pop("W")]
    # Where the columns of H are samples, they match no variables, and H stays in uns.
    if feature_kind(result) != "sample":
        factors.append(transposed(rest.pop("H")))
    places = (f"obsm/X_{key}", f"varm/{key}_loadings")
    if "component_names" in named:
        rest["component_names"] = np.array(named["component_names"], object)
    entries: dict[str, Any] = {f"uns/{key}": rest}
    notes = []
    for name, factor, names, axis in zip("WH", factors, own, _axes(factors, own, theirs), strict=False):
        what = f"the {_AXES[axis]}_names of {source}"
        positions = _positions(names, factor.shape[0], theirs[axis], what)
        entries[places[axis]] = _taken(factor, positions)
        notes += [f"{name} is in {places[axis]}.", *_mismatches(positions, factor, _AXES[axis])]

    with writing_hdf5(stream, "r+") as file:
        for place, value in entries.items():
            if place in file and not force:
                raise InputError(f"{source} already has {place}. Choose another --key, or use --force.")
            group, name = place.split("/")
            if group not in file:
                anndata.io.write_elem(file, group, {})
            anndata.io.write_elem(file[group], name, value)
    return notes


def _start(
    anndata: Any, stream: BinaryIO, source: Path | None, own: list[list[str] | None], shape: tuple[int, int]
) -> list[list[str]]:
    """Write what the factors are added to, and return its obs_names and var_names."""
    if source is None:
        return _write_whole(anndata, _assembled(anndata, None, own, shape), stream)
    if not _is_h5ad(source):
        data = read(source)
        names = [data.row_names, data.column_names]
        return _write_whole(anndata, _assembled(anndata, data.matrix, names, data.matrix.shape), stream)
    with blaming(str(source)), explaining(), source.open("rb") as original, expecting_damage("an .h5ad file"):
        with h5py.File(original, "r") as file:
            is_current = encoding_of(file) == "anndata"
            theirs = [list(anndata.io.read_elem(file[axis]).index) for axis in _AXES if is_current]
        old = None if is_current else anndata.read_h5ad(original)
    if old is not None:
        return _write_whole(anndata, old, stream)
    # A copy of the bytes needs no memory for X, and keeps what this anndata would not understand.
    with source.open("rb") as original:
        shutil.copyfileobj(original, stream)
    return theirs


def _is_h5ad(path: Path) -> bool:
    if path.suffix.lower() == ".h5ad" or not h5py.is_hdf5(path):
        return path.suffix.lower() == ".h5ad"
    with blaming(str(path)), expecting_damage("an HDF5 file"), open_file(path) as file:
        return all(axis in file for axis in _AXES)


def _assembled(anndata: Any, X: Any, names: list[list[str] | None], shape: tuple[int, ...]) -> Any:
    pandas = require("pandas", "an .h5ad file")
    obs, var = (
        pandas.DataFrame(index=pandas.Index(each or list(map(str, range(size))), dtype=object))
        for each, size in zip(names, shape, strict=True)
    )
    return anndata.AnnData(X, obs=obs, var=var)


def _write_whole(anndata: Any, data: Any, stream: BinaryIO) -> list[list[str]]:
    with writing_hdf5(stream, "w") as file:
        anndata.io.write_elem(file, "/", data)
    return [list(data.obs_names), list(data.var_names)]


def _axes(
    factors: list[DenseOrSparse], own: list[list[str] | None], theirs: list[list[str]]
) -> tuple[int, int]:
    """The file's axes for W and H: obs and var, unless the result is of its transpose."""

    def fits(wanted: list[list[str]]) -> bool:
        return all(
            factor.shape[0] == len(other) if names is None else not set(names).isdisjoint(other)
            for factor, names, other in zip(factors, own, wanted, strict=False)
        )

    return (1, 0) if not fits(theirs) and fits(theirs[::-1]) else (0, 1)


def _positions(names: list[str] | None, size: int, wanted: list[str], what: str) -> Array:
    """For each wanted name, its place among the `size` names, or -1."""
    if names is None and size != len(wanted):
        raise InputError(
            f"the result has no names to match with {what}, and {size:,} against {len(wanted):,}."
        )
    if names is None or names == wanted:
        return np.arange(size)
    place = {name: index for index, name in enumerate(names)}
    shared = place.keys() & wanted
    if not shared:
        raise InputError(f"the result has none of {what}: it has {names[0]!r} where that has {wanted[:1]}.")
    for each in (names, wanted):
        if repeated := [name for name, count in Counter(each).items() if count > 1 and name in shared]:
            raise InputError(f"the result cannot be matched with {what}, as {repeated[0]!r} is not unique.")
    return np.array([place.get(name, -1) for name in wanted])


def _taken(factor: DenseOrSparse, positions: Array) -> DenseOrSparse:
    rows = factor[positions]
    if isinstance(rows, np.ndarray):
        rows[positions < 0] = np.nan
        return rows
    return csr_array(diags_array((positions >= 0).astype(rows.dtype)) @ rows).sorted_indices()


def _mismatches(positions: Array, factor: DenseOrSparse, axis: str) -> list[str]:
    matched, filling = np.count_nonzero(positions >= 0), "NaN" if isinstance(factor, np.ndarray) else "zeros"
    counts = {
        f"{axis}_names that the result lacks, and that have {filling}": len(positions) - matched,
        f"names of the result that are not among the {axis}_names, and are left out": factor.shape[0]
        - matched,
    }
    return [f"{what}: {count:,}." for what, count in counts.items() if count]
