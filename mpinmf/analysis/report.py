"""One HTML page that shows a result. It has no scripts and refers to no other file."""

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element

from mpinmf.analysis.components import (
    Leaders,
    component_label,
    component_title,
    feature_kind,
    heaviest,
    leading_features,
    leading_rows,
    require_whole,
)
from mpinmf.analysis.factor_plots import (
    DEFAULT_COMPONENTS,
    plot_abundances,
    plot_heat_map,
    plot_top_features,
    plot_weights,
)
from mpinmf.analysis.markup import definitions, document, picture, tag
from mpinmf.analysis.profile_plots import has_readable_profiles, plot_profiles, plot_shares
from mpinmf.analysis.run_plots import plot_convergence, plot_timings
from mpinmf.analysis.text import shown
from mpinmf.analysis.tree_plots import plot_reordered, plot_tree
from mpinmf.analysis.units import in_units
from mpinmf.data.preparation import around_batches, described
from mpinmf.io.store.output import check_output, draft_of
from mpinmf.result import Result
from mpinmf.runtime.optional import require

_MOST_CARDS = 32
_CARDS_WITH_TABLE = 12
_FEATURES_ON_CARD, _ROWS_ON_CARD = 10, 5
_FEATURES_IN_TABLE, _ROWS_IN_TABLE = 6, 3
_LONGEST_NAME, _LONGEST_TEXT = 60, 2000
_GAPS = {"nan": "NaNs left out", "unstored": "all but the stored entries left out"}
_NEGATIVES = {
    "abs": "negative entries made positive",
    "clip": "negative entries set to 0",
    "shift-nonzeros": "non-zeros shifted by the least entry",
}


def write_report(
    result: Result, path: str | os.PathLike[str], *, title: str | None = None, force: bool = False
) -> None:
    """Write one self-contained HTML page about a result, whole or not at all.

    Parameters
    ----------
    result : Result
    path : str or path
    title : str, optional
        The page's heading.
    force : bool
        Replace an existing file, which is otherwise refused.

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize("lowrank:30x20", 3)
    >>> mpinmf.write_report(result, "report.html", title="Three components")
    """
    check_output(Path(path), force=force)
    page = report_html(result, title)
    with draft_of(Path(path), force=force) as stream:
        stream.write(page.encode())


def report_html(result: Result, title: str | None = None) -> str:
    """The page, as text."""
    require_whole(result)
    require("matplotlib.figure", "a report")
    title = _text(title or "Non-negative matrix factorization")
    sections = {
        "Abundance maps": _abundances,
        "Profiles": _profiles,
        "Components": _components,
        "Shares": _shares,
        "Heat maps": _heat_maps,
        "Dissection": _dissection,
        "The run": _run,
    }
    links, body = [], []
    for heading, section in sections.items():
        if parts := list(section(result)):
            anchor = heading.lower().replace(" ", "-")
            links.append(tag("a", heading, href=f"#{anchor}"))
            body.append(tag("section", tag("h2", heading), *parts, id=anchor))
    return document(title, tag("h1", title), *_overview(result), tag("nav", *links), *body)


def _overview(result: Result) -> Iterator[Element]:
    options = result.options
    size = "{:,} rows by {:,} {}s".format(*result.shape, feature_kind(result))
    stored = "" if result.nnz is None else f", {result.nnz:,} non-zeros"
    source = f" ({result.description})" if result.description else ""
    how = ", ".join(f"{name} {options[name]}" for name in ("model", "loss", "solver") if options.get(name))
    yield tag("p", _text(f"{size}{stored}{source}. Method {result.method}, {how}."))
    yield tag("p", _text(_preparation(result)))
    space = " in feature space" if options.get("model") == "kernel" else ""
    tiles = {
        "components": f"{result.k:,}",
        f"explained{space}": _number(result.explained, ".2%"),
        f"relative error{space}": _number(result.relative_error, ".4g"),
        f"iterations, {'converged' if result.converged else 'not converged'}": f"{result.n_iter:,}",
        "seconds": _number(sum(spread.mean for spread in result.timings.values())),
    } | {name.replace("_", " "): _number(value) for name, value in result.figures.items()}
    yield tag(
        "div.tiles",
        *(tag("div", tag("b", value), tag("small", _text(name))) for name, value in tiles.items()),
    )
    yield from (tag("p.note", _text(note)) for note in result.notes)


def _preparation(result: Result) -> str:
    options = result.options
    steps = ["transposed"] * bool(options.get("transpose"))
    steps += [_GAPS[options["missing"]]] if options.get("missing") else []
    steps += [_NEGATIVES[options["negatives"]]] if options.get("negatives") in _NEGATIVES else []
    before, after = around_batches(options["prepare"].split(",") if options.get("prepare") else [])
    batches = ["each column scaled to one mean in every batch"] * ("batch-means" in result.parts)
    steps += [*map(described, before), *batches, *map(described, after)]
    steps += ["entries weighted"] * bool(options.get("weights"))
    return f"Preparation: {'; '.join(steps) or 'none, the data was fitted as it was read'}."


def _profiles(result: Result) -> Iterator[Element]:
    # An image's spectra are under its maps.
    if result.image_shape is None and has_readable_profiles(result):
        bounds = " Lines or bands are 95% bootstrap intervals." * ("H_lower" in result.parts)
        caption = f"Each component, scaled to sum to 1.{bounds}{_only_heaviest(result)}"
        yield picture(plot_profiles(in_units(result, "counts")), caption)


def _shares(result: Result) -> Iterator[Element]:
    if result.image_shape is None and result.k > 1:
        yield picture(plot_shares(result), "How each row's fitted total divides among the components.")


def _abundances(result: Result) -> Iterator[Element]:
    if result.image_shape is not None:
        caption = f"How much of each component every pixel has.{_only_heaviest(result)}"
        yield picture(plot_abundances(result), caption)


def _components(result: Result) -> Iterator[Element]:
    features = list(leading_features(result, _FEATURES_ON_CARD))
    rows = list(leading_rows(result, _ROWS_ON_CARD))
    if result.image_shape is not None and result.row_names is None:
        width = result.image_shape[1]
        rows = [
            top._replace(names=[f"({i // width},{i % width})" for i in top.indices.tolist()]) for top in rows
        ]
    all_on_cards = result.k <= _MOST_CARDS
    chosen = heaviest(result, result.k if all_on_cards else _CARDS_WITH_TABLE)
    which = "Each component's" if all_on_cards else f"The {len(chosen)} heaviest components'"
    factor = "H" if result.S is None else "S H"
    kind = feature_kind(result)
    text = f"{which} most specific {kind}s, with their values in {factor}, and top rows in W."
    text += " Indices start at 0."
    if result.stability is not None:
        text += " Stability is the agreement between starts: a low one is a warning, but a high one no proof."
    yield tag("p", text)
    yield tag("div.cards", *(_card(result, j, features[j], rows[j]) for j in chosen))
    if not all_on_cards:
        rated = result.stability is not None
        head = tag(
            "tr",
            *(
                tag("th", name)
                for name in ("component", "weight", *["stability"] * rated, f"top {kind}s", "top rows")
            ),
        )
        lines = (
            (
                shown(component_label(result, j), _LONGEST_NAME),
                _number(weight),
                *([] if result.stability is None else [f"{result.stability[j]:.2f}"]),
                _listed(features[j], _FEATURES_IN_TABLE),
                _listed(rows[j], _ROWS_IN_TABLE),
            )
            for j, weight in enumerate(result.weights)
        )
        table = tag("table", head, *(tag("tr", *(tag("td", cell) for cell in line)) for line in lines))
        yield tag("details", tag("summary", f"All {result.k:,} components"), table)
    yield picture(plot_weights(result), "A component's weight is the Frobenius norm of its term.")


def _card(result: Result, component: int, features: Leaders, rows: Leaders) -> Element:
    kind, unnamed = "Rows" if result.image_shape is None else "Pixels", feature_kind(result)
    bars = [
        tag(
            "li.negative" if value < 0 else "li",
            tag("span", f"{unnamed} {name}" if result.column_names is None else shown(name, _LONGEST_NAME)),
            tag("small", _number(value)),
            style=f"--w:{abs(value) / abs(features.values).max():.0%}",
        )
        for name, value in zip(features.names, features.values, strict=True)
    ]
    weight = tag("small", f"weight {_number(result.weights[component])}")
    footer = f"{kind}: {_listed(rows, _ROWS_ON_CARD)}" if rows.names else "This component is empty."
    title = shown(component_title(result, component, "Component"), _LONGEST_NAME)
    rating = [] if result.stability is None else [tag("p", f"Stability {result.stability[component]:.2f}")]
    return tag("article", tag("h3", title, weight), tag("ol", *bars), *rating, tag("p", footer))


def _heat_maps(result: Result) -> Iterator[Element]:
    caption = f"Each component's top {feature_kind(result)}s, in all components.{_only_heaviest(result)}"
    yield picture(plot_top_features(result), caption)
    captions = {
        name: f"{name}: {100 * share:.3g}% of its entries are not zero."
        for name, share in zip("WH", result.density, strict=True)
    }
    if result.S is not None:
        captions["S"] = "S: how the rows' components combine those of the features."
    yield tag("div.figures", *(picture(plot_heat_map(result, name), text) for name, text in captions.items()))


def _dissection(result: Result) -> Iterator[Element]:
    if (tree := result.tree) is None:
        return
    yield tag(
        "p",
        _text(
            f"Height {tree.height}, leaves {tree.n_leaves:,}; {tree.ordering} dissection by "
            f"{tree.partitioner}. Separators hold {tree.row_separator_share:.1%} of the rows and "
            f"{tree.column_separator_share:.1%} of the columns."
        ),
    )
    yield tag(
        "div.figures",
        picture(plot_tree(tree), "The tree, with the sizes of its upper separators and of its fronts."),
        picture(
            plot_reordered(tree), "A, reordered. A front is a leaf's block and its part of the separators."
        ),
    )


def _run(result: Result) -> Iterator[Element]:
    figures = []
    if result.n_iter:
        figures.append(picture(plot_convergence(result), "Convergence."))
    if result.timings:
        figures.append(picture(plot_timings(result), "Time in the longest phases."))
    yield tag("div.figures", *figures)
    facts = {
        "method": result.method + (result.reason and f", because {result.reason}"),
        "ranks": result.ranks,
        "threads per rank": result.threads,
        "grid": "{} x {}".format(*result.grid) if result.grid and result.ranks > 1 else None,
    }
    yield _facts(facts)
    yield tag("details", tag("summary", "Options"), _facts(result.options))
    yield tag("details", tag("summary", "Versions"), _facts(result.versions))


def _facts(facts: Mapping[str, object]) -> Element:
    return definitions((_text(name), _text(value)) for name, value in facts.items() if value is not None)


def _only_heaviest(result: Result) -> str:
    return f" Only the {DEFAULT_COMPONENTS} heaviest are shown." if result.k > DEFAULT_COMPONENTS else ""


def _listed(leaders: Leaders, count: int) -> str:
    pairs = zip(leaders.names[:count], leaders.values, strict=False)
    return ", ".join(
        shown(name, _LONGEST_NAME) + (" (negative)" if value < 0 else "") for name, value in pairs
    )


def _number(value: float, form: str = "") -> str:
    usual = ",.0f" if 100 <= abs(value) < 1e9 else ".3g"
    return "unknown" if math.isnan(value) else format(value, form or usual)


def _text(value: object) -> str:
    return shown(value, _LONGEST_TEXT)
