"""The result file. Its layout, in docs/result-file.md, is a promise: add to it, but change nothing."""

import json
import os
from pathlib import Path
from time import perf_counter
from typing import Any

import h5py
import numpy as np

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.errors import InputError
from mpinmf.io.store.hdf5 import (
    created,
    opened,
    read_matrix,
    read_texts,
    read_value,
    write_matrix,
    write_texts,
    write_values,
)
from mpinmf.io.store.output import NameTakenError, check_output
from mpinmf.io.store.record import R, Record
from mpinmf.io.store.tree_file import store_tree, stored_tree
from mpinmf.runtime.timing import Spread

_HISTORY = ("iteration", "seconds", "relative_error", "objective")
_SPREAD = ("minimum", "mean", "maximum")
_TEXTS = ("row_names", "column_names", "feature_names", "fixed_names")


def write_result(result: Record, path: str | os.PathLike[str], *, force: bool) -> None:
    """Write the file, whole or not at all. The first write of a result is added to its timings.

    Without `force`, an existing file is refused unless it is of this same run: when all ranks save at
    once, the slower ones find the file of the quickest.
    """
    path, started = Path(path), perf_counter()
    _require_whole(result)
    force = force or _run_in(path) == result.run_id
    try:
        check_output(path, force=force)
        _write(result, path, force, started)
    except NameTakenError:
        if _run_in(path) != result.run_id:
            raise


def _write(result: Record, path: Path, force: bool, started: float) -> None:
    with created(path, "result", force=force) as file:
        _store(file, result)
        seconds = perf_counter() - started
        # One rank writes, and the others spend nothing.
        spent = Spread(seconds if result.ranks == 1 else 0.0, seconds / result.ranks, seconds)
        timings = result.timings | {"write": result.timings.get("write", spent)}
        _store_spreads(file.create_group("timings"), timings)
    result.timings = timings


def read_result(path: str | os.PathLike[str], kind: type[R]) -> R:
    """Raises InputError, which names the file and the cause. Fields of later versions are passed over."""
    with opened(Path(path), "result") as file:
        facts = file.attrs
        m, n = facts["shape"].tolist()
        W, H, weights = read_matrix(file["W"]), read_matrix(file["H"]), file["weights"][()]
        names: dict[str, Any] = {name: read_texts(file[name]) for name in _TEXTS if name in file}
        parts = _stored_parts(file)
        inner = parts["S"].shape if "S" in parts else (len(weights),) * 2
        if (W.shape, H.shape, len(weights)) != ((m, inner[0]), (inner[1], n), inner[0]):
            raise InputError(f"W and H do not fit a {m} x {n} matrix with k = {len(weights)}.")
        history = np.rec.fromarrays([file["history"][name][()] for name in _HISTORY], names=_HISTORY)
        return kind(
            factors=(W, H),
            shape=(m, n),
            rows=range(m),
            columns=range(n),
            weights=weights,
            relative_error=float(facts["relative_error"]),
            norm=float(facts["norm"]) if "norm" in facts else None,
            converged=bool(facts["converged"]),
            history=history.view(history.dtype.descr, np.ndarray),
            method=facts["method"],
            reason=facts["reason"],
            options=json.loads(read_value(file["options"])),
            ranks=int(facts["ranks"]),
            threads=int(facts["threads"]),
            grid=tuple(facts["grid"].tolist()) if "grid" in facts else None,
            image_shape=tuple(facts["image_shape"].tolist()) if "image_shape" in facts else None,
            tree=stored_tree(file),
            timings=_stored_spreads(file["timings"]),
            bytes_sent=_stored_spreads(file["bytes_sent"]),
            by_rank=_stored_ranks(file["by_rank"]) if "by_rank" in file else {},
            figures={name: float(value) for name, value in file["figures"].attrs.items()},
            parts=parts,
            notes=read_texts(file["notes"]),
            versions=dict(file["versions"].attrs),
            description=read_texts(file["description"])[0],
            nnz=int(facts["nnz"]) if "nnz" in facts else None,
            resumed_from=int(facts["resumed_from"]),
            run_id=facts["run_id"],
            **names,
        )


def _require_whole(result: Record) -> None:
    m, n = result.shape
    if (len(result.rows), len(result.columns)) != (m, n):
        raise InputError(
            f"this rank has only {len(result.rows)} of W's {m} rows and {len(result.columns)} of H's {n} "
            'columns, so it cannot save the result. Use gather="all", or gather="root" and save on rank 0, '
            "or call save(path, comm=comm) on every rank."
        )


def _run_in(path: Path) -> str | None:
    # Opening a pipe would wait for a writer.
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for some names
        return None
    try:
        with opened(path, "result") as file:
            return file.attrs["run_id"]
    except InputError:
        return None


def _store(file: h5py.File, result: Record) -> None:
    """Everything but the timings."""
    facts = {
        "run_id": result.run_id,
        "shape": result.shape,
        "nnz": result.nnz,
        "k": result.k,
        "relative_error": result.relative_error,
        "norm": result.norm,
        "n_iter": len(result.history),
        "converged": int(result.converged),
        "method": result.method,
        "reason": result.reason,
        "ranks": result.ranks,
        "threads": result.threads,
        "grid": result.grid,
        "resumed_from": result.resumed_from,
        "image_shape": result.image_shape,
    }
    file.attrs.update({name: value for name, value in facts.items() if value is not None})
    write_matrix(file, "W", result.factors[0])
    write_matrix(file, "H", result.factors[1])
    for name, part in result.parts.items():
        # What a step of --prepare has learned is named by the step's position.
        write_matrix(file.require_group("preparation") if name[0].isdigit() else file, name, part)
    write_values(file, {"weights": result.weights, "options": json.dumps(result.options)})
    texts = {name: getattr(result, name) for name in (*_TEXTS, "notes")} | {
        "description": [result.description]
    }
    for name, values in texts.items():
        if values is not None:
            write_texts(file, name, values)
    write_values(file.create_group("history"), {name: result.history[name] for name in _HISTORY})
    file.create_group("figures").attrs.update(result.figures)
    file.create_group("versions").attrs.update(result.versions)
    _store_spreads(file.create_group("bytes_sent"), result.bytes_sent)
    if result.by_rank:
        group = file.create_group("by_rank")
        write_texts(group, "phase", result.by_rank)
        write_values(group, {"figures": np.stack(list(result.by_rank.values()))})
    if result.tree is not None:
        store_tree(file, result.tree)


def _stored_parts(file: h5py.File) -> dict[str, DenseOrSparse]:
    """Every matrix but the factors. Only `write_matrix` gives an entry an encoding-type."""
    entries = [*file.items(), *file.get("preparation", {}).items()]
    # h5py gives None for an entry that it cannot open.
    if broken := [name for name, entry in entries if entry is None]:
        raise ValueError(f"{broken[0]} cannot be opened")
    matrices = {name: entry for name, entry in entries if "encoding-type" in entry.attrs}
    return {name: read_matrix(entry) for name, entry in matrices.items() if name not in ("W", "H")}


def _stored_ranks(group: h5py.Group) -> dict[str, Array]:
    return dict(zip(read_texts(group["phase"]), group["figures"][()], strict=True))


def _store_spreads(group: h5py.Group, spreads: dict[str, Spread]) -> None:
    write_texts(group, "phase", spreads)
    for name in _SPREAD:
        write_values(group, {name: np.array([getattr(spread, name) for spread in spreads.values()], float)})


def _stored_spreads(group: h5py.Group) -> dict[str, Spread]:
    columns = (group[name][()].tolist() for name in _SPREAD)
    return dict(zip(read_texts(group["phase"]), map(Spread, *columns), strict=True))
