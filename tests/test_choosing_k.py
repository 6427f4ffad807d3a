"""Several starts, and the search for k."""

import csv
import json
import sys
from itertools import permutations

import numpy as np
import pytest
from references import dense, planted, scattered
from scipy.sparse import block_diag, csr_array
from scipy.special import kl_div

from mpinmf import factorize, load, select_k
from mpinmf.cli.main import main
from mpinmf.driver.restarts import stability
from mpinmf.driver.selection.holdout import hide


def noisy(k, seed=0, shape=(90, 70)):
    A = planted(*shape, k, seed)[0]
    return A * np.random.default_rng(seed).uniform(0.7, 1.3, shape)


def test_the_best_start_is_kept(tmp_path):
    A = scattered(60, 50)
    singles = [factorize(A, 7), *(factorize(A, 7, init="random", seed=seed) for seed in (1, 2, 3, 4))]
    result = factorize(A, 7, restarts=5)
    errors = [single.relative_error for single in singles]
    np.testing.assert_allclose(result.parts["restart_errors"], errors)
    np.testing.assert_array_equal(result.W, singles[np.argmin(errors)].W)
    assert (result.options["restarts"], result.options["seed"]) == (5, 0)
    result.save(tmp_path / "result.h5")
    np.testing.assert_array_equal(load(tmp_path / "result.h5").stability, result.stability)


def test_real_components_are_stable_and_surplus_ones_are_not():
    assert factorize(noisy(4), 4, restarts=4).stability.min() > 0.999
    assert factorize(noisy(4), 9, restarts=4).figures["least_stability"] < 0.9


@pytest.mark.parametrize(
    "options", [{"model": "tri", "column_clusters": 2}, {"method": "multifrontal"}, {"loss": "kl"}], ids=str
)
def test_every_kind_of_fit_has_restarts(options):
    found = factorize(csr_array(noisy(3, shape=(30, 20))), 3, restarts=2, **options).stability
    assert found.shape == (3,)
    assert 0 < found.min() <= found.max() < 1 + 1e-9


def test_components_are_paired_one_to_one():
    first, second = (X / np.linalg.norm(X, axis=0) for X in np.random.default_rng(0).random((2, 6, 4)))
    cosines = max(((first * second[:, order]).sum(axis=0) for order in permutations(range(4))), key=sum)
    np.testing.assert_allclose(stability(first, [second, first[:, ::-1]]), (cosines + 1) / 2)


@pytest.mark.parametrize("form", [csr_array, dense])
def test_the_held_out_error_estimates_the_error_on_all_entries(form):
    A = form(scattered(300, 200, 0.05))
    result = factorize(A, 30, max_iter=5)
    training, hidden = hide(A, 0.2, True, seed=0)
    assert hidden.relative_error(result) == pytest.approx(result.relative_error, rel=0.03)
    assert np.isnan(dense(training)[hidden.rows, hidden.columns]).all()
    np.testing.assert_array_equal(dense(A)[hidden.rows, hidden.columns], hidden.values)
    assert np.isnan(dense(training)).sum() == len(hidden.rows)
    assert training.size < 2 * A.size


@pytest.mark.parametrize(("k", "seed"), [(3, 0), (5, 1), (7, 2)])
def test_the_planted_k_is_found(k, seed):
    selection = select_k(noisy(k, seed), range(2, 11), seed=seed)
    assert selection.recommended == k
    assert selection.stability[k] > 0.99
    assert (np.diff([row["training_error"] for row in selection.table]) < 0).all()


@pytest.mark.parametrize("noise", ["normal", "uniform"])
def test_the_positive_mean_of_noise_is_not_taken_for_a_component(noise):
    A = planted(120, 80, 4)[0]
    A = np.maximum(0, A + 0.3 * A.std() * getattr(np.random.default_rng(0), noise)(size=A.shape))
    assert select_k(A, range(3, 8)).recommended == 4


def test_it_is_found_in_sparse_counts_and_beside_missing_values():
    rng = np.random.default_rng(0)
    means = block_diag([csr_array(np.outer(rng.random(60) + 0.5, rng.random(40) + 0.5)) for _ in range(4)])
    assert select_k(csr_array(rng.poisson(dense(means))), range(2, 8)).recommended == 4
    A, observed = noisy(3), rng.random((90, 70)) < 0.7
    assert select_k(np.where(observed, A, np.nan), range(2, 6), missing="nan").recommended == 3
    assert select_k(csr_array(A * observed), range(2, 6), missing="unstored").recommended == 3


def test_under_kl_the_divergence_finds_k_beside_a_few_heavy_rows():
    rng = np.random.default_rng(0)
    means = 1000 * rng.dirichlet(np.full(6, 0.5), 70) @ rng.dirichlet(np.full(60, 0.3), 6)
    means[:3] *= 100
    A = rng.poisson(means)
    selection = select_k(A, range(4, 9), loss="kl")
    assert selection.recommended == 6
    assert "KL" not in selection.advice
    training, hidden = hide(A.astype(float), 0.1, True, seed=0)
    fitted = factorize(training, 4, loss="kl", missing="nan", prior="none").predict(
        hidden.rows, hidden.columns
    )
    share = 10 * kl_div(hidden.values, fitted).sum() / kl_div(A, A.mean()).sum()
    assert selection.held_out[4][0] == pytest.approx(share**0.5)


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_kl_is_advised_for_uneven_counts_only(form):
    rng = np.random.default_rng(0)
    uneven, even = rng.poisson(5 * rng.lognormal(size=(30, 1)), (30, 20)), rng.integers(1, 6, (30, 20))
    advice = [select_k(form(A), [1], max_iter=2).advice for A in (uneven, uneven.T, uneven / 7, even)]
    assert ["--loss kl" in each for each in advice] == [True, True, False, False]


def test_only_data_with_gaps_is_searched_under_the_prior():
    A = noisy(3, shape=(30, 20))
    for data, has_prior in ((A, False), (np.where(np.eye(30, 20), np.nan, A), True)):
        default, textbook = (
            select_k(data, [4], missing="nan", max_iter=5, prior=p) for p in ("auto", "none")
        )
        assert (default.table != textbook.table) == has_prior


def test_an_interrupted_search_goes_on(tmp_path):
    A, checkpoint, seen = noisy(3), tmp_path / "search.json", []

    def interrupt(progress):
        seen.append(progress.iteration)
        if seen == [1, 2]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        select_k(A, [2, 3, 4], checkpoint=checkpoint, callback=interrupt)
    assert select_k(A, [2, 3, 4], checkpoint=checkpoint, callback=interrupt) == select_k(A, [2, 3, 4])
    assert seen == [1, 2, 3]
    for other, message in (
        ({"data": A + 1}, "the input differs"),
        ({"data": A, "seed": 1}, "its --seed is 0, not 1"),
    ):
        with pytest.raises(ValueError, match=message):
            select_k(ks=[2], checkpoint=checkpoint, **other)
    checkpoint.write_text("notes")
    with pytest.raises(ValueError, match="not an mpinmf checkpoint"):
        select_k(A, [2], checkpoint=checkpoint)


def test_without_matplotlib_the_command_writes_only_the_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["select-k", "lowrank:30x20,rank=2", "-k", "2:3", "-o", "choice.csv"]) == 0
    assert "skipped: the plot needs matplotlib" in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] == ["choice.csv"]


def test_the_command_writes_a_table_and_a_plot(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("A.npy", noisy(3))
    assert main(["select-k", "A.npy", "-k", "2:4,6", "--json", "--quiet"]) == 0
    assert json.loads(capsys.readouterr().out)["recommended"] == 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["A-select-k.csv", "A-select-k.png", "A.npy"]
    rows = csv.DictReader((tmp_path / "A-select-k.csv").read_text().splitlines())
    assert [row["k"] for row in rows] == ["2", "3", "4", "6"]
    assert main(["select-k", "A.npy", "-k", "1:2"]) == 0
    assert "try larger ones" in capsys.readouterr().out
    assert main(["select-k", "A.npy", "-k", "2", "--model", "semi", "--max-iter", "3"]) == 0
    for bad in (["-k", "2-4"], ["-k", "4:2"], ["-k", "0:2"], ["-k", "2", "-o", "A-select-k.csv"]):
        assert main(["select-k", "A.npy", *bad]) == 2
