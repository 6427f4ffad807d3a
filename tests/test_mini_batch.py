"""Mini-batches: against the published updates, a full fit, and the same rows in memory."""

import pickle
import tracemalloc

import anndata
import h5py
import numpy as np
import pytest
from loss_references import counts
from references import planted
from resuming import after_a_signal, assert_same_run
from scipy.optimize import nnls
from scipy.sparse import csr_array
from sklearn import decomposition

from mpinmf import InputError, MiniBatchNMF, factorize, load, non_negative_factorization, transform
from mpinmf.cli.main import main
from mpinmf.data.batches import Shuffle
from mpinmf.methods import mini_batch

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
A, COUNTS = planted(400, 20, 3, noise=0.1)[0], counts(400, 25, 3)
RNG = np.random.default_rng(0)
GAPS = np.where(RNG.random(A.shape) < 0.1, np.nan, A)
CASES = {
    "plain": (A, {}),
    "sparse": (csr_array(COUNTS), {}),
    "float32": (A.astype(np.float32), {}),
    "admm": (A, {"solver": "admm"}),
    "mu": (A, {"solver": "mu"}),
    "on W": (A, {"l1_w": 0.1}),
    "on H": (A, {"l1_h": 0.5, "l2_h": 0.01}),
    "on both": (A, {"l1_w": 0.05, "l2_w": 0.1, "l1_h": 1, "l2_h": 2}),
    "fixed": (A, {"fixed_h": A[:1]}),
    "sum to one": (A, {"sum_to_one": True}),
    "pruned": (A, {"prune": True}),
    "sparse H": (A, {"sparseness_h": 0.3}),
    "semi": (A - A.mean(), {"model": "semi"}),
    "orthogonal": (A, {"model": "orthogonal"}),
    "orthogonal H": (A, {"model": "orthogonal", "orthogonal": "H"}),
    "kl": (COUNTS, {"loss": "kl"}),
    "penalised kl": (COUNTS, {"loss": "kl", "l1_w": 0.1, "l2_h": 0.5}),
    "gaps": (GAPS, {"missing": "nan", "prior": "none"}),
    "weights": (A, {"weights": 1 + RNG.random(A.shape) * np.arange(400)[:, None]}),
}


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """Otherwise the start would see all of so small a matrix, and no file would be large."""
    monkeypatch.setattr(mini_batch, "_SAMPLED_PER_COMPONENT", 0)
    monkeypatch.setattr("mpinmf.io.unread.SMALL_BYTES", 0)


@pytest.mark.parametrize(("m", "size"), [(1, 1), (7, 3), (100, 100), (1000, 70), (5003, 2048)])
def test_a_pass_has_each_row_once_in_batches_of_at_most_the_size(m, size):
    batches = Shuffle(m, size, 0)
    rows = [batches[i] for i in range(len(batches))]
    assert all(0 < len(each) <= size for each in rows)
    np.testing.assert_array_equal(np.sort(np.concatenate(rows)), np.arange(m))


def test_partial_fit_is_the_published_online_dictionary_learning():
    """Mairal et al.'s Algorithm 1, where the first batch also stands for the start's past."""
    H = A[:3] + 0.1
    model = MiniBatchNMF(3, init="custom", forget_factor=0.8)
    gram = None
    for t, rows in enumerate(np.split(A, 8), 1):
        model.partial_fit(rows, W=np.ones((50, 3)), H=H)
        W = np.array([nnls(H.T, row)[0] for row in rows])
        if gram is None:
            gram, cross = W.T @ W, W.T @ W @ H
        # A forget factor of 0.8 = 1 / 1.25 is rho = 1, and the sums are kept as means.
        kept = (t / (t + 1)) ** 2
        gram, cross = kept * gram + (1 - kept) * W.T @ W, kept * cross + (1 - kept) * W.T @ rows
        online = model._stream[1].online
        np.testing.assert_allclose(online.moments[:-1], gram, rtol=1e-8)
        np.testing.assert_allclose(online.h.loss.sums.T, cross, rtol=1e-8)
        before, H = H, online.h.factor.values.T.copy()
        assert np.vdot(H, gram @ H / 2 - cross) < np.vdot(before, gram @ before / 2 - cross)
    np.testing.assert_allclose(model.components_, H / np.linalg.norm(H, axis=1, keepdims=True))


@pytest.mark.parametrize(("data", "options"), CASES.values(), ids=CASES)
def test_passes_approach_the_full_fit_and_w_is_that_of_transform(data, options):
    result = factorize(data, 3, batch_size=50, max_iter=12, tol=0, **options)
    assert (result.method, result.n_iter) == ("mini-batch", 12)
    # The full fit goes on from there, so that both are at the one minimum.
    full = factorize(data, 3, init=(result.W, result.H), method="global", **options)
    if "divergence" in full.figures:
        assert result.figures["divergence"] == pytest.approx(full.figures["divergence"], rel=0.02)
    elif "prune" in options:
        assert result.relative_error == pytest.approx(full.relative_error, rel=0.02)
        assert result.figures["components_per_row"] == pytest.approx(np.count_nonzero(result.W) / len(data))
    else:
        # Semi-NMF creeps towards its minimum, unless it is extrapolated.
        slack = 0.1 if options.get("model") == "semi" else 0.03
        assert result.history["objective"][-1] == pytest.approx(full.history["objective"][-1], rel=slack)
    again = transform(result, data, weights=options.get("weights"))
    np.testing.assert_allclose(again.W, result.W, atol=(0.02 if "l1_h" in options else 1e-4) * result.W.max())
    assert again.relative_error == pytest.approx(result.relative_error, rel=1e-3)
    assert result.W.dtype == again.W.dtype
    if "fixed_h" in options:
        np.testing.assert_array_equal(result.H[:1], options["fixed_h"])


def test_one_pass_finds_sorted_clusters_and_a_huge_row_that_the_start_missed():
    data = np.kron(np.eye(5), np.ones((200, 6))) * (1 + RNG.random((1000, 30)))
    data[800:] = 0.01
    data[np.setdiff1d(np.arange(900, 1000), Shuffle(1000, 64, "sample")[0])[0], 24:] = 30
    explained = [
        1 - factorize(data, 5, **o).relative_error ** 2 for o in ({"batch_size": 64, "max_iter": 1}, {})
    ]
    assert explained[0] > 0.98 * explained[1]


@pytest.fixture
def sources(tmp_path):
    np.save(tmp_path / "a.npy", COUNTS.astype(np.int16))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("A", data=COUNTS, compression="gzip")
    anndata.AnnData(csr_array(COUNTS)).write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    with h5py.File(tmp_path / "a.h5") as file:
        objects = [np.load(tmp_path / "a.npy", mmap_mode="r"), file["A"], backed.X, backed]
        yield [*objects, *(tmp_path / name for name in ("a.npy", "a.h5", "a.h5ad"))]
    backed.file.close()


@pytest.mark.parametrize("options", [{}, {"prepare": "tfidf,log1p,unit-columns"}], ids=str)
def test_files_and_backed_objects_give_the_fit_of_the_matrix_in_memory(sources, options, monkeypatch):
    monkeypatch.setattr("mpinmf.data.batches._LEAST_ENTRIES", 0)
    options = options | {"batch_size": 128, "max_iter": 2, "accelerate": False}
    expected = factorize(COUNTS, 3, **options)
    monkeypatch.setattr("mpinmf.data.streamed.load_problem", None)
    for source in sources:
        result = factorize(source, 3, **options)
        for found in (result, transform(result, source)):
            np.testing.assert_allclose(found.W, expected.W, atol=1e-7)
            np.testing.assert_allclose(found.H, expected.H, atol=1e-7)
            assert found.relative_error == pytest.approx(expected.relative_error)
    for source in sources[:3]:
        model = MiniBatchNMF(3, batch_size=128, max_iter=1, random_state=0)
        np.testing.assert_allclose(model.fit_transform(source), model.transform(source), atol=1e-8)


def test_the_command_holds_a_batch_and_not_the_file(tmp_path):
    path, output = tmp_path / "a.h5", tmp_path / "result.h5"
    with h5py.File(path, "w") as file:
        file["A"] = RNG.integers(0, 9, (4000, 1000), np.int8)
    command = [
        "fit",
        str(path),
        "-k",
        "2",
        "--batch-size",
        "100",
        "--max-iter",
        "1",
        "-o",
        str(output),
        "--force",
    ]
    assert main(command) == 0
    tracemalloc.start()
    main(command)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 1000 * 8 / 6
    assert load(output).W.shape == (4000, 2)


def test_a_file_has_its_faults_located_or_mended(tmp_path):
    data = A.copy()
    data[333, 4] = -2
    np.save(path := tmp_path / "a.npy", data)
    with pytest.raises(InputError, match="-2 at row 334, column 5"):
        factorize(path, 3, batch_size=50)
    for negatives in ("clip", "shift-nonzeros"):
        fits = [factorize(each, 3, batch_size=50, max_iter=2, negatives=negatives) for each in (path, data)]
        np.testing.assert_allclose(fits[0].H, fits[1].H, atol=1e-9)
        assert negatives in fits[0].notes[0]


def test_a_matrix_stored_by_columns_is_read_whole_with_a_note(tmp_path):
    anndata.AnnData(csr_array(COUNTS).tocsc()).write_h5ad(path := tmp_path / "a.h5ad")
    assert "read into memory" in factorize(path, 3, batch_size=50, max_iter=1).notes[0]


@pytest.mark.parametrize("case", ["admm", "on both", "kl"])
def test_a_run_broken_off_between_batches_ends_as_an_unbroken_one(case, tmp_path):
    data, options = CASES[case]
    options = options | {"k": 3, "batch_size": 150, "max_iter": 3, "tol": 0}
    saved = options | {"checkpoint": tmp_path / "run"}
    # With no time, a run learns from one batch.
    assert factorize(data, time_limit=0, **saved).n_iter == 1
    assert after_a_signal(data, **saved) is None
    factorize(data, time_limit=0, **saved)
    assert_same_run(factorize(data, **saved), factorize(data, **options))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        *(
            ({"model": model}, "separate problems")
            for model in ("convex", "symmetric", "kernel", "tri", "min-volume", "projective")
        ),
        ({"graph_penalty": 1}, "neighbours"),
        ({"method": "multifrontal"}, "seen whole"),
        ({"loss": "kl", "solver": "admm"}, "closed minimum"),
        ({"loss": "kl", "model": "orthogonal", "orthogonal": "H"}, "multiplicative"),
        ({"forget_factor": 1.5}, "from 0 to 1"),
    ],
    ids=str,
)
def test_what_cannot_be_learned_in_batches_is_refused_with_the_reason(options, reason):
    with pytest.raises(InputError, match=reason):
        factorize(A, 3, batch_size=50, **options)


@pytest.mark.parametrize("beta_loss", [2, 1])
@pytest.mark.parametrize("scale", [1, 1e150])
def test_partial_fit_recovers_from_a_first_chunk_of_zeros_and_survives_pickling(beta_loss, scale):
    data, model = scale * COUNTS[:, ::-1], MiniBatchNMF(3, beta_loss=beta_loss, random_state=0)
    model.partial_fit(0 * data[:2]).partial_fit(data[:1])
    for rows in np.split(data, 10) * 3:
        model = pickle.loads(pickle.dumps(model)).partial_fit(rows)
    error = np.linalg.norm((model.transform(data) @ model.components_ - data) / scale)
    full = factorize(COUNTS, 3, loss=model._basis.options["loss"])
    assert model.n_steps_ == 32
    assert error < 1.1 * full.relative_error * full.norm


def test_partial_fit_after_fit_keeps_what_was_learned():
    model = MiniBatchNMF(3, batch_size=50, random_state=0).fit(A)
    before = model.components_.copy()
    assert 0 < abs(model.partial_fit(A[:5]).components_ - before).max() < 0.01


def test_the_estimator_ends_below_scikit_learns_objective():
    parameters = {"batch_size": 64, "alpha_W": 0.002, "l1_ratio": 0.5, "random_state": 0, "max_iter": 20}

    def objective(model):
        W, H = model.fit_transform(A), model.components_
        penalty = sum(side * 0.002 * (X.sum() / 2 + (X**2).sum() / 4) for side, X in ((20, W), (400, H)))
        return ((A - W @ H) ** 2).sum() / 2 + penalty

    assert objective(MiniBatchNMF(3, **parameters)) < objective(decomposition.MiniBatchNMF(3, **parameters))


def test_the_function_fits_or_solves_for_given_components():
    W, H, n_iter = non_negative_factorization(A, n_components=3, init="random", random_state=0)
    assert n_iter > 1
    assert np.linalg.norm(A - W @ H) == pytest.approx(
        factorize(A, 3).relative_error * np.linalg.norm(A), 1e-2
    )
    given = 7 * A[:4]
    W, H, _ = non_negative_factorization(csr_array(A), H=given, update_H=False)
    np.testing.assert_array_equal(H, given)
    np.testing.assert_allclose(W, [nnls(given.T, row)[0] for row in A], atol=1e-8)
    penalised = {"H": given, "update_H": False, "alpha_W": 0.1, "l1_ratio": 0.3}
    expected = decomposition.non_negative_factorization(A, tol=1e-12, max_iter=50_000, **penalised)[0]
    np.testing.assert_allclose(non_negative_factorization(A, **penalised)[0], expected, atol=1e-6)
    with pytest.raises(ValueError, match="H has 4 rows"):
        non_negative_factorization(A, H=given, n_components=3, update_H=False)
