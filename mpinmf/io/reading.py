"""The one way in: choosing the reader for a source, and turning its failures into one kind of message."""

import dataclasses
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse

from mpinmf.arrays import transposed
from mpinmf.errors import InputError
from mpinmf.io.canonical import canonical_csr, check_numeric, check_shape, format_shape
from mpinmf.io.dataset import Contents, Dataset, Request
from mpinmf.io.faults import blaming, expecting_damage, explaining
from mpinmf.io.formats import envi, petsc_binary
from mpinmf.io.formats.registry import ADVICE, FORMATS, TEXT, Format, plain_name
from mpinmf.io.generators import GENERATORS, generate
from mpinmf.io.unread import Backed, Unread

_KINDS = ("table", "triplets", "edges")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read(
    source: Any,
    *,
    variable: str | None = None,
    format: str | None = None,  # noqa: A002
    transpose: bool = False,
    row_names: Any = None,
    column_names: Any = None,
    labels: Any = None,
    batch_key: Any = None,
    header: bool | None = None,
    name_column: bool | None = None,
    columns: Any = None,
    drop_columns: Any = None,
    decimal: str | None = None,
    encoding: str | None = None,
    image_shape: tuple[int, int] | None = None,
    _in_parts: bool = False,
    _kept: Sequence[str] = (),
    _nan_is_missing: bool = False,
    _backed: bool = False,
) -> Dataset:
    """Read a matrix with its names, as `factorize` would.

    Parameters
    ----------
    source : path, str, DataFrame, AnnData, Dataset or matrix
        A file or folder, a generator's spec such as "mesh:200x200", "suitesparse:HB/bcspwr10", or an object,
        which is never changed. A cube of shape (h, w, n) becomes h * w pixels by n bands.
    variable : str, optional
        The matrix, layer or sheet, where the source has several.
    format : str, optional
        The format, where the file's name and first lines do not settle it: "table", "triplets", "mtx", ...
    transpose : bool
        Whether the source has its samples in columns. Names, labels and `image_shape` apply afterwards.
    row_names, column_names, labels : sequence, path or str, optional
        m, n and m values; a file of them; or the name of a column or variable of the source.
    batch_key : sequence, path or str, optional
        Each row's batch, given as `labels` is.
    header, name_column : bool, optional
        Whether a table's first line, and its first column, hold names.
    columns, drop_columns : str or sequence, optional
        The columns of a table that are data, or that are not: headings, positions from 1, and ranges such
        as "3-7", "3-" or "b600-b620". A string has commas between them.
    decimal : {".", ","}, optional
        The decimal mark of a text table.
    encoding : str, optional
        That of text that is not UTF-8.
    image_shape : (height, width), optional
        The image whose pixels are the rows.

    Returns
    -------
    Dataset
        Its `matrix` is an ndarray or a CSR array of shape (m, n), and its `notes` say what was set aside.

    Raises
    ------
    InputError
        With the source and the cause. If the source could be read in two ways, with the option for each.

    Examples
    --------
    >>> import mpinmf
    >>> import pandas as pd
    >>> table = pd.DataFrame({"site": ["p", "q"], "depth": [5, 9], "ant": [3, 0], "bee": [1, 4]})
    >>> data = mpinmf.read(table, drop_columns="depth")
    >>> data.matrix.shape, data.row_names, data.column_names
    ((2, 2), ['p', 'q'], ['ant', 'bee'])
    """
    if format is not None and format not in FORMATS:
        raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {format!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ',', not {decimal!r}.")
    given = {"row_names": row_names, "column_names": column_names, "labels": labels, "batch_key": batch_key}
    given = {field: value for field, value in given.items() if value is not None}
    # Unlike Path.is_file, this takes a column's name that is too long for a file's.
    vectors = tuple(name for name in given.values() if isinstance(name, str) and not os.path.isfile(name))  # noqa: PTH113
    kept = (_kept, ()) if transpose else ((), _kept)
    request = Request(
        variable,
        header,
        name_column,
        decimal,
        encoding,
        vectors,
        _in_parts,
        kept[0],
        kept[1],
        columns,
        drop_columns,
        format if format in _KINDS else None,
        _nan_is_missing,
        _backed,
    )

    is_named = isinstance(source, str | os.PathLike)
    with blaming(os.fspath(source) if is_named else None), explaining():
        contents = (
            _from_name(os.fspath(source), format, request) if is_named else _from_object(source, request)
        )
        request.fetch(contents.vectors, contents.vectors.get)
        dataset = source if isinstance(source, Dataset) else _as_dataset(contents)
        # scipy sums duplicates in the type of the values, in which 200 + 200 may be 144.
        may_overflow = issparse(dataset.matrix) and dataset.matrix.dtype.kind in "biu"
        if is_named or transpose or image_shape or given or may_overflow:
            dataset = _checked(dataset)
        if transpose:
            dataset = _transposed(dataset)
        if image_shape:
            dataset = _as_image(dataset, image_shape)
        if given:
            from mpinmf.io.naming import annotate

            dataset = annotate(dataset, given, contents, encoding, transpose)
        return dataset


def _from_object(source: Any, request: Request) -> Contents:
    if _is_instance(source, "anndata", "AnnData"):
        from mpinmf.io.formats.annotated import from_anndata

        request.check(("variable",), "an AnnData object")
        return from_anndata(source, request)
    if _is_instance(source, "pandas", "DataFrame"):
        from mpinmf.io.formats.frames import from_frame

        request.check(FORMATS["parquet"].takes, "a DataFrame")
        return from_frame(source, request, "DataFrame")
    request.check((), "a matrix in memory")
    return Contents((request.backed and Backed.of(source)) or source, "")


def _is_instance(value: Any, module: str, name: str) -> bool:
    """No object can come from a library that has not been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _from_name(text: str, format_name: str | None, request: Request) -> Contents:
    path, (scheme, colon, rest) = Path(text), text.partition(":")
    if scheme in GENERATORS and not path.is_file():
        request.check((), "a generator")
        made = generate(text, in_parts=request.in_parts)
        return Contents(made.matrix, made.description)
    if scheme == "suitesparse" and colon and not path.is_file():
        from mpinmf.io.suitesparse import cached_file

        contents = _from_file(cached_file(rest), FORMATS["mat"], request)
        return dataclasses.replace(contents, description=f"SuiteSparse {rest}, {contents.description}")
    if not path.exists():
        hint = f" The generators are {', '.join(GENERATORS)}; or see suitesparse:GROUP/NAME." if colon else ""
        raise InputError(f"no such file.{hint}")
    if path.is_file() and path.stat().st_size == 0:
        raise InputError("the file is empty.")
    if request.kind and (path.is_dir() or _starts_with(path, b"PAR1")):
        format_name = "parquet"
    elif request.kind and _starts_with(path, *_WORKBOOKS):
        format_name = "excel"
    return _from_file(path, FORMATS[format_name] if format_name else _format_of(path), request)


def _from_file(path: Path, file_format: Format, request: Request) -> Contents:
    request.check(file_format.takes, f"the {file_format.title} format")
    module, function = file_format.reader.rsplit(".", 1)
    reader = getattr(import_module(f"mpinmf.io.formats.{module}"), function)
    with expecting_damage(f"a {file_format.title} file"):
        contents = reader(path, request)
    if isinstance(contents.matrix, Unread):
        # The ranks need not have the same working folder.
        return dataclasses.replace(contents, matrix=contents.matrix.located(file_format.title))
    return contents


def _format_of(path: Path) -> Format:
    name, formats = plain_name(path).lower(), [*FORMATS.values(), TEXT]
    named = next((each for each in formats if name.endswith(each.suffixes)), None)
    if path.is_dir():
        if any((path / mark).exists() for mark in ("zarr.json", ".zgroup", ".zarray")):
            return FORMATS["zarr"]
        has_parts = any(path.glob("*.parquet")) or any(path.glob("*=*/**/*.parquet"))
        is_10x = any(path.glob("*matrix.mtx*"))
        return FORMATS["parquet" if (has_parts and not is_10x) or named is FORMATS["parquet"] else "10x"]
    # PETSc's files have no customary suffix, and nor have the values of an ENVI cube.
    if petsc_binary.index_type(path):
        return FORMATS["petsc"]
    if (named is None or name.endswith((".dat", ".bin"))) and envi.header_beside(path):
        return FORMATS["envi"]
    # Many instruments and web sites give a text table Excel's suffix.
    if named is FORMATS["excel"] and name.endswith(".xls") and not _starts_with(path, *_WORKBOOKS):
        return TEXT
    if named:
        return named
    known = ", ".join(each.suffixes[0] for each in formats if each.suffixes)
    raise InputError(
        next((advice for suffixes, advice in ADVICE.items() if name.endswith(suffixes)), "")
        or f"unknown format. Give --format ({', '.join(FORMATS)}), or a name that ends in one of {known}. "
        "Text may be compressed, as in .mtx.gz."
    )


def _starts_with(path: Path, *marks: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(4) in marks


def _as_dataset(contents: Contents) -> Dataset:
    matrix = contents.matrix
    is_unread = isinstance(matrix, Unread)
    sides: Any = matrix.sides if is_unread else matrix.shape if isinstance(matrix, np.ndarray) else ()
    if len(sides) != 3:
        names = contents.row_names, contents.column_names
        return Dataset(matrix, *names, contents.description, contents.labels, notes=contents.notes)
    height, width, bands = sides
    cube = f"a cube of {height} x {width} pixels by {bands} bands"
    description = ", ".join(filter(None, [contents.description, cube]))
    pixels = matrix if is_unread else matrix.reshape(height * width, bands)
    return Dataset(pixels, None, contents.column_names, description, None, (height, width), contents.notes)


def _checked(dataset: Dataset) -> Dataset:
    if isinstance(dataset.matrix, Unread):
        check_shape(dataset.matrix.shape)
        return dataset
    if issparse(dataset.matrix):
        return dataclasses.replace(dataset, matrix=canonical_csr(dataset.matrix))
    try:
        matrix = np.asanyarray(dataset.matrix)
    except ValueError as error:
        raise InputError(f"this is not a matrix: {error}") from error
    check_shape(matrix.shape)
    check_numeric(matrix.dtype)
    return dataclasses.replace(dataset, matrix=matrix)


def _transposed(dataset: Dataset) -> Dataset:
    # A view keeps a mapped file on the disk.
    matrix = transposed(dataset.matrix) if issparse(dataset.matrix) else dataset.matrix.T
    description = ", ".join(filter(None, [dataset.description, "transposed"]))
    return Dataset(matrix, dataset.column_names, dataset.row_names, description, notes=dataset.notes)


def _as_image(dataset: Dataset, shape: tuple[int, int]) -> Dataset:
    m = dataset.matrix.shape[0]
    if len(shape) != 2 or min(shape) < 1 or shape[0] * shape[1] != m:
        raise InputError(
            f"--image-shape is {format_shape(shape)}, but the matrix has {m:,} rows. "
            "If its pixels are columns, use --transpose."
        )
    return dataclasses.replace(dataset, image_shape=(shape[0], shape[1]))
