"""What all the estimators share."""

import copy
import math
import sys
import warnings
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from mpinmf.api import factorize, transform
from mpinmf.arrays import Array, DenseOrSparse, as_dense
from mpinmf.errors import InputError, worded
from mpinmf.estimators.samples import Samples, on_each_rank, take_samples
from mpinmf.estimators.wording import EstimatorWording
from mpinmf.io.canonical import canonical_csr
from mpinmf.io.dataset import Dataset
from mpinmf.result import Result
from mpinmf.runtime.log import deliver
from mpinmf.solvers.monitor import Callback, Progress


def checked_number(name: str, value: Any, most: float = math.inf) -> float:
    """A parameter that is converted before `Options` sees it."""
    if not (isinstance(value, Real) and 0 <= float(value) <= most and math.isfinite(value)):
        limits = "of at least 0" if most == math.inf else f"from 0 to {most}"
        raise InputError(f"{name} must be a finite number {limits}, not {value!r}.")
    return float(value)


def chosen(name: str, value: Any, choices: dict[Any, Any]) -> Any:
    """What `choices` makes of a parameter's value."""
    if not isinstance(value, str | Real | None) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return choices[value]


class Factorizer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Fits through `factorize`. With a communicator, the methods that take X communicate."""

    _model: str
    _passed_on: tuple[str, ...] = ("init", "solver", "tol")
    """The parameters that are options of the same name and meaning."""
    _reads_in_batches = False
    """Whether an X that is in a file stays there."""

    n_components: Any
    max_iter: int
    tol: float
    random_state: Any
    verbose: int
    threads: int | None
    comm: Any
    distributed: bool

    def fit(self, X: Any, y: Any = None) -> Self:
        """Factorize X, and return the estimator.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        """
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> DenseOrSparse:
        """Factorize X, and return W.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        W : ndarray of shape (n_samples, n_components)
        """
        own = self._fit(X).own
        return self.result_.W[own].copy()

    @property
    def components_(self) -> Array:
        """A row for each component. Sparse factors are made dense on first use."""
        check_is_fitted(self)
        basis = self._basis
        return basis.H if basis.S is None else basis.S @ basis.H

    @property
    def labels_(self) -> Array:
        """For each fitted sample, the component that contributes most, or -1 if none does."""
        if "result_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} has no labels_ until it has been fitted.")
        return self.result_.labels[self._own]

    @property
    def _n_features_out(self) -> int:
        return self._basis.k

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()`. scikit-learn needs each to spell out its own signature."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _options(self, shape: tuple[int, int]) -> dict[str, Any]:
        """The keywords of `factorize` that differ between estimators, for data of this shape."""
        return {"k": self.n_components} | {name: getattr(self, name) for name in self._passed_on}

    def _fit(self, X: Any, **given: Any) -> Samples:
        # A fit that fails must not leave an earlier result beside its own record of the features.
        for name in ("result_", "_basis"):
            self.__dict__.pop(name, None)
        with worded(EstimatorWording(self)):
            samples = take_samples(self, X, reset=True)
            rank, seeds = on_each_rank(self.comm, self._seed)
            options = self._options(samples.shape) | given
            enough = self._exact_enough(samples, options)
            result = factorize(
                self._named(samples),
                model=self._model,
                seed=seeds[0],
                max_iter=self.max_iter,
                callback=_watcher(bool(self.verbose) and rank == 0, enough),
                **self._placement(),
                **options,
            )
        result.converged |= result.relative_error < enough
        self.result_ = self._basis = result
        self._own = samples.own
        self.n_components_, self.n_iter_ = result.k, result.n_iter
        self.reconstruction_err_ = self._error_of(result)
        if self.tol > 0 and not result.converged and result.n_iter >= self.max_iter:
            warnings.warn(
                f"Maximum number of iterations {self.max_iter} reached with the objective still falling. "
                "Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return samples

    def _named(self, samples: Samples) -> Any:
        data = samples.matrix
        if hasattr(self, "feature_names_in_") and data is not None and data.shape[0]:
            return Dataset(data, column_names=list(self.feature_names_in_))
        return data

    def _exact_enough(self, samples: Samples, options: dict[str, Any]) -> float:
        """A relative error below which the fit ends, however much it still gains."""
        return 0.0

    def _placement(self) -> dict[str, Any]:
        return {"comm": self.comm, "distributed": self.distributed, "threads": self.threads}

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(checked_number("random_state", self.random_state))
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _error_of(self, result: Result) -> float:
        if "divergence" in result.figures:
            return math.sqrt(2 * result.figures["divergence"])
        assert result.norm is not None
        return result.relative_error * result.norm

    def __sklearn_is_fitted__(self) -> bool:
        return "_basis" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self._model in (
            "nmf",
            "min-volume",
            "orthogonal",
            "tri",
            "projective",
        )
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A communicator means nothing to another process, so a pickle is a serial estimator."""
        return super().__getstate__() | {"comm": None}

    def __sklearn_clone__(self) -> Self:
        """A clone shares the communicator, which cannot be copied."""
        twin = BaseEstimator.__sklearn_clone__(copy.copy(self))
        twin.comm = self.comm
        return twin


class Projector(Factorizer):
    """A model that can place new samples."""

    def transform(self, X: Any) -> DenseOrSparse:
        """The best W for the rows of X, with the components fixed.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        W : ndarray of shape (n_samples, n_components)
        """
        return self._transform(X)

    def _transform(self, X: Any, **options: Any) -> DenseOrSparse:
        check_is_fitted(self)
        with worded(EstimatorWording(self)):
            return self._project(take_samples(self, X, reset=False), **options)[0]

    def _current_basis(self) -> Result:
        """The components, with the options that new rows are to be fitted with."""
        return self._basis

    def _project(self, samples: Samples, **options: Any) -> tuple[DenseOrSparse, Result]:
        projected = transform(self._current_basis(), samples.matrix, **self._placement(), **options)
        W = projected.W_sparse if getattr(self, "sparse_output", False) else projected.W
        return (W[samples.own].copy() if self.distributed else W), projected


class Reconstructor(Projector):
    """A model whose components are rows like the samples."""

    def inverse_transform(self, X: Any) -> Array:
        """The samples that the rows of X stand for: X @ components_.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_components) or (n_components,)

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_features,)
        """
        check_is_fitted(self)
        if np.ndim(X) == 1:
            return self.inverse_transform(X.reshape(1, -1) if issparse(X) else [X])[0]
        X = canonical_csr(X) if issparse(X) and X.nnz else X
        W, basis = check_array(X, accept_sparse="csr", ensure_min_samples=0), self._basis
        if W.shape[1] != basis.k:
            raise InputError(f"X has {W.shape[1]} columns, but there are {basis.k} components.")
        W = W if isinstance(W, np.ndarray) else csr_array(W)
        return as_dense((W if basis.S is None else W @ basis.S) @ basis.factors[1])


def _watcher(prints: bool, enough: float) -> Callback | None:
    def watch(progress: Progress) -> bool:
        if prints:
            line = (
                f"{progress.stage} {progress.iteration}/{progress.total}: "
                f"relative error {progress.relative_error:.6g} after {progress.seconds:.3f} s\n"
            )
            deliver(line, sys.stdout)
        # One leaf's error says nothing of the others'.
        return progress.stage != "leaves" and progress.relative_error < enough

    return watch if prints or enough else None
