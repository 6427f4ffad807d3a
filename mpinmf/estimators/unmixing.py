"""The estimator for unmixing."""

from typing import Any

from mpinmf.estimators.base import Reconstructor
from mpinmf.options import Options


class MinVolumeNMF(Reconstructor):
    """X ≈ W H with W, H >= 0, by the components that enclose the samples most tightly.

    Parameters
    ----------
    n_components : int
        k, for m samples and n features.
    sum_to_one, prune, bootstrap, init, solver, tol, max_iter, threads, comm, distributed
        As in `factorize`.
    random_state, verbose
        As in `NMF`.

    Attributes
    ----------
    components_ : ndarray of shape (k, n)
        H, such as the spectra of pure materials.
    reconstruction_err_, labels_, n_components_, n_iter_, n_features_in_, feature_names_in_, result_
        As in `NMF`.

    Examples
    --------
    >>> import numpy as np
    >>> from mpinmf import MinVolumeNMF
    >>> rng = np.random.default_rng(0)
    >>> X = rng.dirichlet(np.ones(3), 200) @ rng.random((3, 8))
    >>> np.allclose(MinVolumeNMF(3, sum_to_one=True).fit_transform(X).sum(axis=1), 1)
    True
    """

    _model = "min-volume"
    _passed_on = (*Reconstructor._passed_on, "sum_to_one", "prune", "bootstrap")

    def __init__(
        self,
        n_components: int = 2,
        *,
        sum_to_one: bool = False,
        prune: bool = False,
        bootstrap: int = 0,
        init: str = Options.init,
        solver: str = "hals",
        tol: float = Options.tol,
        max_iter: int = Options.max_iter,
        random_state: Any = None,
        verbose: int = 0,
        threads: int | None = None,
        comm: Any = None,
        distributed: bool = False,
    ) -> None:
        self._keep(locals())
