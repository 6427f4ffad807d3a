"""Mini-batches on any number of ranks, against each rank's own one-process run."""

import numpy as np
import pytest
from loss_references import counts
from references import assert_same_factors
from scipy.sparse import csr_array

from mpinmf import InputError, MiniBatchNMF, factorize, transform

pytestmark = pytest.mark.mpi
A = counts(131, 17, 3)
A[77] *= 30
OPTIONS = {"batch_size": 9, "max_iter": 2}
CASES = {
    "dense": (A, {}),
    "sparse": (csr_array(A), {"l1_w": 0.1, "fixed_h": A[:1] + 1}),
    "kl": (A, {"loss": "kl"}),
    "weights": (A, {"weights": 1 + np.arange(A.size).reshape(A.shape) / 100}),
}


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr("mpinmf.methods.mini_batch._SAMPLED_PER_COMPONENT", 0)
    monkeypatch.setattr("mpinmf.io.unread.SMALL_BYTES", 0)


@pytest.mark.parametrize(("data", "options"), CASES.values(), ids=CASES)
def test_a_fit_gives_the_one_process_factors(comm, data, options):
    result = factorize(data if comm.rank == 0 else None, 3, comm=comm, **OPTIONS, **options)
    assert_same_factors(result, factorize(data, 3, **OPTIONS, **options))


def test_a_file_is_shared_and_its_run_resumes_at_another_rank_count(comm, tmp_path):
    folder = comm.bcast(tmp_path)
    path, options = folder / "a.npy", OPTIONS | {"prepare": "tfidf"}
    if comm.rank == 0:
        np.save(path, A)
        factorize(path, 3, time_limit=0, checkpoint=folder / "run", **options)
    comm.barrier()
    result, expected = (
        factorize(path, 3, comm=comm, checkpoint=folder / "run", **options),
        factorize(A, 3, **options),
    )
    assert_same_factors(result, expected)
    for source in (path, np.load(path, mmap_mode="r")):
        np.testing.assert_allclose(transform(result, source, comm=comm).W, expected.W, atol=1e-6)
    if comm.size > 1:
        with pytest.raises(InputError, match="different matrices"):
            factorize(np.load(path, mmap_mode="r")[comm.rank :], 3, comm=comm, **OPTIONS)


def test_partial_fit_takes_each_ranks_rows(comm):
    spread, alone = (
        MiniBatchNMF(3, random_state=0, **more) for more in ({"comm": comm, "distributed": True}, {})
    )
    for rows in (A[:2], A[2:60], A[60:]):
        spread.partial_fit(np.array_split(rows, comm.size)[::-1][comm.rank])
        alone.partial_fit(np.vstack(np.array_split(rows, comm.size)[::-1]))
    np.testing.assert_allclose(spread.components_, alone.components_, atol=1e-6)
