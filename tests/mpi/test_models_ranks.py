"""The models on any number of ranks. Every rank checks against its own one-process run."""

import numpy as np
import pytest
from references import assert_same_factors, planted, scattered
from test_grid import assert_agrees, grids
from variants import CASES, approximation, further_cases, input_for, rings, same_clusters

from mpinmf import factorize, transform

pytestmark = pytest.mark.mpi
DENSE, SPARSE = planted(37, 19, 4, noise=0.1)[0], scattered(41, 23, 0.3)
every_case = pytest.mark.parametrize("case", CASES)


@every_case
@pytest.mark.parametrize("A", [DENSE, SPARSE], ids=["dense", "sparse"])
def test_every_grid_gives_the_one_process_result(comm, case, A):
    data = input_for(case, A)
    for grid in grids(comm):
        result = assert_agrees(comm, data, 3, grid, **CASES[case])
    if CASES[case]["model"] != "symmetric":
        new = transform(result if comm.rank == 0 else None, data[:2], comm=comm)
        np.testing.assert_allclose(approximation(new), approximation(result)[:2], atol=1e-7)


@pytest.mark.parametrize("case", further_cases(1))
@pytest.mark.parametrize(("A", "other"), [(SPARSE, {}), (DENSE, {"loss": "kl"})], ids=["sparse", "dense kl"])
def test_graphs_sparseness_projections_and_layers_do_too(comm, case, A, other):
    options = further_cases(A.shape[0])[case] | other | {"max_iter": 3}
    result = assert_agrees(comm, A, 3, **options)
    if case == "deep":
        for found, wanted in zip(result.layers, factorize(A, 3, **options).layers, strict=True):
            np.testing.assert_allclose(found[0] @ found[1], wanted[0] @ wanted[1], atol=1e-6)


def test_deep_semi_nmf_does_too(comm):
    assert_agrees(comm, DENSE - 0.3, 3, model="deep", layers=5, max_iter=3)


@pytest.mark.parametrize(
    "options", [{"graph_penalty": 1}, {"sparseness_w": 0.5}, {"model": "projective"}, {"model": "deep"}]
)
def test_they_may_leave_ranks_with_nothing(comm, options):
    data = np.array([[3.0, 1], [0, 2]])
    result, expected = (factorize(data, 2, comm=team, max_iter=3, **options) for team in (comm, None))
    np.testing.assert_allclose(approximation(result), approximation(expected), atol=1e-3)


@every_case
def test_ranks_may_own_nothing_and_components_may_be_empty(comm, case):
    data = input_for(case, np.array([[3.0, 1], [0, 2]]))
    result, expected = (factorize(data, 3, comm=team, max_iter=12, **CASES[case]) for team in (comm, None))
    np.testing.assert_allclose(approximation(result), approximation(expected), atol=1e-3)


@pytest.mark.parametrize("model", ["symmetric", "kernel"])
def test_rings_are_separated_alike(comm, model):
    points, labels = rings(120)
    assert same_clusters(assert_agrees(comm, points, 2, model=model, max_iter=500).labels, labels)


@pytest.mark.parametrize("form", [np.asarray, type(SPARSE)])
def test_each_rank_may_bring_its_rows_of_an_unsymmetric_graph(comm, form):
    graph = form(DENSE[:19])
    own = graph[19 * comm.rank // comm.size : 19 * (comm.rank + 1) // comm.size]
    with pytest.raises(ValueError, match="--symmetrize"):
        factorize(own, 3, comm=comm, distributed=True, model="symmetric")
    options = {"model": "symmetric", "symmetrize": True, "scaling": "ncut", "max_iter": 12}
    result = factorize(own, 3, comm=comm, distributed=True, **options)
    assert_same_factors(result, factorize(graph, 3, **options))


@pytest.mark.parametrize("jitter", [0, 1e-4])
def test_copied_samples_give_the_one_process_factors(comm, jitter):
    rng = np.random.default_rng(0)
    distinct = 8 * np.eye(3)[np.arange(18) % 3] + rng.random((18, 3))
    points = np.tile(distinct, (14, 1)) + jitter * rng.random((252, 3))
    options = {"model": "symmetric", "max_iter": 5}
    result = factorize(points if comm.rank == 0 else None, 3, comm=comm, **options)
    assert_same_factors(result, factorize(points, 3, **options))
