"""The estimator that stands in for scikit-learn's NMF."""

import math
import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.data.validation import prepare_option
from mpinmf.errors import InputError
from mpinmf.estimators.base import Reconstructor, checked_number, chosen
from mpinmf.estimators.samples import Samples, on_each_rank
from mpinmf.options import DIVERGENCES, ROBUST_LOSSES, SOLVERS, Options
from mpinmf.result import Result
from mpinmf.solvers.loop import HISTORY

_STARTS = {None: "auto", "random": "random", "pure": "pure", "custom": "auto"} | dict.fromkeys(
    ("nndsvd", "nndsvda", "nndsvdar"), "nndsvd"
)
# "cd" is the loss's own coordinate descent, which is its default solver.
_SOLVERS = {"cd": None} | {name: name for name in SOLVERS}
_LOSSES = {"kullback-leibler": "kl"} | {
    name: name for name in ("frobenius", "kl", "itakura-saito", *ROBUST_LOSSES)
}
# scikit-learn's tol bounds a gradient, and ours an iteration's gain, which is of second order in it.
_GAIN_PER_TOL = 0.1
_PENALTIES = ("l1_w", "l1_h", "l2_w", "l2_h")
# The error that a run reports as it goes is the root of a difference, so it has half the digits.
_LEAST_LEGIBLE_ERROR = 5e-7


class NMF(Reconstructor):
    """X ≈ W H with W, H >= 0, with the parameters and objective of `sklearn.decomposition.NMF`.

    For m samples and n features, and r = `l1_ratio`, the objective is half the squared error, or the
    divergence, plus

        n alpha_W (r sum(W) + (1 - r) ||W||^2 / 2)  +  m alpha_H (r sum(H) + (1 - r) ||H||^2 / 2).

    Parameters
    ----------
    n_components : int, "auto" or None
        None is n. "auto" is the size of a custom start, or else n.
    init : None, "random", "nndsvd", "nndsvda", "nndsvdar", "pure" or "custom"
        "custom" starts from the W and H given to `fit`. "pure" is the purest samples. The NNDSVDs are one.
    solver : "cd", "mu", or another solver of `factorize`
        "cd" is the fastest. Under a divergence, where scikit-learn demands "mu", both run one Newton descent.
    beta_loss : float, "frobenius" (2), "kullback-leibler" (1), "itakura-saito" (0), "l21" or "correntropy"
        At 0 or below, X may have no zeros. The last two withstand wild rows and wild entries.
    tol, max_iter : float, int
        A fit ends when iterations gain less than `tol` / 10 of the objective each, when the relative
        error is below that, or after `max_iter`.
    random_state : None, int or RandomState
    alpha_W, alpha_H, l1_ratio : float
        As above. `alpha_H` may be "same".
    verbose : int
        Print a line for each iteration.
    shuffle : bool
        Has no effect: the solvers keep the components in order.
    method : "auto", "global" or "multifrontal"
    missing : None, "nan" or "unstored"
        The entries to leave out of the fit.
    sparseness_W, sparseness_H : float, optional
        Hoyer's sparseness, from 0 to 1, of every component in that factor.
    graph_penalty, neighbors : float, int, optional
        How alike the rows of W become for samples that are among each other's nearest; 1 is sensible.
        This and `sparseness_W` tie the fitted samples together, so `transform` places new ones without them.
    sum_to_one, prune, bootstrap : bool, bool, int
        As in `factorize`. The intervals are in `result_.parts`.
    batch_key : array-like of shape (m,), optional
        The batch of each sample that is fitted. `transform` takes its own.
    sparse_output : bool
        Return W as a CSR array.
    threads, comm, distributed
        As in `factorize`. With `distributed`, each rank gets W and labels for its own rows.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n)
        H. It may be assigned, before a fit too.
    reconstruction_err_ : float
        ||X - W H||, or the square root of twice the divergence.
    n_components_, n_iter_, n_features_in_, feature_names_in_, labels_
    result_ : Result
        All that `factorize` returned.

    Examples
    --------
    >>> import numpy as np
    >>> from mpinmf import NMF
    >>> X = np.random.default_rng(0).random((30, 8))
    >>> model = NMF(3, random_state=0)
    >>> model.fit_transform(X).shape, model.components_.shape
    ((30, 3), (3, 8))
    """

    _model = "nmf"
    _passed_on: tuple[str, ...] = (
        "method",
        "missing",
        "graph_penalty",
        "neighbors",
        "sum_to_one",
        "prune",
        "bootstrap",
        "batch_key",
    )

    init: str | None
    solver: str
    beta_loss: str | float
    alpha_W: float
    alpha_H: float | str
    l1_ratio: float
    missing: str | None
    sparseness_W: float | None
    sparseness_H: float | None
    graph_penalty: float | None

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        init: str | None = None,
        solver: str = "cd",
        beta_loss: str | float = "frobenius",
        tol: float = 1e-4,
        max_iter: int = 200,
        random_state: Any = None,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        verbose: int = 0,
        shuffle: bool = False,
        method: str = "auto",
        missing: str | None = None,
        sparseness_W: float | None = None,
        sparseness_H: float | None = None,
        graph_penalty: float | None = None,
        neighbors: int | None = None,
        sum_to_one: bool = False,
        prune: bool = False,
        bootstrap: int = 0,
        batch_key: Any = None,
        sparse_output: bool = False,
        threads: int | None = None,
        comm: Any = None,
        distributed: bool = False,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Self:
        """Factorize X, and return the estimator.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        W, H : array-like of shape (n_samples, n_components) and (n_components, n_features)
            The start under init="custom". They are rank 0's, and stay unchanged.
        """
        self._fit_from(X, W, H)
        return self

    def fit_transform(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> DenseOrSparse:
        """`fit`, and then the W that `transform` gives, which `reconstruction_err_` then describes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        W, H : array-like of shape (n_samples, n_components) and (n_components, n_features)
            The start under init="custom". They are rank 0's, and stay unchanged.

        Returns
        -------
        W : ndarray of shape (n_samples, n_components)
        """
        samples = self._fit_from(X, W, H)
        if self.graph_penalty or self.sparseness_W is not None:
            # Only the fit's own W has what ties the samples together.
            W = self.result_.W[samples.own].copy()
            return csr_array(W) if getattr(self, "sparse_output", False) else W
        # The solver's own W is only as close to that as the fit is to convergence.
        W, projected = self._project(samples, batch_key=getattr(self, "batch_key", None))
        self.reconstruction_err_ = self._error_of(projected)
        return W

    def transform(self, X: Any, batch_key: Any = None) -> DenseOrSparse:
        """The best W for the rows of X, with the components fixed.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        batch_key : array-like of shape (n_samples,), optional
            After a fit with batches, those of these rows. Without it, they count as having no batch effects.

        Returns
        -------
        W : ndarray of shape (n_samples, n_components)
        """
        return self._transform(X, batch_key=batch_key)

    @property
    def components_(self) -> Array:
        """H, made dense on first use. Assign to it to transform with other components."""
        return super().components_

    @components_.setter
    def components_(self, components: Any) -> None:
        fitted = vars(self).get("result_")
        H = prepare_option(components, "components_", fitted and fitted.options["dtype"])
        k, n = H.shape
        if fitted and n != fitted.shape[1]:
            raise InputError(f"components_ must have {fitted.shape[1]} columns, not {n}.")
        self._basis = Result(
            factors=(csr_array((1, k)), H),
            shape=(1, n),
            rows=range(1),
            columns=range(n),
            weights=np.zeros(k),
            relative_error=math.nan,
            converged=False,
            history=np.empty(0, HISTORY),
            method="global",
            reason="",
            options=Options(k=k).recorded() | {"dtype": H.dtype.name, "fixed_components": 0},
            ranks=1,
            threads=1,
        )

    def _current_basis(self) -> Result:
        """As in scikit-learn, the loss and the penalties are those of the parameters as they are now."""
        basis = self._basis
        now = self._options(basis.shape)
        names = ("loss", "beta", "missing", "unit_norm", "sum_to_one", "prune", *_PENALTIES)
        options = basis.options | {name: now[name] for name in names if name in now}
        if options == basis.options:
            return basis
        # What a fit has learned of the entries' noise holds only under its own loss.
        is_same_loss = all(options[name] == basis.options.get(name) for name in ("loss", "beta", "missing"))
        return replace(basis, options=options, parts=basis.parts if is_same_loss else {})

    def _fit_from(self, X: Any, W: Any, H: Any) -> Samples:
        return self._fit(X, **self._start(W, H))

    def _start(self, W: Any, H: Any) -> dict[str, Any]:
        """The options that a custom start brings."""
        if not (isinstance(self.init, str) and self.init == "custom"):
            if W is not None or H is not None:
                warnings.warn('W and H are ignored, since init is not "custom".', RuntimeWarning, 4)
            return {}
        shape = on_each_rank(self.comm, lambda: None if W is None or H is None else np.shape(H))[1][0]
        if shape is None or len(shape) != 2:
            raise InputError('init="custom" needs two matrices: fit(X, W=..., H=...).')
        return {"init": (W, H), "sort": False} | ({"k": shape[0]} if self.n_components == "auto" else {})

    def _options(self, shape: tuple[int, int]) -> dict[str, Any]:
        m, n = shape
        alpha_w, share = checked_number("alpha_W", self.alpha_W), checked_number("l1_ratio", self.l1_ratio, 1)
        alpha_h = alpha_w if self.alpha_H == "same" else checked_number("alpha_H", self.alpha_H)
        loss, solver = self._loss(), chosen("solver", self.solver, _SOLVERS)
        penalties = {
            "l1_w": n * alpha_w * share,
            "l1_h": m * alpha_h * share,
            "l2_w": n * alpha_w * (1 - share),
            "l2_h": m * alpha_h * (1 - share),
        }
        return super()._options(shape) | {
            "k": n if self.n_components in ("auto", None) else self.n_components,
            "init": chosen("init", self.init, _STARTS),
            # scikit-learn demands "mu" with a divergence, so there it is no choice. Ours ends sooner.
            "solver": None if loss.loss in DIVERGENCES and solver == "mu" else solver,
            "loss": loss.loss,
            "beta": loss.beta,
            "sparseness_w": self.sparseness_W,
            "sparseness_h": self.sparseness_H,
            "tol": _GAIN_PER_TOL * checked_number("tol", self.tol),
            "unit_norm": not any(penalties.values()),
            **penalties,
        }

    def _loss(self) -> Options:
        """Options with only `loss` and `beta` set."""
        if isinstance(self.beta_loss, Real):
            return Options(k=1, loss="beta", beta=float(self.beta_loss))
        return Options(k=1, loss=chosen("beta_loss", self.beta_loss, _LOSSES))

    def _exact_enough(self, samples: Samples, options: dict[str, Any]) -> float:
        # On exact data every iteration gains a like share, down to rounding, while the gradient that
        # scikit-learn watches vanishes with the error.
        is_plain = options["loss"] == "frobenius" and not any(options[name] for name in _PENALTIES)
        is_legible = not samples.is_float32 and options["tol"] >= _LEAST_LEGIBLE_ERROR
        return options["tol"] if is_plain and is_legible else 0.0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing is not None
        return tags
