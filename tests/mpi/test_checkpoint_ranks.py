"""A checkpoint passes between all ranks and one, in both directions."""

import signal

import pytest
from resuming import DENSE, after_a_signal, assert_same_run, run_named

from mpinmf import factorize
from mpinmf.checkpoint import records
from mpinmf.methods.multifrontal import leaves
from mpinmf.runtime.signals import Stopped

pytestmark = pytest.mark.mpi
NAMES = ["admm", "tri", "symmetric", "prepared", "missing", "leaves", "one leaf", "refinement", "hand-over"]


@pytest.fixture
def path(comm, tmp_path):
    return comm.bcast(tmp_path / "run.checkpoint")


@pytest.mark.parametrize("name", NAMES)
def test_any_rank_count_resumes(comm, path, name, monkeypatch):
    monkeypatch.setattr(records, "BLOCK_ENTRIES", 64 if name == "admm" else 2000)
    monkeypatch.setattr(leaves, "LEAST_SHARE_SECONDS", 1e-9)
    data, options = run_named(name)
    expected = factorize(data, **options)
    options["checkpoint"] = path
    factorize(data, comm=comm, time_limit=0, **options)
    for _ in range(2):
        if comm.rank == 0:
            after_a_signal(data, **options)
        comm.barrier()
        factorize(data, comm=comm, callback=lambda _: True, **options)
    for _ in range(2):
        result = factorize(data, comm=comm, checkpoint_every=0 if name == "leaves" else 300, **options)
        assert_same_run(result, expected)
        assert result.resumed_from > 0


def test_the_spread_of_the_rows_does_not_matter_but_their_order_does(comm, path):
    options = {"k": 3, "max_iter": 4, "comm": comm, "checkpoint": path}
    factorize(DENSE, time_limit=0, **options)
    own = slice(37 * comm.rank // comm.size, 37 * (comm.rank + 1) // comm.size)
    with pytest.raises(ValueError, match="the input differs"):
        factorize(DENSE[own][::-1], distributed=True, **options)
    assert factorize(DENSE[own], distributed=True, grid=(1, comm.size), **options).resumed_from == 1


def test_a_signal_to_one_rank_stops_them_all(comm, path):
    def on_the_last_rank(_):
        if comm.rank == comm.size - 1:
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(Stopped, match="saved iteration 1"):
        factorize(DENSE, 3, comm=comm, checkpoint=path, callback=on_the_last_rank)
