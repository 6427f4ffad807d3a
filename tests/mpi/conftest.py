import pytest

from mpinmf.parallel.join import joined


@pytest.fixture
def comm():
    from mpi4py import MPI

    return MPI.COMM_WORLD


@pytest.fixture
def world(comm):
    with joined(comm) as world:
        yield world
