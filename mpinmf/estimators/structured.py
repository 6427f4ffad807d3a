"""Estimators for the models whose W or H is itself a product."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from mpinmf.arrays import Array
from mpinmf.estimators.base import Reconstructor
from mpinmf.estimators.variants import CommonParameters
from mpinmf.options import Options


class ProjectiveNMF(CommonParameters):
    """X ≈ X H^T H with H >= 0, so that `transform` is the one product X H^T.

    Parameters
    ----------
    n_components : int
        k, for m samples and n features.
    init, solver, tol, max_iter, threads, comm, distributed
        As in `factorize`.
    random_state, verbose
        As in `NMF`.

    Attributes
    ----------
    components_ : ndarray of shape (k, n)
        H, whose rows are nearly orthonormal, and so hardly overlap.
    reconstruction_err_, labels_, n_components_, n_iter_, n_features_in_, feature_names_in_, result_
        As in `NMF`.

    Examples
    --------
    >>> import numpy as np
    >>> from mpinmf import ProjectiveNMF
    >>> X = np.random.default_rng(0).random((30, 8))
    >>> model = ProjectiveNMF(3).fit(X)
    >>> np.allclose(model.transform(X), X @ model.components_.T)
    True
    """

    _model = "projective"


class DeepNMF(Reconstructor):
    """X ≈ W H_L ... H_1 with W >= 0. The layers are non-negative too, unless X has negative entries.

    Parameters
    ----------
    n_components : int
        k, for m samples and n features.
    layers : tuple of int, optional
        The widths above k, from the widest; (4 k, 2 k) unless given.
    init, solver, tol, max_iter, threads, comm, distributed
        As in `factorize`.
    random_state, verbose
        As in `NMF`.

    Attributes
    ----------
    components_ : ndarray of shape (k, n)
        The product of the layers.
    layers_ : list of ndarray
        H_1, which has n columns, to H_L, which has k rows. `result_.layers` has each one's W too.
    reconstruction_err_, labels_, n_components_, n_iter_, n_features_in_, feature_names_in_, result_
        As in `NMF`.

    Examples
    --------
    >>> import numpy as np
    >>> from mpinmf import DeepNMF
    >>> X = np.random.default_rng(0).random((30, 8))
    >>> [H.shape for H in DeepNMF(2, layers=(6, 4)).fit(X).layers_]
    [(6, 8), (4, 6), (2, 4)]
    """

    _model = "deep"
    _passed_on = (*Reconstructor._passed_on, "layers")

    def __init__(
        self,
        n_components: int = 2,
        *,
        layers: Any = None,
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

    @property
    def layers_(self) -> list[Array]:
        """Each layer's H, from the widest."""
        check_is_fitted(self)
        return [H for _, H in self.result_.layers]
