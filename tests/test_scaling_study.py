"""scripts/scaling.py: its runs and its tables. No test judges a measured time."""

import csv
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mpinmf

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "scripts"))
from scaling_study.plan import Study, grow  # noqa: E402
from scaling_study.report import report  # noqa: E402

STRONG = "mesh:40x40 -k 32 --height 3 --ranks 1,3 --methods global,multifrontal --iterations 10 --repeats 2"


def scaling(words, folder):
    """Every rank is on one core, so that exactly the points with more than one are oversubscribed."""
    line = [sys.executable, ROOT / "scripts/scaling.py", *words.split(), "-o", folder]
    line = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *line]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(line, env=environment, capture_output=True, text=True, timeout=600, check=False)


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def table(path):
    return {(row["method"], int(row["cores"])): row for row in rows_of(path)}


@pytest.fixture(scope="module")
def strong(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strong")
    done = scaling(STRONG, folder)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.mark.parametrize("method", ["global", "multifrontal"])
def test_every_size_does_the_same_work(strong, method):
    one, three = (table(strong / "measured.csv")[method, ranks] for ranks in (1, 3))
    assert one["n_iter"] == three["n_iter"]
    assert float(one["relative_error"]) == pytest.approx(float(three["relative_error"]), rel=1e-9)
    assert (one["oversubscribed"], three["oversubscribed"]) == ("False", "True")
    repeats = [
        row for row in rows_of(strong / "repeats.csv") if (row["method"], row["ranks"]) == (method, "3")
    ]
    assert len(repeats) == 2
    for clock in ("", "whole_"):
        fastest = min(float(row[f"{clock}seconds"]) for row in repeats)
        assert float(three[f"{clock}speedup"]) == pytest.approx(float(one[f"{clock}seconds"]) / fastest)
    assert 0 < float(three["seconds"]) < float(three["whole_seconds"])
    plots = sorted(path.name for path in strong.glob("*.p*"))
    assert plots == ["phases.pdf", "phases.png", "scaling.pdf", "scaling.png"]


def test_each_rank_has_its_place_and_its_traffic(strong):
    rows = [row for row in rows_of(strong / "ranks.csv") if (row["method"], row["ranks"]) == ("global", "3")]
    assert {(row["host"], row["bound_to"]) for row in rows} == {
        (platform.node(), str(min(os.sched_getaffinity(0))))
    }
    for name in ("distribute", "allreduce", "gather"):
        own = [row for row in rows if row["phase"] == name]
        assert [row["rank"] for row in own] == ["0", "1", "2"]
        for row in own:
            assert min(float(row["bytes_sent"]), float(row["messages"])) > 0
            assert 0 < float(row["waiting"]) + float(row["transfer"]) <= float(row["seconds"])


def test_the_report_names_disturbed_points_and_can_do_without_matplotlib(
    strong, tmp_path, monkeypatch, capsys
):
    folder = shutil.copytree(strong, tmp_path / "copy", ignore=shutil.ignore_patterns("*.png", "*.pdf"))
    for record in folder.glob("points/*.json"):
        facts = json.loads(record.read_text())
        for repeat in facts["repeats"]:
            repeat["waited_for_cores"] = 0.5 * record.name.startswith("global")
        record.write_text(json.dumps(facts))
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    report(Study.load(folder), folder)
    printed = capsys.readouterr().out
    assert "the cores of global-hals-1x1, so" in printed
    assert "pip install matplotlib" in printed
    assert not list(folder.glob("*.p*"))


def test_a_weak_study_grows_with_the_cores_and_can_run_to_the_default_end(tmp_path):
    done = scaling(
        "lowrank:30x20 -k 2 --weak --ranks 1 --threads 1,2 --repeats 1 --iterations auto", tmp_path
    )
    assert done.returncode == 0, done.stderr
    one, two = table(tmp_path / "measured.csv").values()
    assert (one["rows"], two["rows"], two["oversubscribed"]) == ("30", "60", "True")
    assert float(two["efficiency"]) == pytest.approx(float(one["seconds"]) / float(two["seconds"]))
    assert int(one["n_iter"]) == mpinmf.factorize("lowrank:30x20", 2).n_iter


@pytest.mark.parametrize("spec", ["mesh:20x30", "mesh:9x9x9", "neighbours:200", "powerlaw:90x80,nnz=3e2"])
def test_a_grown_input_has_that_many_times_the_entries(spec):
    assert mpinmf.read(grow(spec, 8)).matrix.nnz / mpinmf.read(spec).matrix.nnz == pytest.approx(8, rel=0.1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{STRONG} --iterations 4", "differs in its iterations"),
        (f"{STRONG} --solvers fast", "no solver"),
        (f"{STRONG} --launcher mpirun", "{ranks}"),
        ("mesh:wide -k 2 --weak", "needs a generator"),
        ("absent.mtx -k 2", "no such file"),
    ],
)
def test_a_bad_study_is_refused_before_any_run(strong, words, message):
    done = scaling(words, strong)
    assert (done.returncode, message in done.stderr, done.stderr.count("\n")) == (2, True, 1)
