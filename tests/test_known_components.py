"""Pruning, bootstrap intervals, and matching to a reference."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from fields import mixtures, mutations
from scipy.optimize import nnls
from scipy.sparse import csr_array

from mpinmf import InputError, factorize, load, match_components, to_frame, transform
from mpinmf.driver.bootstrap import _Tails


@pytest.mark.parametrize("options", [{"loss": "kl"}, {}, {"loss": "kl", "missing": "nan"}], ids=str)
def test_pruning_finds_the_signatures_that_are_present(options):
    A, W, H = mutations()
    A[::2, ::9] = np.nan if "missing" in options else A[::2, ::9]
    result = factorize(A, len(H), fixed_h=H, prune=True, max_iter=5, **options)
    found, present = result.W > 0, W > 0
    assert (found & present).sum() > 0.9 * max(found.sum(), present.sum())
    assert result.figures["components_per_row"] == found.sum() / len(A)
    np.testing.assert_allclose(transform(result, A[:7]).W, result.W[:7], rtol=1e-6)
    if options:
        slopes = np.nan_to_num(1 - A / (result.W @ H)) @ H.T
        np.testing.assert_allclose(slopes[found], 0, atol=1e-6)


def test_pruning_agrees_with_a_search_of_every_subset():
    rng, k, n = np.random.default_rng(0), 6, 40
    H = rng.random((k, n))
    A = (rng.random((30, k)) * (rng.random((30, k)) < 0.4) + np.eye(k)[0]) @ H + 0.2 * rng.random((30, n))
    subsets = [list(subset) for size in range(1, k + 1) for subset in combinations(range(k), size)]
    for row, found in zip(A, factorize(A, k, fixed_h=H, prune=True).W, strict=True):
        full, error = nnls(H.T, row)
        price = error**2 / (n - np.count_nonzero(full)) * np.log(n * k)
        best = min(subsets, key=lambda subset: nnls(H[subset].T, row)[1] ** 2 + price * len(subset))
        assert np.flatnonzero(found).tolist() == best
        np.testing.assert_allclose(found[best], nnls(H[best].T, row)[0], rtol=1e-8)


@pytest.mark.parametrize("options", [{}, {"loss": "kl"}, {"sum_to_one": True}, {"dtype": "float32"}], ids=str)
def test_exact_mixtures_keep_exactly_their_components(options):
    _, W, H = mutations(10, 20)
    W /= W.sum(axis=1, keepdims=True)
    W[0] *= "sum_to_one" in options
    result = factorize(csr_array(W @ H), 20, fixed_h=H, prune=True, **options)
    assert ((result.W > 0) == (W > 0)).all()
    np.testing.assert_allclose(result.W, W, atol=1e-4)


def test_new_rows_may_be_pruned_though_the_fit_was_not():
    A, _, H = mutations(8, 20)
    plain, pruned = (factorize(A, 20, fixed_h=H, loss="kl", prune=prune) for prune in (False, True))
    np.testing.assert_allclose(transform(plain, A, prune=True).W, pruned.W, rtol=1e-6)


@pytest.mark.parametrize("draws", [2, 39, 100])
def test_the_tails_give_numpys_percentiles(draws):
    values, tails = np.random.default_rng(0).normal(size=(draws, 3, 2)), _Tails(draws)
    for draw in values:
        tails.add(draw)
    np.testing.assert_allclose(tails.interval(), np.percentile(values, [2.5, 97.5], axis=0, method="weibull"))


@pytest.mark.parametrize("options", [{"loss": "kl"}, {}, {"missing": "nan", "prior": "none"}], ids=str)
def test_intervals_cover_the_true_exposures(options):
    A, W, H = mutations(60, 5, 5) if "loss" in options else mixtures(100, 60, 3)
    A[::2, ::9] = np.nan if "missing" in options else A[::2, ::9]
    result = factorize(A, len(H), fixed_h=H, bootstrap=60, **options)
    assert (result.W == factorize(A, len(H), fixed_h=H, **options).W).all()
    for each in (result, transform(result, A, bootstrap=60)):
        assert 0.88 < np.mean((each.parts["W_lower"] <= W) & (each.parts["W_upper"] >= W)) < 0.99


def test_intervals_of_learned_components_follow_them_into_files_and_units(tmp_path):
    A, _, _ = mutations(40, 3, 2)
    factorize(csr_array(A), 3, loss="kl", bootstrap=20, restarts=2).save(tmp_path / "fit.h5")
    result = load(tmp_path / "fit.h5")
    lower, H, upper = (to_frame(result, name, "counts") for name in ("H_lower", "H", "H_upper"))
    assert ((lower <= H) & (upper >= H)).to_numpy().mean() > 0.9
    assert 0 < (upper - lower).to_numpy().sum() < 0.3 * 3
    assert (result.options["bootstrap"], result.options["restarts"]) == (20, 2)


@pytest.mark.parametrize("prepare", [None, "unit-columns"])
def test_components_are_matched_by_name_to_a_table_that_lies_either_way(prepare):
    _, W, H = mutations(200, 12, 3)
    types, names = [f"type {j}" for j in range(96)], [f"SBS{j}" for j in range(12)]
    result = factorize(pd.DataFrame(W[:, [7, 4]] @ H[[7, 4]], columns=types), 2, init="pure", prepare=prepare)
    found = match_components(result, pd.DataFrame(H.T, types, names).iloc[::-1])
    assert sorted(found.reference) == ["SBS4", "SBS7"]
    assert found.degrees.max() < 1e-3
    with pytest.raises(InputError, match="the reference"):
        match_components(result, np.ones((3, 5)))
