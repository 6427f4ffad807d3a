"""Write result files and checkpoints into a new folder, with what a later release must find in them.

Run it once for each format version, and never again: mpirun -n 2 python record.py FOLDER
"""

import json
import os
import sys
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, issparse, load_npz, save_npz

import mpinmf

_NAMES = {"row_names": [f"Zoë {i}" for i in range(14)], "column_names": [f"遺伝子{j}" for j in range(9)]}
_FRONTAL = {"k": 8, "method": "multifrontal", "height": 1}
_VARIANTS = {model: ("dense.npy", {"k": 3, "model": model}) for model in ("semi", "convex", "orthogonal")} | {
    "tri": ("dense.npy", {"k": 3, "model": "tri", "column_clusters": 2, "dtype": "float32"}),
    "symmetric": ("mesh.npz", {"k": 3, "model": "symmetric"}),
    "kernel": ("dense.npy", {"k": 3, "model": "kernel"}),
}
_LOSSES = {
    "kl": ("counts.npz", {"k": 3, "loss": "kl"}),
    "gaps": ("gaps.npy", {"k": 3, "missing": "nan"}),
    "kl-gaps": ("gaps.npy", {"k": 2, "missing": "nan", "loss": "kl", "solver": "mu"}),
}
_RESULTS = {
    "named": ("dense.npy", {"k": 3, "prepare": "unit-columns", "restarts": 2, **_NAMES}),
    "penalised": ("dense.npy", {"k": 3, "l1_w": 0.01}),
    "multifrontal": ("mesh.npz", _FRONTAL | {"k": 12, "height": 2, "refine": 0}),
    **_LOSSES,
    **_VARIANTS,
}
# Each run is halted at that stage and iteration. What is not given here has its release's default.
_CHECKPOINTS = {
    "hals": ("dense.npy", {"k": 3}, ("global", 3)),
    "admm": ("dense.npy", {"k": 3, "solver": "admm", "l1_h": 0.01}, ("global", 3)),
    **{name: (*run, ("global", 3)) for name, run in _LOSSES.items()},
    **{name: (*run, (name, 1)) for name, run in _VARIANTS.items()},
    "leaves": ("mesh.npz", _FRONTAL | {"height": 2}, ("leaves", 1)),
    "refinement": ("path.npz", _FRONTAL | {"k": 24}, ("refine", 2)),
    "hand-over": ("mesh.npz", _FRONTAL, ("refine", 2)),
}


def plain(value):
    """As JSON can hold it, with the precision and storage of arrays."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if issparse(value):
        return {"format": value.format, **plain(value.toarray())}
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {name: plain(value[name]) for name in value.dtype.names}
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "values": value.tolist()}
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def matrix_in(path):
    return np.load(path) if Path(path).suffix == ".npy" else load_npz(path)


def loss_of(result):
    return result.figures.get("divergence", result.relative_error)


def _write_inputs():
    """They are kept, since neither the generators nor numpy's random numbers are promised to stay."""
    random = np.random.default_rng(0)
    planted = random.random((14, 3)) ** 3 @ random.random((3, 9)) ** 3
    np.save("dense.npy", planted + 0.05 * random.random(planted.shape))
    np.save("gaps.npy", np.where(random.random(planted.shape) < 0.15, np.nan, np.load("dense.npy")))
    save_npz("counts.npz", csr_array(random.poisson(20 * planted).astype(float)))
    save_npz("mesh.npz", mpinmf.read("mesh:7x7").matrix)
    save_npz("path.npz", mpinmf.read("mesh:2x60").matrix)


def _record(comm):
    is_root = comm.rank == 0
    if is_root:
        _write_inputs()
    comm.barrier()
    for name, (source, options) in _RESULTS.items():
        result = mpinmf.factorize(source, comm=comm, max_iter=8, **options)
        if is_root:
            result.save(f"{name}.h5")
            # From the result in memory, so that it owes nothing to the reader.
            found = {"input": source, "result": plain(result)}
            if name != "symmetric":
                found["transformed"] = mpinmf.transform(result, matrix_in(source)[:5]).W.tolist()
            Path(f"{name}.json").write_text(json.dumps(found) + "\n")
    runs = {}
    for name, (source, options, halt) in _CHECKPOINTS.items():
        result = mpinmf.factorize(
            matrix_in(source),
            comm=comm,
            checkpoint=f"{name}.checkpoint",
            callback=lambda progress, halt=halt: progress[:2] == halt,
            **options,
        )
        if is_root:
            runs[name] = {"input": source, "options": options, "loss": loss_of(result)}
    if is_root:
        table = mpinmf.select_k(matrix_in("dense.npy"), [1, 2], checkpoint="select-k.resume").table
        runs["select-k"] = {"input": "dense.npy", "table": table}
        Path("checkpoints.json").write_text(json.dumps(runs, indent=2) + "\n")


if __name__ == "__main__":
    from mpi4py import MPI

    if MPI.COMM_WORLD.rank == 0:
        Path(sys.argv[1]).mkdir()
    MPI.COMM_WORLD.barrier()
    os.chdir(sys.argv[1])
    _record(MPI.COMM_WORLD)
