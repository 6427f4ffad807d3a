"""What the readers of other programs' HDF5 files share."""

from pathlib import Path
from typing import Any

import h5py

from mpinmf.io.naming import as_names
from mpinmf.runtime.memory import require_memory


def open_file(path: Path | None) -> h5py.File:
    # Many cluster file systems have no locks.
    return h5py.File(path, "r", locking=False)


def text_attribute(item: Any, name: str) -> str:
    """Empty if there is none. Programs store text as bytes or as strings."""
    return as_names([item.attrs.get(name, "")])[0]


def encoding_of(item: Any) -> str:
    return text_attribute(item, "encoding-type")


def load_dataset(dataset: h5py.Dataset) -> Any:
    require_memory(dataset.nbytes, f"the dataset {dataset.name}")
    return dataset[()]
