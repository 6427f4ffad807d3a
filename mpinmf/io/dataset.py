"""What `read` returns, and what passes between it and the reader of a format."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.errors import InputError


@dataclass(frozen=True)
class Dataset:
    """A matrix with the values of its source, its names if it has any, and how it was read.

    `read` returns one, and `factorize` and `transform` take one in place of a matrix.

    Parameters
    ----------
    matrix : ndarray or scipy.sparse.csr_array of shape (m, n)
        Samples by features.
    row_names : list of m str, optional
    column_names : list of n str, optional
        `transform` matches columns by them.
    description : str
        The format, and each choice that was made in reading it.
    labels : ndarray of shape (m,), optional
        A class for each row, as numbers or strings. A fit is scored against them.
    image_shape : (height, width), optional
        Where the rows are pixels: `W[:, j].reshape(image_shape)` is a map.
    notes : tuple of str
        The rows and columns that were set aside. A result repeats them.
    batches : ndarray of shape (m,), optional
        Each row's batch, whose effects a fit takes out.

    Examples
    --------
    >>> import mpinmf
    >>> import numpy as np
    >>> data = mpinmf.Dataset(np.eye(2), row_names=["a", "b"], column_names=["x", "y"])
    >>> mpinmf.factorize(data, 1).column_names
    ['x', 'y']
    """

    matrix: DenseOrSparse
    row_names: list[str] | None = None
    column_names: list[str] | None = None
    description: str = ""
    labels: Array | None = None
    image_shape: tuple[int, int] | None = None
    notes: tuple[str, ...] = ()
    batches: Array | None = None


@dataclass(frozen=True)
class Request:
    """What the caller said about a source. None leaves the matter to the reader."""

    variable: str | None = None
    header: bool | None = None
    name_column: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    vectors: tuple[str, ...] = ()
    """The columns or variables of the source that hold names or labels."""
    in_parts: bool = False
    """Whether a reader that can do so should leave a large matrix `Unread`."""
    kept_rows: Sequence[str] = ()
    kept_columns: Sequence[str] = ()
    """The names of rows and columns that are known to be data, whatever they look like."""
    columns: Any = None
    drop_columns: Any = None
    kind: str | None = None
    """Whether a text, a sheet or a frame is a "table", "triplets" or "edges", if the caller has said."""
    nan_is_missing: bool = False
    backed: bool = False
    """Whether an object that keeps its matrix in a file should be left `Backed`."""

    def check(self, takes: Collection[str], what: str) -> None:
        """Refuse an option that the reader of `what` would not heed."""
        for name in ("variable", "header", "name_column", "decimal", "columns", "drop_columns"):
            if getattr(self, name) is not None and name not in takes:
                raise InputError(f"--{name.replace('_', '-')} does not apply to {what}.")

    def fetch(self, available: Collection[str], load: Callable[[str], Any]) -> dict[str, Any]:
        """Each of `vectors`, by name, from a source that has those `available`."""
        for name in self.vectors:
            if name not in available:
                offer = f" There are: {', '.join(list(available)[:30])}." if available else ""
                raise InputError(f"{name!r} is neither a file nor a column or variable of the input.{offer}")
        return {name: load(name) for name in self.vectors}

    def fetch_sides(
        self, of_rows: Any, of_columns: Any, load: Callable[[Any], Any] = lambda vector: vector
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """`Contents.vectors` and `column_vectors`, from a mapping of vectors for each side."""
        sides = {name: side for side in (of_columns, of_rows) for name in side}
        vectors = self.fetch(sides, lambda name: load(sides[name][name]))
        return vectors, {name: load(of_columns[name]) for name in vectors if name in of_columns}


@dataclass(frozen=True)
class Contents:
    """A matrix or cube as a reader found it, unchecked, with the vectors that were requested."""

    matrix: Any
    description: str
    row_names: list[str] | None = None
    column_names: list[str] | None = None
    vectors: dict[str, Any] = field(default_factory=dict)
    column_vectors: dict[str, Any] = field(default_factory=dict)
    """For the columns, these go before `vectors` of the same name."""
    numbered_columns: bool = False
    """Whether the format defines column j as line j of a vocabulary, which may then be longer."""
    labels: Array | None = None
    notes: tuple[str, ...] = ()
