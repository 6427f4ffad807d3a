"""Taking batch effects out: each column is scaled to one mean in every batch, which fills in no zeros."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, DenseOrSparse, as_dense, over
from mpinmf.data.gaps import Gaps
from mpinmf.errors import InputError, flag
from mpinmf.parallel.comm import Communicator

_LEAST_MEAN_SIZE = 2


class Batches(NamedTuple):
    names: list[str]
    """Of all ranks' batches, sorted."""
    codes: Array
    """For each of this rank's rows, its batch's place in `names`."""


def batches_of(comm: Communicator, labels: Array | None, bounds: Array) -> Batches | None:
    """From the root's label for each row. Rank r has rows bounds[r]:bounds[r + 1]. Communicates."""
    found = None if labels is None else np.unique([_name(label) for label in labels], return_inverse=True)
    if (names := comm.broadcast(found and found[0].tolist())) is None:
        return None
    return Batches(names, comm.scatterv(found and found[1], np.diff(bounds)))


def level_batches(
    comm: Communicator,
    local: DenseOrSparse,
    batches: Batches,
    gaps: Gaps | None,
    learned: Mapping[str, Array] | None = None,
) -> tuple[DenseOrSparse, dict[str, Array]]:
    """New rows of the same type, and what later rows will need. Communicates.

    With what a fit has `learned`, its batches get its scales, and other batches are brought to its means.
    """
    names, codes = batches
    members = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), (len(names), len(codes)))
    sizes = comm.allreduce(np.bincount(codes, minlength=len(names)).astype(float))
    known = [] if learned is None else json.loads(bytes(learned["batch-names"].astype(np.uint8).ravel()))
    is_new = ~np.isin(names, known)
    if sizes[is_new].sum() < _LEAST_MEAN_SIZE * is_new.sum():
        raise InputError(
            f"{flag('batch_key')} makes {is_new.sum():,} batches of {sizes[is_new].sum():,.0f} rows. A row "
            "that is a batch of its own would lose all that sets it apart."
        )
    sums, counts = comm.allreduce(as_dense(members @ abs(local)), "prepare"), sizes[:, None]
    if gaps is not None:
        own = [gaps.observed((codes == batch).astype(float), 1) for batch in range(len(names))]
        counts = comm.allreduce(np.array(own, float), "prepare")
    means = over(sums.sum(axis=0), counts.sum(axis=0)) if learned is None else learned["batch-means"].ravel()
    scales = np.where(sums > 0, over(means * counts, sums), 1)
    if learned is not None:
        scales[~is_new] = learned["batch-scales"][[known.index(name) for name in names if name in known]]
    if isinstance(local, np.ndarray):
        local = np.multiply(local, scales[codes], out=np.empty_like(local))
    else:
        values = local.data * scales[np.repeat(codes, np.diff(local.indptr)), local.indices]
        local = csr_array((values.astype(local.dtype, copy=False), local.indices, local.indptr), local.shape)
    text = np.frombuffer(json.dumps(names).encode(), np.uint8)
    return local, {"batch-names": text, "batch-means": means, "batch-scales": scales}


def _name(label: object) -> str:
    """The same for 1, 1.0 and "1", which differ only in how they were stored."""
    return str(int(label)) if isinstance(label, float | np.floating) and label % 1 == 0 else str(label)
