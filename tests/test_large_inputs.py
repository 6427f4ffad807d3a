"""Slurm's memory limits, and the command line on an input that is really read and written in parts."""

import gc
import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from references import assert_same_factors, scattered

import mpinmf
from mpinmf.data.problem import Problem
from mpinmf.linalg.matrix import Matrix
from mpinmf.runtime.memory import require_memory

GIB = 2**30


@pytest.mark.parametrize(
    "settings", [{"MEM_PER_NODE": "1024"}, {"MEM_PER_NODE": "", "MEM_PER_CPU": "256", "CPUS_ON_NODE": "4"}]
)
def test_slurm_limits_count_what_is_already_held(monkeypatch, settings):
    for name, value in settings.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    require_memory(GIB // 16, "this", held=GIB // 2)
    with pytest.raises(
        ValueError, match=r"needs 64\.0 MiB of memory, but 32\.0 MiB is available in the Slurm"
    ):
        require_memory(GIB // 16, "this", held=GIB - GIB // 32)


def test_fit_writes_and_sums_up_factors_that_stay_spread(tmp_path):
    spec, output = "powerlaw:70000x500,nnz=300000", tmp_path / "result.h5"
    options = ["-k", "16", "--method", "global", "--max-iter", "2", "--json", "-o", output]
    command = ["mpiexec", "-n", "2", sys.executable, "-m", "mpinmf", "fit", spec, *options]
    facts = json.loads(subprocess.check_output(command, timeout=300))
    saved = mpinmf.load(output)
    assert_same_factors(saved, mpinmf.factorize(spec, 16, method="global", max_iter=2), 1e-6)
    assert tuple(facts["density"].values()) == saved.density
    assert "write" in facts["timings"]


@pytest.mark.parametrize("options", [{"loss": "l21"}, {"weights": np.tri(9, 7)}, {"missing": "unstored"}])
def test_a_fit_frees_its_arrays_without_the_garbage_collector(options):
    def alive():
        return sum(
            n
            for kind, n in Counter(map(type, gc.get_objects())).items()
            if issubclass(kind, Matrix | Problem)
        )

    gc.disable()
    try:
        before = alive()
        mpinmf.factorize(scattered(9, 7, 0.8), 2, max_iter=2, **options)
        assert alive() <= before
    finally:
        gc.enable()
