"""Fitting a range of k, several times each, with some entries held out."""

import json
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from scipy.sparse import issparse

from mpinmf.data.fingerprint import fingerprint
from mpinmf.data.missing import leave_out
from mpinmf.data.preparation import fit_steps
from mpinmf.data.validation import prepare
from mpinmf.driver.fit import Call, fit_once
from mpinmf.driver.restarts import components_of, options_for_start, read_once, side_by_side, stability
from mpinmf.driver.selection.evidence import Selection
from mpinmf.driver.selection.holdout import hide
from mpinmf.errors import InputError
from mpinmf.io.dataset import Dataset
from mpinmf.io.store.output import check_output, draft_of
from mpinmf.options import Options
from mpinmf.parallel.comm import Communicator
from mpinmf.solvers.monitor import Progress

_NOT_OFFERED = ("weights", "fixed_h")


def search(comm: Communicator, call: Call, ks: list[int], share: float) -> Selection:
    """Every rank gets the selection. A checkpoint is brought up to date after each k. Communicates."""
    options, starts, began = call.options, call.options.restarts, perf_counter()
    if options.model != "nmf" or options.named_start is None or options.method == "multifrontal":
        raise InputError(
            "select-k holds entries out, which needs --model nmf, a named start and the global method."
        )
    if given := [name for name in _NOT_OFFERED if getattr(options, name) is not None]:
        raise InputError(f"select-k has no option {given[0]}.")
    call = read_once(comm, call)
    data = comm.on_root(lambda: Dataset(_clean(call.data, options)))
    record = comm.on_root(lambda: _Record(options, data, share))
    remaining = comm.broadcast(record and [k for k in ks if k not in record.selection.held_out])
    each = replace(
        call.options, missing=options.missing or "nan", negatives="error", prepare=None, checkpoint=None
    )
    report, tasks = call.callback, [(k, start) for k in remaining for start in range(starts)]
    groups, call = side_by_side(
        comm, call._replace(data=data, options=each, callback=None), max(1, len(tasks))
    )

    def work(task: tuple[int, int]) -> Any:
        (k, start), subcomm = task, groups.own
        seed, observed = options.seed + start, options.missing != "unstored"
        training, hidden = subcomm.on_root(lambda: hide(call.data.matrix, share, observed, seed)) or (
            None,
            None,
        )
        result = fit_once(
            subcomm, call._replace(data=training, options=options_for_start(replace(each, k=k), start))
        )
        return hidden and (hidden.relative_error(result), result.relative_error, components_of(result))

    outcomes = defaultdict(list)
    for finished in groups.run(tasks, work):
        with comm.agreeing():
            for (k, _), outcome in finished:
                outcomes[k].append(outcome)
                if record and len(outcomes[k]) == starts:
                    error = record.add(k, outcomes.pop(k))
                    if report:
                        report(Progress("select-k", 1 + ks.index(k), len(ks), error, perf_counter() - began))
    return comm.broadcast(record and record.only(ks))


def _clean(data: Dataset, options: Options) -> Any:
    """The checked and prepared matrix, with NaN for whatever is missing already."""
    matrix, weights = data.matrix, None
    if options.missing:
        matrix, weights = leave_out(matrix, options.missing, None)
    names: dict[str, Any] = {"row_names": data.row_names, "column_names": data.column_names}
    matrix = prepare(matrix, negatives=options.negatives, dtype=options.dtype, **names).matrix
    matrix = fit_steps(Communicator(), matrix, options.steps)[0]
    if weights is None:
        return matrix
    listed = weights.offsets.tocoo()
    if not weights.base:
        # The observed entries are the stored ones, zeros included.
        listed.data = matrix[listed.coords]
        return listed.tocsr()
    listed.data = np.full(listed.nnz, np.nan, matrix.dtype)
    return (matrix + listed).tocsr() if issparse(matrix) else matrix + listed.toarray()


class _Record:
    """The root's results so far, and their file."""

    def __init__(self, options: Options, data: Any, share: float) -> None:
        self.selection = Selection()
        self._path = None if options.checkpoint is None else Path(options.checkpoint)
        if self._path is None:
            return
        ignored = ("k", "checkpoint", "checkpoint_every", "threads", "grid")
        self._identity = {name: value for name, value in options.recorded().items() if name not in ignored}
        self._identity |= {"data": fingerprint(data.matrix), "holdout": share}
        check_output(self._path, force=True)
        if self._path.exists():
            self.selection = self._resumed(self._path)

    def add(self, k: int, outcomes: list[Any]) -> float:
        """Returns the held-out error."""
        held_out, training, components = map(list, zip(*outcomes, strict=True))
        self.selection.held_out[k], self.selection.training[k] = held_out, training
        best = components.pop(int(np.argmin(held_out)))
        self.selection.stability[k] = float(stability(best, components).mean())
        if self._path is not None:
            with draft_of(self._path) as stream:
                contents = {"format_version": 1, "identity": self._identity, "found": asdict(self.selection)}
                stream.write(json.dumps(contents).encode())
        return float(np.median(held_out))

    def only(self, ks: list[int]) -> Selection:
        return Selection(**{name: {k: by_k[k] for k in ks} for name, by_k in asdict(self.selection).items()})

    def _resumed(self, path: Path) -> Selection:
        try:
            stored = json.loads(path.read_bytes())
            identity, found = dict(stored["identity"]), stored["found"]
            selection = Selection(
                **{name: {int(k): v for k, v in by_k.items()} for name, by_k in found.items()}
            )
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path}: this is not a checkpoint of select-k.") from error
        if differing := [name for name in identity if identity[name] != self._identity.get(name)]:
            raise InputError(f"{path}: this checkpoint is of another search: its {differing[0]} differs.")
        return selection
