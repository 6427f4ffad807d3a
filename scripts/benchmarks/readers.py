"""CPU seconds to read each format, beside its own library's. Both end with an ndarray or a CSR array.

Then how often an ordinary table gets a question, or is read as something else.
"""

import gzip
import itertools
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
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from spectral.io import envi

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
        return file["matrix" if path.suffix == ".loom" else "X"][()]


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
    "table.xlsx": lambda path: pd.read_excel(path, index_col=0, engine="calamine").to_numpy(float),
    "parts.parquet": lambda path: pd.read_parquet(path).iloc[:, :-1].to_numpy(),
    "featurecounts.txt": lambda path: pd.read_csv(path, sep="\t", index_col=0).iloc[:, 5:].to_numpy(float),
    "series_matrix.txt": partial(_table, sep="\t", comment="!"),
    "counts.zarr": anndata.read_zarr,
    "dense.loom": _hdf5,
    "counts.svm": load_svmlight_file,
    "reals.rua": lambda path: scipy.io.hb_read(path, spmatrix=False).tocsr(),
    "cube.hdr": lambda path: envi.open(str(path)).load(),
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
    frame[:2000].to_excel(folder / "table.xlsx")
    frame.assign(part=np.arange(len(frame)) // 1000).to_parquet(
        folder / "parts.parquet", partition_cols="part"
    )
    genes = pd.DataFrame({"Chr": "1", "Start": 5, "End": 9, "Strand": "+", "Length": 5}, frame.index)
    genes.join((100 * frame).astype(int)).to_csv(folder / "featurecounts.txt", sep="\t", index_label="Geneid")
    table = frame.to_csv(sep="\t", index_label="ID_REF")
    (folder / "series_matrix.txt").write_text(
        f"!series_matrix_table_begin\n{table}!series_matrix_table_end\n"
    )
    anndata.AnnData(counts).write_zarr(folder / "counts.zarr")
    with h5py.File(folder / "dense.loom", "w") as file:
        file.create_dataset("matrix", data=dense.T, chunks=(64, 64), compression="gzip")
        file.update({"row_attrs/Gene": list(frame.columns), "col_attrs/CellID": list(frame.index)})
    dump_svmlight_file(counts, np.arange(counts.shape[0]) % 2, str(folder / "counts.svm"))
    scipy.io.hb_write(folder / "reals.rua", sp.csc_array(counts / 7))
    envi.save_image(str(folder / "cube.hdr"), np.tile(dense, 10).reshape(100, 100, -1), interleave="bil")


def _ordinary(seed: int) -> pd.DataFrame:
    """3 to 400 rows and 2 to 30 columns, evenly in their logarithms, of one of seven kinds."""
    rng = np.random.default_rng(seed)
    m, n = np.exp(rng.uniform(np.log([3, 2]), np.log([400, 30]))).astype(int)
    kinds = [
        rng.poisson(rng.choice([0.5, 2, 5, 30, 500]), (m, n)),
        rng.poisson(rng.choice([1, 10, 100]) * rng.gamma(1, 1, (m, 2)) @ rng.gamma(1, 1, (2, n))),
        rng.poisson(rng.lognormal(3, 2, (m, 1)) * rng.lognormal(0, 0.5, n) * rng.gamma(5, 0.2, (m, n))),
        rng.poisson(-np.sort(-rng.lognormal(2, 1.5, n)) * rng.gamma(1, 1, (m, n))),
        (rng.random((m, n)) * 10 ** rng.integers(3)).round(3),
        rng.binomial(1, rng.uniform(0.1, 0.9), (m, n)),
        rng.integers(1, 6, (m, n)),
    ]
    return pd.DataFrame(kinds[seed % len(kinds)]).add_prefix("f").add_prefix("s", axis=0)


def _questions(path: Path) -> None:
    header("ordinary tables", "read whole", "a question", "read otherwise")
    outcomes: dict[str, list[int]] = {}
    for frame in map(_ordinary, range(1000)):
        for has_header, has_names in itertools.product((True, False), repeat=2):
            frame.to_csv(path, header=has_header, index=has_names)
            try:
                matrix = mpinmf.read(path).matrix
                outcome = 2 if sp.issparse(matrix) or not np.array_equal(matrix, frame.to_numpy()) else 0
            except mpinmf.InputError:
                outcome = 1
            bare = "bare, 2 or 3 columns" if frame.shape[1] < 4 else "bare, wider"
            outcomes.setdefault("a header or names" if has_header or has_names else bare, [0, 0, 0])[
                outcome
            ] += 1
    for name, counts in outcomes.items():
        row(name, *counts)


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
                files = [path.with_suffix(".img")] if path.suffix == ".hdr" else [path, *path.rglob("*")]
                row(name, sum(file.stat().st_size for file in files) / 1e6, theirs, ours, ours / theirs)
        if inputs.only in "questions":
            _questions(Path(folder, "ordinary.csv"))
