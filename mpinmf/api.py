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
from mpinmf.options import ROOTS_OWN, TRANSFORM_OPTIONS, Options
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.join import joined
from mpinmf.parallel.threads import choose_threads, use_threads
from mpinmf.result import Result
from mpinmf.runtime.timing import keep_ledger, phase
from mpinmf.solvers.monitor import Callback

if TYPE_CHECKING:
    from mpinmf.driver.selection.evidence import Selection

# With `distributed`, these describe each rank's own rows.
_OF_THE_ROWS = ("weights", "row_names", "column_names", "labels")


def factorize(
    data: Any,
    k: int,
    *,
    comm: Any = None,
    distributed: bool = False,
    gather: str = "all",
    callback: Callback | None = None,
    _on_size: Callable[[int], None] | None = None,
    **options: Any,
) -> Result:
    """Find non-negative W (m x k) and H (k x n) with W H close to the m x n matrix `data`.

    `data` is an array, a scipy sparse matrix, a `Dataset`, a path or a generator's spec. `options` are
    those of `mpinmf fit`, with underscores. `callback` is given a `Progress`, and may return True to stop.

    With an mpi4py communicator `comm`, all its ranks call this together, with the same options. `data`
    is then rank 0's, unless `distributed` says that each rank passes its own block of rows. The ranks
    read a large file together where its format allows. `gather` says who gets the factors: "all" ranks,
    the "root", or "none", which leaves each rank a range of W's rows and of H's columns; "auto" is "none"
    for large dense factors and otherwise "root". Bad input raises ValueError, on every rank.
    """
    with keep_ledger() as ledger, joined(comm) as world:
        checked = _agreed_options(world, {"k": k, **options}, gather, distributed)
        with _threads(world, checked) as threads:
            call = Call(data, checked, threads, distributed, gather, callback, _on_size)
            if checked.restarts == 1:
                result = fit_once(world, call)
            else:
                from mpinmf.driver.restarts import fit_best

                result = fit_best(world, call)
        record_timings(result, world, ledger)
    return result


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

    The other arguments are those of `factorize`; `result` is rank 0's. The options are those of
    reading and `threads`, and `transpose`, `negatives`, `dtype` and `missing`, which default to the
    result's. Columns are matched by name, and the result's preparation is applied again.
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
            projected = transform_once(
                world, Call(data, checked, threads, distributed, gather, None, _on_size), model
            )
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

    The options are those of `factorize`. With `checkpoint`, an interrupted search goes on from the last k
    that it finished. Under `comm`, `data` is rank 0's, and `callback` is called there after each k.
    """
    from mpinmf.driver.selection.search import search

    with joined(comm) as world:
        ks = sorted({Options(k=k).k for k in world.broadcast(list(ks))})
        checked = _agreed_options(world, {"k": 1, "restarts": 3} | options, "root", False)
        if not ks or checked.restarts < 2 or not (isinstance(holdout, Real) and 0 < holdout <= 0.5):
            raise InputError(
                "select-k needs at least one k, 2 --restarts, and a --holdout above 0 and up to 0.5."
            )
        with _threads(world, checked) as threads:
            return search(world, Call(data, checked, threads, callback=callback), ks, holdout)


def reorder(data: Any, k: int | None = None, **options: Any) -> Tree:
    """The dissection that a multifrontal `factorize` with these arguments starts from, on this process.

    Without `k`, the tree has as many leaves as `height` allows.
    """
    if k is None and options.get("height") is None:
        raise InputError("give k, a height or both, to say how far to dissect.")
    from mpinmf.methods.multifrontal.method import dissect_as_asked

    # Only the pattern matters, so negative entries are as good as any.
    checked = Options.of(**{"k": 2**31 if k is None else k, "negatives": "abs"} | options)
    return dissect_as_asked(load_problem(Communicator(), data, checked, distributed=False).local, checked)


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result file."""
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
