"""Pairs of options whose parts were written apart."""

import numpy as np
import pytest
from fields import angles, mixtures
from scipy.sparse import csr_array

from mpinmf import Dataset, InputError, factorize, select_k

PIXELS, SHARES, SPECTRA = mixtures(300, 30, 3)
RNG = np.random.default_rng(0)
GAPPY = np.where(RNG.random(PIXELS.shape) < 0.2, np.nan, PIXELS)
WEIGHTS = RNG.uniform(0.3, 2, PIXELS.shape)
SMALL = PIXELS[:30, :8] + 0.1


@pytest.mark.parametrize(("A", "options"), [(GAPPY, {"missing": "nan"}), (PIXELS, {"weights": WEIGHTS})])
def test_neither_gaps_nor_weights_pass_for_noise_under_minimum_volume(A, options):
    whole, found = factorize(PIXELS, 3, model="min-volume"), factorize(A, 3, model="min-volume", **options)
    assert found.relative_error < 1.1 * whole.relative_error
    assert np.mean(angles(found.H, SPECTRA)) < np.mean(angles(whole.H, SPECTRA)) + 0.5


@pytest.mark.parametrize("weights", [None, WEIGHTS[:, :6]])
def test_a_layer_may_be_wider_than_data_with_gaps(weights):
    result = factorize(GAPPY[:, :6], 3, model="deep", missing="nan", weights=weights, max_iter=30)
    assert result.relative_error < 0.05


def test_the_search_for_k_levels_batches():
    batches = np.arange(30) % 2
    A = np.outer(RNG.permutation(np.linspace(1, 1.1, 30)), np.ones(8)) * RNG.uniform(1, 9, (2, 8))[batches]
    found = select_k(A, [1], batch_key=batches, max_iter=20)
    assert found.table[0]["held_out_error"] < 0.01


def test_the_search_for_k_matches_a_graph_by_name():
    names, links = [f"row{i}" for i in range(30)], np.eye(30, k=1) * np.arange(30)
    graphs = Dataset(links, names, names), Dataset(links[::-1, ::-1], names[::-1], names[::-1])
    first, second = (select_k(Dataset(SMALL, names), [2], graph=each, max_iter=5) for each in graphs)
    assert first.table == second.table


def test_resamples_have_no_zeros_under_itakura_saito():
    A = SMALL * RNG.exponential(size=SMALL.shape)
    A[0, 0] = np.nan
    parts = factorize(A, 1, loss="itakura-saito", missing="nan", bootstrap=10).parts
    assert (parts["H_lower"] > 0).all()
    assert 1.1 < np.median(parts["H_upper"] / parts["H_lower"]) < 4


@pytest.mark.parametrize("kind", [np.array, csr_array])
def test_resamples_of_similarities_are_symmetric(kind):
    A = kind((100 * SMALL @ SMALL.T).round())
    parts = factorize(A, 1, model="symmetric", bootstrap=4).parts
    assert (parts["W_lower"] < parts["W_upper"]).all()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"model": "symmetric", "bootstrap": 2}, "the neighbour graph is factorized"),
        ({"model": "symmetric", "bootstrap": 2, "scaling": "ncut"}, "fits other ones"),
        ({"loss": "correntropy", "graph_penalty": 1}, "it levels off"),
        ({"batch_size": 8, "missing": "nan"}, "learned from all the rows together"),
    ],
)
def test_a_pair_without_a_sound_answer_is_refused(options, reason):
    with pytest.raises(InputError, match=reason):
        factorize(SMALL, 2, **options)


@pytest.mark.parametrize("options", [{"loss": "kl"}, {"loss": "l21"}, {"weights": WEIGHTS[:30, :8]}])
def test_shade_takes_its_share_under_any_loss(options):
    H = np.vstack((SMALL[:2] + np.eye(2, 8), np.zeros(8)))
    W = factorize(SHARES[:30] @ H, 3, fixed_h=H, sum_to_one=True, **options).W
    np.testing.assert_allclose(W, SHARES[:30], atol=1e-3)


def test_sparseness_of_fixed_components_gets_a_note():
    result = factorize(SMALL, 2, fixed_h=SMALL[:2], sparseness_h=0.5)
    assert any("every row of H is fixed" in note for note in result.notes)
