"""Keys and annotation are told from data by their numbers, and the options settle what is in doubt."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from test_reading import dense, refusal
from test_reading_text import FRAME, LETTERS, TREES, X, check

import mpinmf
from mpinmf.cli.main import main
from mpinmf.data.diagnostics import input_notes
from mpinmf.io.reading import read
from mpinmf.parallel.comm import Communicator

RNG = np.random.default_rng(0)
GENES, SAMPLES = [f"g{i}" for i in range(300)], ["p", "q", "r"]
COUNTS = pd.DataFrame(RNG.poisson(RNG.lognormal(2, 2.5, (300, 1)), (300, 3)), GENES, SAMPLES)
STARTS, LENGTHS = RNG.integers(10**6, 10**8, 300), RNG.integers(200, 5000, 300)
STARS = RNG.integers(1, 6, (20, 150)) * (RNG.random((20, 150)) < 0.9)
USERS, FILMS = np.nonzero(STARS)
RATINGS = pd.DataFrame(
    {"u": USERS + 1, "f": FILMS + 1, "r": STARS[USERS, FILMS], "t": RNG.integers(9e8, 1e9, len(USERS))}
)


def annotated(**columns):
    return pd.concat([pd.DataFrame(columns, GENES), COUNTS], axis=1).rename_axis("Geneid")


@pytest.mark.parametrize("separator", ["\t", ",", " ", "::"])
@pytest.mark.parametrize("above", ["", "20 150\n", f"{len(RATINGS)}\n"])
@pytest.mark.parametrize("order", [slice(None), RNG.permutation(len(RATINGS))], ids=["sorted", "shuffled"])
def test_ratings_are_never_a_table_unasked(saved, separator, above, order):
    lines = RATINGS.iloc[order].to_csv(header=False, index=False)
    path = saved((above.replace(" ", ",") + lines).replace(",", separator))
    assert "--format triplets" in refusal(path)
    np.testing.assert_array_equal(dense(read(path, format="triplets").matrix), STARS)


def test_the_columns_of_a_list_of_entries(saved):
    path = saved(RATINGS.to_csv(index=False))
    assert "--format triplets" in refusal(path)
    assert read(path, format="table").matrix.shape == RATINGS.shape
    np.testing.assert_array_equal(dense(read(path, format="triplets", columns="f,u,r").matrix), STARS.T)
    np.testing.assert_array_equal(dense(read(path, format="triplets", drop_columns="r").matrix), STARS > 0)
    assert "--columns 1,2,3" in refusal(saved(RATINGS.assign(t=7).to_csv(index=False)), format="triplets")
    sized = f"20,150,{len(RATINGS)}\n" + RATINGS.iloc[:, :3].to_csv(header=False, index=False)
    np.testing.assert_array_equal(dense(read(saved(sized), format="triplets").matrix), STARS)


def test_what_r_writes_with_its_row_numbers(saved):
    check(read(saved('"V1" "V2"\n"1" "a" 3\n"2" "b" 4\n')), [[3], [4]], ["a", "b"], ["V2"])
    entries = read(saved('"doc" "word" "n"\n"1" "d" "a" 3\n"2" "d" "b" 4\n'))
    check(entries, [[3, 4]], ["d"], ["a", "b"])


@pytest.mark.parametrize(("width", "height", "share"), [(3, 3, 1), (200, 2, 1), (20, 20, 0.6)])
@pytest.mark.parametrize("step", [1, 0.25])
def test_coordinates_are_names(saved, width, height, share, step):
    rng = np.random.default_rng(1)
    y, x = np.nonzero(rng.random((height, width)) < share)
    spectra = pd.DataFrame(rng.random((len(x), 5)).round(3)).add_prefix("b")
    frame = pd.concat([pd.DataFrame({"across": x * step, "down": y * step}), spectra], axis=1)
    names = [f"{a:g} {b:g}" for a, b in zip(x * step, y * step, strict=True)]
    for source in (frame, saved(frame.to_csv(index=False))):
        check(read(source), spectra, names, list(spectra))
        assert read(source, columns="1-").matrix.shape == frame.shape


def test_two_columns_of_text_are_one_name(saved):
    frame = pd.concat([pd.DataFrame({"kind": list("ppqq"), "at": list("uvuw")}, TREES), FRAME], axis=1)
    for source in (frame.reset_index(drop=True), saved(frame.to_csv(index=False))):
        check(read(source), X, ["p u", "p v", "q u", "q w"], LETTERS)


@pytest.mark.parametrize(
    "columns",
    [
        {"Chr": "1;1", "Start": "5;9", "End": "7;12", "Strand": "+;+", "Length": LENGTHS},
        {"Chr": ["1"] * 299 + ["X"], "Start": STARTS, "End": STARTS + 9, "Strand": "-", "Length": LENGTHS},
        {"on": ["1"] * 299 + ["X"], "at": STARTS, "side": "+"},
        {"on": "chr1", "left": STARTS, "right": STARTS + LENGTHS},
        {"species": 9606},
    ],
)
def test_firm_annotation_is_set_aside_with_a_note(saved, columns):
    dataset = read(saved("# Program:counter v2\n" + annotated(**columns).to_csv(sep="\t")))
    check(dataset, COUNTS, GENES, SAMPLES)
    assert "annotation left out" in " ".join(dataset.notes)


@pytest.mark.parametrize("values", [STARTS, LENGTHS])
@pytest.mark.parametrize("heading", ["size", "3"])
def test_doubtful_annotation_is_a_question_that_its_options_settle(saved, values, heading):
    frame = annotated(**{heading: values})
    path = saved(frame.to_csv())
    drop, keep = (shlex.split(word)[0] for word in re.findall(r"-columns (\S+)", refusal(path)))
    check(read(path, drop_columns=drop), COUNTS, GENES, SAMPLES)
    check(read(path, columns=keep), frame, GENES, list(frame))


def test_a_counter_s_summaries_are_no_genes(saved):
    for names, first in ((["__no_feature", "__ambiguous"], False), (["N_unmapped", "N_noFeature"], True)):
        parts = [COUNTS, pd.DataFrame(10**6, names, SAMPLES)]
        check(read(saved(pd.concat(parts[:: -1 if first else 1]).to_csv())), COUNTS, GENES, SAMPLES)
    assert read(FRAME.rename({"yew": "__init__"})).matrix.shape == (4, 4)


@pytest.mark.parametrize(
    ("options", "places"),
    [
        ({"columns": "b,d"}, [1, 3]),
        ({"columns": ["d", "a"]}, [3, 0]),
        ({"columns": "3-4"}, [1, 2]),
        ({"columns": "b:"}, [1, 2, 3]),
        ({"columns": "a-c", "drop_columns": 3}, [0, 2]),
        ({"drop_columns": "a, 5"}, [1, 2]),
    ],
)
def test_choosing_columns(saved, options, places):
    for source in (FRAME.reset_index(), saved(FRAME.to_csv())):
        check(read(source, **options), X[:, places], TREES, [LETTERS[j] for j in places])


def test_choosing_columns_settles_faults_and_is_never_ignored(saved):
    path = saved(FRAME.assign(mass=["5 kg", "7", "8 kg", "1"]).to_csv())
    assert "--drop-columns 6" in refusal(path)
    check(read(path, drop_columns=6), X, TREES, LETTERS)
    assert "'e' is no heading" in refusal(path, columns="e")
    assert "'2-9' is no heading" in refusal(path, columns="2-9")
    with pytest.raises(ValueError, match="--columns does not apply"):
        read(X, columns="1")


@pytest.mark.parametrize("seed", range(40))
def test_ordinary_count_tables_are_read_whole(saved, seed):
    rng = np.random.default_rng(seed)
    m, n = rng.integers(3, 60), rng.integers(2, 9)
    counts = rng.poisson(rng.choice([0.5, 3, 50]) * rng.gamma(2, 0.5, (m, 2)) @ rng.gamma(2, 0.5, (2, n)))
    frame = pd.DataFrame(counts).add_prefix("f").add_prefix("s", axis=0)
    np.testing.assert_array_equal(read(saved(frame.to_csv(index=bool(seed % 2)))).matrix, counts)


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@pytest.mark.parametrize("names", [None, ["-OH", "=1+1", "'@a", "NA"]])
def test_our_exports_read_back(tmp_path, suffix, names):
    result = mpinmf.factorize(X, 2, row_names=names, column_names=names)
    result.save(tmp_path / "r.h5")
    assert main(["export", str(tmp_path / "r.h5"), "-o", str(tmp_path / f"r{suffix}")]) == 0
    W, H, weights = (read(tmp_path / f"r-{name}{suffix}") for name in ("W", "H", "weights"))
    np.testing.assert_allclose(W.matrix @ H.matrix, result.W @ result.H)
    assert W.row_names == H.column_names == (names or list("0123"))
    assert weights.matrix.shape == (2, 1)


def test_info_shows_how_a_file_is_read(saved, capsys):
    path = str(saved(annotated(species=9606).to_csv()))
    assert main(["info", path, "--transpose", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["shape"], facts["row_names"]) == ([3, 300], SAMPLES)
    assert facts["first_rows"] == COUNTS.T.iloc[:, :6].to_numpy().tolist()
    assert main(["info", path]) == 0
    assert re.search(r"300 x 3.*g0.*note.*species", capsys.readouterr().out, re.DOTALL)
    assert main(["info", "--transpose"]) == 2


@pytest.mark.parametrize(
    "kind", [np.asarray, lambda A: read(pd.DataFrame(A).astype(pd.SparseDtype(float, 0))).matrix]
)
def test_notes_on_a_fit_that_says_nothing(kind):
    A = np.random.default_rng(0).random((9000, 8))
    assert input_notes(Communicator(), kind(A), A.shape, 7, None) == []
    A[:, [2, 5]] *= 100
    rank, norm = input_notes(Communicator(), kind(A), A.shape, 8, list("abcdefgh"))
    assert "number of columns, 8" in rank
    assert f"{(A[:, [2, 5]] ** 2).sum() / (A**2).sum():.2%} of the squared norm is in column c, f," in norm


def test_sparse_ratings_are_told_by_their_spread(saved):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(1, [200, 900, 6], (100, 3)), columns=["who", "what", "stars"])
    assert "--format triplets" in refusal(saved(frame.to_csv(index=False)))


def test_a_length_is_known_by_its_interval_and_coordinates_may_come_last():
    check(
        read(annotated(on="c", left=STARTS, right=STARTS + LENGTHS, side="+", size=LENGTHS)),
        COUNTS,
        GENES,
        SAMPLES,
    )
    check(read(COUNTS.assign(x=np.arange(300) % 20, y=np.arange(300) // 20)), COUNTS, GENES, SAMPLES)
    with pytest.raises(ValueError, match="column mass could be annotation"):
        read(annotated(mass=LENGTHS / 7, adduct="H"))


@pytest.mark.parametrize("decimals", [0, 3])
def test_columns_that_are_never_zero_together_are_no_key(decimals):
    values = np.random.default_rng(0).uniform(1, 3000, (200, 5)).round(decimals)
    values[:100, 0] = values[100:, 1] = 0
    np.testing.assert_array_equal(read(pd.DataFrame(values)).matrix, values)


def test_a_length_and_its_twin_are_asked_about(saved):
    path = saved(annotated(Length=LENGTHS, Effective=LENGTHS - 150.5).to_csv())
    assert "--drop-columns 2-3" in refusal(path)


@pytest.mark.parametrize("headings", [["X", "Y"], ["", ""], ["X", "Y", "Z"]])
@pytest.mark.parametrize("scatter", [0, 0.002])
def test_maps_as_instruments_save_them(saved, headings, scatter):
    rng = np.random.default_rng(2)
    spectra = pd.DataFrame(rng.uniform(100, 900, (30, 4)).round(1), columns=[400.5, 800.5, 1200.5, 1600.5])
    places = np.column_stack(np.divmod(np.arange(30), 6)) / 2 + rng.normal(0, scatter, (30, 2))
    stage = pd.DataFrame(np.pad(places, [(0, 0), (0, len(headings) - 2)]), columns=headings)
    dataset = read(saved(pd.concat([stage, spectra], axis=1).to_csv(index=False, sep="\t")))
    np.testing.assert_array_equal(dataset.matrix, spectra)


@pytest.mark.parametrize("above", ["4 5\n", "4 4 5\n", "4\n5\n"])
def test_lines_of_counts_are_no_edges(saved, above):
    dataset = read(saved(above + "1 2\n1 3\n2 3\n3 4\n4 1\n", "a.edges"))
    assert (dataset.row_names, dataset.matrix.sum()) == (list("1234"), 5)


@pytest.mark.parametrize("headings", [["User-ID", "ISBN", "Rating"], ["id_1", "id_2"], ["a", "b"]])
def test_no_heading_hides_a_list_of_entries(saved, headings):
    frame = RATINGS.assign(f=RATINGS.f + 10**6).iloc[:, : len(headings)].set_axis(headings, axis=1)
    assert "--format triplets" in refusal(saved(frame.to_csv(index=False)))


def test_a_frame_or_parquet_may_list_entries(tmp_path):
    RATINGS.to_parquet(tmp_path / "a.parquet")
    for source in (RATINGS, tmp_path / "a.parquet"):
        np.testing.assert_array_equal(dense(read(source, format="triplets").matrix), STARS)


@pytest.mark.parametrize("seed", range(12))
def test_narrow_bare_tables_are_told_from_lists(saved, seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.choice([2, 30, 500]), (40, 2 + seed % 2))
    np.testing.assert_array_equal(
        read(saved(pd.DataFrame(counts).to_csv(header=False, index=False))).matrix, counts
    )
    pairs = rng.permutation(np.unique(rng.integers(0, 20, (40, 2)), axis=0))
    listed = pd.DataFrame(np.column_stack([pairs, rng.integers(1, 6, len(pairs))])[:, : 2 + seed % 2])
    assert "--format triplets" in refusal(saved(listed.to_csv(header=False, index=False)))


def test_a_counted_word_is_not_dropped_on_its_heading(saved):
    frame = pd.DataFrame({"cell": [0, 2, 0, 1], "wall": [3, 0, 1, 1]})
    for source in (frame, saved(frame.to_csv(index=False))):
        assert read(source).column_names[0] == "cell"


def test_a_sentence_below_the_table_is_a_footer(saved):
    check(read(saved(FRAME.to_csv() + ",,,,\nCounts are raw.,,,,\n")), X, TREES, LETTERS)
