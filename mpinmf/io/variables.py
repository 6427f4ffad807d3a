"""Choosing the matrix in a file that holds several arrays."""

from mpinmf.canonical import check_shape, format_shape
from mpinmf.errors import InputError

Shapes = dict[str, tuple[int, ...]]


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
    check_shape(shapes[variable])
    return variable


def _listing(shapes: Shapes) -> str:
    return ", ".join(f"{name} ({format_shape(shape) or 'scalar'})" for name, shape in shapes.items())
