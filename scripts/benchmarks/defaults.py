"""All cores, no options: `factorize` beside scikit-learn's NMF. Errors are squared, as shares of ||A||^2."""

import warnings

from sklearn.decomposition import NMF

from benchmarks.common import Inputs, fit, header, random_pair, row, scikit_learn, squared_error, timed
from benchmarks.peer import cases


def run(inputs: Inputs, cap: float) -> None:
    header("matrix", "k", "scikit-learn, s", "mpinmf, s", "ratio", "our error, of theirs")
    for name, A, k in [*((*case, 5) for case in inputs.each(["lowrank:100x50"])), *cases(inputs)]:
        if timed(scikit_learn, A, *random_pair(A, k, 0), 2)[1] * 100 > cap:
            row(name, k, "over the cap", "", "", "")
            continue
        peer = NMF(k, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            W, theirs = timed(peer.fit_transform, A)
        result, ours = fit(A, k)
        errors = squared_error(A, result.W, result.H) / squared_error(A, W, peer.components_)
        row(name, k, theirs, ours, theirs / ours, f"{errors:.4f}")
