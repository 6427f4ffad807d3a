"""An option that is allowed, but has nothing to act on, is noted by every command."""

import numpy as np
import pytest

from mpinmf import factorize, select_k, transform
from mpinmf.cli.main import main

A = np.random.default_rng(0).random((20, 8))


def idle(found):
    return [note.split()[0] for note in found.notes if "had no effect" in note]


@pytest.mark.parametrize("options", [{"model": "orthogonal"}, {"solver": "als"}], ids=str)
def test_acceleration_is_noted_where_it_changes_nothing(options):
    plain = factorize(A, 3, accelerate=False, **options)
    assert idle(plain) == ["--no-accelerate"]
    np.testing.assert_array_equal(plain.W, factorize(A, 3, **options).W)


def test_a_transform_notes_only_its_own_options():
    fitted = factorize(A, 3, unit_norm=False)
    assert idle(transform(fitted, A)) == []
    assert idle(transform(fitted, A, clustering="kmeans")) == ["--clustering"]


def test_select_k_notes_what_no_search_uses(tmp_path, capsys):
    assert select_k(A, [2], max_iter=2).notes == []
    found = select_k(A, [2], max_iter=2, partitioner="metis", prior="none", labels=np.arange(20) % 2)
    assert idle(found) == ["--partitioner", "--prior", "--labels"]
    command = ["select-k", "lowrank:20x8,rank=2", "-k", "2", "--max-iter", "2", "--no-sort"]
    assert main([*command, "-o", str(tmp_path / "k.csv")]) == 0
    assert "--no-sort had no effect" in capsys.readouterr().out


def test_a_method_that_batches_replace_is_noted():
    assert idle(factorize(A, 3, batch_size=5, method="global", max_iter=2)) == ["--method"]
