"""The buffer collectives, against what every rank can work out alone from a shared seed."""

import numpy as np
import pytest
from references import dense
from scipy.sparse import csr_array

from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.parallel import mpi
from mpinmf.runtime.timing import keep_ledger, phase

pytestmark = pytest.mark.mpi
FORMS = {"dense": np.asfortranarray, "sparse": csr_array, "csr": lambda rows: as_csr(csr_array(rows))}


def plain(rows):
    return dense(as_scipy(rows, 3) if isinstance(rows, tuple) else rows)


def drawn(ranks, seed):
    """counts[i, j], a third of them zero, and the rows that rank i has for rank j."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, 3, (ranks, ranks)) * (seed > 0)
    return counts, [[rng.integers(0, 2, (n, 3)) * rng.random((n, 3)) for n in row] for row in counts]


@pytest.mark.parametrize("most_bytes", [2**30, 20], ids=["at once", "in pieces"])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_rows_arrive_in_the_order_of_the_ranks(world, form, most_bytes, monkeypatch):
    monkeypatch.setattr(mpi, "_MOST_BYTES", most_bytes)
    me, equal = world.rank, np.testing.assert_array_equal
    for seed in range(3):
        counts, rows = drawn(world.size, seed)
        own, mine = np.vstack(rows[me]), np.vstack([row[me] for row in rows])
        every = np.vstack([np.vstack(row) for row in rows])
        arrived, arriving = world.alltoallv(form(own), counts[me])
        equal(plain(arrived), mine)
        equal(arriving, counts[:, me])
        equal(plain(world.allgatherv(form(own))), every)
        equal(plain(world.gatherv(form(own))), every if me == 0 else every[:0])
        equal(plain(world.scatterv(*((form(own), counts[0]) if me == 0 else (None, None)))), rows[0][me])
        neighborhood = world.neighborhood(counts[me])
        equal(plain(neighborhood.alltoallv(form(own))), mine)
        equal(plain(neighborhood.alltoallv(form(mine), reverse=True)), own)


def test_dtypes_are_promoted(world):
    own = np.array([world.rank], np.int32) if world.rank else np.array([0.5])
    assert world.allgatherv(own).tolist() == [0.5, *range(1, world.size)]


def test_pickled_arrays_can_be_written_to(world):
    for array in (world.broadcast(np.ones(99)), *world.gather(np.ones(99))):
        array[:] = 2
        assert array.sum() == 198


def test_a_phase_records_its_traffic(world):
    neighborhood = world.neighborhood(np.full(world.size, 5))
    with keep_ledger() as ledger, phase("halo"):
        neighborhood.alltoallv(np.ones((5 * world.size, 2)))
    assert (ledger.bytes_sent["halo"], ledger.messages["halo"]) == (80 * (world.size - 1), world.size - 1)
    assert ledger.waiting["halo"] + ledger.transfer["halo"] <= ledger.seconds["halo"]
