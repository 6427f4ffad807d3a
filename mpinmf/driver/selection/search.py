"""Fitting a range of k, several times each, with some entries held out."""

from collections import defaultdict
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from scipy.sparse import issparse

from mpinmf.data.batch_effects import batches_of
from mpinmf.data.job import new_job
from mpinmf.data.missing import leave_out
from mpinmf.data.problem import Problem, with_steps
from mpinmf.data.validation import prepare
from mpinmf.driver.fit import Call, fit_once
from mpinmf.driver.idle_options import idle_in_search
from mpinmf.driver.restarts import components_of, options_for_start, read_once, side_by_side
from mpinmf.driver.selection.evidence import Selection
from mpinmf.driver.selection.holdout import hide
from mpinmf.driver.selection.record import Record
from mpinmf.driver.selection.scoring import Scorer
from mpinmf.errors import InputError
from mpinmf.io.dataset import Dataset
from mpinmf.models.combinations import check_combination, require, takes_signed_data
from mpinmf.models.model import Need, model_for
from mpinmf.options import Options
from mpinmf.parallel.comm import Communicator
from mpinmf.solvers.monitor import Monitor, Progress

_NOT_OFFERED = ("weights", "fixed_h")


def search(comm: Communicator, call: Call, ks: list[int], share: float) -> Selection:
    """Every rank gets the selection. A checkpoint is brought up to date after each k. Communicates."""
    options, starts, began = call.options, call.options.restarts, perf_counter()
    if options.named_start is None:
        raise InputError("select-k tries several k, so it needs a named start.")
    require(options, "select-k predicts held-out entries, which", Need.ENTRIES, Need.GAPS)
    check_combination(replace(options, missing=options.missing or "nan"))
    if given := [name for name in _NOT_OFFERED if getattr(options, name) is not None]:
        raise InputError(f"select-k has no option {given[0]}.")
    call = read_once(comm, call)
    data: Any = comm.on_root(lambda: Dataset(_clean(call.data, options), call.data.row_names))
    record = comm.on_root(lambda: Record(options, data.matrix, share))
    remaining = comm.broadcast(record and [k for k in ks if k not in record.selection.held_out])
    observed = options.missing != "unstored"
    scorer = comm.broadcast(comm.on_root(lambda: Scorer(data.matrix, observed, options.loss, share)))
    each = replace(
        call.options,
        # Complete data will be fitted without the prior, which would hide what too many components cost.
        prior=options.prior if scorer.has_gaps else "none",
        missing=options.missing or "nan",
        negatives="error",
        prepare=None,
        checkpoint=None,
        scaling="auto",
    )
    report, tasks = call.callback, [(k, start) for k in remaining for start in range(starts)]
    groups, call = side_by_side(
        comm, call._replace(data=data, options=each, callback=None), max(1, len(tasks))
    )

    is_symmetric = model_for(options).is_symmetric

    def work(task: tuple[int, int]) -> Any:
        (k, start), subcomm = task, groups.own
        split = subcomm.on_root(
            lambda: hide(call.data.matrix, share, observed, options.seed + start, is_symmetric)
        )
        # A graph is matched to the rows by name.
        training, hidden = (replace(call.data, matrix=split[0]), split[1]) if split else (None, None)
        result = fit_once(
            subcomm, call._replace(data=training, options=options_for_start(replace(each, k=k), start))
        )
        return hidden and (*scorer.errors(result, hidden), components_of(result))

    outcomes = defaultdict(list)
    for finished in groups.run(tasks, work):
        with comm.agreeing():
            for (k, _), outcome in finished:
                outcomes[k].append(outcome)
                if record and len(outcomes[k]) == starts:
                    error = record.add(k, outcomes.pop(k))
                    if report:
                        report(Progress("select-k", 1 + ks.index(k), len(ks), error, perf_counter() - began))
    selection = comm.broadcast(record and record.only(ks))
    notes = idle_in_search(options, groups.own.size, scorer.has_gaps)
    return replace(selection, loss=options.loss, are_uneven_counts=scorer.are_uneven_counts, notes=notes)


def _clean(data: Dataset, options: Options) -> Any:
    """The checked and prepared matrix, with NaN for whatever is missing already."""
    matrix, weights = data.matrix, None
    if options.missing:
        matrix, weights = leave_out(matrix, options.missing, None)
    names: dict[str, Any] = {"row_names": data.row_names, "column_names": data.column_names}
    matrix = prepare(
        matrix, negatives=options.negatives, dtype=options.dtype, signed=takes_signed_data(options), **names
    ).matrix
    batches = batches_of(Communicator(), data.batches, np.array([0, matrix.shape[0]]))
    matrix = with_steps(Communicator(), matrix, options.steps, None, weights, batches)[0]
    if options.model == "symmetric":
        matrix = _similarities(matrix, options)
    if weights is None:
        return matrix
    listed = weights.offsets.tocoo()
    if not weights.base:
        # The observed entries are the stored ones, zeros included.
        listed.data = matrix[listed.coords]
        return listed.tocsr()
    listed.data = np.full(listed.nnz, np.nan, matrix.dtype)
    return (matrix + listed).tocsr() if issparse(matrix) else matrix + listed.toarray()


def _similarities(matrix: Any, options: Options) -> Any:
    """The matrix that the symmetric model would factorize, which is the one to hold entries out of."""
    if matrix.shape[0] != matrix.shape[1]:
        require(replace(options, neighbors="auto"), "select-k predicts held-out entries, which", Need.ENTRIES)
    problem = Problem(matrix, np.array([0, matrix.shape[0]]), matrix.size, 1.0, Dataset(matrix))
    return model_for(options).prepare(new_job(Communicator(), problem, options, Monitor())).local
