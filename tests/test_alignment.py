"""Weights, starts, fixed components and graphs meet the data's rows and columns, or are refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy.sparse import csr_array

from mpinmf.arrays import as_dense
from mpinmf.data.alignment import Axis, aligned, flipped, match_columns
from mpinmf.data.companions import Companions
from mpinmf.errors import InputError
from mpinmf.io.dataset import Dataset

ROWS, COLUMNS = ["a", "b", "c"], ["é", "x", "y", "z"]
TABLE = pd.DataFrame(np.arange(12).reshape(3, 4) + 0.5, ROWS, COLUMNS)
layouts = pytest.mark.parametrize("layout", [np.array, csr_array])


def companions(**reading):
    return Companions(Axis(3, ROWS), Axis(4, COLUMNS), reading)


@settings(max_examples=60)
@given(
    st.permutations(range(4)),
    st.permutations(range(4)),
    st.booleans(),
    st.sampled_from([np.array, csr_array]),
)
def test_any_order_and_orientation_gives_the_same_matrix(rows, columns, flip, layout):
    shuffled = TABLE.reindex([*ROWS, "extra"], fill_value=9).iloc[rows, columns]
    dataset = Dataset(layout(shuffled.to_numpy()), list(shuffled.index), list(shuffled.columns))
    found, notes = aligned(flipped(dataset) if flip else dataset, Axis(3, ROWS), Axis(4, COLUMNS))
    np.testing.assert_array_equal(as_dense(found.matrix), TABLE)
    assert any("left out: 1 (extra)" in note for note in notes)


def test_without_names_the_shape_decides_and_else_the_transposition_of_the_data():
    A = TABLE.to_numpy()
    for transpose in (False, True):
        for source in (A, A.T, A.tolist()):
            np.testing.assert_array_equal(companions(transpose=transpose).weights(source), A)
        square = Companions(Axis(3), Axis(3), {"transpose": transpose}).weights(A[:, :3])
        np.testing.assert_array_equal(square, A[:, :3].T if transpose else A[:, :3])


def test_a_transposition_does_not_hide_wrong_names():
    with pytest.raises(InputError, match="lacks 2"):
        aligned(Dataset(np.eye(2), None, ["p", "q"]), Axis(2), Axis(2, ["x", "y"]))


def test_what_a_sparse_matrix_does_not_list_is_zero():
    links = Dataset(csr_array([[0, 2.0], [3, 0]]), ["c", "a"], ["c", "a"])
    assert companions().graph(links).toarray().tolist() == [[0, 0, 3], [0, 0, 0], [2, 0, 0]]


def test_the_reading_options_reach_a_file_that_needs_them_and_spare_one_that_does_not(tmp_path):
    reading = {"transpose": True, "encoding": "latin-1", "decimal": ",", "header": True}
    TABLE.T.iloc[::-1].to_csv(tmp_path / "alike.csv", sep=";", decimal=",", encoding="latin-1")
    TABLE.to_csv(tmp_path / "other.csv")
    np.save(tmp_path / "other.npy", TABLE)
    np.savetxt(tmp_path / "bare.csv", TABLE, delimiter=",")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(companions(**reading).weights(path), TABLE)
        np.testing.assert_array_equal(companions(**reading).fixed(path, 3)[0], TABLE)


def test_a_header_of_numbers_is_no_component(tmp_path):
    (tmp_path / "spectra.csv").write_text("7,3,5\n1,2,4\n")
    loader = Companions(Axis(9), Axis(3, ["3", "5", "7"]), {"header": True})
    assert loader.fixed(tmp_path / "spectra.csv", 2)[0].tolist() == [[2, 4, 1]]


def test_fixed_components_keep_their_names():
    for source, names in ((TABLE.T, ROWS), (TABLE.loc["b"][::-1], ["b"])):
        H, found = companions().fixed(source, 3)
        assert (H.tolist(), found) == (TABLE.loc[names].to_numpy().tolist(), names)
    assert companions().fixed([1, 2, 3, 4], 1)[0].shape == (1, 4)


def test_a_start_of_two_frames_is_matched_on_all_three_axes():
    W = pd.DataFrame([[1.0, 2], [3, 4], [5, 6]], ROWS, ["p", "q"])
    H = TABLE.iloc[:2].set_axis(["p", "q"])
    left, right, _ = companions().start((W.iloc[::-1], H.iloc[::-1, ::-1]), 2)
    np.testing.assert_array_equal(left @ right, W @ H)


@pytest.mark.parametrize(
    ("load", "message"),
    [
        (lambda c: c.weights(TABLE.iloc[1:]), r"--weights: it lacks 1 \(a\) of the matrix's 3 rows"),
        (lambda c: c.weights(np.ones((2, 4))), "--weights: it is 2 x 4, but this problem needs 3 x 4"),
        (lambda c: c.weights("absent.csv"), "--weights: absent.csv: no such file"),
        (lambda c: c.fixed(TABLE.T.iloc[1:], 3), r"--fixed-h: it lacks 1 \(é\)"),
        (lambda c: c.fixed(TABLE, 2), "--fixed-h: it has 3 components, but -k is only 2"),
        (lambda c: c.fixed(-TABLE, 3), r"--fixed-h: the matrix has 12 negative entries \([^)]*\)\.$"),
        (lambda c: c.start((np.ones((3, 2)), np.ones((2, 5))), 2), "--init: H: it is 2 x 5"),
        (lambda c: c.graph(np.eye(4)), "--graph: it is 4 x 4"),
    ],
)
def test_a_refusal_names_its_option(load, message):
    with pytest.raises(InputError, match=f"^{message}"):
        load(companions())


@layouts
def test_columns_are_matched_by_name(layout):
    dataset = Dataset(layout([[1.0, 2, 3, 4]]), column_names=["b", "extra", "a", "b"])
    matched, notes = match_columns(dataset, ["a", "b", "b"])
    assert as_dense(matched.matrix).tolist() == [[3, 1, 4]]
    assert "left out: 1 (extra)" in notes[1]
    assert match_columns(matched, ["a", "b", "b"])[1] == match_columns(dataset, None)[1] == []
    with pytest.raises(InputError, match="named 'b'"):
        match_columns(dataset, ["a", "b"])
    with pytest.raises(InputError, match="lacks 2"):
        match_columns(dataset, ["p", "q"])


def test_absent_columns_are_zero_only_in_a_sparse_matrix():
    matched, notes = match_columns(Dataset(csr_array([[1.0, 2]]), None, ["c", "a"]), ["a", "b", "c", "d"])
    assert matched.matrix.toarray().tolist() == [[2, 0, 1, 0]]
    assert "zero: 2 (b, d)" in notes[1]
    with pytest.raises(InputError, match=r"lacks 1 \(b\)"):
        match_columns(Dataset(np.ones((1, 2)), None, ["c", "a"]), ["a", "b", "c"])
