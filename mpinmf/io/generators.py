"""Seeded test matrices, named by a spec: `NAME:SIZE`, then any `,key=value` parameters.

Each rank of a communicator makes its even share of the rows, and the matrix is the same for any communicator.
"""

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, dia_array, get_index_dtype

from mpinmf.arrays import Array, DenseOrSparse, Sparse
from mpinmf.errors import InputError
from mpinmf.io.canonical import check_shape
from mpinmf.io.dataset import Dataset
from mpinmf.io.unread import Unread, is_large, own_range, require_share
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.entries import rows_of_transpose
from mpinmf.parallel.rows import even_bounds

# Entries made at a time, which bounds the temporaries.
_BLOCK = 2**19


def _mesh(comm: Communicator, *sides: int, seed: int = 0) -> Sparse:
    """The symmetric 5- or 7-point stencil on a grid numbered in C order, with weights in [0.5, 1.5)."""
    n = math.prod(sides)
    axes = [(side, math.prod(sides[axis + 1 :])) for axis, side in enumerate(sides) if side > 1]
    _check_size(comm, (n, n), 28 * n * (1 + 2 * len(axes)))
    # The rows come from a slab of whole planes, which reaches as far as their neighbours do.
    (first, last), plane = own_range(comm, n), axes[0][1] if axes else 1
    start, stop = max(0, first // plane - 1) * plane, min(n, (last // plane + 2) * plane)
    size = stop - start

    def weights(skipped: int, shape: int | tuple[int, ...]) -> Array:
        return np.random.Generator(np.random.PCG64(seed).advance(skipped)).uniform(0.5, 1.5, shape)

    diagonals, offsets, drawn = np.zeros((1 + 2 * len(axes), size)), [0], n
    diagonals[0] = weights(start, size)
    for (side, stride), below, above in zip(axes, diagonals[1::2], diagonals[2::2], strict=True):
        # The last point of each line along this axis has no successor.
        edges = below.reshape(-1, min(side, size // stride), stride)[:, :-1]
        edges[...] = weights(drawn + start - (0 if stride == plane else start // side), edges.shape)
        above[stride:] = below[:-stride]
        offsets += [-stride, stride]
        drawn += n - n // side
    slab = dia_array((diagonals, offsets), shape=(size, size)).tocsr()
    if comm.size == 1:
        return slab
    own = slab[first - start : last - start]
    return csr_array((own.data, own.indices + start, own.indptr), shape=(last - first, n))


def _neighbours(comm: Communicator, n: int, *, neighbours: int = 12, seed: int = 0) -> Sparse:
    """The n x n graph of random points in the unit square: 1 where either is among the other's nearest."""
    from scipy.spatial import KDTree

    if neighbours >= n:
        raise InputError(f"{neighbours} neighbours need more than {n} points. Lower neighbours=...")
    _check_size(comm, (n, n), 32 * n * neighbours, 64 * n)
    points = np.random.default_rng(seed).random((n, 2))
    tree, (first, last) = KDTree(points), own_range(comm, n)
    index_dtype = get_index_dtype(maxval=2 * n * neighbours)
    nearest = np.empty((last - first, neighbours), index_dtype)
    # In the tree's order, successive queries touch the same memory.
    own = tree.indices[(tree.indices >= first) & (tree.indices < last)]
    for part in np.array_split(own, min(n, 1 + nearest.size // _BLOCK)):
        nearest[part - first] = tree.query(points[part], neighbours + 1)[1][:, 1:]
    nearest.sort(axis=1)
    indptr = np.arange(0, nearest.size + 1, neighbours, dtype=index_dtype)
    directed = csr_array((np.ones(nearest.size, bool), nearest.ravel(), indptr), shape=(last - first, n))
    back = directed.T if comm.size == 1 else rows_of_transpose(comm, directed, even_bounds(n, comm.size))
    return (directed + back).astype(np.float64)


def _powerlaw(
    comm: Communicator, m: int, n: int, *, nnz: int | None = None, rank: int = 20, seed: int = 0
) -> Sparse:
    """Counts of n words in m documents, with exactly `nnz` non-zeros and `rank` planted topics."""
    if nnz is None:
        nnz = max(1, min(100 * m, m * n // 20))
    # Under Zipf's law, filling a matrix further takes ever more draws for each new entry.
    if nnz > (limit := max(1, m * n // 4)):
        raise InputError(f"nnz can be at most a quarter of the entries, which is {limit:,}.")
    index_dtype = get_index_dtype(maxval=max(nnz // comm.size + 2 * (_BLOCK + n), n))
    index_size = np.dtype(index_dtype).itemsize
    n_blocks = min(m, 1 + max(nnz, m) // _BLOCK)
    _check_size(comm, (m, n), (8 + index_size) * nnz + 8 * m, 8 * n + 200 * nnz // n_blocks)

    rng = np.random.default_rng(seed)
    vocabulary = rng.permutation(n)
    first, last = own_range(comm, m)
    blocks = _blocks_over(first, last, m, n_blocks)
    # Where a rank's rows begin within a block is known only once the block has been made.
    room = sum(nnz * bottom // m - nnz * top // m for _, top, bottom in blocks)
    data, indices, indptr = (
        np.empty(room),
        np.empty(room, index_dtype),
        np.zeros(last - first + 1, index_dtype),
    )
    for block, top, bottom in blocks:
        count = nnz * bottom // m - nnz * top // m
        cells, counts = _documents(_stream(rng, seed, block), bottom - top, vocabulary, rank, count)
        rows = np.arange(max(top, first), min(bottom, last) + 1)
        cuts, start = cells.searchsorted(n * (rows - top)), indptr[rows[0] - first]
        indptr[rows - first] = start + cuts - cuts[0]
        kept, place = slice(cuts[0], cuts[-1]), slice(start, indptr[rows[-1] - first])
        data[place], indices[place] = counts[kept], cells[kept] % n
    return csr_array((data[: indptr[-1]], indices[: indptr[-1]], indptr), shape=(last - first, n))


def _blocks_over(first: int, last: int, m: int, n_blocks: int) -> list[tuple[int, int, int]]:
    """The number, first row and end of those even blocks of m rows that meet the rows first:last."""
    tops = even_bounds(m, n_blocks)
    met = np.flatnonzero((tops[:-1] < last) & (tops[1:] > first))
    return [(int(block), int(tops[block]), int(tops[block + 1])) for block in met]


def _stream(rng: np.random.Generator, seed: int, block: int) -> np.random.Generator:
    """Random numbers for a block, which owe nothing to the other blocks. The first goes on with `rng`."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(block,))) if block else rng


def _documents(
    rng: np.random.Generator, m: int, vocabulary: Array, rank: int, nnz: int
) -> tuple[Array, Array]:
    """The sorted flat positions and the counts of `nnz` non-zeros in m documents.

    A topic is Zipf's law over the vocabulary, begun at the topic's own word. A document takes 60% of its
    words from one topic, 20% from another and 20% from a background that all share.
    """
    n = vocabulary.size
    lengths = rng.lognormal(sigma=0.5, size=m)
    main, second = (rng.integers(1, rank + 1, (2, m)) * (n / (rank + 1))).astype(np.int64)
    first_words = np.column_stack([main, main, main, second, np.zeros_like(main)]).ravel()

    drawn = cells = counts = np.empty(0, np.int64)
    while cells.size < nnz:
        # Repeats make the yield of a draw uncertain; aim a little high, and drop the excess afterwards.
        n_draws = int(1.5 * (nnz - cells.size) * (drawn.size + 1) / (cells.size + 1)) + 1
        per_document = rng.multinomial(n_draws, lengths / lengths.sum())
        documents = np.repeat(np.arange(m), per_document)
        words = ((n + 1.0) ** rng.random(n_draws)).astype(np.int64) - 1
        words += first_words[5 * documents + rng.integers(5, size=n_draws, dtype=np.uint8)]
        drawn = np.concatenate([drawn, n * documents + vocabulary.take(words, mode="wrap")])
        cells, counts = np.unique(drawn, return_counts=True)
    excess = rng.choice(cells.size, cells.size - nnz, replace=False, shuffle=False)
    return np.delete(cells, excess), np.delete(counts, excess)


def _lowrank(
    comm: Communicator, m: int, n: int, *, rank: int = 10, noise: float = 0.05, seed: int = 0
) -> Array:
    """Dense W H with exponential factors, plus Gaussian noise of norm `noise` ||W H||, clipped at zero."""
    _check_size(comm, (m, n), 8 * m * n, 8 * rank * (m + n + 2 * rank))
    rng = np.random.default_rng(seed)
    W, H = rng.standard_exponential((m, rank)), rng.standard_exponential((rank, n))
    deviation = noise * math.sqrt(((W.T @ W) * (H @ H.T)).sum() / (m * n))
    first, last = own_range(comm, m)
    A = np.empty((last - first, n))
    # The rounding of a product depends on its shape, so blocks are always made whole.
    for block, top, bottom in _blocks_over(first, last, m, min(m, 1 + m * n // _BLOCK)):
        own, is_whole = A[max(0, top - first) : bottom - first], first <= top and bottom <= last
        rows = np.matmul(W[top:bottom], H, out=own if is_whole else None)
        if noise:
            rows += _stream(rng, seed, block).normal(scale=deviation, size=rows.shape)
            np.maximum(rows, 0, out=rows)
        if not is_whole:
            own[:] = rows[max(0, first - top) : last - top]
    return A


def _check_size(comm: Communicator, shape: tuple[int, int], n_bytes: int, each: int = 0) -> None:
    check_shape(shape)
    require_share(comm, n_bytes, "generating it", each, "Choose a smaller size.")


class Generator(NamedTuple):
    """`make` takes a communicator and the sides by position, and the spec's parameters as keywords."""

    make: Callable[..., DenseOrSparse]
    n_sides: tuple[int, ...]
    example: str
    description: str
    is_graph: bool = False


GENERATORS = {
    "mesh": Generator(_mesh, (2, 3), "200x200", "generated mesh", is_graph=True),
    "neighbours": Generator(_neighbours, (1,), "50000", "generated nearest-neighbour graph", is_graph=True),
    "powerlaw": Generator(_powerlaw, (2,), "20000x10000", "generated power-law counts"),
    "lowrank": Generator(_lowrank, (2,), "2000x1000", "generated low rank plus noise"),
}


@dataclass(frozen=True, kw_only=True)
class _Unmade(Unread):
    name: str
    size: tuple[int, ...]
    parameters: dict[str, float]

    def own_rows(self, comm: Communicator) -> DenseOrSparse:
        made = GENERATORS[self.name].make(comm, *self.size, **self.parameters)
        return rows_of_transpose(comm, made) if self.transposed else made


def generate(spec: str, *, in_parts: bool = False) -> Dataset:
    """The matrix for a spec such as `lowrank:2000x1000,rank=5`, whose name is in GENERATORS."""
    name, _, arguments = spec.partition(":")
    generator = GENERATORS[name]
    size, *settings = (part.strip() for part in arguments.split(","))
    sides = size.lower().split("x")
    if len(sides) not in generator.n_sides or not all(re.fullmatch("[1-9][0-9]{0,17}", s) for s in sides):
        raise InputError(f"expected a size in positive whole numbers, as in {name}:{generator.example}.")

    known = inspect.getfullargspec(generator.make).kwonlyargs
    parameters: dict[str, float] = {}
    for setting in settings:
        key, _, text = setting.partition("=")
        if key not in known:
            raise InputError(f"unknown parameter {key!r}; {name} takes {', '.join(known)}, as key=value.")
        if key in parameters:
            raise InputError(f"{key} is given twice.")
        parameters[key] = _parameter(key, text)
    numbers = tuple(map(int, sides))
    shape = (math.prod(numbers),) * 2 if generator.is_graph else numbers
    unmade = _Unmade(sides=shape, name=name, size=numbers, parameters=parameters)
    in_parts = in_parts and is_large(100 * shape[0] if generator.is_graph else 8 * math.prod(shape))
    return Dataset(unmade if in_parts else unmade.own_rows(Communicator()), description=generator.description)


def _parameter(key: str, text: str) -> float:
    """A parameter's value. Whole numbers may be written as 5e7; below 2^53 that is exact."""
    whole, least = key != "noise", 0 if key in ("noise", "seed") else 1
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not least <= value < 2**53 or (whole and not value.is_integer()):
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{key} must be {kind}, at least {least} and below 2^53, not {text!r}.")
    return int(value) if whole else value
