"""What the readers of other programs' HDF5 files share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import h5py

from mpinmf.errors import InputError
from mpinmf.io.formats.text import as_names
from mpinmf.io.heap_check import HeapCheckedFile
from mpinmf.runtime.memory import require_memory
from mpinmf.runtime.optional import require


@contextmanager
def open_file(path: Path | None, *, for_strings: bool = False) -> Iterator[h5py.File]:
    """`for_strings` guards against a hang on damaged ones, but cannot follow links to other files."""
    # Importing it gives HDF5 the zstd, Blosc and LZ4 filters.
    with suppress(ImportError):
        import_module("hdf5plugin")
    with ExitStack() as stack:
        try:
            # Many cluster file systems have no locks.
            file = stack.enter_context(h5py.File(path, "r", locking=False))
        except OSError:
            # A file that this process has open can be opened again only with the same locking.
            file = stack.enter_context(h5py.File(path, "r"))
        else:
            if for_strings:
                file = stack.enter_context(h5py.File(stack.enter_context(HeapCheckedFile(str(path)))))
        try:
            yield file
        except OSError:
            if name := file.visititems(_lacks_filter):
                require("hdf5plugin", f"the compression of {name}")
                raise InputError(f"{name} is compressed with a filter that is not installed.") from None
            raise


def _lacks_filter(name: str, item: Any) -> str | None:
    if not isinstance(item, h5py.Dataset):
        return None
    settings = item.id.get_create_plist()
    codes = (settings.get_filter(i)[0] for i in range(settings.get_nfilters()))
    return None if all(map(h5py.h5z.filter_avail, codes)) else name


def text_attribute(item: Any, name: str) -> str:
    """Empty if there is none. Programs store text as bytes or as strings."""
    return as_names([item.attrs.get(name, "")])[0]


def encoding_of(item: Any) -> str:
    return text_attribute(item, "encoding-type")


def load_dataset(dataset: h5py.Dataset) -> Any:
    require_memory(dataset.nbytes, f"the dataset {dataset.name}")
    return dataset[()]
