"""Files of every format give the matrix that was written, or a message with the file and the cause."""

import bz2
import gzip
import io
import itertools
import re
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from mpinmf.errors import InputError
from mpinmf.io.formats.matrix_market.line_check import count_plain_lines
from mpinmf.io.reading import read

A = np.array([[1.5, 0, -2], [0, 0, 4], [5, 6, 0], [0, 7, 8]])
BANNER = "%%MatrixMarket matrix "
REAL = BANNER + "coordinate real general\n"


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


def refusal(path, **options):
    """The cause that `read` gives after the file's name."""
    with pytest.raises(InputError) as caught:
        read(path, **options)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value).removeprefix(f"{path}: ")


def market(matrix, **options):
    stream = io.BytesIO()
    scipy.io.mmwrite(stream, matrix, **options)
    return stream.getvalue()


WRITERS = {
    "array.mtx": lambda file: file.write(market(A)),
    "sparse.mtx": lambda file: file.write(market(sp.coo_array(A))),
    "sparse.mtx.gz": lambda file: file.write(gzip.compress(market(sp.coo_array(A)))),
    "sparse.mtx.bz2": lambda file: file.write(bz2.compress(market(sp.coo_array(A)))),
    "array.mat": lambda file: scipy.io.savemat(file, {"y": np.arange(4), "k": 3, "note": "text", "X": A}),
    "sparse.mat": lambda file: scipy.io.savemat(file, {"X": sp.csc_array(A)}, do_compression=True),
    "sparse-v4.mat": lambda file: scipy.io.savemat(file, {"X": sp.csc_array(A)}, format="4"),
    "array-nested.mat": lambda file: scipy.io.savemat(file, {"a": {"name": "text", "b": {"X": A}}}),
    "array.npy": lambda file: np.save(file, A),
    "array.npz": lambda file: np.savez(file, y=np.arange(4), names=np.array([[None] * 2] * 2), X=A),
    **{
        f"sparse-{kind}.npz": lambda file, kind=kind: sp.save_npz(file, sp.coo_matrix(A).asformat(kind))
        for kind in ("csr", "csc", "coo", "bsr", "dia")
    },
}


@pytest.mark.parametrize("case", [str.lower, str.upper])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_what_was_written(tmp_path, name, case):
    path = tmp_path / case(name)
    with path.open("wb") as file:
        WRITERS[name](file)
    dataset = read(path)
    assert isinstance(dataset.matrix, sp.csr_array if name.startswith("sparse") else np.ndarray)
    np.testing.assert_array_equal(dense(dataset.matrix), A)
    assert dataset.description
    assert dataset.row_names is None
    assert dataset.column_names is None


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_cut_anywhere_is_refused(tmp_path, name):
    stream = io.BytesIO()
    WRITERS[name](stream)
    whole, path = stream.getvalue(), tmp_path / name
    # A text file that lacks only its last newline is complete.
    for length in range(0, len(whole) - 1, 3):
        path.write_bytes(whole[:length])
        assert refusal(path)


def test_sources_that_are_not_matrix_files(tmp_path):
    (tmp_path / "empty.mtx").touch()
    (tmp_path / "table.xyz").write_text("1 2\n")
    (tmp_path / "text.npy").write_text("1 2\n3 4\n5 6\n")
    assert "no such file" in refusal(tmp_path / "missing.mtx")
    assert "folder" in refusal(tmp_path)
    assert "empty" in refusal(tmp_path / "empty.mtx")
    assert ".mtx.gz" in refusal(tmp_path / "table.xyz")
    assert "not a NumPy .npy file" in refusal(tmp_path / "text.npy")
    assert refusal("x" * 5000)


@settings(max_examples=60)
@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=5), elements=st.floats(-1e30, 1e30)),
    st.sampled_from(["general", "symmetric", "skew-symmetric"]),
    st.sampled_from([np.asarray, sp.coo_array]),
)
def test_matrix_market_round_trip(tmp_path_factory, matrix, symmetry, layout):
    if symmetry != "general":
        square = matrix[: min(matrix.shape), : min(matrix.shape)]
        matrix = square + square.T if symmetry == "symmetric" else square - square.T
    path = tmp_path_factory.getbasetemp() / "round-trip.mtx"
    path.write_bytes(market(layout(matrix), symmetry=symmetry))
    np.testing.assert_array_equal(dense(read(path).matrix), matrix)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BANNER + "coordinate pattern symmetric\n2 2 2\n2 1\n2 2\n", [[0, 1], [1, 1]]),
        (BANNER + "coordinate real symmetric\n2 2 1\n1 2 3\n", [[0, 3], [3, 0]]),
        (BANNER + "coordinate real symmetric\n3 3 2\n1 2 3\n3 1 4\n", [[0, 3, 4], [3, 0, 0], [4, 0, 0]]),
        (BANNER + "coordinate integer general\n1 2 2\n1 1 1e+05\n1 2 +7\n", [[100000, 7]]),
        (BANNER + f"coordinate integer general\n1 1 2\n1 1 {2**62}\n1 1 {2**62}\n", [[2.0**63]]),
        (REAL + "1 2 0\n", [[0, 0]]),
        (REAL + "1 2 2\n1 1 -.5\n1 2 12.", [[-0.5, 12]]),
        (REAL + "1 2 2\n1 1 NaN\n1 2 -Inf\n", [[np.nan, -np.inf]]),
        (
            "\ufeff%%MatrixMarket  MATRIX Array Real General\r\n\r\n% é\r\n 1\t2\r\n\r\n 3 \r\n4\r\n\r\n",
            [[3, 4]],
        ),
    ],
)
def test_matrix_market_spellings(tmp_path, text, expected):
    path = tmp_path / "a.mtx"
    path.write_bytes(text.encode())
    np.testing.assert_array_equal(dense(read(path).matrix), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (REAL + "% note\n2 2 2\n1 1 1\n2 2 1,5\n", "line 5 is '2 2 1,5'"),
        *(
            (REAL + f"2 2 1\n{line}\n", f"line 3 is '{line}'")
            for line in (
                "1 1 1.5D2",
                "1 1 1.2-100",
                "1 1 1e",
                "1 1 1.2.3",
                "1 1.5 2",
                "1 1 1 7",
                "1 1",
                "1 1 5%",
            )
        ),
        (REAL + "2 2 1\n1  2\n", "line 3"),
        (REAL + "2 2 1\n1 2 \n", "line 3"),
        (REAL + "% note\n2 2 1\n0 1 1\n", "Line 4"),
        (REAL + "2 2 1\n1 3 1\n", "out of bounds"),
        (REAL + "2 2 1\n1 99999999999999999999 1\n", "disagrees"),
        (REAL + "2 2 1\n1 1 1\n2 2 1\n", "disagrees"),
        (REAL + "2 2 0\n1 1 1\n", "disagrees"),
        (REAL + "2 2 2\n1 1 1\n\n", "disagrees"),
        (REAL + "2 2 999999999999999\n1 1 1\n", "truncated"),
        (REAL + "99999999999 2 1\n1 1 1\n", "2^31"),
        (REAL + "0 0 0\n", "at least one row"),
        (REAL + "2 2\n1 1 1\n", "rows columns entries"),
        (BANNER + "array real general\n1000000 1000000\n1\n", "truncated"),
        (BANNER + "array real symmetric\n2 2\n1\n2\n\n", "disagrees"),
        (BANNER + "array pattern general\n1 1\n1\n", "banner"),
        (BANNER + "coordinate pattern general\n2 2 1\n1 1 5\n", "'row column'"),
        (BANNER + "coordinate integer general\n2 2 1\n1 1 1.5\n", "holds 1.5"),
        (BANNER + "coordinate real symmetric\n2 3 1\n2 1 5\n", "2 x 3"),
        (BANNER + "coordinate real symmetric\n2 2 2\n2 1 5\n1 2 5\n", "both (1, 2) and (2, 1)"),
        (BANNER + "coordinate complex general\n1 1 1\n1 1 1 0\n", "complex"),
        ("1 1 1\n", "banner"),
    ],
)
def test_matrix_market_faults(tmp_path, text, cause):
    path = tmp_path / "a.mtx"
    path.write_text(text)
    assert cause in refusal(path)


@pytest.mark.parametrize(
    ("name", "save"), [("a.mat", scipy.io.savemat), ("a.npz", lambda path, named: np.savez(path, **named))]
)
def test_choosing_a_variable(tmp_path, name, save):
    path = tmp_path / name
    save(path, {"X": A, "cube": np.ones((2, 3, 4)), "labels": np.ones((4, 1))})
    assert "X (4 x 3), cube (2 x 3 x 4). Choose one with --variable" in refusal(path)
    assert read(path, variable="cube").matrix.shape == (6, 4)
    assert "labels (4 x 1)" in refusal(path, variable="Z")
    np.testing.assert_array_equal(read(path, variable="X").matrix, A)
    assert read(path, variable="labels").matrix.shape == (4, 1)
    save(path, {"labels": np.ones((4, 1))})
    assert "no matrix" in refusal(path)


def test_suitesparse_problem_is_read_at_its_matrix(tmp_path):
    path = tmp_path / "a.mat"
    scipy.io.savemat(path, {"Problem": {"title": "t", "b": np.ones((4, 2)), "A": sp.csc_array(A), "id": 1}})
    np.testing.assert_array_equal(read(path).matrix.toarray(), A)
    assert read(path, variable="Problem.b").matrix.shape == (4, 2)


NUMBER = r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


@settings(max_examples=500)
@given(
    st.sampled_from([(2, True), (2, False), (0, True)]),
    st.integers(0, 70),
    st.lists(
        st.sampled_from(["1", "23", "4", "567", ".", "-", "+", "e", "E", " ", "\t", "\r", ","]), max_size=7
    ),
    st.booleans(),
)
def test_the_quick_line_check_agrees_with_the_grammar(layout, offset, pieces, after_indices):
    n_indices, has_value = layout
    line = "1 " * (n_indices + has_value - 1) * after_indices + "".join(pieces) + "\n"
    entry = "[ \t]+".join([r"\d+"] * n_indices + [NUMBER] * has_value)
    expected = offset + 1 if re.fullmatch(f"[ \t]*({entry})?[ \t\r]*\n", line) else 0
    # The blank lines move the line across the ends of the 64-bit words.
    assert count_plain_lines(b"\n" * offset + line.encode(), n_indices, has_value) == expected


def test_a_fault_deep_in_a_long_matrix_market_file(tmp_path):
    path, lines = tmp_path / "a.mtx", ["1 1 0.5\n"] * 100_000
    lines[70_000] = f"1 2 +1.{'0' * 200}\n"
    path.write_text(REAL + "1 2 100000\n" + "".join(lines))
    assert read(path).matrix.toarray().tolist() == [[49_999.5, 1]]
    lines[90_000] = f"1 2 .{'0' * 200}.5\n"
    path.write_text(REAL + "1 2 100000\n" + "".join(lines))
    assert refusal(path).startswith("line 90003 ")


def test_npy_is_mapped_and_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", A)
    np.save(tmp_path / "objects.npy", A.astype(object))
    np.save(tmp_path / "cube.npy", np.ones((2, 2, 2, 2)))
    assert isinstance(read(tmp_path / "a.npy").matrix, np.memmap)
    assert "does not apply" in refusal(tmp_path / "a.npy", variable="X")
    assert "must hold numbers" in refusal(tmp_path / "objects.npy")
    assert "4-D" in refusal(tmp_path / "cube.npy")


def test_binary_headers_that_claim_an_absurd_size(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**8,) * 2}
    )
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    path = tmp_path / "a.mat"
    scipy.io.savemat(path, {"X": A})
    path.write_bytes(path.read_bytes().replace(np.int32(A.shape).tobytes(), np.int32([10**8] * 2).tobytes()))
    assert "truncated" in refusal(tmp_path / "a.npy")
    assert "memory" in refusal(tmp_path / "a.npz")
    assert "memory" in refusal(path)


def test_small_integer_duplicates_do_not_overflow(tmp_path):
    sp.save_npz(tmp_path / "a.npz", sp.coo_array((np.uint8([200, 200]), ([0, 0], [1, 1])), shape=(1, 2)))
    assert read(tmp_path / "a.npz").matrix.toarray().tolist() == [[0, 400]]


def test_corrupt_indices_in_a_file(tmp_path):
    matrix = sp.csc_array(A)
    matrix.indices[-1] = 10**9
    sp.save_npz(tmp_path / "a.npz", matrix)
    scipy.io.savemat(tmp_path / "a.mat", {"X": matrix})
    assert "out of range" in refusal(tmp_path / "a.npz")
    assert "out of range" in refusal(tmp_path / "a.mat")


def test_real_matrix_market_files_agree_with_scipy(data):
    paths = sorted(itertools.chain(data.glob("matrixmarket/*.mtx*"), data.glob("*/*/matrix.mtx*")))
    assert paths
    for path in [*paths, *data.glob("suitesparse/*.mtx")]:
        if "complex" in path.name:
            assert "complex" in refusal(path)
        else:
            assert abs(read(path).matrix - scipy.io.mmread(path, spmatrix=False)).max() == 0, path


def test_real_suitesparse_matlab_files_agree_with_scipy(data):
    paths = sorted(data.glob("suitesparse/*.mat"))
    assert paths
    for path in paths:
        expected = scipy.io.loadmat(path, spmatrix=False)["Problem"]["A"][0, 0]
        assert (read(path).matrix != expected).nnz == 0, path


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("survey/madelon.mat", (2600, 500)),
        ("survey/ecoli_uni.mat", (336, 343)),
        ("text/20Newsgroups.mat", (18846, 26214)),
        ("text/classic3.mat", (3891, 4303)),
        ("hyperspectral/jasperRidge2_R198.mat", (198, 10000)),
    ],
)
def test_real_matlab_files_need_no_variable(data, name, shape):
    assert read(data / name).matrix.shape == shape


def test_real_matlab_file_with_several_candidates(data):
    path = data / "hyperspectral/Samson.mat"
    assert "SamSon (95 x 95 x 156)" in refusal(path)
    assert read(path, variable="M").matrix.shape == (156, 3)
