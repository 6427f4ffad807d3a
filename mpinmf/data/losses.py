"""The `RowWiseLoss` of each `--loss` name."""

from typing import Any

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


def row_wise_loss(job: Job, observed: Observed, of_rows: Any = None) -> RowWiseLoss:
    """That of the rows or, given that, the one of the columns. Communicates."""
    unit = job.problem.unit
    match job.options.loss:
        case "frobenius":
            return WeightedSquares(observed, unit)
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
