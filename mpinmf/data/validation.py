"""From whatever a caller passes to a matrix that the kernels can trust."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from mpinmf.arrays import Array, DenseOrSparse, Sparse
from mpinmf.errors import InputError, flag, wording
from mpinmf.io.canonical import canonical_csr, check_numeric, check_shape, format_shape
from mpinmf.io.faults import blaming
from mpinmf.runtime.memory import require_memory

NEGATIVES = ("error", "abs", "clip", "shift-nonzeros")
DTYPES = ("float32", "float64")

# Values are visited in blocks that stay in cache: several operations then cost one pass over memory,
# and temporaries stay small.
_BLOCK = 2**16


@dataclass(frozen=True)
class Prepared:
    """A finite, non-negative m x n matrix, and a sentence for each change made to its values.

    `matrix` is a C- or F-contiguous ndarray, or a CSR array with sorted indices and no duplicates or stored
    zeros. It may share memory with the caller's, and may be read-only: never write to it.
    """

    matrix: DenseOrSparse
    notes: list[str]
    largest: float
    """The largest magnitude."""


class Part(NamedTuple):
    """Where some rows lie in a matrix whose parts are all being checked at once, and how to confer."""

    first_row: int = 0
    other_rows: int = 0
    allgather: Callable[[Any], list[Any]] = lambda own: [own]
    agreeing: Callable[[], AbstractContextManager[None]] = nullcontext


_WHOLE = Part()


def prepare(
    matrix: Any,
    *,
    negatives: str = "error",
    dtype: str | None = None,
    row_names: Sequence[str] | None = None,
    column_names: Sequence[str] | None = None,
    minimum: float = 0.0,
    signed: bool = False,
    part: Part = _WHOLE,
    advise: bool = True,
) -> Prepared:
    """Check an m x n array-like or scipy sparse matrix, and copy it only if it needs a change.

    `negatives` is one of NEGATIVES. `dtype` is one of DTYPES; by default float32 stays and all else becomes
    float64. The names serve to say where a bad entry is. For a part of a matrix, `minimum` is the least
    entry of the whole, which `shift-nonzeros` needs. With `signed`, negative entries are no error.
    With a `part` it communicates, and the names, messages and notes are those of the whole matrix.
    Raises InputError, which with `advise` names the options that would let such data through.
    """
    if negatives not in NEGATIVES:
        raise InputError(f"--negatives must be one of {', '.join(NEGATIVES)}, not {negatives!r}.")
    if dtype is not None and dtype not in DTYPES:
        raise InputError(f"--dtype must be one of {', '.join(DTYPES)}, not {dtype!r}.")
    sparse = issparse(matrix)
    with part.agreeing():
        A = (
            canonical_csr(matrix, keep_float32=dtype != "float64")
            if sparse
            else contiguous(matrix, advise=advise)
        )
    target = np.dtype(dtype or ("float32" if A.dtype.type is np.float32 else "float64"))

    entries = _Entries(A, row_names, column_names, part)
    low, high = entries.finite_range(advise)
    magnitude = max(float(high), -float(low))
    if signed and negatives == "error":
        low, high = 0, magnitude
    low = minimum if minimum < low and minimum < 0 else low
    if low < 0 and negatives == "error":
        found = entries.describe("negative", lambda x: x < 0)
        raise InputError(wording().negative_entries(found) if advise else f"the matrix has {found}.")

    values, notes = entries.values, list[str]()
    if low < 0 or values.dtype != target or not all(part.allgather(values.flags.aligned)):
        shape = format_shape((A.shape[0] + part.other_rows, A.shape[1]))
        with part.agreeing():
            require_memory(values.size * target.itemsize, f"a {target} copy of the {shape} matrix")
        _check_magnitude(low, high, negatives, values.dtype, target)
        values, notes = _convert(values, low, negatives, target, part)

    largest = float(values.max(initial=0)) if low < 0 else float(high)
    if not sparse:
        return Prepared(values.reshape(A.shape, order=entries.order), notes, largest)
    may_hold_zeros = low <= 0 or bool(notes)
    return Prepared(_with_values(A, values, drop_zeros=may_hold_zeros and not values.all()), notes, largest)


def prepare_option(matrix: Any, option: str, dtype: str | None, *, signed: bool = False) -> DenseOrSparse:
    """`prepare` for a matrix that an option gives. A refusal names it, and has no advice about the data."""
    with blaming(option):
        return prepare(matrix, dtype=dtype, signed=signed, advise=False).matrix


def least_entry(matrix: Any) -> float:
    """The least entry of anything that `prepare` takes, or 0 if that is less."""
    A = canonical_csr(matrix, keep_float32=False) if issparse(matrix) else contiguous(matrix)
    return min(0.0, float(_Entries(A, None, None).finite_range()[0]))


def contiguous(matrix: Any, *, advise: bool = True) -> Array:
    """An array-like as a numeric, C- or F-contiguous m x n ndarray."""
    try:
        A = np.asarray(matrix)
        if A.dtype == object and A.ndim == 2:
            A = A.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"the matrix is not a rectangular array of numbers: {error}") from error
    if A.ndim == 0:
        raise InputError(f"expected a 2-D array or a sparse matrix, but found {type(matrix).__name__}.")
    check_shape(A.shape)
    check_numeric(A.dtype)
    if np.ma.isMaskedArray(matrix) and np.ma.is_masked(matrix):
        raise InputError(
            f"the matrix has {_count(int(np.ma.count_masked(matrix)), 'masked')}. Fill them first, "
            f"for example with `matrix.filled(0)`.{_leaving_out('masked') * advise}"
        )
    if not A.flags.forc:
        require_memory(A.nbytes, f"a contiguous copy of the {format_shape(A.shape)} matrix")
        A = A.copy(order="K")
    return A


class _Entries:
    """A matrix's stored values as one vector, and where in the matrix each of them is."""

    def __init__(
        self, A: Any, row_names: Sequence[str] | None, column_names: Sequence[str] | None, part: Part = _WHOLE
    ) -> None:
        self.matrix, self.part = A, part
        self.order: Any = "C" if issparse(A) or A.flags.c_contiguous else "F"
        self.values: Array = A.data if issparse(A) else A.ravel(self.order)
        self.names = {"row": row_names, "column": column_names}
        for (axis, names), side in zip(
            self.names.items(), (A.shape[0] + part.other_rows, A.shape[1]), strict=True
        ):
            if names is not None and len(names) != side:
                raise InputError(f"there are {len(names):,} {axis} names for {side:,} {axis}s.")

    def finite_range(self, advise: bool = True) -> tuple[Any, Any]:
        """The least and greatest value, after refusing any that are complex, NaN or infinite."""
        if self.values.dtype.kind == "c":
            found = self.describe("complex", lambda x: x.imag != 0) or "a complex type"
            raise InputError(f"the matrix has {found}. NMF needs real data: pass magnitudes or real parts.")
        own = [(block.min(), block.max()) for _, block in _blocks(self.values)]
        extremes = np.array([pair for pairs in self.part.allgather(own) for pair in pairs] or [(0, 0)])
        if not np.isfinite(extremes).all():
            faults = (self.describe("NaN", np.isnan), self.describe("infinite", np.isinf))
            advice = _leaving_out("NaN") if faults[0] and advise else ""
            found = " and ".join(filter(None, faults))
            raise InputError(f"the matrix has {found}. Replace them, or remove their rows.{advice}")
        return extremes.min(), extremes.max()

    def describe(self, kind: str, test: Callable[[Array], Array]) -> str:
        """How many entries pass `test`, and the first of them in reading order; empty if none does."""
        count, firsts = 0, []
        for start, block in _blocks(self.values):
            found = start + np.flatnonzero(test(block))
            if found.size:
                count += found.size
                rows, columns = self._locate(found)
                # Within a row, both storage orders give the columns in order.
                best = rows.argmin()
                firsts.append(
                    (self.part.first_row + int(rows[best]), int(columns[best]), self.values[found[best]])
                )
        counts, earliest = zip(*self.part.allgather((count, min(firsts, default=None))), strict=True)
        if not (count := sum(counts)):
            return ""
        *position, value = min(filter(None, earliest))
        where = ", ".join(
            f"{axis} {i + 1}" if names is None else f"{axis} '{list(names)[i]}'"
            for (axis, names), i in zip(self.names.items(), position, strict=True)
        )
        origin = ", counting from 1" if any(names is None for names in self.names.values()) else ""
        return f"{_count(count, kind)} (the first is {value:.6g} at {where}{origin})"

    def _locate(self, found: Array) -> tuple[Array, ...]:
        if issparse(self.matrix):
            indptr = self.matrix.indptr
            return indptr.searchsorted(found.astype(indptr.dtype), "right") - 1, self.matrix.indices[found]
        return np.unravel_index(found, self.matrix.shape, order=self.order)


def _check_magnitude(
    low: Any, high: Any, negatives: str, source: np.dtype[Any], target: np.dtype[Any]
) -> None:
    """Refuse data whose largest entry, once negatives are dealt with, is outside the range of `target`."""
    extremes = np.array([low, high], dtype=np.promote_types(source, np.float64))
    with np.errstate(over="ignore"):
        largest = (_without_negatives(extremes, low, negatives) if low < 0 else extremes).max()
    limits = np.finfo(target)
    # Above this floor, whatever underflows is below the rounding error of the largest entry.
    floor = 0 if np.can_cast(source, target) else limits.tiny / limits.eps
    if largest > limits.max or 0 < largest < floor:
        cure = "Use --dtype float64, or rescale the data." if target == np.float32 else "Rescale the data."
        size = "large" if largest > 1 else "small"
        raise InputError(f"the largest entry, {largest:.6g}, is too {size} for {target}. {cure}")


def _convert(
    values: Array, low: Any, negatives: str, target: np.dtype[Any], part: Part
) -> tuple[Array, list[str]]:
    """A new vector of type `target` with no negatives, and notes on what changed. `low` is the minimum."""
    result = np.empty(values.size, target)
    working = np.promote_types(values.dtype, target)
    narrowing = values.dtype.kind == "f" and working != target
    n_negative = n_erased = n_underflowed = 0
    for start, block in _blocks(values):
        fixed, out = block, result[start : start + block.size]
        if low < 0:
            n_negative += int(np.count_nonzero(block < 0))
            n_erased += int(np.count_nonzero(block == low))
            fixed = _without_negatives(block.astype(working, copy=False), low, negatives)
        with np.errstate(under="ignore"):
            out[:] = fixed
        if narrowing:
            n_underflowed += int(np.count_nonzero(fixed != 0) - np.count_nonzero(out != 0))

    counts = part.allgather((n_negative, n_erased, n_underflowed))
    n_negative, n_erased, n_underflowed = map(sum, zip(*counts, strict=True))
    notes = []
    if low < 0:
        negative = _count(n_negative, "negative")
        notes.append(
            {
                "abs": f"took the absolute value of {negative}",
                "clip": f"clipped {negative} to zero",
                "shift-nonzeros": f"subtracted the minimum, {low:.6g}, from the non-zeros, "
                f"which erased {n_erased:,} of them",
            }[negatives]
        )
    if n_underflowed:
        notes.append(f"{_count(n_underflowed, 'tiny')} became zero in {target}")
    return result, notes


def _without_negatives(values: Array, low: Any, negatives: str) -> Array:
    if negatives == "abs":
        return np.abs(values)
    if negatives == "clip":
        return np.maximum(values, 0)
    return np.where(values != 0, values - low, 0)


def _with_values(A: Sparse, values: Array, *, drop_zeros: bool) -> Sparse:
    if values is A.data and not drop_zeros:
        return A
    if drop_zeros:
        # This works in place, and A's arrays may be the caller's.
        own_values = values.copy() if values is A.data else values
        result = csr_array((own_values, A.indices.copy(), A.indptr.copy()), shape=A.shape)
        result.eliminate_zeros()
    else:
        result = csr_array((values, A.indices, A.indptr), shape=A.shape)
    result.has_canonical_format = True
    return result


def _blocks(values: Array) -> Iterator[tuple[int, Array]]:
    for start in range(0, values.size, _BLOCK):
        yield start, values[start : start + _BLOCK]


def _leaving_out(kind: str) -> str:
    return f" {flag('missing', 'nan')} leaves {kind} entries out of the fit."


def _count(n: int, kind: str) -> str:
    return f"{n:,} {kind} {'entry' if n == 1 else 'entries'}"
