"""Seeded test matrices, named by a spec: `NAME:SIZE`, then any `,key=value` parameters."""

import inspect
import itertools
import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, dia_array, get_index_dtype

from mpinmf.arrays import Array, DenseOrSparse, Sparse
from mpinmf.canonical import check_shape
from mpinmf.errors import InputError
from mpinmf.io.dataset import Dataset
from mpinmf.memory import require_memory

# Entries made at a time, which bounds the temporaries.
_BLOCK = 2**19


def _mesh(*sides: int, seed: int = 0) -> Sparse:
    """The symmetric 5- or 7-point stencil on a grid numbered in C order, with weights in [0.5, 1.5)."""
    n = math.prod(sides)
    axes = [(side, math.prod(sides[axis + 1 :])) for axis, side in enumerate(sides) if side > 1]
    _check_size((n, n), 28 * n * (1 + 2 * len(axes)))
    rng = np.random.default_rng(seed)
    diagonals, offsets = np.zeros((1 + 2 * len(axes), n)), [0]
    diagonals[0] = rng.uniform(0.5, 1.5, n)
    for (side, stride), below, above in zip(axes, diagonals[1::2], diagonals[2::2], strict=True):
        # The last point of each line along this axis has no successor.
        edges = below.reshape(-1, side, stride)[:, :-1]
        edges[...] = rng.uniform(0.5, 1.5, edges.shape)
        above[stride:] = below[:-stride]
        offsets += [-stride, stride]
    return dia_array((diagonals, offsets), shape=(n, n)).tocsr()


def _neighbours(n: int, *, neighbours: int = 12, seed: int = 0) -> Sparse:
    """The n x n graph of random points in the unit square: 1 where either is among the other's nearest."""
    from scipy.spatial import KDTree

    if neighbours >= n:
        raise InputError(f"{neighbours} neighbours need more than {n} points. Lower neighbours=...")
    _check_size((n, n), n * (64 + 32 * neighbours))
    points = np.random.default_rng(seed).random((n, 2))
    tree = KDTree(points)
    index_dtype = get_index_dtype(maxval=2 * n * neighbours)
    nearest = np.empty((n, neighbours), index_dtype)
    # In the tree's order, successive queries touch the same memory.
    for part in np.array_split(tree.indices, min(n, 1 + nearest.size // _BLOCK)):
        nearest[part] = tree.query(points[part], neighbours + 1)[1][:, 1:]
    nearest.sort(axis=1)
    indptr = np.arange(0, nearest.size + 1, neighbours, dtype=index_dtype)
    directed = csr_array((np.ones(nearest.size, bool), nearest.ravel(), indptr), shape=(n, n))
    return (directed + directed.T).astype(np.float64)


def _powerlaw(m: int, n: int, *, nnz: int | None = None, rank: int = 20, seed: int = 0) -> Sparse:
    """Counts of n words in m documents, with exactly `nnz` non-zeros and `rank` planted topics."""
    if nnz is None:
        nnz = max(1, min(100 * m, m * n // 20))
    # Under Zipf's law, filling a matrix further takes ever more draws for each new entry.
    if nnz > (limit := max(1, m * n // 4)):
        raise InputError(f"nnz can be at most a quarter of the entries, which is {limit:,}.")
    index_dtype = get_index_dtype(maxval=max(nnz, n))
    index_size = np.dtype(index_dtype).itemsize
    n_blocks = min(m, 1 + max(nnz, m) // _BLOCK)
    _check_size((m, n), (8 + index_size) * nnz + 8 * (m + n) + 200 * nnz // n_blocks)

    rng = np.random.default_rng(seed)
    vocabulary = rng.permutation(n)
    data, indices, indptr = np.empty(nnz), np.empty(nnz, index_dtype), np.zeros(m + 1, index_dtype)
    for first, last in itertools.pairwise(m * block // n_blocks for block in range(n_blocks + 1)):
        start, stop = nnz * first // m, nnz * last // m
        cells, data[start:stop] = _documents(rng, last - first, vocabulary, rank, stop - start)
        indices[start:stop] = cells % n
        indptr[first + 1 : last + 1] = start + cells.searchsorted(n * np.arange(1, last - first + 1))
    return csr_array((data, indices, indptr), shape=(m, n))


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


def _lowrank(m: int, n: int, *, rank: int = 10, noise: float = 0.05, seed: int = 0) -> Array:
    """Dense W H with exponential factors, plus Gaussian noise of norm `noise` ||W H||, clipped at zero."""
    _check_size((m, n), 8 * (m * n + rank * (m + n)))
    rng = np.random.default_rng(seed)
    W, H = rng.standard_exponential((m, rank)), rng.standard_exponential((rank, n))
    A = W @ H
    if noise:
        deviation = noise * np.linalg.norm(A) / math.sqrt(A.size)
        for block in np.array_split(A.reshape(-1), 1 + A.size // _BLOCK):
            np.maximum(block + rng.normal(scale=deviation, size=block.size), 0, out=block)
    return A


def _check_size(shape: tuple[int, int], n_bytes: int) -> None:
    check_shape(shape)
    require_memory(n_bytes, "generating it", "Choose a smaller size.")


class Generator(NamedTuple):
    """`make` takes the sides as positional arguments and the spec's parameters as keywords."""

    make: Callable[..., DenseOrSparse]
    n_sides: tuple[int, ...]
    example: str
    description: str


GENERATORS = {
    "mesh": Generator(_mesh, (2, 3), "200x200", "generated mesh"),
    "neighbours": Generator(_neighbours, (1,), "50000", "generated nearest-neighbour graph"),
    "powerlaw": Generator(_powerlaw, (2,), "20000x10000", "generated power-law counts"),
    "lowrank": Generator(_lowrank, (2,), "2000x1000", "generated low rank plus noise"),
}


def generate(spec: str) -> Dataset:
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
    return Dataset(generator.make(*map(int, sides), **parameters), description=generator.description)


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
