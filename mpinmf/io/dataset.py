"""What every reader returns."""

from dataclasses import dataclass

from mpinmf.arrays import DenseOrSparse


@dataclass(frozen=True)
class Dataset:
    """An m x n matrix with the values of its source, its names if it has any, and how it was read."""

    matrix: DenseOrSparse
    row_names: list[str] | None = None
    column_names: list[str] | None = None
    description: str = ""
