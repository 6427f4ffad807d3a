"""Damage to one of our own files gives a message: never a hang, and never other numbers."""

import faulthandler
from pathlib import Path

import h5py
import numpy as np
import pytest
from test_result_file import assert_same, full, plain

from mpinmf.errors import InputError
from mpinmf.io.store.hdf5 import created, opened, read_value, write_values
from mpinmf.result import Result


@pytest.fixture(autouse=True)
def _ending_a_hang():
    """A loop within HDF5 heeds no signal."""
    faulthandler.dump_traceback_later(300, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


def large():
    W = np.random.default_rng(0).random((1100, 2))
    names = [f"r{row}" for row in range(300)]
    return plain(
        factors=(W, W[:300].T.copy()),
        shape=(1100, 300),
        rows=range(1100),
        columns=range(300),
        column_names=names,
    )


def zeroed(whole, start):
    return whole[:start] + bytes(len(whole[start : start + 512])) + whole[start + 512 :]


def flipped(whole, start):
    return whole[:start] + bytes([whole[start] ^ 4]) + whole[start + 1 :]


def load_or_none(path, contents):
    path.write_bytes(contents)
    try:
        return Result.load(path)
    except InputError:
        return None


@pytest.mark.parametrize(("make", "spoil"), [(full, zeroed), (large, zeroed), (large, flipped)])
def test_a_damaged_result_is_refused_or_unharmed(tmp_path, make, spoil):
    result, path = make(), tmp_path / "r.h5"
    result.save(path)
    whole = path.read_bytes()
    found = [load_or_none(path, spoil(whole, start)) for start in range(0, len(whole), 512)]
    for loaded in filter(None, found):
        assert_same(loaded, result)
    assert found.count(None) > len(found) / 2


def test_zeroed_strings_in_a_file_without_checksums_do_not_hang(tmp_path):
    files = sorted((Path(__file__).parent / "formats/1").glob("*.h5"))
    whole = next(whole for whole in map(Path.read_bytes, files) if b"mpinmf result" in whole)
    assert load_or_none(tmp_path / "r.h5", whole)
    assert not load_or_none(tmp_path / "r.h5", zeroed(whole, whole.index(b"GCOL") + 48))


@pytest.mark.parametrize("value", ["é\0", 3, 0.5, True, np.arange(3), np.ones((0, 2)), np.ones((3, 90_001))])
def test_values_come_back_and_are_all_covered_by_a_checksum(tmp_path, value):
    with created(tmp_path / "c.h5", "checkpoint") as file:
        write_values(file, {"in/a/group": value, "absent": None})
    with opened(tmp_path / "c.h5", "checkpoint") as file:
        stored = file["in/a/group"]
        assert_same(read_value(stored), value)
        is_compact = stored.id.get_create_plist().get_layout() == h5py.h5d.COMPACT
        assert is_compact or stored.fletcher32 or "crc32" in stored.attrs
        assert "absent" not in file
