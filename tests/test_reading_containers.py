"""Objects in memory, binary containers, 10x folders and the SuiteSparse cache."""

import gzip
import io
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from test_reading import A, dense, market, refusal
from test_reading_text import check

from mpinmf.errors import InputError
from mpinmf.io.reading import read
from mpinmf.io.store.hdf5 import write_matrix

ROWS, COLUMNS, KINDS = ["w", "x", "y", "z"], ["a", "b", "c"], ["p", "qq", "p", "p"]
FRAME = pd.DataFrame(A, ROWS, COLUMNS)


@pytest.mark.parametrize("frame", [FRAME, FRAME.reset_index(), FRAME.astype("Float64")])
def test_frames_and_parquet(tmp_path, frame):
    frame = frame.assign(kind=KINDS)
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, tmp_path / "a.parquet"):
        check(read(source), A, ROWS, COLUMNS)
        assert "left out: column kind" in read(source).description
        assert read(source, labels="kind").labels.tolist() == KINDS


def test_frames_keep_their_type_and_hide_no_numbers():
    assert read(FRAME.astype("float32")).matrix.dtype == np.float32
    assert sp.issparse(read(FRAME.astype(pd.SparseDtype(float, 0))).matrix)
    assert np.isnan(read(pd.DataFrame({"a": pd.array([1, None]), "b": [1, 2]})).matrix[1, 0])
    check(read(pd.DataFrame(A)), A, None, None)
    with pytest.raises(InputError, match="column 'b' holds numbers"):
        read(FRAME.astype({"b": str}))


def test_anndata(tmp_path):
    obs = pd.DataFrame({"kind": pd.Categorical(KINDS)}, ROWS)
    data = anndata.AnnData(sp.csr_array(A), obs, pd.DataFrame(index=COLUMNS), layers={"twice": 2 * A})
    data.raw = data
    data = data[:, :2].copy()
    data.write_h5ad(path := tmp_path / "a.h5ad")
    for source in (data, path, anndata.read_h5ad(path, backed="r")):
        check(read(source), A[:, :2], ROWS, COLUMNS[:2])
        check(read(source, variable="raw"), A, ROWS, COLUMNS)
        check(read(source, variable="twice"), 2 * A[:, :2], ROWS, COLUMNS[:2])
        assert read(source, labels="kind").labels.tolist() == KINDS
    assert "X, raw, layers/twice" in refusal(path, variable="counts")


def test_a_missing_library_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    (tmp_path / "a.h5ad").write_text("x")
    assert "pip install anndata" in refusal(tmp_path / "a.h5ad")


def test_plain_input_loads_no_heavy_library(tmp_path):
    (tmp_path / "a.mtx").write_bytes(market(A))
    script = (
        "import sys, mpinmf.io.formats.registry; assert 'numpy' not in sys.modules;"
        "from mpinmf.io.reading import read; read([[1]]); read(sys.argv[1]);"
        "print({'pandas', 'anndata', 'h5py', 'numba', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.mtx"], text=True) == "set()\n"
    assert read(A).matrix is A


def test_10x_folders(tmp_path):
    (tmp_path / "GSM1_matrix.mtx.gz").write_bytes(gzip.compress(market(sp.coo_array(A.T))))
    (tmp_path / "GSM1_barcodes.tsv").write_text("\n".join(ROWS))
    features = tmp_path / "GSM1_features.tsv"
    features.write_text("E1\ta\tGene Expression\nE2\tb\tAntibody Capture\nE3\tc\tGene Expression\n")
    check(read(tmp_path), A[:, ::2], ROWS, ["a", "c"])
    check(read(tmp_path, variable="all", column_names="id"), A, ROWS, ["E1", "E2", "E3"])
    features = features.rename(tmp_path / "genes.tsv")
    features.write_text("E1\ta\nE2\tb\nE3\tc\n")
    check(read(tmp_path), A, ROWS, COLUMNS)
    features.write_text("E1\ta\n")
    assert "1 features" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("group", "parts"),
    [
        ("matrix", ["features/id", "features/name", "features/feature_type"]),
        ("hg19", ["genes", "gene_names"]),
    ],
)
def test_10x_hdf5(tmp_path, group, parts):
    stored = sp.csc_array(A.T)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for part in ("data", "indices", "indptr", "shape"):
            file[f"{group}/{part}"] = getattr(stored, part)
        texts = [ROWS, ["E1", "E2", "E3"], COLUMNS, ["Gene Expression"] * 3]
        for part, values in zip(["barcodes", *parts], texts, strict=False):
            file[f"{group}/{part}"] = np.array(values, "S")
    check(read(tmp_path / "a.h5"), A, ROWS, COLUMNS)


def test_hdf5_datasets(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.update({"run/X": A, "run/names": COLUMNS, "scale": 2.0})
    check(read(path, column_names="run/names"), A, None, COLUMNS)
    with h5py.File(path, "a") as file:
        write_matrix(file, "S", sp.csr_array(A.T))
    assert "S (3 x 4), run/X (4 x 3). Choose" in refusal(path)
    check(read(path, variable="/S"), A.T, None, None)


def test_matlab_7_3(tmp_path):
    def put(name, kind, values):
        file[name] = np.transpose(values)
        file[name].attrs["MATLAB_class"] = np.bytes_(kind)
        return file[name].ref

    stored, cube = sp.csc_array(A), np.arange(24.0).reshape(2, 3, 4)
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        put("X", "double", A)
        put("cube", "double", cube)
        put("names", "char", np.uint16([[ord(name), ord(" ")] for name in ROWS]))
        cells = [put(f"#refs#/{i}", "char", np.uint16([list(map(ord, s))])) for i, s in enumerate(KINDS)]
        put("kinds", "cell", np.array([cells], h5py.ref_dtype))
        group = file.create_group("Problem/A")
        group.attrs.update({"MATLAB_class": np.bytes_("double"), "MATLAB_sparse": np.uint64(4)})
        group.update({"data": stored.data, "ir": np.uint64(stored.indices), "jc": np.uint64(stored.indptr)})
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    check(read(path), A, None, None)
    dataset = read(path, variable="X", row_names="names", labels="kinds")
    check(dataset, A, ROWS, None)
    assert dataset.labels.tolist() == KINDS
    check(read(path, variable="cube"), cube.reshape(6, 4), None, None)


def test_a_cube_is_pixels_by_bands_and_may_have_a_map_of_labels(tmp_path):
    cube, truth = np.arange(24.0).reshape(2, 3, 4), np.arange(6.0).reshape(2, 3)
    bands = np.array(["r", "g", "b", "near"], object)
    scipy.io.savemat(tmp_path / "a.mat", {"cube": cube, "truth": truth, "bands": bands})
    dataset = read(tmp_path / "a.mat", labels="truth", column_names="bands")
    np.testing.assert_array_equal(dataset.matrix[:, 1].reshape(dataset.image_shape), cube[:, :, 1])
    np.testing.assert_array_equal(dataset.labels.reshape(dataset.image_shape), truth)
    assert dataset.column_names == list(bands)
    assert read(A, image_shape=(2, 2)).image_shape == (2, 2)
    with pytest.raises(InputError, match="--transpose"):
        read(A.T, image_shape=(2, 2))


@pytest.mark.parametrize("integer", [">i4", ">i8"])
@pytest.mark.parametrize("real", [">f4", ">f8"])
def test_petsc_of_any_build(tmp_path, integer, real):
    stored, path = sp.csr_array(A), tmp_path / "matrix"
    indices = [1211216, *A.shape, stored.nnz, *np.diff(stored.indptr), *stored.indices]
    whole = np.array(indices, integer).tobytes() + stored.data.astype(real).tobytes()
    path.write_bytes(whole)
    check(read(path), A, None, None)
    path.write_bytes(whole[:-4])
    assert "truncated" in refusal(path)


def test_what_petsc_itself_writes(tmp_path):
    script = f"""
from petsc4py import PETSc
import numpy as np
full = PETSc.Mat().createDense((4, 3), array=np.array({A.tolist()}, order="F"))
for name, matrix in (("dense", full), ("sparse", full.convert("aij", PETSc.Mat()))):
    viewer = PETSc.Viewer().createBinary(name + ".dat", "w")
    viewer.pushFormat(PETSc.Viewer.Format.NATIVE)
    matrix.view(viewer)
    matrix.getRowSum().view(viewer)
    viewer.destroy()
"""
    pytest.importorskip("petsc4py")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for name in ("dense", "sparse"):
        dataset = read(tmp_path / f"{name}.dat")
        check(dataset, A, None, None)
        assert name in dataset.description


@pytest.fixture
def requested(tmp_path, monkeypatch):
    """The paths that a stand-in for the collection has been asked for."""
    paths, stream = [], io.BytesIO()
    scipy.io.savemat(stream, {"Problem": {"A": sp.csc_array(A)}})
    whole = stream.getvalue()
    answers = {"/mat/G/whole.mat": whole, "/mat/G/cut.mat": whole[:-9], "/mat/G/page.mat": b"<html>"}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(200 if self.path in answers else 404)
            self.send_header("Content-Length", str(len(whole)))
            self.end_headers()
            self.wfile.write(answers.get(self.path, b""))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("MPINMF_SUITESPARSE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MPINMF_SUITESPARSE_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield paths
        server.shutdown()


def test_suitesparse_is_downloaded_once(requested):
    for _ in range(2):
        np.testing.assert_array_equal(dense(read("suitesparse:G/whole").matrix), A)
    assert requested == ["/mat/G/whole.mat"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("G/none", "no such matrix"),
        ("G/cut", "cut short"),
        ("G/page", "not a MATLAB"),
        ("whole", "GROUP/NAME"),
    ],
)
def test_a_failed_download_leaves_nothing_in_the_cache(requested, tmp_path, name, cause):
    assert cause in refusal(f"suitesparse:{name}")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_real_single_cell_files(data):
    folder, hdf5 = read(data / "singlecell/10x_v3"), read(data / "singlecell/10x_v3.h5")
    check(folder, dense(hdf5.matrix), hdf5.row_names, hdf5.column_names)
    assert read(data / "singlecell/10x_legacy").matrix.shape == (80, 240)
    cells = read(data / "singlecell/10x_pbmc68k_reduced.h5ad", variable="raw", labels="bulk_labels")
    assert (cells.matrix.min(), len(set(cells.labels))) == (0, 10)
