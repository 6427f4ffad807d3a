"""Fits beside other threads and processes, and under OpenMP's binding."""

import json
import os

import pytest
from processes import run_python

from mpinmf.parallel.threads import blas, use_threads
from mpinmf.runtime.cgroup import cpu_quota

CORES = sorted(os.sched_getaffinity(0))[:2]
FIT = """
def fit(**options):
    import mpinmf
    return mpinmf.factorize("lowrank:900x300", 20, max_iter=3, **options)
"""
ON_TWO_CORES = {"launcher": ("taskset", "-c", ",".join(map(str, CORES))), "OMP_NUM_THREADS": None}
needs_two_cores = pytest.mark.skipif(min(len(CORES), cpu_quota()) < 2, reason="there is one core")


@needs_two_cores
@pytest.mark.parametrize(
    ("variables", "before"),
    [
        ({"OMP_PROC_BIND": "true"}, "import numpy, numba; numba.get_num_threads()"),
        ({"OMP_PLACES": "threads", "NUMBA_THREADING_LAYER": "workqueue"}, ""),
    ],
    ids=["bound, and numba has started", "places, and another pool"],
)
def test_openmps_binding_takes_no_core_away(variables, before):
    """A fit on one thread must be free to move, or every rank of a node would be on the first core."""
    code = """
import os
for threads in (None, 1):
    cores = []
    result = fit(threads=threads, callback=lambda _: cores.append(sorted(os.sched_getaffinity(0))))
    print(result.threads, cores[-1])
"""
    assert run_python(before + FIT + code, **ON_TWO_CORES, **variables) == f"2 {CORES}\n1 {CORES}\n"


@needs_two_cores
def test_a_team_is_released_from_its_binding_and_bound_again():
    code = """
import json, os, numba, psutil
from mpinmf.runtime.openmp import unbound
def released():
    return sum(len(os.sched_getaffinity(thread.id)) == 2 for thread in psutil.Process().threads())
numba.get_num_threads()
before = released()
with unbound(2):
    during = released()
print(json.dumps([during - before, released() - before]))
"""
    variables = {"OMP_PROC_BIND": "true", "NUMBA_THREADING_LAYER": "omp"}
    assert json.loads(run_python(code, **ON_TWO_CORES, **variables)) == [2, 0]


@needs_two_cores
def test_threads_may_fit_at_once_on_numbas_workqueue():
    code = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool:
    results = list(pool.map(lambda _: fit(), range(12)))
print({(result.threads, round(result.relative_error / fit().relative_error, 9)) for result in results})
"""
    assert run_python(FIT + code, **ON_TWO_CORES, NUMBA_THREADING_LAYER="workqueue") == "{(2, 1.0)}\n"


def test_fits_that_overlap_leave_blas_as_they_found_it():
    with blas().limit(limits=2):
        before = blas().info()
        first, second = use_threads(1), use_threads(1)
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert {library["num_threads"] for library in blas().info()} == {1}
        second.__exit__(None, None, None)
        assert blas().info() == before


@needs_two_cores
def test_a_forked_child_can_fit_whether_it_or_its_parent_imports_mpinmf():
    code = """
import multiprocessing, numba
def error():
    return fit().relative_error
def in_a_child():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(error).get(timeout=200)
numba.get_num_threads()  # starts its pool
errors = [in_a_child(), error(), in_a_child()]
print(max(errors) - min(errors) < 1e-9)
"""
    assert run_python(FIT + code, **ON_TWO_CORES) == "True\n"
