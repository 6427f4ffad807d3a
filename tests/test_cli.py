"""The command line on one process."""

import json
import re
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.sparse import save_npz

import mpinmf
from mpinmf.cli.arguments import OPTIONS, given_options
from mpinmf.cli.main import build_parser, main
from mpinmf.cli.progress import Lines
from mpinmf.solvers.monitor import Progress
from scripts.option_table import PAGE, current_page

ROOT = Path(__file__).parents[1]
FIT = "fit lowrank:30x20 -k 3 --max-iter 5"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.fixture
def run(capsys):
    """Runs a command that must succeed, and gives its standard output and error."""

    def run(command):
        status = main(command.split())
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed

    return run


@pytest.fixture
def refusal(capsys):
    """Runs a command that must be refused in one line and change no file, and gives that line."""

    def refusal(command):
        before = files()
        assert main(command.split()) == 2
        out, err = capsys.readouterr()
        assert (out, err.count("\n"), files()) == ("", 1, before)
        return err

    return refusal


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize("method", ["global", "multifrontal"])
def test_fit_gives_what_python_gives(run, method):
    out, _ = run(
        f"fit mesh:12x12 -k 8 --method {method} --seed 3 --max-iter 9 --no-accelerate -o r.h5 --json"
    )
    expected = mpinmf.factorize("mesh:12x12", 8, method=method, seed=3, max_iter=9, accelerate=False)
    facts, saved = json.loads(out), mpinmf.load("r.h5")
    np.testing.assert_allclose(saved.W, expected.W, atol=1e-12)
    assert saved.options == expected.options
    for name in ("relative_error", "explained", "n_iter", "converged", "method", "k", "nnz", "options"):
        assert facts[name] == getattr(saved, name)
    assert facts["timings"] == {name: spread._asdict() for name, spread in saved.timings.items()}
    assert {"read", "write"} <= facts["timings"].keys()
    assert (facts["output"], facts["tree"] is None) == ("r.h5", method == "global")


def test_the_summary_says_what_happened(run):
    out, err = run("fit mesh:12x12 -k 8 --method multifrontal --height 2 -o r.h5")
    result = mpinmf.load("r.h5")
    for pattern in (
        r"input +mesh:12x12 \(generated mesh\): 144 x 144, 672 non-zeros",
        r"method +multifrontal, k = 8, hals, float64",
        r"tree +height 2, 4 leaves",
        rf"relative error +{result.relative_error:.6g}",
        rf"explained +{result.explained:.2%}",
        rf"iterations +{result.n_iter}, ",
        r"ran on +1 rank, ",
        r"non-zero +[\d.]+% of W",
        r" +write +\d",
        r"written to +r\.h5",
    ):
        assert re.search(f"^{pattern}", out, re.MULTILINE), pattern
    assert "relative error" in err
    assert all(line.isprintable() for line in err.split("\n"))


def test_the_summary_gives_the_reason_and_the_notes(run):
    np.save("zeros.npy", np.zeros((5, 4)))
    out, _ = run("fit zeros.npy -k 2 -o r.h5")
    result = mpinmf.load("r.h5")
    assert all(text and text in out for text in (result.reason, result.notes[0]))


def test_a_terminal_gets_a_bar(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    out, err = run(FIT)
    assert re.search(r"\rglobal: .*1/5.*relative error", err)
    assert "\r" not in out


def test_a_log_gets_a_line_a_minute_and_one_for_each_stage(capsys):
    lines = Lines()
    for step in range(36_000):
        lines(Progress("leaves" if step < 20_005 else "refine", step, 36_000, 0.5, step / 10))
    times = [float(time) for time in re.findall(r"\[ *([\d.]+) s\]", capsys.readouterr().err)]
    assert len(times) < 80
    assert max(later - earlier for earlier, later in pairwise(times)) < 61
    assert {0, 1, 2000.5} <= set(times)


def test_quiet_prints_only_what_the_user_cannot_know(run):
    assert run(f"{FIT} --quiet -o r.h5") == ("", "")
    assert run(f"{FIT} --quiet") == ("written to  lowrank-30x20-k3.h5\n", "")
    assert json.loads(run(f"{FIT} --quiet --json").out)["k"] == 3


def test_without_a_name_nothing_is_overwritten(run):
    Path("data").mkdir()
    np.save("data/A.v1.npy", np.ones((4, 3)))
    outputs = [
        json.loads(run(f"fit data/A.v1.npy -k 1 --json {more}").out)["output"] for more in ("", "--force")
    ]
    assert outputs == ["A.v1-k1.h5", "A.v1-k1-2.h5"]
    assert files().keys() == set(outputs)


def test_an_output_that_appears_during_the_run_is_kept_and_so_is_the_result(run, monkeypatch):
    monkeypatch.setattr(Lines, "__call__", lambda *_: Path("r.h5").write_text("another job's"))
    out, _ = run(f"{FIT} -o r.h5")
    assert "r-2.h5 (r.h5 appeared during the run" in out
    assert Path("r.h5").read_text() == "another job's"
    assert mpinmf.load("r-2.h5").k == 3


def test_force_replaces_even_the_start(run):
    run(f"{FIT} -o r.h5")
    first = mpinmf.load("r.h5")
    run(f"{FIT} -o r.h5 --init r.h5 --force")
    assert mpinmf.load("r.h5").relative_error < first.relative_error


@pytest.mark.parametrize("command", ["fit A.npy -k 2", "reorder A.npy", "transform absent.h5 A.npy"])
@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("old.h5", "exists.*--force"),
        ("A.npy --force", "is an input"),
        ("link.npy --force", "is an input"),
        (". --force", "a folder"),
        ("new/", "a folder"),
        ("absent/r.h5", "no folder"),
        ("old.h5/r.h5", "no folder"),
    ],
)
def test_a_bad_output_is_refused_before_the_input_is_read(refusal, command, output, message):
    Path("A.npy").write_text("unreadable")
    Path("old.h5").write_text("earlier")
    Path("link.npy").symlink_to("A.npy")
    assert re.search(message, refusal(f"{command} -o {output}"))


@pytest.mark.parametrize("option", ["weights", "labels", "row-names", "column-names", "fixed-h"])
def test_no_file_that_is_read_can_be_the_output(refusal, option):
    Path("side.csv").write_text("precious")
    assert "this is an input" in refusal(f"{FIT} --{option} side.csv -o side.csv --force")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required.*fit"),
        ("fits", "invalid choice"),
        ("fit A.npy", "required: -k"),
        ("fit A.npy -k 0", "-k must be a whole number of at least 1"),
        ("fit A.npy -k two", "-k must be a whole number"),
        ("fit A.npy -k 2 --solver best", "--solver must be one of hals"),
        ("fit A.npy -k 2 --tol nan", "--tol must be a finite number"),
        ("fit A.npy -k 2 --refine some", "--refine must be auto or"),
        ("fit A.npy -k 2 --max 3", "unrecognized.*--max 3.*mpinmf fit --help"),
        ("fit A.npy -k 2 --grid 2x2", "grid"),
        ("fit absent.mtx -k 2", "absent.mtx: no such file"),
        ("fit negative.npy -k 2 --json", "--negatives"),
        ("transform A.npy A.npy", "not an mpinmf result"),
        ("reorder mesh:5x5 --height -1", "--height must be"),
        ("reorder mesh:5x5 -k 0", "-k must be"),
    ],
)
def test_bad_input_gets_one_message(refusal, command, message):
    np.save("A.npy", np.ones((4, 3)))
    np.save("negative.npy", -np.ones((4, 3)))
    assert re.search(f"^mpinmf: error: .*{message}", refusal(command))


def test_a_fault_is_not_taken_for_bad_input(capsys, monkeypatch):
    monkeypatch.setattr(Lines, "__call__", lambda *_: int("a fault"))
    assert main(FIT.split()) == 1
    assert "Traceback" in capsys.readouterr().err
    assert files() == {}


def test_arguments_become_keywords():
    command = (
        "fit A -k 2 --refine auto --height 3 --tol 1e-3 --l1-w 2 --no-accelerate --grid 2x3 --variable 7"
    )
    assert given_options(build_parser().parse_args(command.split())) == {
        "k": 2,
        "refine": "auto",
        "height": 3,
        "tol": 1e-3,
        "l1_w": 2,
        "accelerate": False,
        "grid": "2x3",
        "variable": "7",
    }


def test_transform(run, refusal):
    run(f"{FIT} -o r.h5")
    model, W = mpinmf.load("r.h5"), np.random.default_rng(0).random((7, 3))
    np.save("new.npy", W @ model.H)
    assert "written to      new-transformed.h5" in run("transform r.h5 new.npy").out
    projected = mpinmf.load("new-transformed.h5")
    np.testing.assert_allclose(projected.W, W, atol=1e-6)
    np.testing.assert_allclose(projected.H, model.H)
    assert "is an input" in refusal("transform r.h5 new.npy -o r.h5 --force")


def test_reorder_takes_negative_entries_and_writes_the_permutations(run):
    A = -mpinmf.read("mesh:12x12").matrix
    save_npz("A.npz", A)
    facts = json.loads(run("reorder A.npz --height 2 --ordering column --json").out)
    tree = mpinmf.reorder(A, height=2, ordering="column")
    assert (facts["n_leaves"], facts["fronts"]["nnz"]) == (4, tree.front_nnz.tolist())
    assert sum(facts["separators"]["columns"]) == tree.column_separator_sizes.sum()
    with h5py.File("A-tree.h5") as file:
        assert (file.attrs["format"], file.attrs["format_version"]) == ("mpinmf tree", 1)
        np.testing.assert_array_equal(file["tree/row_permutation"], tree.row_permutation)
        np.testing.assert_array_equal(file["tree/column_permutation"], tree.column_permutation)
    with pytest.raises(ValueError, match="not an mpinmf result"):
        mpinmf.load("A-tree.h5")


@pytest.mark.parametrize(
    ("options", "leaves"), [("", "16 leaves"), ("--height 0", "1 leaf"), ("-k 2 --height 3", "2 leaves")]
)
def test_the_summary_of_reorder(run, options, leaves):
    out, _ = run(f"reorder mesh:12x12 {options}")
    assert all(text in out for text in (leaves, "separators", "median", "time"))


def test_info(run):
    facts = json.loads(run("info --json").out)
    assert (facts["ranks"], facts["versions"]["numpy"]) == (1, np.__version__)
    assert "metis" in facts["partitioners"]
    out, _ = run("info")
    assert all(text in out for text in (facts["mpi"], facts["blas"][0]["name"], facts["cache"]))


def test_help_and_version(run):
    assert run("--version").out == f"mpinmf {mpinmf.__version__}\n"
    assert all(command in run("--help").out for command in ("fit", "transform", "reorder", "info"))
    assert all(name.replace("_", "-") in run("fit --help").out for name in OPTIONS)


def test_the_page_lists_the_current_options():
    assert PAGE.read_text() == current_page(), "run scripts/option_table.py"


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("fit --help", {"numpy", "mpi4py"}),
        (f"{FIT} --method global", {"mpi4py", "petsc4py", "tqdm", "sklearn"}),
    ],
)
def test_only_what_is_needed_is_imported(command, unwanted):
    line = [sys.executable, "-X", "importtime", "-m", "mpinmf", *command.split()]
    finished = subprocess.run(line, capture_output=True, text=True, timeout=300, check=True)
    imported = set(re.findall(r"\| +(\w+)", finished.stderr))
    assert "mpinmf" in imported
    assert not imported & unwanted


def test_ctrl_c_during_the_write_leaves_no_draft():
    program = (
        "import os, signal, sys; from mpinmf.cli.main import main\n"
        "os.fsync = lambda _: signal.raise_signal(signal.SIGINT)\n"
        "main(sys.argv[1:])"
    )
    line = [sys.executable, "-c", program, *FIT.split(), "--quiet"]
    finished = subprocess.run(line, capture_output=True, text=True, timeout=300, check=False)
    assert (finished.returncode, finished.stderr.strip()) == (-signal.SIGINT, "mpinmf: interrupted")
    assert files() == {}
