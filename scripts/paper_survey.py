"""The experiments of the NMF survey by Gan, Liu, Li and Zhang: nine solvers from one start, and clustering.

Times are CPU times on one thread. See docs/papers.md.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
from benchmarks.common import random_pair
from paper_common import DPI, Row, find, least_cpu, new_parser, positive, print_table, run, skip, write_csv
from sklearn.cluster import KMeans

import mpinmf
from mpinmf.analysis.canvas import WIDE, new_axes, new_figure
from mpinmf.analysis.scores import agreement, score_labels
from mpinmf.data.validation import prepare
from mpinmf.options import SOLVERS

SETS = {
    "Madelon": "madelon*.mat",
    "PIE_pose27": "pie_pose*.mat",
    "COIL20": "coil20*.mat",
    "AR_face": "ar_face*.mat",
    "Ecoli": "ecoli*.mat",
    "JAFFE": "jaffe*.mat",
}
_LABEL_VARIABLES = ("Y", "gnd")


def read_labelled(path: Path) -> tuple[Any, Any]:
    """A MATLAB file's only matrix, with samples in rows, and their labels."""
    refusals = []
    for variable in _LABEL_VARIABLES:
        try:
            data = mpinmf.read(path, labels=variable)
        except mpinmf.InputError as error:
            refusals.append(str(error))
        else:
            return prepare(data.matrix, dtype="float64").matrix, data.labels
    raise mpinmf.InputError(" ".join(dict.fromkeys(refusals)))


def trace(A: Any, k: int, **options: Any) -> tuple[mpinmf.Result, list[float]]:
    """A textbook run, and the CPU seconds from its call to the end of each iteration."""
    seconds: list[float] = []
    started = process_time()
    result = mpinmf.factorize(
        A, k, accelerate=False, callback=lambda _: seconds.append(process_time() - started), **options
    )
    return trace(A, k, **options) if "compile" in result.timings else (result, seconds)


def measure(name: str, A: Any, labels: Any, arguments: argparse.Namespace) -> tuple[list[Row], list[Row]]:
    """A row for each iteration of each solver; and a row of scores for k-means and for each solver."""
    classes, seed = len(np.unique(labels)), arguments.seed
    k = arguments.k or classes
    start = random_pair(A, k, seed)
    options = {"method": "global", "init": start, "max_iter": arguments.iterations, "tol": 0, "threads": 1}
    clusters = KMeans(classes, n_init=10, random_state=seed).fit_predict(A)
    unmeasured = dict.fromkeys(("k", "cpu_seconds", "squared_error"))
    scores = [{"set": name, "solver": "k-means", **unmeasured, **agreement(labels, clusters)}]
    curves: list[Row] = []
    for solver in SOLVERS:
        (result, seconds), _ = least_cpu(partial(trace, A, k, solver=solver, **options), arguments.repeats)
        names = {"set": name, "solver": solver}
        curves += [
            {**names, "iteration": step["iteration"], "cpu_seconds": time, "objective": step["objective"]}
            for step, time in zip(result.history, seconds, strict=True)
        ]
        ending = {"k": k, "cpu_seconds": seconds[-1], "squared_error": result.relative_error**2}
        scores.append({**names, **ending, **score_labels(result, labels, clustering="kmeans", seed=seed)})
    return curves, scores


def plot(path: Path, title: str, curves: list[Row]) -> None:
    figure = new_figure(0.9 * WIDE, 3.4)
    for place, (column, words) in enumerate((("iteration", "iteration"), ("cpu_seconds", "CPU seconds")), 1):
        axes = new_axes(figure, 1, 2, place, xlabel=words, xscale="log", yscale="log")
        for number, solver in enumerate(SOLVERS):
            points = np.array([(row[column], row["objective"]) for row in curves if row["solver"] == solver])
            # The exact solvers share one curve, which dashes keep visible.
            axes.plot(*points.T, ("-", "--", ":")[number % 3], color=f"C{number}", label=solver)
    figure.suptitle(title)
    figure.supylabel("‖A - WH‖² / ‖A‖²", fontsize=10)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=DPI)


def study(arguments: argparse.Namespace) -> None:
    all_curves: list[Row] = []
    all_scores: list[Row] = []
    for name, pattern in SETS.items():
        if not (path := find(arguments.data, pattern)):
            skip(name, f"there is no {pattern} in {arguments.data}.")
            continue
        try:
            curves, scores = measure(name, *read_labelled(path), arguments)
        except mpinmf.InputError as error:
            skip(name, error)
            continue
        print_table(scores)
        plot(arguments.output / f"survey-{name.lower()}.png", f"{name}, k = {scores[-1]['k']}", curves)
        all_curves += curves
        all_scores += scores
    if not all_scores:
        raise mpinmf.InputError("no set could be measured")
    write_csv(arguments.output / "survey-curves.csv", all_curves)
    write_csv(arguments.output / "survey-scores.csv", all_scores)


def main(words: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__, iterations=100)
    parser.add_argument("-k", type=positive, help="components (default: each set's number of classes)")
    run(parser, words, study)


if __name__ == "__main__":
    main()
