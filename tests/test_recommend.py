"""Predictions by name, and each row's best unseen columns."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from mpinmf import factorize, recommend, transform

RNG = np.random.default_rng(0)
RATINGS = RNG.integers(0, 6, (12, 9)).astype(float)
SEEN = RNG.random(RATINGS.shape) < 0.6
SEEN[3], SEEN[4] = True, False
HOLED = np.where(SEEN, RATINGS, np.nan)
FRAME = pd.DataFrame(HOLED, [f"user {i}" for i in range(12)], [f"film {j}" for j in range(9)])


def by_brute_force(result, seen, count):
    fitted = result.W @ result.H
    return [
        (i, rank, j, pytest.approx(fitted[i, j]))
        for i in range(len(fitted))
        for rank, j in enumerate([j for j in np.argsort(-fitted[i]) if not seen[i, j]][:count], 1)
    ]


@pytest.mark.parametrize("count", [1, 3, 50])
@pytest.mark.parametrize(
    ("data", "missing", "seen"),
    [
        (HOLED, "nan", SEEN),
        (np.ma.masked_array(RATINGS, ~SEEN), "nan", SEEN),
        (csr_array((RATINGS[SEEN], np.nonzero(SEEN)), SEEN.shape), "unstored", SEEN),
        (csr_array(RATINGS), None, RATINGS > 0),
    ],
    ids=["NaN", "masked", "stored", "non-zeros"],
)
def test_the_best_unseen_columns_are_recommended(data, missing, seen, count):
    result = factorize(data, 2, missing=missing)
    for given, left_out in ((data, seen), (seen, seen), (None, np.zeros_like(seen))):
        found = recommend(result, given, count).itertuples(index=False, name=None)
        assert list(found) == by_brute_force(result, left_out, count)


def test_rows_and_columns_go_by_name(tmp_path):
    FRAME.T.to_csv(path := tmp_path / "ratings.csv")
    result = factorize(path, 2, missing="nan", transpose=True)
    by_name = result.predict([["user 7"], ["user 0"]], pd.Series(["film 8", "film 2"]))
    np.testing.assert_array_equal(by_name, result.predict([[7], [0]], [8, 2]))
    assert result.predict("user 7", 8) == by_name[0, 0]
    found = recommend(result, path, 2, rows=["user 4", "user 3"])
    assert found["row"].tolist() == ["user 4"] * 2
    np.testing.assert_allclose(found["value"], result.predict(found["row"], found["column"]))
    pd.testing.assert_frame_equal(recommend(result, FRAME.iloc[::-1, ::-1]), recommend(result, path))


def test_new_rows_get_recommendations_too():
    new = transform(factorize(FRAME[:8], 2, missing="nan"), FRAME[8:])
    assert len(recommend(new, FRAME[8:])) == (~SEEN[8:]).sum()


def test_refusals():
    result = factorize(FRAME.rename({"user 1": "user 0"}), 2, missing="nan")
    for call, message in (
        (lambda: result.predict("user 99", 0), "no row named 'user 99'"),
        (lambda: result.predict("user 0", 0), "several rows are named"),
        (lambda: result.predict(0, 9), "name as a string"),
        (lambda: factorize(RATINGS, 1).predict(0, "film 1"), "columns have no names"),
        (lambda: recommend(result, HOLED[:5]), "5 x 9"),
        (lambda: recommend(result, None, 0), "count"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
