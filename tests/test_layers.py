"""Imports point one way: fronts, the API, methods, solvers, kernels."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import mpinmf

PACKAGE = Path(__file__).parents[1] / "mpinmf"
LAYERS = [
    {"__init__", "__main__", "cli"},
    {"estimators"},
    {"api"},
    {"selection"},
    {"restarts"},
    {"fitting"},
    {"analysis", "assembly", "projection", "models", "losses"},
    {"checkpoint", "multifrontal", "global_method", "job", "problem", "preparation", "result", "io"},
    {"parallel"},
    {"solvers"},
    {"kernels"},
]
MODULES = sorted(PACKAGE.rglob("*.py"))


def layer(name):
    """What no layer lists is small and shared, and lies below them all."""
    return next((depth for depth, names in enumerate(LAYERS) if name in names), len(LAYERS))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_a_module_imports_nothing_above_it(path):
    own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    names = [
        name for name in imports(path) if name != "mpinmf.io.formats.registry"
    ]  # a plain table, which options read
    assert [
        name for name in names if name.startswith("mpinmf.") and layer(name.split(".")[1]) < layer(own)
    ] == []
    if own in ("solvers", "kernels"):
        assert [name for name in names if name.startswith(("mpi4py", "petsc4py"))] == []


def test_a_fit_that_saves_nothing_loads_no_heavy_library():
    program = """
import sys, mpinmf
for method in ("global", "multifrontal"):
    mpinmf.factorize("mesh:8x8", 4, method=method, max_iter=2)
print(*{"h5py", "pandas", "sklearn", "matplotlib"} & sys.modules.keys())
"""
    words = [sys.executable, "-c", program]
    done = subprocess.run(words, cwd=PACKAGE.parent, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr


def test_type_checkers_are_told_of_every_public_name():
    tree = ast.parse((PACKAGE / "__init__.py").read_text())
    (block,) = (node for node in tree.body if isinstance(node, ast.If))
    told = {alias.asname: line.module for line in block.body for alias in line.names}
    assert told == {name: f"mpinmf.{home}" for name, home in mpinmf._HOME_OF.items()}
