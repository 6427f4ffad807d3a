"""The factors that a caller gives: a start, and known rows of H."""

from typing import NamedTuple

from mpinmf.arrays import Array, Pair, Sparse, as_dense, transposed
from mpinmf.data.problem import Problem, companions_of
from mpinmf.options import Options


class Givens(NamedTuple):
    start: Pair | None = None
    fixed: Array | None = None
    """The known columns of H^T."""
    coefficients: Array | None = None
    """Those of the start, if it is a result of the convex model: m x k, with H^T = A^T times them."""
    fixed_names: list[str] | None = None
    laplacian: Sparse | None = None
    """Of the graph that links the rows, if it is penalised."""


def read_givens(problem: Problem, options: Options, signed_h: bool, h_rows: int) -> Givens:
    """Checked, in float64 and in the data's units, on the rank that has the problem's names.

    The problem gets a note for whatever had to be rearranged.
    """
    companions, givens = companions_of(problem.about, problem.shape), Givens()
    if options.named_start is None:
        W, H, coefficients = companions.start(options.init, options.k, inner=h_rows, signed=signed_h)
        givens = Givens(start=(W, transposed(H)), coefficients=coefficients)
    if options.fixed_h is not None:
        H, names = companions.fixed(options.fixed_h, h_rows, signed=signed_h)
        givens = givens._replace(fixed=as_dense(H).T, fixed_names=names)
    problem.notes += companions.notes
    return givens
