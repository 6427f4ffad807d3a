"""Any input becomes the same clean matrix, or gets a message; the caller's arrays stay as they were."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from mpinmf.data.validation import prepare
from mpinmf.errors import InputError
from mpinmf.runtime.memory import require_memory

A = np.array([[1.0, 0, 2], [0, 0, 4], [5, 6, 0], [0, 7, 8]])
SPARSE = [sp.csr_array, sp.csc_array, sp.coo_array, sp.bsr_array, sp.dia_array, sp.lil_array, sp.dok_array]
CONTAINERS = [
    np.array,
    np.asfortranarray,
    np.ma.masked_array,
    lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    lambda x: x.astype(x.dtype.newbyteorder()),
    sp.csr_matrix,
    *SPARSE,
]


def clean(matrix, **options):
    """What `prepare` makes of a matrix, as an ndarray, after checking all that it promises."""
    before = pickle.dumps(matrix)
    result = prepare(matrix, **options).matrix
    assert pickle.dumps(matrix) == before
    if not sp.issparse(matrix):
        assert type(result) is np.ndarray
        assert result.flags.forc
        return result
    assert type(result) is sp.csr_array
    expected = sp.csr_array(result.toarray())
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(result, name), getattr(expected, name))
    return result.toarray()


@given(
    st.sampled_from(["?", "u1", "i1", "i8", "f4", "f8"]).flatmap(
        lambda dtype: arrays(dtype, array_shapes(min_dims=2, max_dims=2), elements=_elements(dtype))
    ),
    st.sampled_from(CONTAINERS),
    st.sampled_from(["abs", "clip", "shift-nonzeros"]),
    st.sampled_from([None, "float32", "float64"]),
)
def test_every_type_and_layout_gives_the_same_matrix(matrix, container, negatives, dtype):
    x = matrix.astype(float)
    expected = {"abs": abs(x), "clip": x * (x > 0), "shift-nonzeros": x - min(x.min(), 0) * (x != 0)}
    result = clean(container(matrix), negatives=negatives, dtype=dtype)
    assert result.dtype == (dtype or ("float32" if matrix.dtype == "f4" else "float64"))
    np.testing.assert_array_equal(result, expected[negatives])


def _elements(dtype):
    if dtype == "?":
        return st.booleans()
    return st.sampled_from([0, 0, 1, 127, 255] if dtype == "u1" else [0, 0, 1, 127, -1, -128])


@pytest.mark.parametrize("matrix", [A.tolist(), A.astype(object), A.astype("f2"), A.astype(np.longdouble)])
def test_other_array_likes(matrix):
    np.testing.assert_array_equal(clean(matrix), A, strict=True)


def test_clean_input_is_not_copied(tmp_path):
    np.save(tmp_path / "a.npy", A)
    for matrix in (A, A.T, A.astype("f4"), np.load(tmp_path / "a.npy", mmap_mode="r")):
        assert np.shares_memory(prepare(matrix, negatives="clip").matrix, matrix)
    for matrix in (sp.csr_array(A), sp.csr_matrix(A.astype("f4"))):
        prepared = prepare(matrix)
        assert np.shares_memory(prepared.matrix.data, matrix.data)
        assert np.shares_memory(prepared.matrix.indices, matrix.indices)
        assert prepared.notes == []


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("value", "copies"), [(1.0, 0), (-1.0, 1)])
def test_temporaries_are_small(container, value, copies):
    matrix = container(np.full((2000, 1000), value))
    tracemalloc.start()
    prepare(matrix, negatives="abs")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (copies + 0.1) * 16e6


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("dtype", ["i1", "f8"])
def test_unsorted_duplicate_and_zero_entries(kind, dtype):
    values = np.array([100, 0, 100, -3, 5, 1, -1], dtype)
    matrix = kind((values, [1, 0, 1, 1, 1, 0, 0], [0, 3, 7]), shape=(2, 2))
    # A stale flag, as after editing the arrays in place.
    matrix.has_canonical_format = True
    matrix.data.flags.writeable = matrix.indices.flags.writeable = False
    expected = np.array([[0, 200], [0, 2]])
    np.testing.assert_array_equal(clean(matrix), expected if kind is sp.csr_array else expected.T)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize(
    ("negatives", "note"),
    [("abs", "of 3 negative entries"), ("clip", "clipped 3 negative"), ("shift-nonzeros", "erased 2 of")],
)
def test_notes_count_the_changes(container, negatives, note):
    (found,) = prepare(container(np.array([[-2, 0, 1], [-1, -2, 0]])), negatives=negatives).notes
    assert note in found


@pytest.mark.parametrize("container", [np.array, np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(
    ("value", "kind"), [(-1, "negative"), (np.nan, "NaN"), (-np.inf, "infinite"), (1j, "complex")]
)
def test_bad_entries_are_counted_and_located(container, value, kind):
    matrix = np.ones((300, 400), type(value))
    matrix[299, 0] = matrix[2, 399] = matrix[2, 398] = value
    with pytest.raises(InputError, match=f"3 {kind} entries .* at row 3, column 399, counting from 1"):
        prepare(container(matrix))


def test_bad_entries_are_located_by_name():
    with pytest.raises(InputError, match=r"-2 at row 'b', column 'x'\).*--negatives"):
        prepare(sp.csr_array([[0, 0], [-2, 1]]), row_names=["a", "b"], column_names=["x", "y"])


@pytest.mark.parametrize(
    ("matrix", "options", "cause"),
    [
        (np.ones(3), {}, "1-D"),
        (sp.coo_array(np.ones(3)), {}, "1-D"),
        (np.ones((2, 2, 2)), {}, "3-D"),
        ("A.mtx", {}, "found str"),
        (np.ones((0, 3)), {}, "at least one row"),
        (sp.csr_array((3, 0)), {}, "at least one row"),
        (sp.coo_array((2**31, 2)), {}, r"2\^31"),
        (np.broadcast_to(1.0, (2, 2**31)), {}, r"2\^31"),
        (np.broadcast_to(1.0, (10**8, 10**8)), {}, "memory"),
        ([[1, 2], [3]], {}, "rectangular"),
        ([["1", "2"]], {}, "must hold numbers"),
        ([[1, None]], {}, "NaN"),
        ([[-1, np.nan, np.inf]], {"negatives": "clip"}, "1 NaN entry .* and 1 infinite entry"),
        (A.astype(complex), {}, "complex type"),
        (np.ma.masked_equal(A, 0), {}, "5 masked entries"),
        (A * 1e39, {"dtype": "float32"}, "too large for float32. Use --dtype float64"),
        (sp.csr_array(A * -1e39), {"dtype": "float32", "negatives": "abs"}, "too large"),
        (A * 1e-42, {"dtype": "float32"}, "too small for float32"),
        ([[-1e308, 1e308]], {"negatives": "shift-nonzeros"}, "too large for float64"),
        (np.float32([[-3e38, 3e38]]), {"negatives": "shift-nonzeros"}, "too large for float32"),
        (A, {"negatives": "ignore"}, "--negatives must be"),
        (A, {"dtype": "int8"}, "--dtype must be"),
        (A, {"row_names": ["a"]}, "1 row names for 4 rows"),
    ],
)
def test_refusals(matrix, options, cause):
    with pytest.raises(InputError, match=cause):
        prepare(matrix, **options)


def test_negligible_entries_may_underflow():
    matrix = sp.csr_array([[1, 1e-60]])
    assert clean(matrix, dtype="float32").tolist() == [[1, 0]]
    assert prepare(matrix, dtype="float32").notes == ["1 tiny entry became zero in float32"]


@pytest.mark.parametrize("index", [-1, 4, 10**9])
@pytest.mark.parametrize(
    ("kind", "name"),
    [(kind, name) for kind in ("csr", "csc", "bsr") for name in ("indices", "indptr")]
    + [("coo", "row"), ("coo", "col")],
)
def test_corrupt_indices(kind, name, index):
    matrix = sp.coo_array(A).asformat(kind)
    getattr(matrix, name)[0] = index
    with pytest.raises(InputError, match="corrupt"):
        prepare(matrix)


@pytest.mark.parametrize("kind", ["csr", "csc", "bsr", "coo", "dia", "lil"])
def test_missing_values_array(kind):
    matrix = sp.coo_array(A).asformat(kind)
    matrix.data = matrix.data[:-1]
    with pytest.raises(InputError, match="corrupt"):
        prepare(matrix)


@pytest.mark.parametrize("index", [-1, 3, 2**40])
def test_corrupt_python_containers(index):
    lists, keys = sp.lil_array(A), sp.dok_array(A)
    lists.rows[0][0] = index
    keys._dict[0, index] = 1.0
    for matrix in (lists, keys):
        with pytest.raises(InputError, match="corrupt"):
            prepare(matrix)


def test_diagonals_outside_the_matrix_are_ignored():
    np.testing.assert_array_equal(clean(sp.dia_array((np.ones((2, 3)), [0, 2**31 - 1]), (3, 3))), np.eye(3))


def test_require_memory_gives_the_need_and_the_advice():
    require_memory(1000, "a little")
    with pytest.raises(
        InputError, match=r"^W needs 1,048,576.0 GiB of memory, but .* available. Add ranks.$"
    ):
        require_memory(2**50, "W", "Add ranks.")
