"""The `RowWiseLoss` of each `--loss` name."""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from mpinmf.arrays import DenseOrSparse, scale_columns
from mpinmf.data.job import Job
from mpinmf.objectives.beta import Beta
from mpinmf.objectives.correntropy import Correntropy
from mpinmf.objectives.kullback_leibler import KullbackLeibler
from mpinmf.objectives.l21 import ColumnsOfRowNorms, RowNorms
from mpinmf.objectives.observed import Observed
from mpinmf.objectives.row_wise import RowWiseLoss
from mpinmf.objectives.weighted import WeightedSquares
from mpinmf.options import PENALTY_OPTIONS

# Below either, tiles were measured to gain nothing.
_DENSE_SHARE, _LEAST_ENTRIES = 0.6, 1 << 15
_FOR_THE_NON_ZEROS = (
    "model",
    "accelerate",
    "missing",
    "weights",
    "fixed_h",
    "prune",
    "batch_size",
    *PENALTY_OPTIONS,
)


def suits_tiles(job: Job) -> bool:
    """Whether a fit under KL had better visit all entries than only the non-zeros. Communicates.

    The kernel for non-zeros has the textbook steps, the prior, and the care for fitted values forced to zero.
    """
    options, problem = job.options, job.problem
    is_plain = options.solver == "newton" and not options.given(*_FOR_THE_NON_ZEROS)
    if options.loss != "kl" or not is_plain or math.prod(problem.shape) < _LEAST_ENTRIES:
        return False
    local: Any = problem.local
    count = np.count_nonzero(local.data if issparse(local) else local)
    return sum(job.comm.allgather(int(count))) >= _DENSE_SHARE * math.prod(problem.shape)


def row_wise_loss(job: Job, observed: Observed, of_rows: Any = None) -> RowWiseLoss:
    """That of the rows or, given that, the one of the columns. Communicates."""
    unit = job.problem.unit
    match job.options.loss:
        case "frobenius":
            return WeightedSquares(observed, unit)
        case "kl" if not issparse(observed.values):
            return Beta(observed, unit, 1.0)
        case "kl":
            return KullbackLeibler(observed, unit)
        case "correntropy":
            return Correntropy(observed, unit, of_rows)
        case "l21":
            return ColumnsOfRowNorms(observed, unit, of_rows) if of_rows else RowNorms(observed, unit)
    return Beta(observed, unit, job.options.beta or 0.0)


def tamed(of_rows: RowWiseLoss, columns: Observed) -> tuple[DenseOrSparse, DenseOrSparse] | None:
    """For a start under a robust loss: the rows and the columns, with all that may be wild cut down.

    Singular vectors and clusters would otherwise follow just what the loss is to ignore. Communicates.
    """
    across: Any = of_rows.observed.weighted
    down: Any = columns.weighted
    if isinstance(of_rows, Correntropy):
        return _clipped(across, of_rows.limit), _clipped(down, of_rows.limit)
    if isinstance(of_rows, RowNorms):
        own = of_rows.shrinkage()
        rows = csr_array(across * own) if issparse(across) else across * own
        return rows, scale_columns(down, columns.matrix.whole(own)[:, 0])
    return None


def _clipped(block: Any, limit: float) -> DenseOrSparse:
    if not issparse(block):
        return block.clip(-limit, limit)
    return csr_array((block.data.clip(-limit, limit), block.indices, block.indptr), block.shape)
