"""An estimator's input, checked by scikit-learn's conventions and agreed between the ranks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from mpinmf.errors import InputError
from mpinmf.io.canonical import canonical_csr
from mpinmf.io.unread import Backed
from mpinmf.parallel.join import joined


class Samples(NamedTuple):
    """The input of one call, as this rank sees it."""

    matrix: Any
    """This rank's part, or None."""
    shape: tuple[int, int]
    """Of the whole."""
    own: slice
    """The rows of the whole that this rank is to get results for."""
    is_float32: bool


def on_each_rank(comm: Any, work: Callable[[], Any]) -> tuple[int, list[Any]]:
    """This rank's number, and what `work` gave on every rank. A refusal is raised on all. Communicates."""
    if comm is None:
        return 0, [work()]
    with joined(comm) as world:
        with world.agreeing():
            try:
                value = work()
            except (TypeError, ValueError) as error:
                raise InputError(str(error)) from error
        return world.rank, world.allgather(value)


def take_samples(estimator: Any, X: Any, *, reset: bool) -> Samples:
    """Check X's form, and set or check the estimator's record of its features. Communicates.

    The values are left to `factorize` and `transform`, which would otherwise be checking them again.
    """
    comm, distributed = estimator.comm, estimator.distributed

    def check() -> Any:
        nonlocal X
        if X is None and comm is not None:
            return None
        if np.ma.isMaskedArray(X):
            # Conversion would drop the mask and expose what lies under it.
            X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
        if issparse(X) and X.ndim == 2 and X.dtype.kind in "biu" and X.nnz:
            # Conversion would sum duplicate entries in their own narrow type.
            X = canonical_csr(X)
        X = validate_data(
            estimator,
            X,
            reset=reset,
            skip_check_array=estimator._reads_in_batches and Backed.of(X) is not None,
            accept_sparse=True,
            ensure_all_finite=False,
            ensure_min_samples=0 if distributed else 1,
        )
        return X.shape, getattr(estimator, "feature_names_in_", None), X.dtype == np.float32

    rank, blocks = on_each_rank(comm, check)
    if not any(blocks if distributed else blocks[:1]):
        raise InputError("X is None on every rank." if distributed else "X is None on rank 0.")
    (m, n), names, is_float32 = next(filter(None, blocks))
    if reset and X is None:
        estimator.n_features_in_ = n
        vars(estimator).pop("feature_names_in_", None)
        if names is not None:
            estimator.feature_names_in_ = names
    if not distributed:
        return Samples(X, (m, n), slice(0, m), is_float32)
    counts = [block[0][0] if block else 0 for block in blocks]
    return Samples(X, (sum(counts), n), slice(sum(counts[:rank]), sum(counts[: rank + 1])), is_float32)
