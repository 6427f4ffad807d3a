"""The options of a factorization, declared once. The command line and the reference page derive from them."""

import math
import os
import re
from collections.abc import Iterable
from dataclasses import MISSING, Field, dataclass, field, fields
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

from mpinmf.errors import InputError, flag
from mpinmf.io.formats.registry import FORMAT_NAMES

SOLVERS = ("hals", "mu", "als", "anls", "newton", "pg", "active-set", "admm", "nenmf")
MODELS = (
    "nmf",
    "semi",
    "convex",
    "orthogonal",
    "tri",
    "symmetric",
    "kernel",
    "min-volume",
    "projective",
    "deep",
)
DIVERGENCES, ROBUST_LOSSES = ("kl", "itakura-saito", "beta"), ("l21", "correntropy")
_NAMED_BETAS, _MOST_BETA = {0.0: "itakura-saito", 1.0: "kl", 2.0: "frobenius"}, 10
MULTIFRONTAL_OPTIONS = ("height", "ordering", "allocation", "refine", "tree")
PENALTY_OPTIONS = ("l1_w", "l1_h", "l2_w", "l2_h", "squared_l1_w", "squared_l1_h")
ROOTS_OWN = (
    "init",
    "fixed_h",
    "weights",
    "row_names",
    "column_names",
    "labels",
    "batch_key",
    "checkpoint",
    "tree",
    "graph",
)
"""Options that may hold arrays, which other ranks need not pass."""
NAMED_STARTS = ("auto", "random", "nndsvd", "pure")
MODEL_OPTIONS = {
    "orthogonal": ("orthogonal",),
    "column_clusters": ("tri",),
    "layers": ("deep",),
    "neighbors": ("symmetric",),
    "symmetrize": ("symmetric", "kernel"),
    "scaling": ("symmetric", "kernel"),
    "kernel": ("kernel",),
    "gamma": ("kernel",),
    "degree": ("kernel",),
    "coef0": ("kernel",),
}
"""The models that each of these options belongs to."""
_KERNEL_OPTIONS = {
    "gamma": ("rbf", "polynomial"),
    "degree": ("polynomial",),
    "coef0": ("polynomial",),
    "symmetrize": ("precomputed",),
}


def _option(group: str, default: Any, kind: type | tuple[str, ...], about: str, **extra: Any) -> Any:
    """`kind` is a type or the choices. `extra` may give `least`, `metavar`, or a `word` for a number."""
    return field(default=default, metadata={"group": group, "kind": kind, "about": about, **extra})


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """Checked on creation; a bad value raises InputError."""

    k: int = _option("model", MISSING, int, "the number of components", least=1)
    method: str = _option(
        "model", "auto", ("auto", "global", "multifrontal"), "solve the matrix whole, or dissect it first"
    )
    model: str = _option("model", "nmf", MODELS, "the constraints and form of the factorization")
    loss: str = _option(
        "model",
        "frobenius",
        ("frobenius", *DIVERGENCES, *ROBUST_LOSSES),
        "squared error; a divergence, such as kl for counts; l21 for wild rows; correntropy for wild entries",
    )
    beta: float | None = _option(
        "model",
        None,
        float,
        "of --loss beta: 0 is itakura-saito, 1 is kl, 2 is frobenius",
        least=-_MOST_BETA,
        metavar="B",
    )
    solver: str = _option("model", None, SOLVERS, "the update rule; hals, or newton under a divergence")
    init: Any = _option(
        "model",
        "auto",
        object,
        "auto, random, nndsvd, pure (the purest rows) or a result file",
        metavar="START",
    )
    fixed_h: Any = _option(
        "model", None, object, "known rows of H, which become its first components", metavar="FILE"
    )
    sum_to_one: bool = _option("model", False, bool, "each row of W sums to 1, and H has the scale")
    prune: bool = _option("model", False, bool, "each row keeps only the components that its data supports")
    seed: int = _option("model", 0, int, "the seed of the start", least=0)
    restarts: int = _option("model", 1, int, "keep the best of this many starts, and compare them", least=1)
    bootstrap: int = _option("model", 0, int, "95% intervals for W and H, from this many resamples", least=0)
    accelerate: bool = _option("model", True, bool, "inner sweeps and extrapolation")
    sort: bool = _option("model", True, bool, "sorting the components by weight")

    batch_size: int | None = _option(
        "model", None, int, "learn from this many rows at a time; an iteration is then a pass", least=1
    )
    forget_factor: float = _option(
        "model",
        0.7,
        float,
        "the weight that earlier batches keep as the rows seen grow by a quarter",
        least=0,
    )

    orthogonal: str = _option("variants", "W", ("W", "H"), "the factor that --model orthogonal constrains")
    column_clusters: int | None = _option(
        "variants", None, int, "the rows of H in --model tri; k unless given", least=1
    )
    layers: Any = _option(
        "variants", None, object, "the widths above k in --model deep; 4k,2k unless given", metavar="WIDTHS"
    )
    neighbors: int | str | None = _option(
        "variants",
        None,
        int,
        "a graph links each row to this many nearest; auto, unless --model symmetric has a square input",
        least=1,
        word="auto",
    )
    symmetrize: bool = _option("variants", False, bool, "average a similarity matrix with its transpose")
    scaling: str = _option(
        "variants",
        "auto",
        ("auto", "none", "ncut"),
        "normalised-cut scaling; auto scales a neighbour graph, and an RBF kernel with no --gamma",
    )
    kernel: str = _option(
        "variants", "rbf", ("rbf", "polynomial", "linear", "precomputed"), "the kernel of --model kernel"
    )
    gamma: float | None = _option(
        "variants", None, float, "as in exp(-gamma |x - y|^2); chosen from the data", least=0
    )
    degree: int = _option("variants", 3, int, "as in (gamma x.y + coef0)^degree", least=1)
    coef0: float = _option("variants", 1.0, float, "the polynomial kernel's constant", least=0)

    variable: str | None = _option(
        "reading", None, str, "the matrix to take from a file of several", metavar="NAME"
    )
    format: str | None = _option(
        "reading", None, FORMAT_NAMES, "the format, where the file does not settle it"
    )
    transpose: bool | None = _option("reading", None, bool, "the file has its samples in columns")
    header: bool | None = _option("reading", None, bool, "whether a table's first line has names")
    name_column: bool | None = _option("reading", None, bool, "whether a table's first column has names")
    columns: Any = _option(
        "reading",
        None,
        object,
        "the columns of a table that are data: headings, positions from 1, or ranges",
        metavar="LIST",
    )
    drop_columns: Any = _option("reading", None, object, "the columns that are not", metavar="LIST")
    decimal: str | None = _option(
        "reading", None, str, "a table's decimal mark: a point or a comma", metavar="MARK"
    )
    encoding: str | None = _option(
        "reading", None, str, "the encoding of text that is not UTF-8", metavar="NAME"
    )
    row_names: Any = _option("reading", None, object, "a file, column or variable of names", metavar="SOURCE")
    column_names: Any = _option("reading", None, object, "the same for the columns", metavar="SOURCE")
    labels: Any = _option(
        "reading", None, object, "the rows' known classes, to score against", metavar="SOURCE"
    )
    batch_key: Any = _option(
        "reading",
        None,
        object,
        "each row's batch; the columns' scales are levelled between them",
        metavar="SOURCE",
    )
    image_shape: Any = _option("reading", None, object, "the image whose pixels are the rows", metavar="HxW")

    clustering: str = _option(
        "input",
        "largest",
        ("largest", "kmeans"),
        "how --labels finds clusters: by largest component, or in W",
    )
    prepare: Any = _option(
        "input",
        None,
        object,
        "steps, with commas between: tfidf, log1p, unit-rows, proportions, per-10k, unit-columns",
        metavar="STEPS",
    )
    negatives: str = _option(
        "input", "error", ("error", "abs", "clip", "shift-nonzeros"), "what to do with negative entries"
    )
    dtype: str | None = _option(
        "input", None, ("float64", "float32"), "the precision; float64 unless the input is float32"
    )

    missing: str | None = _option(
        "input", None, ("nan", "unstored"), "leave out of the fit the NaNs, or all but the stored entries"
    )
    weights: Any = _option(
        "input", None, object, "a matrix of each entry's weight in the fit; 0 leaves it out", metavar="FILE"
    )
    prior: str = _option(
        "input",
        "auto",
        ("auto", "none"),
        "the prior where entries are left out; none is the textbook objective",
    )

    max_iter: int = _option("stopping", 500, int, "the most iterations, of each leaf too", least=1)
    tol: float = _option(
        "stopping", 1e-5, float, "stop at this relative gain per iteration; 0 runs all iterations", least=0
    )
    time_limit: float | None = _option(
        "stopping",
        None,
        float,
        "stop after this long, with the best factors so far",
        least=0,
        metavar="SECONDS",
    )

    checkpoint: Any = _option(
        "stopping", None, object, "save as the run goes, and resume from it", metavar="FILE"
    )
    checkpoint_every: float = _option(
        "stopping", 300.0, float, "the time between checkpoints", least=0, metavar="SECONDS"
    )

    l1_w: float = _option("penalties", 0.0, float, "the weight of sum(W)", least=0)
    l1_h: float = _option("penalties", 0.0, float, "the weight of sum(H)", least=0)
    l2_w: float = _option("penalties", 0.0, float, "the weight of ||W||^2 / 2", least=0)
    l2_h: float = _option("penalties", 0.0, float, "the weight of ||H||^2 / 2", least=0)
    squared_l1_w: float = _option(
        "penalties", 0.0, float, "the weight of half of W's squared row sums", least=0
    )
    squared_l1_h: float = _option(
        "penalties", 0.0, float, "the weight of half of H's squared column sums", least=0
    )
    unit_norm: bool = _option("penalties", True, bool, "holding an unpenalised factor at unit norm")
    sparseness_w: float | None = _option(
        "penalties", None, float, "Hoyer's sparseness of each column of W, from 0 to 1", least=0, metavar="S"
    )
    sparseness_h: float | None = _option(
        "penalties", None, float, "the same for each row of H", least=0, metavar="S"
    )
    graph_penalty: float | None = _option(
        "penalties", None, float, "how alike linked rows of W become; 1 with --graph", least=0, metavar="X"
    )
    graph: Any = _option(
        "penalties", None, object, "an m x m matrix of links; else the rows' neighbours", metavar="FILE"
    )

    height: int | None = _option("multifrontal", None, int, "levels of dissection; chosen from k", least=0)
    ordering: str = _option(
        "multifrontal", "auto", ("auto", "column", "row", "alternating"), "what the separators are made of"
    )
    partitioner: str | None = _option(
        "multifrontal", None, ("parmetis", "ptscotch", "metis"), "parmetis, or metis where PETSc is absent"
    )
    allocation: str = _option(
        "multifrontal", "energy", ("energy", "equal"), "how k is shared among the leaves"
    )
    refine: int | str = _option(
        "multifrontal", "auto", int, "iterations on the whole matrix after the leaves", least=0, word="auto"
    )
    tree: Any = _option("multifrontal", None, object, "a dissection that reorder has saved", metavar="FILE")

    grid: Any = _option("parallel", None, object, "the process grid; chosen for least traffic", metavar="RxC")
    threads: int | None = _option(
        "parallel", None, int, "threads per rank; at most its share of the cores", least=1
    )

    def __post_init__(self) -> None:
        given = [option for name, option in _FIELDS.items() if getattr(self, name) is not option.default]
        for option in given:
            object.__setattr__(self, option.name, _checked(option, getattr(self, option.name)))
        object.__setattr__(self, "grid", _pair("grid", self.grid))
        object.__setattr__(self, "image_shape", _pair("image_shape", self.image_shape))
        steps = self.prepare.split(",") if isinstance(self.prepare, str) else self.prepare
        object.__setattr__(
            self, "prepare", ",".join(str(step).strip().lower() for step in steps) if steps else None
        )
        self._name_beta()
        object.__setattr__(self, "solver", self.solver or self.default_solver)
        values = ((option, getattr(self, option.name)) for option in given)
        changed = {
            option.name
            for option, value in values
            if value is not None and not (isinstance(value, str | Real) and value == option.default)
        }
        object.__setattr__(self, "_given", changed)
        if self.graph is not None and self.graph_penalty is None:
            object.__setattr__(self, "graph_penalty", 1.0)
        self._check_owners()
        if self.layers is not None:
            object.__setattr__(self, "layers", _widths(self.layers, self.k))

    def given(self, *names: str) -> list[str]:
        """Those of the options whose values are not their defaults."""
        return [name for name in names if name in vars(self)["_given"]]

    def _name_beta(self) -> None:
        """A beta that has a name of its own is that loss."""
        if (self.loss == "beta") != (self.beta is not None):
            raise InputError(f"{flag('loss', 'beta')} and {flag('beta')} go together: give both or neither.")
        if self.beta in _NAMED_BETAS:
            object.__setattr__(self, "loss", _NAMED_BETAS[self.beta])
            object.__setattr__(self, "beta", None)
        elif self.beta and self.beta > _MOST_BETA:
            raise InputError(f"{flag('beta')} must be at most {_MOST_BETA}, not {self.beta}.")

    def _check_owners(self) -> None:
        """Refuse an option of another model. `models.combinations` has what the mathematics refuses."""
        for name in self.given(*MODEL_OPTIONS):
            if name == "neighbors" and self.graph_penalty is not None and self.graph is None:
                continue
            owners = [("model", MODEL_OPTIONS[name])]
            if self.model == "kernel" and name in _KERNEL_OPTIONS:
                owners.append(("kernel", _KERNEL_OPTIONS[name]))
            for owner, choices in owners:
                if getattr(self, owner) not in choices:
                    raise InputError(
                        f"{flag(name)} is for {flag(owner)} {' or '.join(choices)}, "
                        f"not for {flag(owner)} {getattr(self, owner)}."
                    )
        if self.bootstrap == 1:
            raise InputError(f"{flag('bootstrap')} is the number of resamples, such as 200, so 1 is too few.")
        for name in ("sparseness_w", "sparseness_h"):
            if (value := getattr(self, name) or 0) > 1:
                raise InputError(f"{flag(name)} must be from 0 to 1, not {value}.")
        if self.forget_factor > 1:
            raise InputError(f"{flag('forget_factor')} must be from 0 to 1, not {self.forget_factor!r}.")
        if self.gamma == 0:
            raise InputError("--gamma must be above 0.")

    @classmethod
    def of(cls, **keywords: Any) -> "Options":
        """As the constructor, but an unknown keyword is an InputError too."""
        for name in keywords.keys() - _FIELDS:
            guess = "".join(f" Did you mean {close}?" for close in get_close_matches(name, _FIELDS, 1))
            raise InputError(f"there is no option called {name}.{guess}")
        return cls(**keywords)

    @property
    def default_solver(self) -> str:
        return "newton" if self.loss in DIVERGENCES else "hals"

    @property
    def named_start(self) -> str | None:
        """`init`, unless it gives factors."""
        return self.init if isinstance(self.init, str) and self.init in NAMED_STARTS else None

    @property
    def is_weighted(self) -> bool:
        """Whether entries are left out or weighted."""
        return self.missing is not None or self.weights is not None

    @property
    def has_own_loss(self) -> bool:
        """Whether the loss is anything but the squared error over all entries."""
        return self.loss != "frobenius" or self.is_weighted

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords of `read`."""
        return {name: getattr(self, name) for name in READING_OPTIONS} | {"transpose": bool(self.transpose)}

    @property
    def steps(self) -> list[str]:
        return self.prepare.split(",") if self.prepare else []

    def recorded(self) -> dict[str, Any]:
        """The options as plain values, with the word "given" in place of arrays."""
        values = {name: getattr(self, name) for name in _FIELDS}
        for name in ROOTS_OWN:
            if values[name] is not None:
                values[name] = (
                    os.fspath(values[name]) if isinstance(values[name], str | os.PathLike) else "given"
                )
        for name in ("columns", "drop_columns", "layers"):
            if not isinstance(chosen := values[name], str | None):
                values[name] = ",".join(map(str, chosen if isinstance(chosen, Iterable) else [chosen]))
        return values | {
            name: values[name] and "{}x{}".format(*values[name]) for name in ("grid", "image_shape")
        }


_FIELDS = {option.name: option for option in fields(Options)}
READING_OPTIONS = tuple(option.name for option in fields(Options) if option.metadata["group"] == "reading")
TRANSFORM_OPTIONS = (
    *READING_OPTIONS,
    "clustering",
    "negatives",
    "dtype",
    "missing",
    "weights",
    "threads",
    "prune",
    "bootstrap",
    "batch_size",
)


def _checked(option: Field[Any], value: Any) -> Any:
    kind, word = option.metadata["kind"], option.metadata.get("word")
    if kind is object or (isinstance(value, str) and value == word):
        return value
    if isinstance(kind, tuple):
        # str(np.dtype) and the name of a scalar type are how Python users spell a precision.
        name = getattr(value, "__name__", str(value))
        if name not in kind:
            raise InputError(f"{flag(option.name)} must be one of {', '.join(kind)}, not {value!r}.")
        return name
    if kind in (int, float):
        least = option.metadata["least"]
        number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
        if not (number and least <= value < math.inf):
            wanted = f"{f'{word} or ' if word else ''}a {'whole' if kind is int else 'finite'} number"
            raise InputError(f"{flag(option.name)} must be {wanted} of at least {least}, not {value!r}.")
    elif not (isinstance(value, kind) or (kind is bool and value in (0, 1))):
        raise InputError(f"{option.name} must be a {kind.__name__}, not {value!r}.")
    return kind(value)


def _widths(value: Any, k: int) -> tuple[int, ...]:
    text = (
        ",".join(map(str, value))
        if isinstance(value, Iterable) and not isinstance(value, str)
        else str(value)
    )
    if re.fullmatch(r"\s*\d+\s*(,\s*\d+\s*)*", text):
        widths = [*map(int, text.split(",")), k]
        if widths == sorted(widths, reverse=True):
            return tuple(widths[:-1])
    raise InputError(
        f"{flag('layers')} must narrow towards k = {k}, as {4 * k},{2 * k} does, but is {value!r}."
    )


def _pair(name: str, value: Any) -> tuple[int, int] | None:
    if value is None:
        return None
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    match = re.fullmatch(r"([1-9]\d*)[xX]([1-9]\d*)", text)
    if not match:
        raise InputError(f"{flag(name)} must be rows x columns, such as 4x6, not {value!r}.")
    return int(match[1]), int(match[2])


def described_options() -> str:
    """Each keyword with its default and meaning, for a docstring."""
    lines = []
    for name, option in list(_FIELDS.items())[1:]:
        kind, about = option.metadata["kind"], option.metadata["about"]
        choices = f": {', '.join(kind)}" if isinstance(kind, tuple) else ""
        lines += [f"{' ' * 8}{name}={option.default!r}", f"{' ' * 12}{about}{choices}"]
    return "\n".join(lines)
