"""The versions of the libraries that a run used."""

import platform
import sys
from contextlib import suppress
from importlib import import_module

_PACKAGES = ("mpinmf", "numpy", "scipy", "numba", "mpi4py", "petsc4py")


def loaded_versions() -> dict[str, str]:
    """Only of what is already imported, since importing is slow and can start MPI."""
    versions = {"python": platform.python_version()}
    versions |= {name: sys.modules[name].__version__ for name in _PACKAGES if sys.modules.get(name)}
    if mpi := sys.modules.get("mpi4py.MPI"):
        vendor, number = mpi.get_vendor()
        versions["mpi"] = f"{vendor} {'.'.join(map(str, number))}"
    return versions


def load_mpi_library() -> None:
    """Let `loaded_versions` name the MPI library, if there is one, without joining an inherited launch."""
    if "mpi4py.MPI" not in sys.modules:
        with suppress(ImportError, RuntimeError):
            import_module("mpi4py").rc(initialize=False)
            import_module("mpi4py.MPI")
