"""What a search has found so far, and its checkpoint."""

import json
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mpinmf.checkpoint import file
from mpinmf.checkpoint.identity import difference, identity_of
from mpinmf.data.problem import Problem
from mpinmf.driver.restarts import stability
from mpinmf.driver.selection.evidence import Selection
from mpinmf.errors import InputError
from mpinmf.io.dataset import Dataset
from mpinmf.io.store.output import check_output
from mpinmf.options import Options
from mpinmf.parallel.comm import Communicator
from mpinmf.runtime.log import say


class Record:
    """The root's. Its file is a checkpoint with no loop, in which each k is settled."""

    def __init__(self, options: Options, matrix: Any, share: float) -> None:
        self.selection = Selection()
        self._path = None if options.checkpoint is None else Path(options.checkpoint)
        if self._path is None:
            return
        problem = Problem(matrix, np.array([0, matrix.shape[0]]), matrix.size, 1.0, Dataset(matrix))
        self._identity = identity_of(Communicator(), problem, replace(options, k=1)) | {"holdout": share}
        check_output(self._path, force=True)
        if not self._path.exists():
            return
        with self._path.open("rb") as stream:
            is_json = stream.read(1) == b"{"
        found, differs = (
            _of_version_1(self._path, options, matrix, share) if is_json else self._saved(self._path)
        )
        if differs:
            raise InputError(f"{self._path}: this checkpoint is of another search: {differs}.")
        for name, by_k in found.items():
            self._found()[name].update((int(k), value) for k, value in by_k.items())
        if is_json:
            self._write(self._path, replaces_any=True)

    def add(self, k: int, outcomes: list[Any]) -> float:
        """Returns the held-out error."""
        held_out, training, components = map(list, zip(*outcomes, strict=True))
        self.selection.held_out[k], self.selection.training[k] = held_out, training
        best = components.pop(int(np.argmin(held_out)))
        self.selection.stability[k] = float(stability(best, components).mean())
        if self._path is not None:
            try:
                self._write(self._path)
            except InputError as error:
                say(f"mpinmf: a checkpoint was not saved: {error} The search goes on.")
        return float(np.median(held_out))

    def only(self, ks: list[int]) -> Selection:
        found: dict[str, Any] = {name: {k: by_k[k] for k in ks} for name, by_k in self._found().items()}
        return Selection(**found)

    def _found(self) -> dict[str, dict[int, Any]]:
        return {name: getattr(self.selection, name) for name in ("held_out", "training", "stability")}

    def _write(self, path: Path, replaces_any: bool = False) -> None:
        found = {name: {str(k): np.array(v) for k, v in by_k.items()} for name, by_k in self._found().items()}
        file.write(path, file.Header(0, 0.0, self._identity, found), (), replaces_any)

    def _saved(self, path: Path) -> tuple[dict[str, Any], str | None]:
        header = file.read_header(path)[0]
        if "holdout" not in header.identity:
            raise InputError(f"{path}: this is not a checkpoint of select-k.")
        found = {
            name: {k: np.asarray(v).tolist() for k, v in by_k.items()}
            for name, by_k in header.settled.items()
        }
        if header.identity["holdout"] != self._identity["holdout"]:
            return found, "its holdout differs"
        return found, difference(header.identity, self._identity, free_limits=False)


def _of_version_1(
    path: Path, options: Options, matrix: Any, share: float
) -> tuple[dict[str, Any], str | None]:
    """Release 0.1.0 wrote JSON, and knew the data by a CRC of its arrays."""
    crc = 0
    for array in [matrix] if isinstance(matrix, np.ndarray) else (matrix.data, matrix.indices, matrix.indptr):
        crc = zlib.crc32(array.ravel(order="K").data, crc)
    own = options.recorded() | {"data": "{}x{}-{:08x}".format(*matrix.shape, crc), "holdout": share}
    try:
        stored = json.loads(path.read_bytes())
        differing = [name for name, value in stored["identity"].items() if value != own.get(name)]
        # Its errors were squared ones under any loss.
        found = dict(stored["found"]) if options.loss == "frobenius" else {}
        return found, f"its {differing[0]} differs" if differing else None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: this is not a checkpoint of select-k.") from error
