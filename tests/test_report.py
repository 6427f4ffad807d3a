"""The report, and the tables and plots that Python users get."""

import base64
import json
import subprocess
import sys
import tracemalloc
from functools import partial
from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from made_results import random_result, result_of, tri_result
from scipy.sparse import csr_array, random_array

import mpinmf
from mpinmf.analysis.entries import even_groups, group_means
from mpinmf.analysis.factor_plots import plot_abundances, plot_heat_map, plot_top_features, plot_weights
from mpinmf.analysis.frames import to_frame, top_features, top_rows
from mpinmf.analysis.report import report_html
from mpinmf.analysis.run_plots import plot_convergence, plot_timings
from mpinmf.analysis.tree_plots import plot_reordered, plot_tree
from mpinmf.arrays import largest_in_rows
from mpinmf.cli.main import main

SIGNED = arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=8), elements=st.integers(-2, 3))
both_forms = pytest.mark.parametrize("form", [np.asarray, csr_array])


class Page(HTMLParser):
    """A page's tags, its pieces of text, and those within its pictures."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.drawn, self.links = [], [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]
        if tag == "img":
            self.drawn += fromstring(base64.b64decode(self.links[-1].split(",")[1])).itertext()

    def handle_data(self, data):
        self.texts.append(data)


@both_forms
@given(H=SIGNED, count=st.integers(1, 9))
def test_top_entries_go_by_magnitude_and_leave_out_zeros(form, H, count):
    expected = [
        (component, rank, j, row[j])
        for component, row in enumerate(H)
        for rank, j in enumerate(sorted(np.flatnonzero(row), key=lambda j: -abs(row[j]))[:count], 1)
    ]
    result = result_of(form(H.T), form(H))
    for top in (partial(top_features, by="size"), top_rows):
        assert list(top(result, count).itertuples(index=False, name=None)) == expected


@both_forms
@given(matrix=SIGNED, most=st.integers(1, 9))
def test_blocks_are_averaged(form, matrix, most):
    rows, columns = (even_groups(np.arange(size)[::-1], most) for size in matrix.shape)
    assert np.ptp(np.bincount(rows)) <= 1
    expected = [
        [matrix[rows == i][:, columns == j].mean() for j in np.unique(columns)] for i in np.unique(rows)
    ]
    np.testing.assert_allclose(group_means(form(matrix), rows, columns), expected, atol=1e-14)


@both_forms
@given(matrix=SIGNED)
def test_a_rows_largest_is_the_first_of_equals_and_positive(form, matrix):
    expected = [row.index(max(row)) if max(row) > 0 else -1 for row in matrix.tolist()]
    assert largest_in_rows(form(matrix)).tolist() == expected


@pytest.mark.parametrize("sparse", [False, True])
def test_frames_are_labelled_copies(sparse):
    result = random_result(sparse=sparse)
    W, H = to_frame(result), to_frame(result, "H")
    assert (list(W.index), list(H.columns)) == (result.row_names, result.column_names)
    np.testing.assert_allclose(W @ H, result.W @ result.H)
    assert not np.shares_memory(W.to_numpy(), result.W)
    assert to_frame(result, "weights")["weight"].tolist() == result.weights.tolist()
    with pytest.raises(ValueError, match="W, H, weights, but no 'S'"):
        to_frame(result, "S")


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_features_that_all_components_have_or_that_none_has_much_of_do_not_lead(form):
    H = np.array([[90, 9, 1, 0.01], [100, 1, 9, 0]])
    assert top_features(result_of(form(np.eye(2)), form(H)), 1)["feature"].tolist() == [1, 2]


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_the_fields_units_keep_the_fit(form):
    W, H = np.array([[1.0, 2], [0, 0], [3, 0]]), np.array([[2.0, 0, 6], [1, 1, 0]])
    result = result_of(form(W), form(H))
    np.testing.assert_allclose(to_frame(result, "H", "counts"), [[0.25, 0, 0.75], [0.5, 0.5, 0]])
    np.testing.assert_allclose(to_frame(result, "W", "counts"), [[8, 4], [0, 0], [24, 0]])
    np.testing.assert_allclose(to_frame(result, "W", "proportions"), [[2 / 3, 1 / 3], [0, 0], [1, 0]])


def test_the_page_has_the_preparation_profiles_shares_and_stability():
    result = mpinmf.factorize(
        "lowrank:30x20", 3, prepare="log1p,unit-columns", restarts=2, bootstrap=3, max_iter=5
    )
    html = report_html(result)
    assert "log(1 + x) (log1p); columns scaled to norm 1 (unit-columns)." in html
    assert all(f"Stability {value:.2f}" in html for value in result.stability)
    assert all(f'id="{section}"' in html for section in ("profiles", "shares"))


def test_a_tri_factorization_is_described_through_S():
    result = tri_result()
    W, S, H = (to_frame(result, name) for name in "WSH")
    np.testing.assert_allclose(W @ S @ H, result.W @ result.S @ result.H)
    assert top_features(result, 1, "size")["feature"].tolist() == [
        "abcde"[j] for j in (result.S @ result.H).argmax(1)
    ]
    assert "feature component" in Page(report_html(result)).drawn


def test_a_rank_with_part_of_the_factors_gets_its_part_or_a_refusal():
    whole = random_result()
    part = result_of(whole.W[2:4], whole.H, shape=(7, 5), rows=range(2, 4), row_names=["r2", "r3"])
    assert list(to_frame(part).index) == ["r2", "r3"]
    with pytest.raises(ValueError, match="only part"):
        report_html(part)


def test_plots_show_the_results_numbers():
    result = random_result()
    assert plot_convergence(result).axes[0].lines[0].get_xydata().tolist() == [[1, 0.5], [2, 0.25]]
    result.options["loss"] = "kl"
    assert plot_convergence(result).axes[0].lines[0].get_ydata().tolist() == [7, 3]
    assert [bar.get_width() for bar in plot_timings(result).axes[0].patches] == [6, 2]
    assert [bar.get_height() for bar in plot_weights(result).axes[0].patches] == result.weights.tolist()
    for factor, tall, names in (("W", result.W, result.row_names), ("H", result.H.T, result.column_names)):
        axes = plot_heat_map(result, factor).axes[0]
        order = [names.index(label.get_text()) for label in axes.get_yticklabels()]
        np.testing.assert_array_equal(axes.images[0].get_array(), tall[order])
    axes = plot_top_features(result, [2, 0], 1).axes[0]
    columns = [result.column_names.index(label.get_text()) for label in axes.get_xticklabels()]
    assert columns[0] == result.H[2].argmax()
    np.testing.assert_array_equal(axes.images[0].get_array(), result.H[[2, 0]][:, columns])


@pytest.mark.parametrize("sparse", [False, True])
def test_abundance_maps_are_columns_of_W_in_c_order(sparse):
    result = random_result(m=12, sparse=sparse, named=False, image_shape=(3, 4))
    image, spectrum = plot_abundances(result, [1]).axes[:2]
    np.testing.assert_array_equal(image.images[0].get_array(), result.W[:, 1].reshape(3, 4))
    np.testing.assert_array_equal(spectrum.lines[0].get_ydata(), result.H[1])


def test_a_cubes_page_has_its_maps():
    page = Page(report_html(random_result(m=12, named=False, image_shape=(3, 4))))
    assert "Abundance maps" in page.texts
    assert page.drawn.count("band") == 3


@pytest.mark.parametrize("ordering", ["column", "row", "alternating"])
def test_the_drawn_blocks_hold_every_non_zero_once(ordering):
    A = mpinmf.read("mesh:15x17").matrix
    tree = mpinmf.reorder(A, 6, height=3, ordering=ordering)
    axes = plot_reordered(tree).axes[0]
    covered = np.zeros(A.shape, int)
    for box in (path for boxes in axes.collections for path in boxes.get_paths()):
        left, top, right, bottom = box.get_extents().extents.astype(int)
        covered[top:bottom, left:right] += 1
    pattern = A[tree.row_permutation][:, tree.column_permutation].toarray() != 0
    assert covered.max() == covered[pattern].min() == 1
    assert covered.mean() < 0.6
    np.testing.assert_array_equal(axes.images[0].get_array().filled(0), pattern)
    assert [bar.get_height() for bar in plot_tree(tree).axes[1].patches] == tree.front_nnz.tolist()


def test_plots_say_what_they_need():
    result = random_result()
    with pytest.raises(ValueError, match="only a multifrontal result"):
        plot_tree(result)
    with pytest.raises(ValueError, match="cube"):
        plot_abundances(result)
    with pytest.raises(ValueError, match="from 0 to 2"):
        plot_top_features(result, [3])


@pytest.mark.filterwarnings("error")
def test_names_stay_text():
    names = ["<script>x()</script>", "$x$", r"$\nonsense{$", '"><img src=x>', "&amp; 遺伝子", "=1+1"]
    every = [*names, "a\0\udc80\x1b", "long" * 10**5]
    result = result_of(np.ones((8, 1)), np.ones((1, 8)), row_names=every, column_names=every, notes=names)
    html = report_html(result, "</title><script>")
    page = Page(html)
    assert set(names) <= set(page.texts) & set(page.drawn)
    assert "script" not in page.tags
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert len(html.encode()) < 300_000


def test_signed_features_and_further_figures_are_shown():
    result = result_of(np.eye(2), np.array([[0.5, -2.0], [0, 0]]), figures={"kl_divergence": 12.5})
    assert {"-2", "kl divergence", "12.5"} <= set(Page(report_html(result)).texts)


@pytest.mark.parametrize("A", [np.zeros((4, 3)), np.ones((1, 1))])
def test_degenerate_results_have_a_page(A):
    tree = mpinmf.reorder(csr_array(A), 2)
    result = result_of(csr_array(A[:, :1]), csr_array(A[:1]), tree=tree, timings={})
    result.history = result.history[:0]
    assert {"Component 0", "Dissection"} <= set(Page(report_html(result)).texts)


def test_a_kernel_result_is_described_by_its_samples():
    result = random_result(6, 2, 6, named=False, image_shape=(2, 3), relative_error=np.nan)
    result.options["model"] = "kernel"
    page = Page(report_html(result))
    assert {"sample 1", "relative error in feature space", "unknown"} <= set(page.texts)
    assert "band" not in page.drawn


def test_a_large_sparse_result_gives_a_small_page_in_little_memory():
    W = random_array((50_000, 4096), density=3 / 4096, format="csr", rng=0)
    result = result_of(W, csr_array(W.T))
    tracemalloc.start()
    try:
        plot_heat_map(result, "H"), top_rows(result, 1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6
    html = report_html(result)
    assert Page(html).tags.count("tr") == 1 + 4096
    assert len(html) < 1.5e6
    assert not {"W", "H"} & vars(result).keys()


def test_the_command_writes_a_page_and_replaces_nothing_unasked(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    random_result(9, 2, 9, tree=mpinmf.reorder("mesh:3x3", 2)).save("r.h5")
    Path("r.html").write_text("mine")
    assert main(["report", "r.h5", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["output"] == "r-2.html"
    assert {"r.h5", "Dissection", "Heat maps", "The run"} <= set(Page(Path("r-2.html").read_text()).texts)
    for words, cause in [
        ("r.h5 -o r.html", "exists"),
        ("r.h5 -o r.h5 --force", "input"),
        ("r.html", "not an"),
    ]:
        assert main(["report", *words.split()]) == 2
        assert cause in capsys.readouterr().err
    assert Path("r.html").read_text() == "mine"
    assert main(["report", "r.h5", "-o", "r.html", "--force"]) == 0
    assert Path("r.html").read_bytes() == Path("r-2.html").read_bytes()


def test_a_report_needs_neither_pyplot_nor_pandas(tmp_path):
    random_result().save(tmp_path / "r.h5")
    program = (
        "import sys; from mpinmf.cli.main import main; assert main(sys.argv[1:]) == 0; "
        "print(sys.modules.keys() & {'matplotlib.pyplot', 'pandas', 'anndata', 'sklearn'})"
    )
    command = [
        sys.executable,
        "-c",
        program,
        "report",
        tmp_path / "r.h5",
        "-o",
        tmp_path / "r.html",
        "--quiet",
    ]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True) == "set()\n"
