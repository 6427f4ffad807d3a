"""Non-negative matrix factorization, from a laptop to a cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = ["Dataset", "InputError", "Progress", "Result", "factorize", "load", "read", "reorder", "transform"]

if TYPE_CHECKING:
    from mpinmf.api import Dataset, InputError, Progress, Result, factorize, load, read, reorder, transform


def __getattr__(name: str) -> Any:
    """Import numpy, scipy and numba on first use, so that `mpinmf --help` is quick."""
    if name not in __all__:
        raise AttributeError(f"module 'mpinmf' has no attribute {name!r}")
    return getattr(import_module("mpinmf.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
