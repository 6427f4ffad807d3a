"""What a factorization returns."""

import os
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import (
    Array,
    DenseOrSparse,
    Sparse,
    as_dense,
    densified,
    largest_in_rows,
    row_squares,
    scale_columns,
    transposed,
)
from mpinmf.errors import InputError
from mpinmf.io.lookup import Lookup
from mpinmf.io.store.record import Record

_BLOCK_ENTRIES = 1 << 18


class Result(Record):
    """A ≈ W H, and how it was found. Rows and columns are in the input's order.

    `factorize`, `transform` and `load` return one. A is m x n, and has been given k components.

    Attributes
    ----------
    W, H : ndarray of shape (m, k) and (k, n)
        The factors. Sparse ones are made dense on first use.
    W_sparse, H_sparse : csr_array
        The same, without that cost.
    weights : ndarray of shape (k,)
        The Frobenius norm of each component's term of W H.
    relative_error, explained : float
        ||A - W H|| / ||A||, and 1 minus its square.
    labels, column_labels : ndarray of shape (m,) and (n,)
        The largest component of each row and column, or -1 if it has none.
    row_names, column_names : list of str or None
    component_names : list of str
    converged : bool
    n_iter : int
    history : record array of shape (n_iter,)
        With the fields iteration, seconds, relative_error and objective.
    figures : dict of str to float
        What else the model or loss reports, such as the divergence.
    parts : dict of str to array
        The model's other arrays. `S`, `coefficients`, `layers` and `stability` are attributes too.
    notes : list of str
        What was done to the input, and what to know about the fit.
    method, options, ranks, threads, grid, tree, timings, versions
        How it ran.
    rows, columns : range
        The rows of W and columns of H that this rank has: all, unless `gather` said otherwise.

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize([[1.0, 2.0], [2.0, 4.0], [3.0, 6.0]], 1)
    >>> result.W.shape, result.H.shape
    ((3, 1), (1, 2))
    >>> result.predict([0, 2], [1, 1]).round(6)
    array([2., 6.])
    """

    @property
    def component_names(self) -> list[str]:
        """k names: those that fixed components came with, and otherwise `component_0` and so on."""
        given = self.fixed_names or []
        return given + [f"component_{j}" for j in range(len(given), self.k)]

    @property
    def input_names(self) -> list[str] | None:
        """The names that the columns of new rows are matched to."""
        from_samples = self.options.get("model") == "kernel" and self.options["kernel"] != "precomputed"
        return self.feature_names if from_samples else self.column_names

    @property
    def n_iter(self) -> int:
        """Iterations; in a multifrontal run, those of the slowest leaf plus those of the refinement."""
        return len(self.history)

    @property
    def explained(self) -> float:
        """The share of ||A||^2 that W H accounts for."""
        return 1 - self.relative_error**2

    @cached_property
    def W(self) -> Array:
        """m x k."""
        return densified(self.factors[0], "W", "Use W_sparse.")

    @cached_property
    def H(self) -> Array:
        """k x n."""
        return densified(self.factors[1], "H", "Use H_sparse.")

    @cached_property
    def W_sparse(self) -> Sparse:
        return csr_array(self.factors[0])

    @cached_property
    def H_sparse(self) -> Sparse:
        return csr_array(self.factors[1])

    @property
    def S(self) -> Array | None:
        """The middle factor of the tri model, row clusters x column clusters; otherwise None."""
        return as_dense(self.parts["S"]) if "S" in self.parts else None

    @property
    def stability(self) -> Array | None:
        """After several starts, each component's mean cosine with its match in the others; otherwise None."""
        return as_dense(self.parts["stability"]) if "stability" in self.parts else None

    @property
    def coefficients(self) -> Array | None:
        """The convex model's non-negative k x m array C, for which H = C A; otherwise None."""
        return as_dense(self.parts["coefficients"]) if "coefficients" in self.parts else None

    @property
    def layers(self) -> list[tuple[Array, Array]]:
        """Each layer's W and H, from the widest. A ≈ W_i H_i ... H_1; only the deep model has several."""
        count = sum(name.startswith("H_") for name in self.parts)
        Hs = [as_dense(self.parts[f"H_{i + 1}"]) for i in range(count)] or [self.H]
        return list(
            zip([*(as_dense(self.parts[f"W_{i}"]) for i in range(1, count)), self.W], Hs, strict=True)
        )

    @cached_property
    def labels(self) -> Array:
        """For each of `rows`, the component that contributes most, or -1 if none contributes."""
        W, H = self.factors
        is_plain = self.options.get("model", "nmf") in ("nmf", "min-volume", "projective", "deep")
        if is_plain and not self.options.get("sum_to_one") and len(self.columns) == self.shape[1]:
            # Penalties and fixed components leave rows of H at other norms than 1.
            norms = np.sqrt(row_squares(H / (H.max() or 1)))
            if not np.allclose(norms[norms > 0], norms.max()):
                W = scale_columns(W, norms)
        return largest_in_rows(W)

    @cached_property
    def column_labels(self) -> Array:
        """For each of `columns`, the row of H that is largest there, or -1 if none is positive."""
        return largest_in_rows(transposed(self.factors[1]))

    def predict(self, rows: Any, columns: Any) -> Array:
        """Entries of W H, or of W S H, without forming it.

        Parameters
        ----------
        rows, columns : array-like of int or str
            Broadcast together. Strings are names, and integers count from 0 in the whole matrix. They
            must be among this rank's.

        Returns
        -------
        ndarray
            The entries (rows[i], columns[i]), in the shape of the indices.
        """
        if self.options.get("model") == "kernel":
            raise InputError("the kernel model approximates in feature space, so it predicts no entries.")
        i, j = self._lookups[0].positions(rows), self._lookups[1].positions(columns)
        try:
            i, j = np.broadcast_arrays(i, j)
        except ValueError:
            raise InputError(f"rows of shape {i.shape} and columns of {j.shape} do not pair up.") from None
        W, H_t = self.factors[0], self._tall_h
        entries, step = np.empty(i.size, W.dtype), max(1, _BLOCK_ENTRIES // self.k)
        for first in range(0, i.size, step):
            block = slice(first, first + step)
            left = W[i.flat[block]] if self.S is None else W[i.flat[block]] @ self.S
            entries[block] = (left * H_t[j.flat[block]]).sum(axis=1)
        return entries.reshape(i.shape)

    @cached_property
    def _lookups(self) -> tuple[Lookup, Lookup]:
        return Lookup(self.rows, self.row_names, "row"), Lookup(self.columns, self.column_names, "column")

    @cached_property
    def _tall_h(self) -> DenseOrSparse:
        return transposed(self.factors[1])

    @property
    def nonzeros(self) -> tuple[int, int]:
        """The number of non-zero entries in W and in H."""
        W, H = (int(np.count_nonzero(X if isinstance(X, np.ndarray) else X.data)) for X in self.factors)
        return W, H

    @property
    def density(self) -> tuple[float, float]:
        """The share of non-zero entries in W and in H."""
        W, H = (
            count / max(1, factor.shape[0] * factor.shape[1])
            for count, factor in zip(self.nonzeros, self.factors, strict=True)
        )
        return W, H

    def save(self, path: str | os.PathLike[str], *, force: bool = False, comm: Any = None) -> None:
        """Write an HDF5 file, whole or not at all, which `mpinmf.load` reads.

        Parameters
        ----------
        path : str or path
        force : bool
            Replace an existing file, which is otherwise refused. A file of this same run does not count, so
            every rank that has the factors may save them at once.
        comm : mpi4py communicator, optional
            That of the run. All its ranks then call this together, and rank 0 writes what they hold.
        """
        from mpinmf.io.store.result_file import write_result
        from mpinmf.io.store.spread_result import saved_by_root
        from mpinmf.parallel.join import joined

        with joined(comm) as world:
            if world.size == 1:
                write_result(self, path, force=force)
            else:
                saved_by_root(world, self, lambda whole: write_result(whole, path, force=force))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Result":
        """Read a result file."""
        from mpinmf.io.store.result_file import read_result

        return read_result(path, Result)

    def __repr__(self) -> str:
        return (
            f"Result({self.shape[0]} x {self.shape[1]}, k={self.k}, method={self.method!r}, "
            f"relative_error={self.relative_error:.6g}, n_iter={self.n_iter}, converged={self.converged})"
        )
