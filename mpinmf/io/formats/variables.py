"""Choosing the matrix in a file that holds several arrays."""

from collections.abc import Callable, Collection
from typing import Any

from mpinmf.errors import InputError
from mpinmf.io.canonical import check_shape, format_shape
from mpinmf.io.dataset import Contents, Request

Shapes = dict[str, tuple[int, ...]]


def from_variables(
    shapes: Shapes,
    names: Collection[str],
    load: Callable[[str], Any],
    request: Request,
    title: str,
    load_matrix: Callable[[str], Any] | None = None,
) -> Contents:
    """The matrix or cube among the numeric `shapes`, and the requested vectors among all `names`."""
    vectors = request.fetch(names, load)
    chosen = choose_variable({name: shapes[name] for name in shapes if name not in vectors}, request.variable)
    return Contents((load_matrix or load)(chosen), f"{title} {chosen}", vectors=vectors)


def choose_variable(shapes: Shapes, variable: str | None) -> str:
    """The name to read among a file's numeric arrays: `variable`, or else its only matrix."""
    if not shapes:
        raise InputError("the file holds no numeric array.")
    if variable is None:
        # Cubes count, or a small matrix beside one would silently be taken for the data.
        candidates = {name: shape for name, shape in shapes.items() if sum(side > 1 for side in shape) > 1}
        if not candidates:
            raise InputError(f"the file holds no matrix, only {_listing(shapes)}. Name one with --variable.")
        if len(candidates) > 1:
            raise InputError(
                f"the file holds several matrices: {_listing(candidates)}. Choose one with --variable."
            )
        (variable,) = candidates
    elif variable not in shapes:
        raise InputError(f"no numeric variable is named {variable!r}. The file holds {_listing(shapes)}.")
    if len(shapes[variable]) != 3:
        check_shape(shapes[variable])
    return variable


def _listing(shapes: Shapes) -> str:
    return ", ".join(f"{name} ({format_shape(shape) or 'scalar'})" for name, shape in shapes.items())
