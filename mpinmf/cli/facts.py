"""Results and trees as plain values: what `--json` prints, and what a summary is made from."""

from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from mpinmf.dissection.tree import Tree
    from mpinmf.result import Result
    from mpinmf.runtime.timing import Spread

Facts: TypeAlias = dict[str, Any]


def result_facts(result: "Result") -> Facts:
    """The keys are the names of the result's attributes."""
    return {
        "description": result.description,
        "shape": result.shape,
        "nnz": result.nnz,
        "k": result.k,
        "method": result.method,
        "reason": result.reason,
        "tree": result.tree and tree_facts(result.tree),
        "grid": result.grid,
        "ranks": result.ranks,
        "threads": result.threads,
        "relative_error": result.relative_error,
        "explained": result.explained,
        "figures": result.figures,
        "stability": None if result.stability is None else result.stability.tolist(),
        "resumed_from": result.resumed_from,
        "n_iter": result.n_iter,
        "converged": bool(result.converged),
        "density": dict(zip("WH", result.density, strict=True)),
        "notes": result.notes,
        "timings": spread_facts(result.timings),
        "bytes_sent": spread_facts(result.bytes_sent),
        "options": result.options,
        "versions": result.versions,
    }


def density_over_ranks(result: "Result", nonzeros: list[tuple[int, int]]) -> Facts:
    """The "density" of a result whose factors are divided among ranks with these `nonzeros`."""
    sizes = result.shape[0] * result.factors[0].shape[1], result.factors[1].shape[0] * result.shape[1]
    return {
        name: sum(counts) / max(1, size) for name, size, *counts in zip("WH", sizes, *nonzeros, strict=True)
    }


def tree_facts(tree: "Tree") -> Facts:
    return {
        "ordering": tree.ordering,
        "partitioner": tree.partitioner,
        "height": tree.height,
        "n_leaves": tree.n_leaves,
        "row_separator_share": tree.row_separator_share,
        "column_separator_share": tree.column_separator_share,
    }


def spread_facts(spreads: dict[str, "Spread"]) -> Facts:
    return {name: spread._asdict() for name, spread in spreads.items()}
