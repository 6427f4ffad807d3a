"""The checkpoint file, which only the root touches. docs/checkpoints.md gives its layout."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import h5py

from mpinmf.checkpoint.records import Record, RowBlock
from mpinmf.io.store.hdf5 import created, opened, read_matrix, read_value, write_matrix, write_values
from mpinmf.solvers.checkpointer import Values

_KIND = "checkpoint"


class Header(NamedTuple):
    """All but the states of the loops."""

    iteration: int
    seconds: float
    identity: Values
    settled: dict[str, Values]


def write(path: Path, header: Header, records: Iterable[Record], replaces_any: bool = False) -> None:
    """Raises InputError, and then leaves what was at `path`."""
    if path.exists() and not replaces_any:
        # Another program may have taken the name since the run began.
        with opened(path, _KIND):
            pass
    with created(path, _KIND) as file:
        file.attrs.update({"iteration": header.iteration, "seconds": header.seconds})
        write_values(file.create_group("identity"), header.identity)
        settled = file.create_group("settled")
        for name, values in header.settled.items():
            write_values(settled.create_group(name), values)
        for name, value in records:
            if isinstance(value, RowBlock):
                pieces = file.require_group(name)
                local = pieces.create_group(str(len(pieces)))
                write_values(local, {"rows": value.rows})
                write_matrix(local, "values", value.values)
            else:
                write_values(file, {name: value})


def read_header(path: Path) -> tuple[Header, list[str]]:
    """Also the groups that hold a loop's state."""
    with opened(path, _KIND) as file:
        settled = {name: _values(group) for name, group in file["settled"].items()}
        header = Header(
            int(file.attrs["iteration"]), float(file.attrs["seconds"]), _values(file["identity"]), settled
        )
        return header, ["loop"] * ("loop" in file) + [f"leaves/{leaf}" for leaf in file.get("leaves", ())]


def read_records(path: Path, group: str) -> Iterator[Record]:
    """A loop's state, read as it is asked for."""
    with opened(path, _KIND) as file:
        yield from _records(file[group], "")


def _records(group: h5py.Group, prefix: str) -> Iterator[Record]:
    for name, member in group.items():
        if isinstance(member, h5py.Dataset):
            yield prefix + name, member[()]
        elif "0/rows" in member:
            for local in member.values():
                yield prefix + name, RowBlock(local["rows"][()], read_matrix(local["values"]))
        else:
            yield from _records(member, f"{prefix}{name}/")


def _values(group: h5py.Group) -> Values:
    return {name: read_value(dataset) for name, dataset in group.items()}
