"""An estimator for each variant of NMF."""

from typing import Any

from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from mpinmf.arrays import Array
from mpinmf.errors import InputError
from mpinmf.estimators.base import Factorizer, Projector, Reconstructor, chosen
from mpinmf.options import MODEL_OPTIONS, Options
from mpinmf.result import Result


def _options_of(model: str) -> tuple[str, ...]:
    return (*Factorizer._passed_on, *(name for name, models in MODEL_OPTIONS.items() if model in models))


class CommonParameters(Reconstructor):
    def __init__(
        self,
        n_components: int = 2,
        *,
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


class SemiNMF(CommonParameters):
    """X ≈ W H with W >= 0, where X and H have either sign.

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
        H.
    reconstruction_err_ : float
        The Frobenius norm of the residual.
    labels_ : ndarray of shape (m,)
        Each sample's largest component.
    n_components_, n_iter_, n_features_in_, feature_names_in_, result_
        As in `NMF`.

    Examples
    --------
    >>> import numpy as np
    >>> from mpinmf import SemiNMF
    >>> X = np.random.default_rng(0).normal(size=(30, 8))
    >>> SemiNMF(3).fit_transform(X).shape
    (30, 3)
    """

    _model = "semi"


class ConvexNMF(CommonParameters):
    """X ≈ W C X with W, C >= 0, so that each component is a mix of the samples, which may be signed.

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
        C X.
    coefficients_ : ndarray of shape (k, m)
        C.
    reconstruction_err_ : float
        The Frobenius norm of the residual.
    labels_ : ndarray of shape (m,)
        Each sample's largest component.
    n_components_, n_iter_, n_features_in_, feature_names_in_, result_
        As in `NMF`.

    Examples
    --------
    >>> import numpy as np
    >>> from mpinmf import ConvexNMF
    >>> X = np.random.default_rng(0).normal(size=(30, 8))
    >>> ConvexNMF(3).fit(X).coefficients_.shape
    (3, 30)
    """

    _model = "convex"

    @property
    def coefficients_(self) -> Array | None:
        """C, n_components x n_samples."""
        check_is_fitted(self)
        return self.result_.coefficients


class OrthogonalNMF(Reconstructor):
    """X ≈ W H with W, H >= 0, of which one is orthonormal.

    Parameters
    ----------
    n_components : int
        k, for m samples and n features.
    orthogonal : {"W", "H"}
        Whether the columns of W or the rows of H are orthonormal.
    init, solver, tol, max_iter, threads, comm, distributed
        As in `factorize`.
    random_state, verbose
        As in `NMF`.

    Attributes
    ----------
    components_ : ndarray of shape (k, n)
        H.
    reconstruction_err_ : float
        The Frobenius norm of the residual.
    labels_ : ndarray of shape (m,)
        Each sample's largest component.
    n_components_, n_iter_, n_features_in_, feature_names_in_, result_
        As in `NMF`.

    Examples
    --------
    >>> import numpy as np
    >>> from mpinmf import OrthogonalNMF
    >>> X = np.random.default_rng(0).random((30, 8))
    >>> OrthogonalNMF(3).fit(X).labels_.shape
    (30,)
    """

    _model = "orthogonal"
    _passed_on = _options_of(_model)

    def __init__(
        self,
        n_components: int = 2,
        *,
        orthogonal: str = Options.orthogonal,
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


class TriNMF(Reconstructor):
    """X ≈ W S H with W, S, H >= 0, which clusters the samples and the features at once.

    Parameters
    ----------
    n_components : int
        k, for m samples and n features.
    column_clusters : int, optional
        The rows of H; k unless given.
    init, solver, tol, max_iter, threads, comm, distributed
        As in `factorize`.
    random_state, verbose
        As in `NMF`.

    Attributes
    ----------
    components_ : ndarray of shape (k, n)
        S H, whose factors are `result_.S` and `result_.H`.
    column_labels_ : ndarray of shape (n,)
        Each feature's cluster.
    reconstruction_err_ : float
        The Frobenius norm of the residual.
    labels_ : ndarray of shape (m,)
        Each sample's largest component.
    n_components_, n_iter_, n_features_in_, feature_names_in_, result_
        As in `NMF`.

    Examples
    --------
    >>> import numpy as np
    >>> from mpinmf import TriNMF
    >>> X = np.random.default_rng(0).random((30, 8))
    >>> TriNMF(3, column_clusters=2).fit(X).result_.S.shape
    (3, 2)
    """

    _model = "tri"
    _passed_on = _options_of(_model)

    def __init__(
        self,
        n_components: int = 2,
        *,
        column_clusters: int | None = None,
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
    def column_labels_(self) -> Array:
        """Each feature's cluster, or -1 if it has none."""
        check_is_fitted(self)
        return self.result_.column_labels


class SymmetricNMF(ClusterMixin, Factorizer):
    """A ≈ W W^T with W >= 0, where A holds the similarities of the samples.

    There is no `transform`, since a new sample would change A.

    Parameters
    ----------
    n_components : int
        k, for m samples and n features.
    affinity : {"nearest_neighbors", "precomputed"}
        A is the samples' neighbour graph, or else X itself, which is then m x m.
    neighbors : int or "auto"
        How many of the nearest each sample is linked to.
    symmetrize : bool
        Average a precomputed matrix with its transpose.
    scaling : {"auto", "none", "ncut"}
        Normalised-cut scaling; "auto" scales a neighbour graph.
    init, solver, tol, max_iter, threads, comm, distributed
        As in `factorize`.
    random_state, verbose
        As in `NMF`.

    Attributes
    ----------
    components_ : ndarray of shape (k, m)
        W^T.
    reconstruction_err_ : float
        ||A - W W^T|| / ||A||.
    labels_ : ndarray of shape (m,)
        Each sample's largest component.
    n_components_, n_iter_, n_features_in_, feature_names_in_, result_
        As in `NMF`.

    Examples
    --------
    >>> import numpy as np
    >>> from mpinmf import SymmetricNMF
    >>> X = np.random.default_rng(0).random((30, 8))
    >>> SymmetricNMF(3).fit_predict(X).shape
    (30,)
    """

    _model = "symmetric"
    _passed_on = _options_of(_model)

    affinity: str
    neighbors: int | str

    def __init__(
        self,
        n_components: int = 2,
        *,
        affinity: str = "nearest_neighbors",
        neighbors: int | str = "auto",
        symmetrize: bool = False,
        scaling: str = Options.scaling,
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

    def _options(self, shape: tuple[int, int]) -> dict[str, Any]:
        # Left to itself, `factorize` would go by the shape, and take a square fold of samples for a graph.
        choices = {"nearest_neighbors": self.neighbors or 0, "precomputed": None}
        neighbors = chosen("affinity", self.affinity, choices)
        if neighbors is None and shape[0] != shape[1]:
            raise InputError("a precomputed affinity must be square, but X is {} x {}.".format(*shape))
        return super()._options(shape) | {"neighbors": neighbors}

    def _error_of(self, result: Result) -> float:
        return result.relative_error

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.affinity == "precomputed"
        return tags


class KernelNMF(Projector):
    """Convex NMF of the samples' images in a kernel's feature space.

    Parameters
    ----------
    n_components : int
        k, for m samples and n features.
    kernel : {"rbf", "polynomial", "linear", "precomputed"}
        With "precomputed", X is the m x m kernel matrix.
    gamma, degree, coef0 : float or None, int, float
        As in exp(-gamma |x - y|^2) and (gamma x.y + coef0)^degree. By default the data decides `gamma`.
    symmetrize : bool
        Average a precomputed matrix with its transpose.
    scaling : {"auto", "none", "ncut"}
        Normalised-cut scaling; "auto" scales an RBF kernel with no `gamma`.
    init, solver, tol, max_iter, threads, comm, distributed
        As in `factorize`.
    random_state, verbose
        As in `NMF`.

    Attributes
    ----------
    components_ : ndarray of shape (k, m)
        Each component as a mix of the fitted samples.
    reconstruction_err_ : float
        Relative to the norm of the images.
    labels_ : ndarray of shape (m,)
        Each sample's largest component.
    n_components_, n_iter_, n_features_in_, feature_names_in_, result_
        As in `NMF`.

    Examples
    --------
    >>> import numpy as np
    >>> from mpinmf import KernelNMF
    >>> X = np.random.default_rng(0).random((30, 8))
    >>> KernelNMF(3).fit(X).transform(X[:5]).shape
    (5, 3)
    """

    _model = "kernel"
    _passed_on = _options_of(_model)

    kernel: str

    def __init__(
        self,
        n_components: int = 2,
        *,
        kernel: str = Options.kernel,
        gamma: float | None = None,
        degree: int = Options.degree,
        coef0: float = Options.coef0,
        symmetrize: bool = False,
        scaling: str = Options.scaling,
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

    def _error_of(self, result: Result) -> float:
        return result.relative_error

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
