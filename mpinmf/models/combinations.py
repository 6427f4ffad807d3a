"""Which parts of a fit combine. That is not listed: it follows from what each part needs and lacks."""

from collections.abc import Iterator

from mpinmf.errors import InputError, flag
from mpinmf.models.model import Need, model_for
from mpinmf.options import DIVERGENCES, MULTIFRONTAL_OPTIONS, ROBUST_LOSSES, Options

MULTIFRONTAL_NEEDS = (Need.SHARED_GRAM, Need.LOCAL_COMPONENTS)
_NO_PARABOLA = {Need.CLOSED_FORM: "it has to be searched for"}
_LOSS_LACKS = dict.fromkeys(("itakura-saito", "beta"), _NO_PARABOLA) | {
    "correntropy": _NO_PARABOLA | {Need.UNBOUNDED_LOSS: "it levels off"},
    "l21": {Need.SYMMETRIC_LOSS: "norms are taken along the rows"},
}


def check_combination(options: Options) -> None:
    """Raises InputError, with the mathematical reason."""
    for part, needs in _needs(options):
        require(options, part, *needs)


def require(options: Options, part: str, *needs: Need) -> None:
    """Raises InputError unless these options leave the named `part` what it needs."""
    if reason := obstacle(options, *needs):
        raise InputError(f"{part} needs {reason}.")


def obstacle(options: Options, *needs: Need) -> str | None:
    """The first need that some part lacks, and why."""
    for part, lacks in _lacks(options):
        for need in needs:
            if need in lacks:
                return f"{need.value}, but under {part} {lacks[need]}"
    return None


def takes_signed_data(options: Options) -> bool:
    """A model that makes a matrix of its own checks that itself."""
    model = model_for(options)
    is_signed = options.loss == "frobenius" or Need.POSITIVE_FIT in model.lacks()
    return model.signed_data and (is_signed or model.is_symmetric)


def _needs(options: Options) -> Iterator[tuple[str, tuple[Need, ...]]]:
    yield flag("model", options.model), model_for(options).needs
    if options.loss in DIVERGENCES:
        yield flag("loss", options.loss), (Need.POSITIVE_FIT,)
    if options.loss != "frobenius":
        yield flag("loss", options.loss), (Need.ENTRIES_OF_H,)
    if options.missing:
        yield flag("missing"), (Need.ENTRIES, Need.GAPS)
    if options.weights is not None:
        yield flag("weights"), (Need.ENTRIES,)
    if options.fixed_h is not None:
        yield flag("fixed_h"), (Need.FREE_ROWS,)
    if options.sum_to_one:
        yield flag("sum_to_one"), (Need.FREE_W,)
    if options.prune:
        yield flag("prune"), (Need.FREE_W, Need.LIKELIHOOD)
    if options.bootstrap:
        yield flag("bootstrap"), (Need.ENTRIES,)
    if options.solver != options.default_solver:
        yield flag("solver", options.solver), (Need.SUBPROBLEMS,)
    for name in options.given("l1_h", "squared_l1_h"):
        yield flag(name), (Need.ENTRIES_OF_H,)
    for name, need in (("sparseness_w", Need.PLAIN_W), ("sparseness_h", Need.PLAIN_H)):
        if options.given(name):
            yield flag(name), (need,)
    if options.graph_penalty:
        yield flag("graph_penalty"), (Need.UNBOUNDED_LOSS,)
    if options.batch_size:
        yield flag("batch_size"), (Need.SEPARATE_ROWS,)
    if options.method == "multifrontal":
        yield flag("method", "multifrontal"), MULTIFRONTAL_NEEDS
    for name in options.given(*MULTIFRONTAL_OPTIONS):
        yield f"{flag(name)} is for the multifrontal method, which", MULTIFRONTAL_NEEDS


def _lacks(options: Options) -> Iterator[tuple[str, dict[Need, str]]]:
    model = model_for(options)
    bound = {} if model.has_free_w else {Need.FREE_W: "W has a structure of its own"}
    yield flag("model", options.model), bound | model.lacks()
    if options.loss not in ("frobenius", "kl"):
        yield flag("loss", options.loss), {Need.LIKELIHOOD: "the noise is neither"}
    for name in options.given("sum_to_one", "prune"):
        reason = "a row weighs all the components against each other"
        yield flag(name), dict.fromkeys((Need.LOCAL_COMPONENTS, Need.PLAIN_W), reason)
    if options.named_start == "pure":
        yield flag("init", "pure"), {Need.LOCAL_COMPONENTS: "the components are rows of the whole matrix"}
    own_problem = {Need.SHARED_GRAM: "each row has a curvature of its own"}
    if options.loss != "frobenius":
        yield flag("loss", options.loss), own_problem | _LOSS_LACKS.get(options.loss, {})
    for name in options.given("missing", "weights"):
        yield flag(name), own_problem
    if options.fixed_h is not None:
        yield flag("fixed_h"), {Need.LOCAL_COMPONENTS: "a known component belongs to no one leaf"}
    for name in (sparse := options.given("sparseness_w", "sparseness_h")):
        yield flag(name), {Need.LOCAL_COMPONENTS: "a component's sparseness is that of its whole length"}
    if "sparseness_w" in sparse:
        yield flag("sparseness_w"), {Need.SEPARATE_ROWS: "a component's sparseness is that of all the rows"}
    if len(sparse) == 2:
        yield " and ".join(map(flag, sparse)), {Need.SUBPROBLEMS: "every update has a closed form"}
    if options.graph_penalty:
        yield flag("graph_penalty"), {Need.LOCAL_COMPONENTS: "the graph links rows of different leaves"}
        yield flag("graph_penalty"), {Need.LIKELIHOOD: "no row has one apart from its neighbours'"}
        yield flag("graph_penalty"), {Need.SEPARATE_ROWS: "each row is drawn towards its neighbours"}
        if options.graph is None:
            cure = f"the rows' neighbours are found from whole rows. Give a {flag('graph')}"
            yield flag("graph_penalty"), {Need.GAPS: cure}
    if options.batch_size:
        yield flag("batch_size"), {Need.LOCAL_COMPONENTS: "no part of the matrix is ever seen whole"}
        if options.loss in ROBUST_LOSSES:
            yield (
                flag("loss", options.loss),
                {Need.SEPARATE_ROWS: "what is wild is judged against all the rows"},
            )
        if options.has_own_loss:
            yield flag("batch_size"), {Need.SUBPROBLEMS: "this loss's bound on H has a closed minimum"}
    if options.method == "global":
        yield flag("method", "global"), {Need.LOCAL_COMPONENTS: "the matrix is not dissected"}
