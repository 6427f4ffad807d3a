"""What a result file holds. `Result` adds all that is derived from it."""

import uuid
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.dissection.tree import Tree
from mpinmf.runtime.timing import Spread


@dataclass(kw_only=True, eq=False, repr=False)
class Record:
    """The factors, and the facts of the run that found them."""

    factors: tuple[DenseOrSparse, DenseOrSparse]
    """W and H in the form that they were computed in. Use `W` and `H`, or `W_sparse` and `H_sparse`."""
    shape: tuple[int, int]
    """The shape of A, which is m x m where A is a graph or kernel matrix made from the samples."""
    rows: range
    columns: range
    """The rows of W and columns of H that this rank has: all of them, unless `gather` said otherwise."""
    weights: Array
    """The Frobenius norm of each component's term of W H; 0 for a component that stayed empty."""
    relative_error: float
    """||A - W H|| / ||A||, of exactly these factors."""
    norm: float | None = None
    """||A||, over the entries that count; None if a file does not hold it."""
    converged: bool
    history: Array
    """A record array, one row per iteration: iteration, seconds, relative_error and objective."""
    method: str
    reason: str
    """Why `--method auto` chose that method; empty if it was asked for."""
    options: dict[str, Any]
    ranks: int
    threads: int
    grid: tuple[int, int] | None = None
    tree: Tree | None = None
    timings: dict[str, Spread] = field(default_factory=dict)
    """Seconds in each phase, over the ranks."""
    bytes_sent: dict[str, Spread] = field(default_factory=dict)
    by_rank: dict[str, Array] = field(default_factory=dict)
    """For each phase, a record array with an entry for each rank and the fields of `timing.Figures`."""
    figures: dict[str, float] = field(default_factory=dict)
    """What else the model or loss reports, such as the divergence."""
    parts: dict[str, DenseOrSparse] = field(default_factory=dict)
    """Other arrays, such as S or what `transform` needs of a preparation. All of them are saved."""
    notes: list[str] = field(default_factory=list)
    row_names: list[str] | None = None
    column_names: list[str] | None = None
    feature_names: list[str] | None = None
    """The input's column names, where A is a graph or kernel matrix made from it."""
    fixed_names: list[str] | None = None
    """The names of the first components, where they were fixed and came with names."""
    image_shape: tuple[int, int] | None = None
    """For a cube, the height and width of the image whose pixels are the rows, in C order."""
    versions: dict[str, str] = field(default_factory=dict)
    description: str = ""
    """How the input was read; empty for a matrix that was passed in."""
    resumed_from: int = 0
    """The iteration that a checkpoint was resumed from, or 0."""
    nnz: int | None = None
    """The non-zeros of A, if it is sparse."""
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """The same on all ranks of one run, and different for every run."""

    @property
    def k(self) -> int:
        return len(self.weights)


R = TypeVar("R", bound=Record)
