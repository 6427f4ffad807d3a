"""A frontal tree in HDF5, as part of a result file or in a file of its own. See docs/result-file.md."""

from pathlib import Path

import h5py

from mpinmf.dissection.tree import Tree
from mpinmf.io.store.hdf5 import created, write_values
from mpinmf.io.store.output import check_output

# These names are the file format, and must outlive any renaming in Tree.
_ARRAYS = ("parent", "row_offsets", "row_indices", "column_offsets", "column_indices", "front_nnz")
_DERIVED = ("row_permutation", "column_permutation", "row_node", "column_node")


def write_tree(tree: Tree, path: Path, *, force: bool) -> None:
    """Write a tree file, whole or not at all."""
    check_output(path, force=force)
    with created(path, "tree", force=force) as file:
        store_tree(file, tree)


def store_tree(file: h5py.File, tree: Tree) -> None:
    """Add the group `tree`, with what other programs would otherwise have to derive from the fronts."""
    group = file.create_group("tree")
    group.attrs.update(
        {"shape": (tree.n_rows, tree.n_columns), "ordering": tree.ordering, "partitioner": tree.partitioner}
    )
    write_values(group, {name: getattr(tree, name) for name in _ARRAYS + _DERIVED})
    if tree.sketch is not None:
        group.create_dataset(
            "sketch", data=tree.sketch, compression="gzip", compression_opts=1, fletcher32=True
        )


def stored_tree(file: h5py.File) -> Tree | None:
    if "tree" not in file:
        return None
    group = file["tree"]
    m, n = group.attrs["shape"].tolist()
    arrays = {name: group[name][()] for name in _ARRAYS}
    if "sketch" in group:
        arrays["sketch"] = group["sketch"][()]
    return Tree(m, n, group.attrs["ordering"], group.attrs["partitioner"], **arrays)
