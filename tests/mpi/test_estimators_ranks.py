"""Estimators with a communicator, against each rank's own one-process fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from mpinmf.estimators import NMF, KernelNMF, SemiNMF, SymmetricNMF, TriNMF

pytestmark = [pytest.mark.mpi, pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")]
X = np.random.default_rng(0).random((41, 13))
FRAME = pd.DataFrame(X, columns=list("abcdefghijklm"))
MODELS = [NMF(3), NMF(3, alpha_W=0.01, beta_loss=1), SemiNMF(3), TriNMF(3), SymmetricNMF(3), KernelNMF(3)]


@pytest.mark.parametrize("layout", ["root", "blocks", "root's block", "last's block"])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_any_layout_gives_the_serial_fit(comm, model, layout):
    serial = clone(model).set_params(max_iter=8, random_state=0)
    expected = serial.fit_transform(FRAME)
    own, data = np.arange(41), FRAME if comm.rank == 0 else None
    if layout == "blocks":
        own = np.array_split(own, comm.size)[comm.rank]
        data = FRAME.iloc[own]
    elif layout != "root":
        own = own[: 41 * (comm.rank == (0 if layout == "root's block" else comm.size - 1))]
        data = FRAME.iloc[own] if layout == "root's block" or len(own) else None
    spread = clone(serial).set_params(comm=comm, distributed=layout != "root")
    np.testing.assert_allclose(spread.fit_transform(data), expected[own], atol=1e-6)
    np.testing.assert_allclose(spread.components_, serial.components_, atol=1e-6)
    np.testing.assert_array_equal(spread.labels_, serial.labels_[own])
    assert spread.reconstruction_err_ == pytest.approx(serial.reconstruction_err_)
    assert list(spread.feature_names_in_) == list(FRAME.columns)
    assert spread.result_.ranks == comm.size


def test_a_clone_keeps_the_communicator_and_a_pickle_drops_it(comm):
    own = comm.Dup()
    model = clone(NMF(3, init="random", comm=own))
    W = model.fit_transform(X)
    loaded = pickle.loads(pickle.dumps(model))
    assert model.comm is own
    assert loaded.comm is None
    np.testing.assert_allclose(loaded.transform(X), W, atol=1e-10)
    own.Free()


def test_a_custom_start_is_the_roots(comm):
    start = {"W": X[:, :2], "H": X[:2]}
    model = NMF(init="custom", max_iter=5, comm=comm).fit(X, **(start if comm.rank == 0 else {}))
    serial = NMF(init="custom", max_iter=5).fit(X, **start)
    np.testing.assert_allclose(model.components_, serial.components_, atol=1e-8)


@pytest.mark.parametrize(("bad", "message"), [(X[0], "Expected 2D"), (-X, "Negative values")])
def test_one_ranks_bad_rows_are_refused_on_all(comm, bad, message):
    with pytest.raises(ValueError, match=message):
        NMF(2, comm=comm, distributed=True).fit(bad if comm.rank == comm.size - 1 else X)
