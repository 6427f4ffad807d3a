"""The formats of particular fields, and sound files that hold more than a matrix."""

import gzip
import io
import json
import struct
import sys

import anndata
import h5py
import hdf5plugin
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file
from spectral.io import envi
from test_reading import A, dense, market, refusal
from test_reading_containers import COLUMNS, FRAME, KINDS, ROWS
from test_reading_text import check

from mpinmf.io.reading import read


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.XLSX"
    book.active.append(["Read me first", 2024])
    sheet = book.create_sheet("counts")
    for row in [["Pond survey"], [], ["site", *COLUMNS], *FRAME.reset_index().to_numpy().tolist()]:
        sheet.append([None, *row])
    book.save(path)
    check(read(path), A, ROWS, COLUMNS)
    check(read(path, format="table", drop_columns="b"), A[:, ::2], ROWS, ["a", "c"])
    sheet = book.create_sheet("long")
    for row in [["user", "item", "rating"], [1, 7, 2.5], [2, 9, 4]]:
        sheet.append(row)
    book.save(path)
    assert "counts, long. Choose one with --variable" in refusal(path)
    check(read(path, variable="long"), [[2.5, 0], [0, 4]], ["1", "2"], ["7", "9"])
    FRAME.to_csv(tmp_path / "text.xls", sep="\t")
    check(read(tmp_path / "text.xls"), A, ROWS, COLUMNS)


@pytest.fixture
def cells():
    obs, var = pd.DataFrame({"kind": KINDS}, ROWS), pd.DataFrame({"kind": list("uvw")}, COLUMNS)
    return anndata.AnnData(sp.csr_array(A), obs, var, layers={"twice": 2 * A})


def test_zarr(tmp_path, cells):
    cells.write_zarr(path := tmp_path / "store")
    check(read(path), A, ROWS, COLUMNS)
    check(read(path, variable="twice", row_names="kind"), 2 * A, KINDS, COLUMNS)


def test_obs_hides_no_column_of_var(cells):
    check(read(cells, row_names="kind", column_names="kind"), A, KINDS, list("uvw"))
    assert read(cells, labels="kind", transpose=True).labels.tolist() == list("uvw")


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_hdf5_that_the_caller_has_open_with_an_extra_key(tmp_path, cells, mode):
    cells.write_h5ad(tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "a") as file, h5py.File(tmp_path / "a.h5", "w") as plain:
        file["cluster.note"] = plain["X"] = A
    for path in (tmp_path / "a.h5ad", tmp_path / "a.h5"):
        with h5py.File(path, mode) as file:
            np.testing.assert_array_equal(dense(read(path).matrix), A)
            assert "X" in file


def test_zstd(tmp_path, cells, monkeypatch):
    cells.write_h5ad(path := tmp_path / "a.h5ad", compression=hdf5plugin.FILTERS["zstd"])
    check(read(path), A, ROWS, COLUMNS)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("X", A.shape, float, compression=511, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0, 0), bytes(9))
    monkeypatch.setitem(sys.modules, "hdf5plugin", None)
    assert "pip install hdf5plugin" in refusal(path)


@pytest.mark.parametrize("name", ["a.loom", "a.h5"])
def test_loom(tmp_path, name):
    with h5py.File(path := tmp_path / name, "w") as file:
        file.update({"matrix": A.T, "layers/spliced": 2 * A.T, "row_attrs/Gene": COLUMNS})
        file.update({"col_attrs/CellID": ROWS, "col_attrs/kind": KINDS})
    check(read(path), A, ROWS, COLUMNS)
    check(read(path, variable="spliced", row_names="kind"), 2 * A, KINDS, COLUMNS)


def test_biom(tmp_path, saved):
    stored = sp.csr_array(A)
    with h5py.File(tmp_path / "a.biom", "w") as file:
        file.update(
            {f"sample/matrix/{part}": getattr(stored, part) for part in ("data", "indices", "indptr")}
        )
        file.update({"sample/ids": ROWS, "observation/ids": COLUMNS})
    check(read(tmp_path / "a.biom"), A, ROWS, COLUMNS)
    table = {"rows": [{"id": name} for name in COLUMNS], "columns": [{"id": name} for name in ROWS]}
    entries = [[j, i, A[i, j]] for i, j in np.argwhere(A).tolist()]
    for kind, data in (("dense", A.T.tolist()), ("sparse", entries)):
        check(
            read(saved(json.dumps(table | {"matrix_type": kind, "data": data}), "b.biom")), A, ROWS, COLUMNS
        )


@pytest.mark.parametrize("name", ["a.svm", "a.txt"])
@pytest.mark.parametrize("zero_based", [False, True])
def test_svmlight(tmp_path, name, zero_based):
    dump_svmlight_file(A, [1, -1, 1, 1], str(tmp_path / name), zero_based=zero_based, comment="made here")
    check(dataset := read(tmp_path / name), A, None, None)
    assert dataset.labels.tolist() == [1, -1, 1, 1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "3 1 1 1\nrsa 2 2 2 0\n(3I1) (2I1) (1P,2D8.1)\n133\n12\n 1.5D+00-2.0-001\n",
            [[1.5, -0.2], [-0.2, 0]],
        ),
        ("2 1 1 0\npsa 2 2 1 0\n(3I2) (1I2)\n 1 2 2\n 2\n", [[0, 1], [1, 0]]),
        ("3 1 1 1\niza 2 2 1 0\n(3I2) (1I2) (1I2)\n 1 2 2\n 2\n 7\n", [[0, -7], [7, 0]]),
        ("4 1 1 1 1\nRRA 1 2 1 0\n(3I2) (1I2) (1E4.1) (1E4.1)\nF 1 0\n 1 1 2\n 1\n 2.5\n 9.0\n", [[0, 2.5]]),
    ],
)
def test_harwell_boeing(saved, text, expected):
    check(read(saved(gzip.compress(f"A title\n{text}".encode()), "a.rb.gz")), expected, None, None)


def test_what_scipy_writes_as_harwell_boeing(tmp_path):
    matrix = sp.random_array((40, 30), density=0.2, rng=0, format="csc")
    scipy.io.hb_write(path := tmp_path / "a.rua", matrix)
    check(read(path), matrix.toarray(), None, None)
    path.write_bytes(path.read_bytes()[:-200])
    assert "truncated" in refusal(path)


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize("byteorder", [0, 1])
def test_envi(tmp_path, interleave, byteorder):
    cube, about = np.arange(24, dtype=np.int16).reshape(2, 3, 4), {"wavelength": [4, 5, 6, 7]}
    envi.save_image(
        str(tmp_path / "a.hdr"), cube, interleave=interleave, byteorder=byteorder, ext=".dat", metadata=about
    )
    for name in ("a.hdr", "a.dat"):
        check(dataset := read(tmp_path / name), cube.reshape(6, 4), None, list("4567"))
        assert dataset.image_shape == (2, 3)
    (tmp_path / "a.dat").write_bytes(bytes(9))
    assert "truncated" in refusal(tmp_path / "a.hdr")


def test_geo(saved):
    frame = FRAME.set_axis(samples := ["GSM1", "GSM2", "GSM3"], axis=1).rename_axis("ID_REF")
    top = '!Series_title\t"A 5" pond"\n\n!Sample_characteristics_ch1\t"age: 1"\t"age: 2"\t"age: 1"\n'
    table = frame.to_csv(sep="\t", quoting=2)
    text = f"{top}!series_matrix_table_begin\n{table}!series_matrix_table_end\n"
    check(dataset := read(saved(text), transpose=True, labels="age"), A.T, samples, ROWS)
    assert dataset.labels.tolist() == ["age: 1", "age: 2", "age: 1"]
    assert "truncated" in refusal(saved(text[:-30]))
    numbered = text.translate(str.maketrans("wxyz", "9274")).replace("matri2", "matrix")
    check(read(saved(numbered)), A, list("9274"), samples)
    table = frame.assign(IDENTIFIER=KINDS, GI=[5, 6, 7, 8]).to_csv(sep="\t")
    check(read(saved(f"^DATASET = 1\n!dataset_table_begin\n{table}!dataset_table_end\n")), A, ROWS, samples)
    assert "series_matrix.txt.gz" in refusal(saved("^SERIES = 1\n^SAMPLE = 2\n", "a.soft"))


def test_partitioned_parquet(tmp_path):
    FRAME.assign(year=[1, 1, 2, 10]).to_parquet(tmp_path / "keyed", partition_cols=["year"])
    check(read(tmp_path / "keyed"), A, ROWS, COLUMNS)
    (folder := tmp_path / "parts").mkdir()
    (folder / "_SUCCESS").touch()
    for i, part in enumerate([1, 2, 10, 11]):
        FRAME[i : i + 1].to_parquet(folder / f"part.{part}.parquet")
    check(read(folder), A, ROWS, COLUMNS)


def test_10x_peaks(tmp_path):
    (tmp_path / "matrix.mtx").write_bytes(market(sp.coo_array(A.T)))
    (tmp_path / "barcodes.tsv").write_text("\n".join(ROWS))
    (tmp_path / "peaks.bed").write_text("# made here\n1\t5\t9\n1\t20\t30\nX\t5\t9\n")
    check(read(tmp_path), A, ROWS, ["1:5-9", "1:20-30", "X:5-9"])


def test_sparse_frames():
    frame = pd.DataFrame.sparse.from_spmatrix(sp.csr_array(A), ROWS, COLUMNS)
    for source in (frame, frame.assign(b=A[:, 1])):
        check(dataset := read(source), A, ROWS, COLUMNS)
        assert sp.issparse(dataset.matrix)
    gaps = FRAME.where(A != 4).astype(pd.SparseDtype(float, np.nan))
    check(read(gaps), FRAME.where(A != 4), ROWS, COLUMNS)


def test_matlab_file_with_a_string(saved):
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    plain, reference = io.BytesIO(), io.BytesIO()
    scipy.io.savemat(plain, {"X": A})
    scipy.io.savemat(reference, {"r": np.uint32([[0xDD000000], [2], [1], [1], [1], [1]])})
    names = b"".join(element(1, name) for name in (b"title", b"MCOS", b"string"))
    string = element(14, element(6, struct.pack("<II", 17, 0)) + names + reference.getvalue()[128:])
    header, matrix = plain.getvalue()[:128], plain.getvalue()[128:]
    check(read(saved(header + string + matrix + string, "a.mat")), A, None, None)
    assert "table2array" in refusal(saved(header + string, "a.mat"))


@pytest.mark.parametrize("description", ['"5 prime', 'a 5" end', '"a" b', '"a b"'])
def test_gct_with_a_stray_quote(saved, description):
    text = f"#1.2\n2\t2\nName\tDescription\ts\tt\ng\t{description}\t1\t2\nh\tna\t3\t4\n"
    check(read(saved(text, "a.gct")), [[1, 3], [2, 4]], ["s", "t"], ["g", "h"])


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.dat", A.tobytes(), "binary"),
        ("a.csv", gzip.compress(b"1,2\n"), "binary"),
        ("a.csv", "a,b\n1,2\n".encode("utf-16"), "--encoding"),
        ("a.csv", "a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
        ("a.rds", b"X\n", "readRDS"),
        ("a.txt", b"It rained.\nThe pond rose, and then it fell again.\nNo more.\n", "CountVectorizer"),
        ("a.txt", b"the cat sat\nin 1999 a dog ran off\nbirds sing\nwe saw 3 of them\n", "CountVectorizer"),
    ],
)
def test_advice_fits_the_file(saved, name, content, advice):
    cause = refusal(saved(content, name))
    assert advice in cause
    assert advice == "--encoding" or "--encoding" not in cause


@pytest.mark.parametrize(("dtype", "value"), [(np.uint8, 200), (np.int8, 100), (np.int64, 2**62), (bool, 1)])
def test_duplicates_in_memory_do_not_overflow(dtype, value):
    values = np.array([value, value], dtype)
    for matrix in (sp.coo_array((values, ([0, 0], [0, 0]))), sp.csc_array((values, [0, 0], [0, 2]))):
        assert read(matrix).matrix.toarray().tolist() == [[2.0 * value]]
