"""Finding the rows or columns that a caller names, by index or by name."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.errors import InputError

_REPEATED = -1


class Lookup:
    """The `held` range of an axis, whose `kind` is "row" or "column", and the names in that range."""

    def __init__(self, held: range, names: Sequence[str] | None, kind: str) -> None:
        self._held, self._names, self._kind = held, names, kind

    def positions(self, wanted: Any) -> Array:
        """Within the range, in the shape of `wanted`. Integers are indices and strings are names."""
        array, held, kind = np.asarray(wanted), self._held, self._kind
        if array.dtype.kind in "OUT" and all(isinstance(name, str) for name in array.flat):
            return np.fromiter(map(self._position, array.flat), np.int64, array.size).reshape(array.shape)
        if array.size and array.dtype.kind not in "iu":
            raise InputError(f"{kind}s must be integers or names, not {array.dtype}.")
        outside = array[(array < held.start) | (array >= held.stop)]
        if outside.size:
            hint = " Give a name as a string." * bool(self._names)
            raise InputError(
                f"there is no {kind} {outside[0]}: this result has {held.start} to {held.stop - 1}.{hint}"
            )
        return array.astype(np.int64) - held.start

    @cached_property
    def _by_name(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for position, name in enumerate(self._names or ()):
            found[name] = _REPEATED if name in found else position
        return found

    def _position(self, name: str) -> int:
        position, kind = self._by_name.get(name), self._kind
        if position is None:
            known = f"its first is {self._names[0]!r}" if self._names else f"its {kind}s have no names"
            raise InputError(f"this result has no {kind} named {str(name)!r}; {known}.")
        if position == _REPEATED:
            raise InputError(f"several {kind}s are named {str(name)!r}, so give an index.")
        return position
