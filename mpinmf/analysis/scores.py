"""How well the rows' clusters agree with known labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array, csr_array
from scipy.special import entr

from mpinmf.analysis.components import require_whole
from mpinmf.arrays import Array
from mpinmf.errors import InputError
from mpinmf.io.dataset import Dataset
from mpinmf.io.reading import read
from mpinmf.result import Result
from mpinmf.runtime.memory import require_memory
from mpinmf.runtime.optional import require

CLUSTERINGS = ("largest", "kmeans")

_KMEANS_STARTS = 10


def score_labels(
    result: Result, labels: Sequence[Any] | Array, *, clustering: str = "largest", seed: int = 0
) -> dict[str, float]:
    """How well the rows' clusters agree with their known classes.

    Parameters
    ----------
    result : Result
    labels : array-like of shape (m,)
        Numbers or strings. A pandas Series is matched to the rows by name, if they have names.
    clustering : {"largest", "kmeans"}
        A row's cluster is its largest component; or k-means on W finds as many clusters as there are classes.
    seed : int
        Of k-means.

    Returns
    -------
    dict
        `accuracy` under the best matching of clusters to classes, `nmi` and `purity`, each from 0 to 1.

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize([[1, 0], [2, 0], [0, 3]], 2)
    >>> mpinmf.score_labels(result, ["a", "a", "b"])["accuracy"]
    1.0
    """
    if hasattr(labels, "iloc") and result.row_names is not None:
        require_whole(result)
        labels = read(Dataset(np.empty((result.shape[0], 1)), result.row_names), labels=labels).labels  # type: ignore[assignment]
    if len(labels) != result.shape[0]:
        raise InputError(f"there are {len(labels):,} labels for {result.shape[0]:,} rows.")
    classes = _codes(labels)
    return agreement(classes, cluster_rows(result, clustering, n_clusters=int(classes.max()) + 1, seed=seed))


def check_scoring(labels: Sequence[Any] | Array, k: int, clustering: str) -> None:
    """Raise, before a fit, the InputError that `score_labels` would raise after it."""
    classes = int(_codes(labels).max()) + 1
    if clustering == "kmeans":
        require("sklearn.cluster", "k-means clustering")
    _require_room(classes, classes if clustering == "kmeans" else min(k, len(labels)))


def cluster_rows(
    result: Result, clustering: str = "largest", *, n_clusters: int | None = None, seed: int = 0
) -> Array:
    """(m,): each row's `largest` component, or -1 if it has none; or its cluster by `kmeans` on W."""
    if clustering not in CLUSTERINGS:
        raise InputError(f"the clustering must be one of {', '.join(CLUSTERINGS)}, not {clustering!r}.")
    require_whole(result)
    if clustering == "largest":
        return result.labels
    W = result.factors[0]
    cluster = require("sklearn.cluster", "k-means clustering")
    if not isinstance(W, np.ndarray):
        # scikit-learn takes only 32-bit indices.
        index = np.int32 if max(W.nnz, *W.shape) < 2**31 else np.int64
        W = csr_array((W.data, W.indices.astype(index), W.indptr.astype(index)), shape=W.shape)
    count = min(n_clusters or W.shape[1], W.shape[0])
    return cluster.KMeans(count, n_init=_KMEANS_STARTS, random_state=seed % 2**32).fit_predict(W)


def agreement(labels: Sequence[Any] | Array, clusters: Sequence[Any] | Array) -> dict[str, float]:
    """Three scores between 0 and 1, whatever the labels and clusters are called.

    `accuracy` is the share of rows that agree under the best one-to-one matching of clusters to labels.
    `nmi` is the mutual information over the mean of the two entropies. `purity` is the share of rows
    that have their cluster's commonest label.
    """
    if len(labels) != len(clusters) or not len(labels):
        raise InputError(f"{len(labels):,} labels cannot be compared with {len(clusters):,} clustered rows.")
    m = len(labels)
    pairs = coo_array((np.ones(m), (_codes(labels), _codes(clusters))))
    _require_room(*pairs.shape)
    counts = pairs.toarray()
    entropies = entr(counts.sum(axis=0) / m).sum() + entr(counts.sum(axis=1) / m).sum()
    information = entropies - entr(counts / m).sum()
    return {
        "accuracy": float(counts[linear_sum_assignment(counts, maximize=True)].sum() / m),
        "nmi": float(np.clip(2 * information / entropies, 0, 1)) if entropies else 1.0,
        "purity": float(counts.max(axis=0).sum() / m),
    }


def _require_room(classes: int, clusters: int) -> None:
    what = f"matching {classes:,} distinct labels to {clusters:,} clusters"
    require_memory(32 * classes * clusters, what, "Are these labels, or the rows' names?")


def _codes(labels: Sequence[Any] | Array) -> Array:
    values = np.asarray(labels).ravel()
    # Objects need not be comparable: a column of text has NaN or None where it is blank.
    return np.unique(values.astype(str) if values.dtype == object else values, return_inverse=True)[1]
