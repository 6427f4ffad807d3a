"""The estimator that stands in for scikit-learn's MiniBatchNMF."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from mpinmf.api import factorize
from mpinmf.arrays import DenseOrSparse
from mpinmf.data.batches import Shuffle
from mpinmf.errors import InputError, worded
from mpinmf.estimators.base import checked_number
from mpinmf.estimators.nmf import NMF
from mpinmf.estimators.samples import Samples, on_each_rank, take_samples
from mpinmf.estimators.wording import EstimatorWording
from mpinmf.methods.mini_batch import Stream
from mpinmf.result import Result

# A change in these makes the running sums useless.
_LOSS = ("loss", "beta")


class MiniBatchNMF(NMF):
    """`NMF` that learns from a few samples at a time, with the parameters of scikit-learn's MiniBatchNMF.

    X may also be a memory map, an h5py or zarr dataset, or the X of a backed AnnData, and is then never
    in memory whole.

    Parameters
    ----------
    n_components, init, beta_loss, alpha_W, alpha_H, l1_ratio, random_state, verbose
        As in `NMF`. Of a custom start, H is what counts.
    batch_size : int
        The most samples in a batch. If that is all of them, `fit` is that of `NMF`.
    tol, max_iter : float, int
        `fit` ends when a shuffled pass gains less than `tol` of the objective for each of its batches, or
        after `max_iter` passes.
    forget_factor : float
        From 0 to 1: the weight that earlier batches keep each time the samples seen grow by a quarter.
    max_no_improvement, fresh_restarts, fresh_restarts_max_iter, transform_max_iter
        Have no effect: passes are judged whole, and W is always solved afresh.
    threads, comm, distributed
        As in `NMF`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    n_steps_ : int
        How many batches have been learned from.
    n_components_, n_features_in_, feature_names_in_
    n_iter_, reconstruction_err_, labels_, result_
        As in `NMF`, after `fit`.

    Examples
    --------
    >>> import numpy as np
    >>> from mpinmf import MiniBatchNMF
    >>> X = np.random.default_rng(0).random((300, 8))
    >>> MiniBatchNMF(3, batch_size=64, random_state=0).fit_transform(X).shape
    (300, 3)
    >>> model = MiniBatchNMF(3, random_state=0)
    >>> for rows in np.split(X, 3):
    ...     model = model.partial_fit(rows)
    >>> model.components_.shape, model.n_steps_
    ((3, 8), 3)
    """

    _passed_on = ("batch_size", "forget_factor", "missing")
    _reads_in_batches = True
    solver = "cd"
    missing = sparseness_W = sparseness_H = graph_penalty = None

    batch_size: int

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        init: str | None = None,
        batch_size: int = 1024,
        beta_loss: str | float = "frobenius",
        tol: float = 1e-4,
        max_no_improvement: int | None = 10,
        max_iter: int = 200,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        forget_factor: float = 0.7,
        fresh_restarts: bool = False,
        fresh_restarts_max_iter: int = 30,
        transform_max_iter: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        threads: int | None = None,
        comm: Any = None,
        distributed: bool = False,
    ) -> None:
        self._keep(locals())

    def fit_transform(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> DenseOrSparse:
        """`fit`, and return the best W for its components.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        W, H : array-like of shape (n_samples, n_components) and (n_components, n_features)
            The start under init="custom".

        Returns
        -------
        W : ndarray of shape (n_samples, n_components)
        """
        samples = self._fit_from(X, W, H)
        if self.result_.method == "mini-batch":
            return self.result_.W[samples.own].copy()
        W, projected = self._project(samples)
        self.reconstruction_err_ = self._error_of(projected)
        return W

    def partial_fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Self:
        """Learn from one more pass over these samples, and return the estimator.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        W, H : array-like of shape (n_samples, n_components) and (n_components, n_features)
            The start of the first call, under init="custom".
        """
        basis = vars(self).get("_basis")
        with worded(EstimatorWording(self)):
            samples = take_samples(self, X, reset=basis is None)
            options, stream = self._options(samples.shape), Stream()
            if basis is None:
                options |= self._start(W, H)
            else:
                options |= {"k": basis.k, "dtype": basis.options["dtype"], "init": "auto"}
                stream = self._stream_after(basis, samples, options)
            options.update(max_iter=1, sort=False)
            before = stream.online.steps if stream.online else 0
            self._basis = factorize(
                self._named(samples),
                seed=on_each_rank(self.comm, self._seed)[1][0],
                _stream=stream,
                **self._placement(),
                **options,
            )
        for name in ("result_", "n_iter_", "reconstruction_err_"):
            self.__dict__.pop(name, None)
        assert stream.online is not None
        self._stream, self.n_components_ = (self._basis, stream), self._basis.k
        self.n_steps_ = (vars(self).get("n_steps_", 0) if basis else 0) + stream.online.steps - before
        return self

    def _stream_after(self, basis: Any, samples: Samples, options: dict[str, Any]) -> Stream:
        """That of the last call, or else a new one, which `options` are made to start from the components."""
        if basis.shape[1] != samples.shape[1]:
            raise InputError(f"X has {samples.shape[1]} features, but components_ has {basis.shape[1]}.")
        last, stream = vars(self).get("_stream", (None, None))
        if last is basis and all(options.get(name) in (None, basis.options.get(name)) for name in _LOSS):
            return stream
        options["init"] = csr_array((samples.shape[0], basis.k)), basis.H
        return Stream(seen=basis.shape[0] * basis.n_iter)

    def _current_basis(self) -> Result:
        basis = super()._current_basis()
        return replace(basis, options=basis.options | {"batch_size": self.batch_size})

    def _fit(self, X: Any, **given: Any) -> Samples:
        self.__dict__.pop("_stream", None)
        samples = super()._fit(X, **given)
        self.n_steps_ = self.n_iter_ * len(Shuffle(samples.shape[0], self.batch_size))
        return samples

    def _options(self, shape: tuple[int, int]) -> dict[str, Any]:
        if self.batch_size is None:
            raise InputError("batch_size must be a whole number of at least 1, not None.")
        options = super()._options(shape)
        is_batched = np.isscalar(self.batch_size) and checked_number("batch_size", self.batch_size) < shape[0]
        return options | ({"tol": self.tol} if is_batched else {})
