"""Ranks that read and write in parts get what one process gets, faults included."""

import shutil
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from references import assert_same_factors, dense, scattered
from scipy.io import mmwrite
from scipy.sparse import coo_array, issparse

import mpinmf
from mpinmf.data.problem import load_problem
from mpinmf.driver import assembly
from mpinmf.io import generators, unread
from mpinmf.io.store import spread_result
from mpinmf.io.store.hdf5 import write_matrix
from mpinmf.options import Options
from mpinmf.parallel import mpi as mpi_team
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.entries import balanced_bounds
from mpinmf.parallel.join import joined

pytestmark = pytest.mark.mpi
SPARSE = scattered(23, 17, 0.3)
DENSE = SPARSE.toarray()
both_ways = pytest.mark.parametrize("transpose", [False, True])


@pytest.fixture(autouse=True)
def nothing_is_small(monkeypatch):
    monkeypatch.setattr(unread, "SMALL_BYTES", 0)
    monkeypatch.setattr(assembly, "_SMALL_BYTES", 0)
    monkeypatch.setattr(spread_result, "_PIECE_BYTES", 50)
    monkeypatch.setattr(generators, "_BLOCK", 100)


@pytest.fixture
def made(comm):
    """`made(name, write)` is a file that rank 0 has written, and that all ranks see."""
    folder = comm.bcast(Path(tempfile.mkdtemp()) if comm.rank == 0 else None)

    def make(name, write=lambda path: None):
        comm.barrier()
        if comm.rank == 0:
            write(folder / name)
        comm.barrier()
        return folder / name

    yield make
    make("", shutil.rmtree)


def assert_read_alike(comm, source, **options):
    options = Options.of(k=2, **options)
    expected = load_problem(Communicator(), source, options, distributed=False)
    with joined(comm) as team:
        problem = load_problem(team, source if team.is_root else None, options, distributed=False)
    first, last = problem.bounds[comm.rank : comm.rank + 2]
    assert first < last
    np.testing.assert_array_equal(dense(problem.local), dense(expected.local)[first:last])
    for name in ("shape", "stored", "dtype", "is_sparse", "unit", "notes"):
        assert getattr(problem, name) == getattr(expected, name)
    for name in ("row_names", "column_names", "description", "image_shape", "labels") * (comm.rank == 0):
        np.testing.assert_array_equal(getattr(problem.about, name), getattr(expected.about, name))


def assert_refused_alike(comm, source, match, **options):
    with pytest.raises(ValueError, match=match) as alone:
        mpinmf.factorize(source, 2, **options)
    with pytest.raises(ValueError, match=match) as together:
        mpinmf.factorize(source, 2, comm=comm, **options)
    assert str(together.value) == str(alone.value)


def in_hdf5(matrix, change=lambda item: None):
    def write(path):
        with h5py.File(path, "w") as file:
            write_matrix(file, "A", matrix)
            if issparse(matrix):
                file["A"].attrs["encoding-type"] = f"{matrix.format}_matrix"
            change(file["A"])

    return write


def text(banner, lines):
    return lambda path: path.write_bytes("\n".join([f"%%MatrixMarket matrix {banner}", "%", *lines]).encode())


@both_ways
@pytest.mark.parametrize(
    "spec",
    ["mesh:9x7", "mesh:5x3x4", "mesh:1x11x2", "neighbours:61", "powerlaw:83x41,nnz=700", "lowrank:37x19"],
)
def test_generators(comm, spec, transpose):
    assert_read_alike(comm, spec, transpose=transpose)


@both_ways
@pytest.mark.parametrize(
    "array",
    [DENSE, np.asfortranarray(DENSE, np.float32), np.arange(90).reshape(3, 5, 6)],
    ids=["plain", "fortran", "cube"],
)
def test_dense_files(comm, made, array, transpose):
    assert_read_alike(comm, made("A.npy", lambda path: np.save(path, array)), transpose=transpose)
    assert_read_alike(comm, made("A.h5", in_hdf5(array)), transpose=transpose)


@both_ways
@pytest.mark.parametrize("form", ["csr", "csc"])
def test_sparse_hdf5(comm, made, form, transpose):
    assert_read_alike(comm, made("A.h5", in_hdf5(SPARSE.asformat(form))), transpose=transpose)


@pytest.mark.parametrize("variable", [None, "raw", "counts"])
def test_h5ad_with_names_and_labels(comm, made, variable):
    anndata = pytest.importorskip("anndata")

    def write(path):
        data = anndata.AnnData(SPARSE, obs={"kind": np.arange(23) % 3}, layers={"counts": DENSE + 1})
        data.raw = anndata.AnnData(SPARSE[:, :9].tocsc())
        data.write_h5ad(path)

    assert_read_alike(comm, made("A.h5ad", write), variable=variable, labels="kind")


@both_ways
@pytest.mark.parametrize("variable", [None, "all"])
def test_10x(comm, made, variable, transpose):
    cells, genes = ([f"n{i}" for i in range(side)] for side in SPARSE.shape)
    kinds = ["Gene Expression" if j % 4 else "Antibody Capture" for j in range(17)]

    def write_hdf5(path):
        with h5py.File(path, "w") as file:
            group = file.create_group("matrix")
            group.update(
                {part: getattr(SPARSE.T.tocsc(), part) for part in ("data", "indices", "indptr", "shape")}
            )
            group.update({"barcodes": cells, "features/id": genes, "features/name": genes})
            group["features/feature_type"] = kinds

    def write_folder(path):
        path.mkdir()
        mmwrite(path / "matrix.mtx", SPARSE.T)
        (path / "barcodes.tsv").write_text("\n".join(cells))
        (path / "features.tsv").write_text("\n".join(map("\t".join, zip(genes, genes, kinds, strict=True))))

    for path in (made("A.h5", write_hdf5), made("folder", write_folder)):
        assert isinstance(mpinmf.read(path, variable=variable, _in_parts=True).matrix, unread.Unread)
        assert_read_alike(comm, path, variable=variable, transpose=transpose)


@both_ways
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("field", ["real", "integer", "pattern", "array"])
def test_matrix_market(comm, made, field, symmetry, transpose):
    A = np.ceil(9 * DENSE) if field == "integer" else DENSE
    A = {"general": A, "symmetric": A[:17] + A[:17].T, "skew-symmetric": A[:17] - A[:17].T}[symmetry]
    A, field = (A, "real") if field == "array" else (coo_array(A), field)
    path = made("A.mtx", lambda path: mmwrite(path, A, field=field, symmetry=symmetry))
    assert_read_alike(comm, path, transpose=transpose, negatives="shift-nonzeros")


@pytest.mark.parametrize(
    ("banner", "lines"),
    [
        ("coordinate real general", ["5 4 4", "", "5 1 +2\r", " \t", "1 1 .5", "", "", "5 1 1e1", "2 2 0"]),
        ("coordinate real symmetric", ["5 5 3", "1 4 2", "5 2 3", "3 3 1"]),
        ("coordinate real general", ["5 4 0"]),
        ("array real general", ["4 1", "1", "2", "3", "4" + " " * 99, *[""] * 40]),
    ],
)
def test_untidy_matrix_market(comm, made, banner, lines):
    assert_read_alike(comm, made("A.mtx", text(banner, lines)))


ENTRIES = [f"{i} 1 {i}" for i in range(1, 10)]


@pytest.mark.parametrize(
    ("banner", "lines", "match"),
    [
        ("coordinate real general", ["9 9 10", *ENTRIES, "2 2 1,5"], "line 13 is"),
        ("coordinate real general", ["9 9 10", *ENTRIES, "10 2 1"], "Line 13"),
        ("coordinate real general", ["9 9 12", *ENTRIES], "only 9 lines"),
        ("coordinate real general", ["9 9 10", "", "", *ENTRIES], "disagrees"),
        ("coordinate integer general", ["9 9 10", *ENTRIES, "2 2 1.5"], "holds 1.5"),
        ("coordinate real symmetric", ["9 9 10", *ENTRIES, "1 2 1"], r"both \(1, 2\)"),
        ("coordinate real general", ["9 9 11", "9 2 -1", *ENTRIES, "7 3 -2"], "2 negative.*row 7"),
        ("coordinate real general", ["9 9 11", "9 2 nan", *ENTRIES, "1 3 inf"], "1 NaN.*1 infinite"),
        *(("coordinate real general", [f"9 9 {count}", *ENTRIES], "disagrees") for count in (3, 5, 7)),
        *(("array real general", [f"{count} 1", *"123456789012"], "disagrees") for count in (4, 6, 7)),
    ],
)
def test_faults_in_matrix_market(comm, made, banner, lines, match):
    assert_refused_alike(comm, made("A.mtx", text(banner, lines)), match)


@pytest.mark.parametrize("name", ["indices", "indptr"])
def test_corrupt_hdf5(comm, made, name):
    def spoil(group):
        group[name][-2] = 9999

    assert_refused_alike(comm, made("A.h5", in_hdf5(SPARSE, spoil)), "corrupt")


def test_a_bad_entry_is_named_and_a_missing_one_is_left_out(comm, made):
    path = made("A.npy", lambda path: np.save(path, np.vstack([DENSE, np.full(17, np.nan)])))
    assert_refused_alike(comm, path, "17 NaN.*row 'r23'", row_names=[f"r{i}" for i in range(24)])
    assert_read_alike(comm, path, missing="nan")


def test_the_root_reads_a_file_that_only_it_sees(comm, made, monkeypatch):
    path = made("A.npy", lambda path: np.save(path, DENSE))
    if comm.rank:
        monkeypatch.setattr(Path, "stat", lambda _: open(path.with_name("absent")))  # noqa: PTH123, SIM115
    with joined(comm) as team:
        problem = load_problem(team, path, Options(k=2), distributed=False)
    assert problem.bounds[1] == 23


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ("lowrank:37x19", {"gather": "auto"}),
        ("lowrank:3x2", {"gather": "auto"}),
        ("powerlaw:83x41", {"gather": "auto", "method": "global", "prepare": "tfidf"}),
        ("mesh:9x7", {"gather": "none", "method": "multifrontal"}),
    ],
)
def test_spread_factors_are_saved_whole(comm, made, spec, options):
    m, n = mpinmf.read(spec).matrix.shape
    options |= {
        "max_iter": 5,
        "row_names": list(map(str, range(m))),
        "column_names": list(map(str, range(n))),
    }
    result, path = mpinmf.factorize(spec, 2, comm=comm, **options), made("result.h5")
    assert len(result.rows) < m or comm.size == 1
    result.save(path, comm=comm)
    saved, expected = mpinmf.load(path), mpinmf.factorize(spec, 2, **options)
    assert_same_factors(saved, expected, 1e-7)
    assert (saved.row_names, saved.column_names) == (expected.row_names, expected.column_names)
    assert saved.parts.keys() == expected.parts.keys()
    with pytest.raises(ValueError, match="no folder"):
        result.save(path.parent / "absent" / "result.h5", comm=comm)


def test_the_ranks_of_a_node_share_its_limit(comm, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1500")
    with pytest.raises(ValueError, match=r"needs 1\.5 GiB of memory.*Slurm"):
        mpinmf.factorize("lowrank:20000x10000", 2, comm=comm)


def test_values_too_long_for_one_allgather(comm, monkeypatch):
    monkeypatch.setattr(mpi_team, "_MOST_BYTES", 1000)
    values = [[rank] * (rank % 2 * 1000) for rank in range(comm.size)]
    with joined(comm) as team:
        assert team.allgather(values[comm.rank]) == values


@pytest.mark.parametrize("heavy", [0, 2, 4])
def test_one_heavy_row_leaves_no_rank_without_rows(comm, heavy):
    bounds = balanced_bounds(1000 * (np.arange(5) == heavy), min(comm.size, 5))
    assert (bounds[0], bounds[-1]) == (0, 5)
    assert np.diff(bounds).min() > 0
