"""Libraries that only some commands need."""

import importlib
from types import ModuleType

from mpinmf.errors import InputError

# Where a package is not named after its module.
_PACKAGES = {"sklearn": "scikit-learn"}


class MissingPackageError(InputError, ImportError):
    """Bad usage to the command line, and a failed import to a program that can do without the package."""


def require(module_name: str, purpose: str) -> ModuleType:
    """The imported module. If it is missing, the error says that `purpose` needs it, and how to get it.

    `purpose` starts a sentence: "reading Parquet", "a report".
    """
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        top = module_name.partition(".")[0]
        package = _PACKAGES.get(top, top)
        raise MissingPackageError(
            f"{purpose} needs {package} ({error}). Install it with: python -m pip install {package}"
        ) from error
