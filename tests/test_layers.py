"""The package is laid out as docs/architecture.md says."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from itertools import permutations
from pathlib import Path

import mpinmf

PACKAGE = Path(__file__).parents[1] / "mpinmf"
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
}


def layers():
    """The first column of the architecture page's first table, from the top."""
    table = re.search(r"(?:^\|.*\n)+", (PACKAGE.parent / "docs/architecture.md").read_text(), re.MULTILINE)
    return [re.findall(r"`(.+?)`", row.split("|")[1]) for row in table[0].splitlines()[2:]]


def place(path):
    top, *below = path.relative_to(PACKAGE).parts
    return f"{top}/" if below else top


def imports(path):
    """Those inside functions, and those for type checkers, count too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (member if member in MODULES else node.module for member in members)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def own_imports(path):
    return {name for name in imports(path) if name.startswith("mpinmf.")}


def test_the_architecture_page_lists_every_folder_and_module_once():
    listed = [name for layer in layers() for name in layer]
    assert sorted(listed) == sorted({place(path) for path in MODULES.values()})
    assert len(list(PACKAGE.glob("*.py"))) <= 7


def test_imports_point_down_the_table():
    depth = {name: number for number, layer in enumerate(layers()) for name in layer}
    upward = [
        (name, used)
        for name, path in MODULES.items()
        for used in own_imports(path)
        if depth[place(MODULES[used])] <= depth[place(path)] and place(MODULES[used]) != place(path)
    ]
    assert upward == []


def test_no_files_import_each_other():
    graph = {name: own_imports(path) for name, path in MODULES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_formats_and_the_store_are_apart():
    for own, other in permutations(("mpinmf.io.formats", "mpinmf.io.store")):
        used = {used for name, path in MODULES.items() if name.startswith(own) for used in own_imports(path)}
        assert [name for name in used if name.startswith(other)] == []


def test_only_the_layers_that_start_ranks_load_mpi():
    users = {
        place(path)
        for path in MODULES.values()
        if any(name.startswith(("mpi4py", "petsc4py")) for name in imports(path))
    }
    assert users <= {"parallel/", "dissection/", "runtime/"}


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
