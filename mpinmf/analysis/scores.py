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
from mpinmf.result import Result
from mpinmf.runtime.memory import require_memory
from mpinmf.runtime.optional import require

CLUSTERINGS = ("largest", "kmeans")

_KMEANS_STARTS = 10


def score_labels(
    result: Result, labels: Sequence[Any] | Array, *, clustering: str = "largest", seed: int = 0
) -> dict[str, float]:
    """The `agreement` of m true labels with the clusters that `cluster_rows` finds.

    k-means looks for as many clusters as there are distinct labels.
    """
    if len(labels) != result.shape[0]:
        raise InputError(f"there are {len(labels):,} labels for {result.shape[0]:,} rows.")
    classes = _codes(labels)
    return agreement(classes, cluster_rows(result, clustering, n_clusters=int(classes.max()) + 1, seed=seed))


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
    what = "matching {:,} distinct labels to {:,} clusters".format(*pairs.shape)
    require_memory(32 * pairs.shape[0] * pairs.shape[1], what, "Are these labels, or the rows' names?")
    counts = pairs.toarray()
    entropies = entr(counts.sum(axis=0) / m).sum() + entr(counts.sum(axis=1) / m).sum()
    information = entropies - entr(counts / m).sum()
    return {
        "accuracy": float(counts[linear_sum_assignment(counts, maximize=True)].sum() / m),
        "nmi": float(np.clip(2 * information / entropies, 0, 1)) if entropies else 1.0,
        "purity": float(counts.max(axis=0).sum() / m),
    }


def _codes(labels: Sequence[Any] | Array) -> Array:
    values = np.asarray(labels).ravel()
    # Objects need not be comparable: a column of text has NaN or None where it is blank.
    return np.unique(values.astype(str) if values.dtype == object else values, return_inverse=True)[1]
