"""scikit-learn's NMF as a function."""

import warnings
from typing import Any

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.errors import InputError
from mpinmf.estimators.nmf import NMF


def non_negative_factorization(
    X: Any,
    W: Any = None,
    H: Any = None,
    n_components: int | str | None = "auto",
    *,
    update_H: bool = True,
    **parameters: Any,
) -> tuple[DenseOrSparse, Array, int]:
    """Find W and H >= 0 with W H close to X, as `sklearn.decomposition.non_negative_factorization` does.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    W, H : array-like of shape (n_samples, n_components) and (n_components, n_features), optional
        The start under init="custom". Neither is changed.
    n_components : int, "auto" or None
        None is n_features. "auto" is the number of rows of a given H, or else n_features.
    update_H : bool
        If False, H is the one given, and W is the exact minimiser for it, which needs no start.
    **parameters
        Those of `NMF`: init, solver, beta_loss, tol, max_iter, alpha_W, alpha_H, l1_ratio, random_state,
        verbose, shuffle, and its extras.

    Returns
    -------
    W : ndarray of shape (n_samples, n_components)
    H : ndarray of shape (n_components, n_features)
    n_iter : int
        The iterations that were made. The exact solve counts as one.

    Examples
    --------
    >>> import numpy as np
    >>> from mpinmf import non_negative_factorization
    >>> X = np.random.default_rng(0).random((30, 8))
    >>> W, H, n_iter = non_negative_factorization(X[:20], n_components=3, random_state=0)
    >>> non_negative_factorization(X[20:], H=H, update_H=False)[0].shape
    (10, 3)
    """
    # Whatever scikit-learn is configured to wrap a transformer's output in, the function returns arrays.
    model = NMF(n_components, **parameters).set_output(transform="default")
    if update_H:
        return model.fit_transform(X, W=W, H=H), model.components_, model.n_iter_
    if H is None:
        raise InputError("update_H=False needs the components: pass H.")
    if W is not None:
        warnings.warn("W is ignored, since update_H is False.", RuntimeWarning, 2)
    model.components_ = H
    k, n = model.components_.shape
    if n_components != "auto" and (wanted := n if n_components is None else n_components) != k:
        raise InputError(f"n_components is {wanted}, but H has {k} rows.")
    return model.transform(X), np.array(model.components_), 1
