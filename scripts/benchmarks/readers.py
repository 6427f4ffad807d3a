"""CPU seconds to read each format, beside its own library's. Both end with an ndarray or a CSR array."""

import gzip
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp

import mpinmf
from benchmarks.common import Inputs, header, row


def _market(path: Path) -> Any:
    return scipy.io.mmread(path, spmatrix=False).tocsr()


def _table(path: Path, **options: str) -> Any:
    return pd.read_csv(path, index_col=0, **options).to_numpy(float)


def _entries(path: Path, skipped: int = 0) -> Any:
    frame = pd.read_csv(path, sep=r"\s+", header=None, skiprows=skipped)
    return sp.coo_array((frame[2].to_numpy(float), (frame[0], frame[1]))).tocsr()


def _hdf5(path: Path) -> Any:
    with h5py.File(path) as file:
        return file["X"][()]


_LIBRARIES: dict[str, Callable[[Path], Any]] = {
    "counts.mtx": _market,
    "counts.mtx.gz": _market,
    "reals.mtx": _market,
    "table.csv": _table,
    "semicolons.csv": partial(_table, sep=";", decimal=","),
    "wide.csv": _table,
    "table.parquet": lambda path: pd.read_parquet(path).to_numpy(),
    "counts.triplets": _entries,
    "docword.txt": partial(_entries, skipped=3),
    "counts.h5ad": anndata.read_h5ad,
    "dense.h5": _hdf5,
    "counts.mat": lambda path: scipy.io.loadmat(path, spmatrix=False)["X"].tocsr(),
    "counts.npz": sp.load_npz,
}


def _write(folder: Path) -> None:
    counts, dense = (mpinmf.read(spec).matrix for spec in ("powerlaw:10000x5000", "lowrank:10000x100"))
    scipy.io.mmwrite(folder / "counts.mtx", counts, field="integer")
    (folder / "counts.mtx.gz").write_bytes(gzip.compress((folder / "counts.mtx").read_bytes(), 1))
    scipy.io.mmwrite(folder / "reals.mtx", counts / 7)
    frame = pd.DataFrame(dense.round(4)).add_prefix("f").add_prefix("s", axis=0)
    frame.to_csv(folder / "table.csv")
    frame.to_csv(folder / "semicolons.csv", sep=";", decimal=",")
    frame.T.to_csv(folder / "wide.csv")
    frame.to_parquet(folder / "table.parquet")
    entries = (folder / "counts.mtx").read_text().split("\n", 3)[3]
    (folder / "counts.triplets").write_text(entries)
    (folder / "docword.txt").write_text("{}\n{}\n{}\n".format(*counts.shape, counts.size) + entries)
    anndata.AnnData(counts).write_h5ad(folder / "counts.h5ad")
    with h5py.File(folder / "dense.h5", "w") as file:
        file["X"] = np.tile(dense, 10)
    scipy.io.savemat(folder / "counts.mat", {"X": counts}, do_compression=True)
    sp.save_npz(folder / "counts.npz", counts)


def _cpu_seconds(reader: Callable[[Path], Any], path: Path) -> float:
    started = time.process_time()
    reader(path)
    return time.process_time() - started


def run(inputs: Inputs, cap: float) -> None:
    header("file", "MB", "library", "mpinmf", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        _write(Path(folder))
        for name, library in _LIBRARIES.items():
            if inputs.only in name:
                path = Path(folder, name)
                rounds = [[_cpu_seconds(reader, path) for reader in (library, mpinmf.read)] for _ in range(5)]
                theirs, ours = np.min(rounds, axis=0).tolist()
                row(name, path.stat().st_size / 1e6, theirs, ours, ours / theirs)
