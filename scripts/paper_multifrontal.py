"""Figures 5 and 6 of Sao and Kannan's multifrontal NMF: speed-up and accuracy by height.

Times are CPU times on one thread. See docs/papers.md.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil, nan
from pathlib import Path
from typing import Any

from paper_common import DPI, Row, find, least_cpu, new_parser, positive, print_table, run, skip, write_csv

import mpinmf
from mpinmf.analysis.canvas import BLUE, GREY, ORANGE, new_axes, new_figure, whole_ticks
from mpinmf.data.validation import NEGATIVES, prepare

MATRICES = (
    "JGD_Franz/Franz11",
    "JGD_Franz/Franz5",
    "JGD_Franz/Franz7",
    "JGD_Margulies/cat_ears_2_4",
    "JGD_Margulies/kneser_8_3_1",
    "JGD_Homology/mk10-b2",
    "YCheng/psse0",
    "YCheng/psse1",
    "Meszaros/rosen2",
    "PARSEC/SiNa",
)

_TEXTBOOK: dict[str, Any] = {"accelerate": False, "init": "random"}
# For each algorithm, its options of dissection and its others.
_BY_HEIGHT: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "paper": ({"ordering": "column"}, {"allocation": "equal", "refine": 0, **_TEXTBOOK}),
    "default": ({}, {}),
}
_COLOURS = {"paper": ORANGE, "default": BLUE}
# For each plot, the columns that it draws, with their line styles and their words in the legend.
_PLOTS = {
    "speedup": {"speedup": ("-", "whole call"), "speedup_without_dissection": (":", "without dissection")},
    "accuracy": {"error_ratio": ("-", "squared error"), "explained_ratio": (":", "explained share")},
}
_PANELS_ACROSS = 4
_MOST_ON_A_LINEAR_AXIS = 50


def locate(name: str, folder: Path, download: bool) -> Path | str:
    """What `mpinmf.read` takes for NAME or GROUP/NAME."""
    group, _, stem = name.rpartition("/")
    if path := find(folder, f"{stem}.mat", f"{stem}.mtx", f"{stem}.mtx.*"):
        return path
    if download and group:
        return f"suitesparse:{name}"
    raise mpinmf.InputError(f"it is not in {folder}. --download fetches matrices named as GROUP/NAME.")


def measure(name: str, A: Any, arguments: argparse.Namespace) -> Iterator[Row]:
    """The global baseline, `--method auto`, and both algorithms at each height that the matrix reaches."""
    k, repeats = arguments.k, arguments.repeats
    common = {"max_iter": arguments.iterations, "tol": 0, "seed": arguments.seed, "threads": 1}

    def fit(**options: Any) -> tuple[mpinmf.Result, float]:
        work = partial(mpinmf.factorize, A, k, **common, **options)
        result, seconds = least_cpu(work, repeats)
        return least_cpu(work, repeats) if "compile" in result.timings else (result, seconds)

    baseline, baseline_seconds = fit(method="global", **_TEXTBOOK)

    def compare(
        algorithm: str, result: mpinmf.Result, seconds: float, dissection: float | None = None
    ) -> Row:
        return {
            "matrix": name,
            "k": k,
            "algorithm": algorithm,
            "method": result.method,
            "height": result.tree.height if result.tree else 0,
            "leaves": result.tree.n_leaves if result.tree else 1,
            "cpu_seconds": seconds,
            "dissection_seconds": dissection,
            "squared_error": result.relative_error**2,
            "speedup": _ratio(baseline_seconds, seconds),
            "speedup_without_dissection": dissection and _ratio(baseline_seconds, seconds - dissection),
            "error_ratio": _ratio(result.relative_error, baseline.relative_error) ** 2,
            "explained_ratio": _ratio(result.explained, baseline.explained),
        }

    yield compare("global", baseline, baseline_seconds)
    yield compare("auto", *fit())
    for algorithm, (dissecting, solving) in _BY_HEIGHT.items():
        for height in range(1, arguments.max_height + 1):
            reorder = partial(mpinmf.reorder, A, k, height=height, threads=1, **dissecting)
            if reorder().height < height:
                break
            found = fit(method="multifrontal", height=height, **dissecting, **solving)
            yield compare(algorithm, *found, least_cpu(reorder, repeats)[1])


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom > 0 else nan


def plot(path: Path, tables: dict[str, list[Row]], lines: dict[str, tuple[str, str]]) -> None:
    """One panel for each matrix, with the global baseline at 1."""
    across, down = min(len(tables), _PANELS_ACROSS), ceil(len(tables) / _PANELS_ACROSS)
    figure = new_figure(max(2.6 * across, 6.5), 2.5 * down + 0.7)
    for place, (name, rows) in enumerate(tables.items(), 1):
        axes = new_axes(figure, down, across, place, title=name, xlabel="height")
        axes.axhline(1, color=GREY, linewidth=1, label="global baseline")
        for algorithm, colour in _COLOURS.items():
            own = [row for row in rows if row["algorithm"] == algorithm]
            for column, (style, words) in lines.items():
                points = [row["height"] for row in own], [row[column] for row in own]
                axes.plot(*points, style, marker=".", color=colour, label=f"{algorithm}: {words}")
        whole_ticks(axes.xaxis)
        if axes.get_ylim()[1] > _MOST_ON_A_LINEAR_AXIS:
            axes.set_yscale("log")
    figure.supylabel(f"{'speed-up over' if 'speedup' in lines else 'ratio to'} global", fontsize=10)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=DPI)


def study(arguments: argparse.Namespace) -> None:
    tables: dict[str, list[Row]] = {}
    for name in dict.fromkeys((*MATRICES, *arguments.also)):
        stem = name.rpartition("/")[2]
        if stem in tables:
            continue
        try:
            matrix = mpinmf.read(locate(name, arguments.data, arguments.download)).matrix
            A = prepare(matrix, negatives=arguments.negatives, dtype="float64").matrix
            tables[stem] = list(measure(stem, A, arguments))
        except mpinmf.InputError as error:
            skip(name, error)
        else:
            print_table(tables[stem])
    if not tables:
        raise mpinmf.InputError("no matrix could be measured")
    write_csv(arguments.output / "multifrontal.csv", [row for rows in tables.values() for row in rows])
    for name, lines in _PLOTS.items():
        plot(arguments.output / f"multifrontal-{name}.png", tables, lines)


def main(words: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__, iterations=20)
    parser.add_argument(
        "--also", nargs="+", default=[], metavar="[GROUP/]NAME", help="matrices beside the paper's ten"
    )
    parser.add_argument("--download", action="store_true", help="fetch absent matrices from SuiteSparse")
    parser.add_argument("-k", type=positive, default=128, help="components (default: 128)")
    parser.add_argument("--max-height", type=positive, default=7, help="the tallest tree (default: 7)")
    parser.add_argument("--negatives", choices=NEGATIVES, default="abs", help="as in fit (default: abs)")
    run(parser, words, study)


if __name__ == "__main__":
    main()
