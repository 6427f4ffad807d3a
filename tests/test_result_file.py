"""The result file: its layout, what comes back from it, and what is left when writing fails."""

import dataclasses
import json
import os
import re
import resource
import stat
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.sparse import csr_array, issparse

from mpinmf.dissection.tree import Tree
from mpinmf.errors import InputError
from mpinmf.options import Options
from mpinmf.result import Result
from mpinmf.runtime.timing import Figures, Spread
from mpinmf.solvers.loop import HISTORY

PAGE = Path(__file__).parents[1] / "docs" / "result-file.md"
NAMES = ["β-actin", "遺伝子 🧬", "", "a\0b\udc80"]
W = np.array([[1.0, 0], [2, 0], [0, 3], [0, 4]])
H = np.array([[0.6, 0.8, 0], [0, 0.8, 0.6]])
TREE = Tree(
    n_rows=4,
    n_columns=3,
    ordering="column",
    partitioner="metis",
    parent=np.array([2, 2, -1], np.int32),
    row_offsets=np.array([0, 2, 4]),
    row_indices=np.arange(4, dtype=np.int32),
    column_offsets=np.array([0, 2, 4]),
    column_indices=np.array([0, 1, 1, 2], np.int32),
    front_nnz=np.array([4, 4]),
)


def plain(**changes):
    """A result with no optional part."""
    fields = {
        "factors": (W, H),
        "shape": (4, 3),
        "rows": range(4),
        "columns": range(3),
        "weights": np.array([5.0, 2.2]),
        "relative_error": 0.125,
        "converged": False,
        "history": np.empty(0, HISTORY),
        "method": "global",
        "reason": "",
        "options": Options(k=2).recorded(),
        "ranks": 1,
        "threads": 2,
    }
    return Result(**fields | changes)


def full():
    return plain(
        norm=7.5,
        factors=(csr_array(W, dtype=np.float32), csr_array(H, dtype=np.float32)),
        converged=True,
        history=np.array([(1, 0.1, 0.5, 7.0), (2, 0.2, 0.125, 3.0)], HISTORY),
        method="multifrontal",
        reason="separators ≤ 5%",
        options=Options(k=2, grid="2x3", init="début\udcff.h5", seed=2**70).recorded(),
        ranks=6,
        grid=(2, 3),
        tree=TREE,
        timings={"read": Spread(0.0, 1.0, 6.0), "a/b": Spread(1.0, 2.0, 3.0)},
        bytes_sent={"allgather": Spread(8.0, 9.0, 10.0)},
        by_rank={"a/b": np.ones(6, [(name, float) for name in Figures._fields])},
        notes=["première", "second"],
        row_names=NAMES,
        column_names=["x", "y", "z"],
        versions={"mpinmf": "0.1.0", "mpi": "MPICH 5.0.1"},
        description="MATLAB, variable Größe",
        nnz=8,
        figures={"kernel_width": 0.5},
        parts={"S": np.eye(2)},
        resumed_from=1,
        feature_names=["x", "y"],
        fixed_names=["SBS1"],
        image_shape=(2, 2),
    )


def assert_same(found, expected):
    assert type(found) is type(expected)
    if dataclasses.is_dataclass(expected):
        for field in dataclasses.fields(expected):
            assert_same(getattr(found, field.name), getattr(expected, field.name))
    elif isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, dict) and any(isinstance(value, np.ndarray) for value in expected.values()):
        assert_same(tuple(found.items()), tuple(expected.items()))
    elif issparse(expected):
        assert_same(found.toarray(), expected.toarray())
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
    else:
        assert found == expected


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.h5"


@pytest.mark.parametrize(
    "make",
    [plain, full, lambda: plain(factors=(csr_array((4, 2)), np.asfortranarray(H)))],
    ids=["plain", "full", "empty W"],
)
def test_every_field_comes_back(path, make):
    result = make()
    result.save(path)
    assert_same(Result.load(path), result)


def test_the_round_trip_sets_every_optional_field():
    result, bare = full(), plain()
    for field in dataclasses.fields(Result):
        if (field.default, field.default_factory) != (dataclasses.MISSING, dataclasses.MISSING):
            assert getattr(result, field.name) != getattr(bare, field.name), field.name


def test_the_layout_of_version_1(path):
    full().save(path)
    with h5py.File(path) as file:
        attributes = {name: np.asarray(value).tolist() for name, value in file.attrs.items()}
        assert len(attributes.pop("run_id")) == 32
        assert attributes.pop("resumed_from") == 1
        assert attributes == {
            "format": "mpinmf result",
            "format_version": 1,
            "shape": [4, 3],
            "nnz": 8,
            "k": 2,
            "relative_error": 0.125,
            "norm": 7.5,
            "n_iter": 2,
            "converged": 1,
            "method": "multifrontal",
            "reason": "separators ≤ 5%",
            "ranks": 6,
            "threads": 2,
            "grid": [2, 3],
            "image_shape": [2, 2],
        }
        assert file["W"].attrs["encoding-type"] == "csr_matrix"
        assert file["W"].attrs["encoding-version"] == "0.1.0"
        assert file["row_names"].asstr()[:3].tolist() == NAMES[:3]
        assert json.loads(file["options"][()])["grid"] == "2x3"
        assert file["history/objective"][()].tolist() == [7, 3]
        assert file["timings/phase"].asstr()[()].tolist() == ["read", "a/b", "write"]
        assert file["timings/maximum"][:2].tolist() == [6, 3]
        assert file["versions"].attrs["mpinmf"] == "0.1.0"
        assert file["tree/column_permutation"][()].tolist() == [0, 2, 1]
        assert file["tree/column_node"][()].tolist() == [0, 2, 1]


def test_the_page_names_everything_in_the_file(path):
    full().save(path)
    with h5py.File(path) as file:
        names = [*file.attrs, *file["tree"].attrs]
        file.visit(lambda name: names.append(name.split("/")[-1]))
    assert set(names) <= set(re.findall(r"`(\w+)/?`", PAGE.read_text()))


@pytest.mark.parametrize("make", [plain, full])
def test_the_example_on_the_page_reads_the_factors(path, make, monkeypatch):
    make().save(path)
    monkeypatch.chdir(path.parent)
    found = {}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], found)
    np.testing.assert_allclose(found["W"] @ found["H"] @ np.eye(3), W @ H, rtol=1e-6)


def test_parts_of_any_name_come_back(path):
    parts = {"0-tfidf": np.ones(3), "layer_1": np.ones((2, 2, 2), np.float32), "links": csr_array(W)}
    plain(parts=parts).save(path)
    found = Result.load(path).parts
    assert found.keys() == parts.keys()
    for name, part in parts.items():
        assert_same(found[name], part)


def test_fields_of_a_later_release_are_passed_over(path):
    result = full()
    result.save(path)
    with h5py.File(path, "r+") as file:
        file.attrs["new"] = 1
        for group in ("/", "history", "timings", "tree"):
            file[group]["new"] = np.zeros(7)
    assert_same(Result.load(path), result)


def test_a_file_that_h5py_has_open_can_be_loaded_and_replaced(path):
    plain().save(path)
    with h5py.File(path):
        assert Result.load(path).method == "global"
        full().save(path, force=True)
        assert Result.load(path).method == "multifrontal"


def test_another_file_is_replaced_only_by_force(path):
    plain().save(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"exists.*force"):
        full().save(path)
    assert path.read_bytes() == before
    full().save(path, force=True)
    assert Result.load(path).method == "multifrontal"


def test_ranks_of_one_run_may_save_to_one_path(path):
    first = plain()
    first.save(path)
    plain(run_id=first.run_id, threads=1).save(path)
    assert Result.load(path).threads == 1


@pytest.mark.parametrize("rows", [range(2), range(4, 4)])
def test_a_part_of_a_result_is_refused(path, rows):
    with pytest.raises(InputError, match="gather="):
        plain(rows=rows, factors=(W[rows], H)).save(path)
    assert not path.exists()


def test_permissions_follow_the_umask(path):
    before = os.umask(0o027)
    try:
        plain().save(path)
    finally:
        os.umask(before)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_link_is_followed(path):
    link = path.with_name("link.h5")
    link.symlink_to(path)
    plain().save(link)
    assert link.is_symlink()
    assert Result.load(path).k == 2


def test_a_name_of_the_greatest_length_can_be_written(tmp_path):
    path = tmp_path / ("x" * os.pathconf(tmp_path, "PC_NAME_MAX"))
    plain().save(path)
    assert Result.load(path).k == 2
    with pytest.raises(InputError, match="too long"):
        plain().save(f"{path}x")


def test_what_is_not_a_file_is_never_replaced(path):
    os.mkfifo(path)
    with pytest.raises(InputError, match="not an ordinary file"):
        plain().save(path, force=True)
    assert path.is_fifo()


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.9, 0.99, 0.9999])
def test_a_full_disk_leaves_the_earlier_file_and_no_draft(path, share):
    def large():
        names = [f"row {row}" for row in range(5000)]
        return plain(factors=(np.ones((5000, 2)), H), shape=(5000, 3), rows=range(5000), row_names=names)

    large().save(path)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(before)), limits[1]))
    try:
        with pytest.raises(InputError, match="cannot be written: File too large"):
            large().save(path, force=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_any_other_failure_leaves_no_draft(path):
    with pytest.raises(TypeError):
        plain(options={"k": object()}).save(path)
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_truncated_file_is_refused(path, share):
    full().save(path)
    os.truncate(path, int(share * path.stat().st_size))
    with pytest.raises(InputError, match=r"result\.h5: truncated"):
        Result.load(path)


def replace(file, name, value):
    del file[name]
    file[name] = value


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.attrs.modify("format_version", 2), "format_version is 2.*Upgrade"),
        (lambda file: file.attrs.pop("format"), "not an mpinmf result"),
        (lambda file: file.__delitem__("H"), "damaged"),
        (lambda file: replace(file, "W/indices", [0, 0, 1, 2]), "damaged"),
        (lambda file: replace(file, "W", np.ones((4, 3))), "do not fit"),
    ],
    ids=["newer", "foreign", "no H", "index out of range", "wrong shape"],
)
def test_a_file_that_cannot_be_trusted_is_refused(path, spoil, message):
    full().save(path)
    with h5py.File(path, "r+") as file:
        spoil(file)
    with pytest.raises(InputError, match=rf"result\.h5: .*{message}"):
        Result.load(path)


def test_a_missing_file_and_a_folder_are_refused(path):
    with pytest.raises(InputError, match="No such file"):
        Result.load(path)
    with pytest.raises(InputError, match="Is a directory"):
        Result.load(path.parent)
