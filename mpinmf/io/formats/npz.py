"""NumPy's .npz archives: a scipy sparse matrix, or plain arrays."""

import math
import zipfile
from pathlib import Path

from numpy.lib.format import read_array
from scipy.sparse import load_npz

from mpinmf.arrays import Array
from mpinmf.errors import InputError
from mpinmf.io.canonical import NUMERIC_KINDS
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.npy import read_header
from mpinmf.io.formats.variables import from_variables
from mpinmf.runtime.memory import require_memory


def read_npz(path: Path, request: Request) -> Contents:
    """Read what `scipy.sparse.save_npz` wrote, or one array of those that `numpy.savez` wrote."""
    with zipfile.ZipFile(path) as archive:
        shapes, n_bytes = {}, {}
        for member in archive.namelist():
            if member.endswith(".npy"):
                name = member.removesuffix(".npy")
                with archive.open(member) as file:
                    shape, dtype = read_header(file)
                n_bytes[name] = math.prod(shape) * dtype.itemsize
                if dtype.kind in NUMERIC_KINDS:
                    shapes[name] = shape

        if n_bytes.keys() >= {"format", "shape", "data"}:
            if request.variable is not None:
                raise InputError("--variable does not apply: the file holds one sparse matrix.")
            require_memory(sum(n_bytes.values()), "the sparse matrix")
            return Contents(load_npz(path), "scipy sparse archive")

        def load(name: str) -> Array:
            require_memory(n_bytes[name], f"the array {name}")
            with archive.open(f"{name}.npy") as file:
                return read_array(file, allow_pickle=False)

        return from_variables(shapes, n_bytes, load, request, "NumPy archive, array")
