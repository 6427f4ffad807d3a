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
from mpinmf.io.formats import petsc_binary
from mpinmf.io.formats.registry import FORMATS, TEXT, Format, plain_name
from mpinmf.io.generators import GENERATORS, generate
from mpinmf.io.unread import Unread


def read(
    source: Any,
    *,
    variable: str | None = None,
    format: str | None = None,  # noqa: A002
    transpose: bool = False,
    row_names: Any = None,
    column_names: Any = None,
    labels: Any = None,
    header: bool | None = None,
    name_column: bool | None = None,
    columns: Any = None,
    drop_columns: Any = None,
    decimal: str | None = None,
    encoding: str | None = None,
    image_shape: tuple[int, int] | None = None,
    _in_parts: bool = False,
    _kept: Sequence[str] = (),
) -> Dataset:
    """Read a file, a 10x folder, a spec such as `mesh:200x200` or `suitesparse:HB/bcspwr10`, or an object.

    An object is a DataFrame, an AnnData, a Dataset or a matrix, and is never changed. An h x w x n cube
    becomes h w pixels by n bands. `variable` picks one matrix of several, and `format` overrides the suffix.

    `row_names`, `column_names` and `labels` are each a sequence, a file, or the name of a column or variable
    of the source. Like `image_shape`, they describe the matrix after `transpose`.

    `header`, `name_column` and `decimal` ("." or ",") settle what a text table leaves open, and `encoding`
    is for text that is not UTF-8. Raises InputError, which names the source and the cause.
    """
    if format is not None and format not in FORMATS:
        raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {format!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ',', not {decimal!r}.")
    given = {"row_names": row_names, "column_names": column_names, "labels": labels}
    given = {field: value for field, value in given.items() if value is not None}
    # Unlike Path.is_file, this takes a column's name that is too long for a file's.
    vectors = tuple(name for name in given.values() if isinstance(name, str) and not os.path.isfile(name))  # noqa: PTH113
    kept = (_kept, ()) if transpose else ((), _kept)
    request = Request(variable, header, name_column, decimal, encoding, vectors, _in_parts, *kept)

    is_named = isinstance(source, str | os.PathLike)
    with blaming(os.fspath(source) if is_named else None), explaining():
        contents = (
            _from_name(os.fspath(source), format, request) if is_named else _from_object(source, request)
        )
        request.fetch(contents.vectors, contents.vectors.get)
        dataset = source if isinstance(source, Dataset) else _as_dataset(contents)
        if is_named or transpose or image_shape or given:
            dataset = _checked(dataset)
        if transpose:
            dataset = _transposed(dataset)
        if image_shape:
            dataset = _as_image(dataset, image_shape)
        if given:
            from mpinmf.io.naming import annotate

            dataset = annotate(dataset, given, contents, encoding)
        return dataset


def _from_object(source: Any, request: Request) -> Contents:
    if _is_instance(source, "anndata", "AnnData"):
        from mpinmf.io.formats.annotated import from_anndata

        _check_request(request, ("variable",), "an AnnData object")
        return from_anndata(source, request)
    if _is_instance(source, "pandas", "DataFrame"):
        from mpinmf.io.formats.frames import from_frame

        _check_request(request, ("name_column",), "a DataFrame")
        return from_frame(source, request, "DataFrame")
    _check_request(request, (), "a matrix in memory")
    return Contents(source, "")


def _is_instance(value: Any, module: str, name: str) -> bool:
    """No object can come from a library that has not been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _from_name(text: str, format_name: str | None, request: Request) -> Contents:
    path, (scheme, colon, rest) = Path(text), text.partition(":")
    if scheme in GENERATORS and not path.is_file():
        _check_request(request, (), "a generator")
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
    return _from_file(path, FORMATS[format_name] if format_name else _format_of(path), request)


def _from_file(path: Path, file_format: Format, request: Request) -> Contents:
    _check_request(request, file_format.takes, f"the {file_format.title} format")
    module, function = file_format.reader.rsplit(".", 1)
    reader = getattr(import_module(f"mpinmf.io.formats.{module}"), function)
    with expecting_damage(f"a {file_format.title} file"):
        contents = reader(path, request)
    if isinstance(contents.matrix, Unread):
        # The ranks need not have the same working folder.
        located = dataclasses.replace(contents.matrix, path=path.absolute(), title=file_format.title)
        return dataclasses.replace(contents, matrix=located)
    return contents


def _check_request(request: Request, takes: tuple[str, ...], what: str) -> None:
    for name in ("variable", *TEXT.takes):
        if getattr(request, name) is not None and name not in takes:
            raise InputError(f"--{name.replace('_', '-')} does not apply to {what}.")


def _format_of(path: Path) -> Format:
    if path.is_dir():
        return FORMATS["10x"]
    # PETSc's files have no customary suffix.
    if petsc_binary.index_type(path):
        return FORMATS["petsc"]
    formats = [*FORMATS.values(), TEXT]
    for file_format in formats:
        if plain_name(path).lower().endswith(file_format.suffixes):
            return file_format
    known = ", ".join(suffix for file_format in formats for suffix in file_format.suffixes)
    raise InputError(
        f"unknown format. Give --format ({', '.join(FORMATS)}), or a name that ends in one of {known}. "
        "Text may be compressed, as in .mtx.gz. Save a workbook as CSV."
    )


def _as_dataset(contents: Contents) -> Dataset:
    matrix = contents.matrix
    is_unread = isinstance(matrix, Unread)
    sides: Any = matrix.sides if is_unread else matrix.shape if isinstance(matrix, np.ndarray) else ()
    if len(sides) != 3:
        names = contents.row_names, contents.column_names
        return Dataset(matrix, *names, contents.description, notes=contents.notes)
    height, width, bands = sides
    cube = f"a cube of {height} x {width} pixels by {bands} bands"
    description = ", ".join(filter(None, [contents.description, cube]))
    pixels = matrix if is_unread else matrix.reshape(height * width, bands)
    return Dataset(pixels, description=description, image_shape=(height, width))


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
