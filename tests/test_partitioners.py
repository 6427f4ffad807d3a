"""Every partitioner keeps one contract, and `parmetis` is the real ParMETIS."""

import zlib

import numpy as np
import processes
import pytest
import scipy.sparse as sp
from hypothesis import given, strategies as st

from mpinmf.dissection.graph import Graph
from mpinmf.dissection.partitioners import (
    PARTITIONERS,
    available_partitioners,
    bisect,
    default_partitioner,
    require_partitioner,
)
from mpinmf.errors import InputError

needs_parmetis = pytest.mark.skipif("parmetis" not in available_partitioners(), reason="ParMETIS is absent")


@pytest.fixture(scope="module", params=PARTITIONERS)
def partitioner(request):
    if request.param not in available_partitioners():
        pytest.skip(f"{request.param} is absent")
    return request.param


def as_graph(upper):
    matrix = sp.csr_array(upper + upper.T)
    return Graph(
        matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data.astype(np.int32)
    )


def path(weights):
    return as_graph(sp.diags_array(np.asarray(weights, dtype=float), offsets=1))


def cut(graph, side):
    return graph.weights[np.repeat(side, graph.degrees) != side[graph.neighbours]].sum() // 2


def fingerprint(partitioner):
    """A random graph has so many cuts of like size that any change of library or seed finds another."""
    graph = as_graph(sp.triu(sp.random_array((900, 900), density=0.01, rng=0), 1).ceil())
    return zlib.crc32(bisect(graph, np.ones(900, dtype=int), partitioner).tobytes())


def run_python(code, *arguments, **settings):
    """The output of a fresh process, in which `load()` imports this module."""
    prelude = "import sys\ndef load():\n    import test_partitioners\n    return test_partitioners\n"
    return processes.run_python(prelude + code, *arguments, **settings)


def fingerprints(partitioner):
    """Of graphs from tiny to large enough to be coarsened, with uneven weights."""
    prints = []
    for seed, n in enumerate([2, 3, 5, 12, 40, 41, 150, 700, 2000] * 3):
        rng = np.random.default_rng(seed)
        upper = sp.triu(sp.random_array((n, n), density=min(1, 8 / n), rng=rng) * 9, 1).ceil()
        weights = rng.integers(1, 10 ** (1 + seed % 7), n)
        prints.append(zlib.crc32(bisect(as_graph(upper), weights, partitioner).tobytes()))
    return prints


def test_a_grid_is_cut_across_its_short_side(partitioner):
    graph = as_graph(sp.kronsum(sp.eye_array(10, k=1), sp.eye_array(40, k=1)))
    side = bisect(graph, np.ones(400, dtype=int), partitioner)
    assert 180 <= side.sum() <= 220
    assert cut(graph, side) <= 13


def test_edge_weights_count(partitioner):
    """The rungs of this ladder are many but light."""
    graph = as_graph(sp.kronsum(sp.eye_array(2, k=1), 100 * sp.eye_array(20, k=1)))
    assert cut(graph, bisect(graph, np.ones(40, dtype=int), partitioner)) == 20


@pytest.mark.parametrize("unit", [1, 2**40])
def test_vertex_weights_count_at_any_scale(partitioner, unit):
    weights = np.repeat([9, 1], [20, 180]) * unit
    side = bisect(path(np.ones(199)), weights, partitioner)
    assert weights[side].sum() / weights.sum() == pytest.approx(0.5, abs=0.06)


def test_odd_graphs_split_in_silence(partitioner, capfd):
    @given(
        st.integers(0, 12), st.sampled_from([0, 0.1, 0.4, 1]), st.sampled_from([1, 1000]), st.integers(0, 99)
    )
    def check(n, density, heaviest, seed):
        rng = np.random.default_rng(seed)
        graph = as_graph(np.triu(rng.random((n, n)) < density, 1) * rng.integers(1, 9, (n, n)))
        side = bisect(graph, rng.choice([1, 1, 1, heaviest], n), partitioner)
        assert side.shape == (n,)
        assert side.dtype == bool
        assert n < 2 or 0 < side.sum() < n

    check()
    assert capfd.readouterr() == ("", "")


def test_a_graph_beyond_32_bits_is_refused(partitioner):
    edges = np.broadcast_to(np.int32(1), 2**31)
    with pytest.raises(InputError, match="32-bit"):
        bisect(Graph(np.array([0, 2**30, 2**31]), edges, edges), np.ones(2, dtype=int), partitioner)


def test_an_unknown_name_is_refused():
    with pytest.raises(InputError, match="parmetis, ptscotch, metis"):
        require_partitioner("chaco")


@needs_parmetis
def test_petsc_under_mpi_gives_the_parts_of_the_serial_calls():
    """This also shows that PETSc runs the real ParMETIS, and not PT-Scotch's imitation."""
    code = """
from mpi4py import MPI
from mpinmf.dissection import serial
del serial.Metis.bisect, serial.Scotch.bisect
print([load().fingerprints(name) for name in ("parmetis", "ptscotch")])
"""
    assert default_partitioner() == "parmetis"
    assert run_python(code) == f"{[fingerprints(name) for name in ('parmetis', 'ptscotch')]}\n"


def test_threads_may_make_their_first_cuts_at_once_and_none_starts_mpi(partitioner):
    code = """
from concurrent.futures import ThreadPoolExecutor
from mpinmf.dissection import partitioners
partitioners.available_partitioners = list  # or the tests' module would load the libraries on import
with ThreadPoolExecutor(4) as pool:
    print(set(pool.map(load().fingerprint, [sys.argv[1]] * 12)))
print([name for name in ("mpi4py.MPI", "petsc4py.PETSc") if name in sys.modules])
"""
    assert run_python(code, partitioner) == f"{ {fingerprint(partitioner)} }\n[]\n"


@needs_parmetis
def test_pymetis_may_load_before_parmetis():
    code = "import pymetis, mpi4py.MPI\nprint(load().fingerprint('metis'), load().fingerprint('parmetis'))"
    assert run_python(code) == f"{fingerprint('metis')} {fingerprint('parmetis')}\n"


@needs_parmetis
def test_pymetis_is_linked_before_parmetis_can_capture_its_calls():
    import pymetis._internal

    code = """
import ctypes, os
from mpinmf.dissection.serial import expose_parmetis
expose_parmetis()
ctypes.CDLL(sys.argv[1], mode=os.RTLD_NOLOAD)
print("pymetis" in sys.modules)
"""
    assert run_python(code, pymetis._internal.__file__) == "False\n"


@needs_parmetis
def test_petsc_imported_first_never_passes_off_the_imitation():
    code = """
from petsc4py import PETSc
from mpi4py import MPI
print(load().default_partitioner(), load().fingerprint("parmetis"))
"""
    assert run_python(code) == f"parmetis {fingerprint('parmetis')}\n"


@needs_parmetis
def test_petsc_leaves_the_arguments_and_signals_alone():
    code = """
import os, signal, mpi4py.MPI
signal.signal(signal.SIGQUIT, lambda *_: print("ours"))
load().fingerprint("parmetis")
os.kill(os.getpid(), signal.SIGQUIT)
"""
    assert run_python(code, "-help", "-log_view") == "ours\n"


def test_libraries_load_only_on_use_and_metis_stands_in_for_petsc():
    code = """
import mpinmf.dissection.dissect
print([name for name in ("petsc4py", "mpi4py.MPI", "pymetis") if name in sys.modules])
sys.modules["petsc4py"] = None
tests = load()
print(tests.available_partitioners(), tests.default_partitioner())
try:
    tests.require_partitioner("parmetis")
except tests.InputError as error:
    print("conda-forge" in str(error))
from mpinmf.dissection.partitioners import has_partitioner
print(has_partitioner(), end=" ")
sys.modules["pymetis"] = None
print(has_partitioner())
"""
    assert run_python(code) == "[]\n['metis'] metis\nTrue\nTrue False\n"
