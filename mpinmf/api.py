"""What Python users call. The command line is a thin front over this."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from numbers import Real
from typing import TYPE_CHECKING, Any

from mpinmf.data.problem import load_problem
from mpinmf.dissection.tree import Tree
from mpinmf.driver.assembly import GATHERS, record_timings
from mpinmf.driver.fit import Call, fit_once, transform_once
from mpinmf.errors import InputError
from mpinmf.models.combinations import check_combination
from mpinmf.options import ROOTS_OWN, TRANSFORM_OPTIONS, Options, described_options
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.join import joined
from mpinmf.parallel.threads import choose_threads, use_threads
from mpinmf.result import Result
from mpinmf.runtime.timing import keep_ledger, phase
from mpinmf.solvers.monitor import Callback

if TYPE_CHECKING:
    from mpinmf.driver.selection.evidence import Selection

# With `distributed`, these describe each rank's own rows.
_OF_THE_ROWS = ("weights", "row_names", "column_names", "labels", "batch_key")


def factorize(
    data: Any,
    k: int,
    *,
    comm: Any = None,
    distributed: bool = False,
    gather: str = "all",
    callback: Callback | None = None,
    _on_size: Callable[[int], None] | None = None,
    _stream: Any = None,
    **options: Any,
) -> Result:
    """Find non-negative W (m x k) and H (k x n) with W H close to the m x n matrix `data`.

        Parameters
        ----------
        data : array, sparse matrix, DataFrame, AnnData, Dataset or str
            Samples are rows. A str is a path, or a generator such as "mesh:200x200". It is never changed.
        k : int
            The number of components.
        comm : mpi4py communicator, optional
            All its ranks then call this together, with the same options. `data` is rank 0's, and the ranks
            share the reading of a large file.
        distributed : bool
            Each rank passes its own block of rows instead, in rank order.
        gather : "all", "root", "none" or "auto"
            Who gets the factors. "none" leaves each rank a range of W's rows and of H's columns; "auto" is
            "none" for large dense factors, and otherwise "root".
        callback : callable, optional
            Is given a `Progress` after each iteration, and may return True to end the run.
        **options
            Those of `mpinmf fit`, with underscores:

    {options}

        Returns
        -------
        Result
            With `W` (m x k), `H` (k x n), `relative_error`, `labels`, `notes` and `save`.

        Raises
        ------
        InputError
            A ValueError, on every rank, for bad data or options.

        Examples
        --------
        >>> import mpinmf
        >>> result = mpinmf.factorize("lowrank:300x200,rank=5", 5, max_iter=100)
        >>> result.W.shape, result.H.shape
        ((300, 5), (5, 200))
    """
    with keep_ledger() as ledger, joined(comm) as world:
        checked = _agreed_options(world, {"k": k, **options}, gather, distributed)
        with _threads(world, checked) as threads:
            call = Call(data, checked, threads, distributed, gather, callback, _on_size, _stream)
            if checked.bootstrap:
                from mpinmf.driver.bootstrap import with_intervals

                result = with_intervals(world, call, None, is_transform=False)
            elif checked.restarts == 1:
                result = fit_once(world, call)
            else:
                from mpinmf.driver.restarts import fit_best

                result = fit_best(world, call)
        record_timings(result, world, ledger)
    return result


factorize.__doc__ = (factorize.__doc__ or "").replace("{options}", described_options())


def transform(
    result: Result | str | os.PathLike[str] | None,
    data: Any,
    *,
    comm: Any = None,
    distributed: bool = False,
    gather: str = "all",
    _on_size: Callable[[int], None] | None = None,
    **options: Any,
) -> Result:
    """The best W for new rows, with the H and the penalties of `result`, which may be a file.

    Columns are matched by name, and the result's preparation is applied again.

    Parameters
    ----------
    result : Result or path
        Of a fit to n columns, with k components. Under `comm` it is rank 0's.
    data : array, sparse matrix, DataFrame, AnnData, Dataset or str
        The m x n new rows.
    comm, distributed, gather
        As in `factorize`.
    **options
        Those of reading, `weights` and `threads`; and `transpose`, `negatives`, `dtype` and `missing`, which
        default to the result's.

    Returns
    -------
    Result
        With the new `W` (m x k), and the same `H`.

    Examples
    --------
    >>> import mpinmf
    >>> A = mpinmf.read("lowrank:300x200,rank=5").matrix
    >>> mpinmf.transform(mpinmf.factorize(A[:250], 5), A[250:]).W.shape
    (50, 5)
    """
    from mpinmf.methods.transform import options_of

    with keep_ledger() as ledger, joined(comm) as world:
        model = world.on_root(lambda: result if isinstance(result, Result) else load(result or ""))
        with world.agreeing():
            if unknown := options.keys() - set(TRANSFORM_OPTIONS):
                raise InputError(f"transform has no option {min(unknown)}.")
        keywords = world.broadcast(world.on_root(lambda: options_of(model))) | options
        checked = _agreed_options(world, keywords, gather, distributed)
        with _threads(world, checked) as threads:
            call = Call(data, checked, threads, distributed, gather, None, _on_size)
            if checked.bootstrap:
                from mpinmf.driver.bootstrap import with_intervals

                projected = with_intervals(world, call, model, is_transform=True)
            else:
                projected = transform_once(world, call, model)
        record_timings(projected, world, ledger)
    return projected


def select_k(
    data: Any,
    ks: Iterable[int],
    *,
    holdout: float = 0.1,
    comm: Any = None,
    callback: Callback | None = None,
    **options: Any,
) -> "Selection":
    """Fit each k from `restarts` starts (3 unless given), each with another share of the entries hidden.

    Parameters
    ----------
    data : array, sparse matrix, DataFrame, AnnData, Dataset or str
        m x n, as in `factorize`. Under `comm` it is rank 0's.
    ks : iterable of int
        The numbers of components to try.
    holdout : float
        The share of the entries that each fit does not see, up to 0.5.
    comm : mpi4py communicator, optional
    callback : callable, optional
        Is given a `Progress` on rank 0 after each k.
    **options
        Those of `factorize`. With `checkpoint`, an interrupted search goes on from the last k that it
        finished.

    Returns
    -------
    Selection
        With `recommended`, a `table` of the evidence, and `plot()`.

    Examples
    --------
    >>> import mpinmf
    >>> mpinmf.select_k("lowrank:100x60,rank=3", range(2, 6)).recommended
    3
    """
    from mpinmf.driver.selection.search import search

    with joined(comm) as world:
        ks = sorted({Options(k=k).k for k in world.broadcast(list(ks))})
        checked = _agreed_options(world, {"k": 1, "restarts": 3} | options, "root", False)
        if checked.bootstrap:
            raise InputError("select-k keeps no factors, so --bootstrap is for the fit that follows it.")
        if not ks or checked.restarts < 2 or not (isinstance(holdout, Real) and 0 < holdout <= 0.5):
            raise InputError(
                "select-k needs at least one k, 2 --restarts, and a --holdout above 0 and up to 0.5."
            )
        with _threads(world, checked) as threads:
            return search(world, Call(data, checked, threads, callback=callback), ks, holdout)


def reorder(data: Any, k: int | None = None, *, comm: Any = None, **options: Any) -> Tree:
    """The dissection that a multifrontal `factorize` with these arguments starts from.

    Parameters
    ----------
    data : sparse matrix, array, Dataset or str
        m x n. Only the pattern of its non-zeros counts.
    k : int, optional
        The number of components. Without it, the tree has as many leaves as `height` allows.
    comm : mpi4py communicator, optional
        As in `factorize`. Every rank gets the tree.
    **options
        `height`, `ordering`, `partitioner`, and those of reading.

    Returns
    -------
    Tree
        With `row_permutation` (m,), `column_permutation` (n,), `n_leaves`, and `front(leaf)`.

    Examples
    --------
    >>> import mpinmf
    >>> mpinmf.reorder("mesh:20x20", height=2).n_leaves
    4
    """
    from mpinmf.methods.multifrontal.trees import spread_evenly, tree_for

    with joined(comm) as world:
        with world.agreeing():
            if k is None and options.get("height") is None:
                raise InputError("give k, a height or both, to say how far to dissect.")
        # Only the pattern matters, so negative entries are as good as any.
        keywords = {"k": 2**31 if k is None else k, "negatives": "abs"} | options
        checked = _agreed_options(world, keywords, "all", distributed=False)
        with _threads(world, checked):
            problem = load_problem(world, data, checked, distributed=False)
            spread_evenly(world, problem)
            return tree_for(world, problem, checked)


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result file.

    Parameters
    ----------
    path : str or path
        A file that `Result.save`, `mpinmf fit` or `mpinmf transform` wrote, in this release or an earlier
        one.

    Returns
    -------
    Result
        With all of W (m x k) and H (k x n).

    Examples
    --------
    >>> import mpinmf
    >>> mpinmf.factorize("mesh:10x10", 4).save("mesh.h5")
    >>> mpinmf.load("mesh.h5").W.shape
    (100, 4)
    """
    return Result.load(path)


def _agreed_options(comm: Communicator, keywords: dict[str, Any], gather: str, distributed: bool) -> Options:
    """Ranks that differ in their options would part ways and hang. Given factors are the root's alone."""
    with comm.agreeing():
        options = Options.of(**keywords)
        check_combination(options)
        if gather not in GATHERS:
            raise InputError(f"gather must be one of {', '.join(GATHERS)}, not {gather!r}.")
    if comm.size > 1:
        own = options.recorded() | {"gather": gather, "distributed": distributed, "threads": None}
        root = comm.broadcast(own | {"init": options.named_start or "given"})
        with comm.agreeing():
            if differing := [name for name in own if own[name] != root[name] and name not in ROOTS_OWN]:
                raise InputError(f"every rank must pass the same options, but {differing[0]} differs.")
        if not comm.is_root:
            roots_own = {name: root[name] for name in ROOTS_OWN if not (distributed and name in _OF_THE_ROWS)}
            options = Options.of(**keywords | roots_own)
    return options


@contextmanager
def _threads(comm: Communicator, options: Options) -> Iterator[int]:
    with ExitStack() as stack:
        with phase("threads"):
            threads = stack.enter_context(use_threads(choose_threads(comm.on_this_node(), options.threads)))
        yield threads
