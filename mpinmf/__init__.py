"""Non-negative matrix factorization, from a laptop to a cluster."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from mpinmf.runtime.optional import require

# Type checkers and editors cannot follow `__getattr__`.
if TYPE_CHECKING:
    from mpinmf.analysis.export import export_result as export_result
    from mpinmf.analysis.factor_plots import (
        plot_abundances as plot_abundances,
        plot_heat_map as plot_heat_map,
        plot_top_features as plot_top_features,
        plot_weights as plot_weights,
    )
    from mpinmf.analysis.frames import (
        match_components as match_components,
        to_frame as to_frame,
        top_features as top_features,
        top_rows as top_rows,
    )
    from mpinmf.analysis.profile_plots import plot_profiles as plot_profiles, plot_shares as plot_shares
    from mpinmf.analysis.recommend import recommend as recommend
    from mpinmf.analysis.report import write_report as write_report
    from mpinmf.analysis.run_plots import plot_convergence as plot_convergence, plot_timings as plot_timings
    from mpinmf.analysis.scores import score_labels as score_labels
    from mpinmf.analysis.tree_plots import plot_reordered as plot_reordered, plot_tree as plot_tree
    from mpinmf.api import (
        factorize as factorize,
        load as load,
        reorder as reorder,
        select_k as select_k,
        transform as transform,
    )
    from mpinmf.errors import InputError as InputError
    from mpinmf.estimators import (
        NMF as NMF,
        ConvexNMF as ConvexNMF,
        DeepNMF as DeepNMF,
        KernelNMF as KernelNMF,
        MiniBatchNMF as MiniBatchNMF,
        MinVolumeNMF as MinVolumeNMF,
        OrthogonalNMF as OrthogonalNMF,
        ProjectiveNMF as ProjectiveNMF,
        SemiNMF as SemiNMF,
        SymmetricNMF as SymmetricNMF,
        TriNMF as TriNMF,
        non_negative_factorization as non_negative_factorization,
    )
    from mpinmf.io.dataset import Dataset as Dataset
    from mpinmf.io.reading import read as read
    from mpinmf.result import Result as Result
    from mpinmf.solvers.monitor import Progress as Progress

__version__ = "0.2.0.dev0"

_HOMES = {
    "api": ("factorize", "transform", "select_k", "reorder", "load"),
    "errors": ("InputError",),
    "io.dataset": ("Dataset",),
    "io.reading": ("read",),
    "result": ("Result",),
    "solvers.monitor": ("Progress",),
    "estimators": (
        "NMF",
        "SemiNMF",
        "ConvexNMF",
        "OrthogonalNMF",
        "MinVolumeNMF",
        "TriNMF",
        "SymmetricNMF",
        "KernelNMF",
        "ProjectiveNMF",
        "DeepNMF",
        "MiniBatchNMF",
        "non_negative_factorization",
    ),
    "analysis.frames": ("to_frame", "top_features", "top_rows", "match_components"),
    "analysis.profile_plots": ("plot_profiles", "plot_shares"),
    "analysis.run_plots": ("plot_convergence", "plot_timings"),
    "analysis.factor_plots": ("plot_weights", "plot_heat_map", "plot_top_features", "plot_abundances"),
    "analysis.tree_plots": ("plot_tree", "plot_reordered"),
    "analysis.recommend": ("recommend",),
    "analysis.report": ("write_report",),
    "analysis.export": ("export_result",),
    "analysis.scores": ("score_labels",),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}


def __getattr__(name: str) -> Any:
    """Import each name on first use, so that `mpinmf --help` is quick and optional packages stay so."""
    if name not in _HOME_OF:
        raise AttributeError(f"module 'mpinmf' has no attribute {name!r}")
    if _HOME_OF[name] == "estimators":
        require("sklearn", f"mpinmf.{name}")
    return getattr(import_module(f"mpinmf.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    """`help` fetches every name here, so it lists the estimators only where they can be imported."""
    names = [name for name, home in _HOME_OF.items() if home != "estimators" or find_spec("sklearn")]
    return [*names, "__version__"]
