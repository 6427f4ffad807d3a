"""Tables, lists of entries and side files, as people and programs save them."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from test_reading import dense, refusal

from mpinmf.errors import InputError
from mpinmf.io.reading import read

A = np.array([[7.5, 0, 2], [0, 1200, 4], [5, 6.25, 0]])
ROWS, COLUMNS = ["x", "y", "z"], ["a", "b", "c"]
CLEAN = "name,a,b,c\nx,7.5,0,2\ny,0,1200,4\nz,5,6.25,0\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
NAN = np.nan


def check(dataset, matrix, rows, columns):
    np.testing.assert_array_equal(dense(dataset.matrix), matrix)
    assert (dataset.row_names, dataset.column_names) == (rows, columns)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        GERMAN,
        GERMAN.replace("1200", "1.200"),
        GERMAN.replace("1200", "1\u00a0200,0"),
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\t\n"),
        CLEAN.replace("4\n", "4,\n"),
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.removeprefix("name"),
        CLEAN.removeprefix("name,"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Counts, by site\n\n" + CLEAN,
        "Counts,,,\nYear,2024,,\n,,,\n" + CLEAN,
        "sep=;\n" + GERMAN,
        "# made by a pipeline\n#" + CLEAN,
        ",,,,\n," + CLEAN.replace("\n", "\n,"),
        CLEAN + "Total,12.5,1206.25,6\n",
        '"a" "b" "c"\n"x" 7.5 0 2\n"y" 0 1200 4\n"z" 5 6.25 0\n',
        "name,note,a,b,c\nx,p; q,7.5,0,2\ny,r; s,0,1200,4\nz,t; u,5,6.25,0\n",
    ],
)
def test_spellings_of_one_table(saved, text):
    check(read(saved(text)), A, ROWS, COLUMNS)


@settings(max_examples=40)
@given(
    st.integers(0, 999), st.booleans(), st.booleans(), st.sampled_from([",.", ";,", ";.", "\t.", "\t,", " ."])
)
def test_what_pandas_saves(tmp_path_factory, seed, header, index, marks):
    rng = np.random.default_rng(seed)
    m, n = rng.integers(2, 9), rng.integers(4, 9)
    frame = pd.DataFrame(rng.integers(0, 999, (m, n)) / 4 + 0.25).add_prefix("f").add_prefix("s", axis=0)
    path = tmp_path_factory.getbasetemp() / "frame.csv"
    frame.to_csv(path, header=header, index=index, sep=marks[0], decimal=marks[1])
    check(read(path), frame, list(frame.index) if index else None, list(frame.columns) if header else None)


@pytest.mark.parametrize(
    ("text", "matrix", "rows", "columns"),
    [
        (",0,1\n0,5,6\n1,7,8\n", [[5, 6], [7, 8]], ["0", "1"], ["0", "1"]),
        (
            "land,2019,2020\nNA,5,6\n007,7,8\nUK,1,1\nDE,0,0\n",
            [[5, 6], [7, 8], [1, 1], [0, 0]],
            ["NA", "007", "UK", "DE"],
            ["2019", "2020"],
        ),
        ("2019,2020,2021,2022\n1,5,3,2\n", [[1, 5, 3, 2]], None, ["2019", "2020", "2021", "2022"]),
        ("user_id,a,b\n90,5,6\n17,7,8\n", [[5, 6], [7, 8]], ["90", "17"], ["a", "b"]),
        ("a,b,c\n90,5,6\n17,7,8\n", [[90, 5, 6], [17, 7, 8]], None, COLUMNS),
        ("node1,node2,node3\n9,5,6\n7,7,8\n", [[9, 5, 6], [7, 7, 8]], None, ["node1", "node2", "node3"]),
        ("1,2,3,4\n5,6,7,8\n", [[1, 2, 3, 4], [5, 6, 7, 8]], None, None),
        ("# a b\n1.5 2\n3 4\n", [[1.5, 2], [3, 4]], None, ["a", "b"]),
        ("n,a,b\nx,,\ny,NA,1\nz,2,\n", [[NAN, NAN], [NAN, 1], [2, NAN]], ROWS, ["a", "b"]),
        ("a,b\n1.5,2\nNA,NA\n3,4\n", [[1.5, 2], [NAN, NAN], [3, 4]], None, ["a", "b"]),
        ("n,a,b\nx,1,\ny,2,\n", [[1, NAN], [2, NAN]], ["x", "y"], ["a", "b"]),
        (",2.5,1,1\n3.5,4,1,1\n", [[NAN, 2.5, 1, 1], [3.5, 4, 1, 1]], None, None),
    ],
)
def test_numbers_as_names_and_missing_cells(saved, text, matrix, rows, columns):
    check(read(saved(text)), matrix, rows, columns)


@pytest.mark.parametrize(
    ("text", "option", "answer", "matrix"),
    [
        ("1 2 3\n2 1 5\n", "--format", {"format": "table"}, [[1, 2, 3], [2, 1, 5]]),
        ("1 2 3\n2 1 5\n", "--format", {"format": "triplets"}, [[0, 3], [5, 0]]),
        ("a;b\n1.234;2\n", "--decimal", {"decimal": ","}, [[1234, 2]]),
        ("a\tb\n1,234\t2\n", "--decimal", {"decimal": ","}, [[1.234, 2]]),
        ("1,2,3,4\n9,0,3,1\n", "--header", {"header": True}, [[9, 0, 3, 1]]),
        ("p,5,q,3\nx,9,0,3\ny,1,1,1\n", "--header", {"header": True}, [[9, 0, 3], [1, 1, 1]]),
        ("p,a\n1,9\n2,0\n3,4\n4,4\n", "--name-column", {"name_column": True}, [[9], [0], [4], [4]]),
        ("é,b\n1,2\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, [[1, 2]]),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(saved, text, option, answer, matrix):
    assert option in refusal(saved(text))
    np.testing.assert_array_equal(dense(read(saved(text), **answer).matrix), matrix)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN[:-3], "line 4"),
        (CLEAN.replace(",4", ",4,9"), "line 3"),
        (CLEAN.replace("1200", "12OO"), "line 3, column 3 holds '12OO'"),
        (CLEAN + CLEAN, "line 5"),
        (GERMAN.replace("6,25", "6.25"), "'6.25'"),
        ("a,b,c,d\n5%,1,1,1\n6%,2,2,2\n", "'5%'"),
        ("a,b,c,d\n1,5 kg,1,1\n1,6 kg,2,2\n", "'5 kg'"),
        ("a,b,c,d\n", "no column holds numbers"),
        ("source,target,weight\na,b,1\nTotal,,1\n", "line 3 has an empty id"),
        ("p,q,r,s\na,b,1,c\nb,a,2,d\n", "--format triplets"),
        ("#DIV/0!,1,1,5\n2,2,7,2\n3,3,3,0\n", "line 1"),
        ("3\n3\n2\n1 1 1\n", "truncated"),
        ("3\n3\n1\n1 4 1\n", "from 1 to 3"),
    ],
)
def test_faults_in_text(saved, text, cause):
    assert cause in refusal(saved(text))


def test_the_decimal_mark_may_first_appear_late(saved):
    text = "a;b;c;d\n" + "1;2;3;4\n" * 300 + "1,234;2;3;4,5\n"
    assert read(saved(gzip.compress(text.encode()), "a.csv.gz")).matrix[-1].tolist() == [1.234, 2, 3, 4.5]


@pytest.mark.parametrize(
    ("text", "form", "matrix", "rows", "columns"),
    [
        ("# graph\nC# b\n% note\nb c\n", None, [[0, 1, 0], [0, 0, 1], [0, 0, 0]], ["C#", "b", "c"], None),
        ("source,target,weight\n10,2,0.5\n10,2,1\n2,2,1\n", None, [[1, 0], [1.5, 0]], ["2", "10"], None),
        ("user;item;rating\n1;2;4,5\n2;7;1\n", None, [[4.5, 0], [0, 1]], ["1", "2"], ["2", "7"]),
        ("userId,movieId,rating,time\n1,2,4,99\n2,7,1,98\n", None, [[4, 0], [0, 1]], ["1", "2"], ["2", "7"]),
        ("weight,target,source\n2,b,a\n3,a,b\n", None, [[0, 2], [3, 0]], ["a", "b"], None),
        ("x a 2\ny b 3\nx b 1\n", None, [[2, 1], [0, 3]], ["x", "y"], ["a", "b"]),
        (",from,to,w\n0,a,b,2\n1,b,a,3\n", None, [[0, 2], [3, 0]], ["a", "b"], None),
        ("07 7\n7 07\n", "edges", [[0, 1], [1, 0]], ["07", "7"], None),
        ("1 2\n" * 200 + "2 x\n", "edges", [[0, 200, 0], [0, 0, 1], [0, 0, 0]], ["1", "2", "x"], None),
    ],
)
def test_lists_of_entries(saved, text, form, matrix, rows, columns):
    check(read(saved(text, "a.txt"), format=form), matrix, rows, columns or rows)


def test_docword_keeps_unused_words_and_takes_a_longer_vocabulary(saved):
    dataset = read(saved("2\n3\n2\n1 2 5\n2 1 1\n"), column_names=saved("a\nb\nc\nd\n", "vocab.txt"))
    check(dataset, [[0, 5, 0], [1, 0, 0]], None, COLUMNS)
    assert "the first 3 of 4" in dataset.description


@pytest.mark.parametrize(
    "text",
    [
        "T cell\nB\nT cell\n",
        "label\r\nT cell\r\nB\r\nT cell\r\n\0\0",
        '"","x"\n"1","T cell"\n"2","B"\n"3","T cell"\n',
        "who\twhat\nz\tT cell\nw\tC\nx\tT cell\ny\tB\n",
        "y B\nz T cell\nx T cell\n",
        "y,B,\nz,T cell,\nx,T cell,\n",
    ],
)
def test_labels_from_a_side_file(saved, text):
    assert read(saved(CLEAN), labels=saved(text, "side.txt")).labels.tolist() == ["T cell", "B", "T cell"]


def test_names_and_labels_apply_after_transposing(saved):
    path = saved("n,a,b,kind\nx,1,2,7\ny,3,4,8\nz,5,6,7\n")
    labelled = read(path, labels="kind")
    check(labelled, [[1, 2], [3, 4], [5, 6]], ROWS, ["a", "b"])
    assert labelled.labels.tolist() == [7, 8, 7]
    turned = read(labelled, transpose=True, row_names=[1, 2.0])
    check(turned, labelled.matrix.T, ["1", "2"], ROWS)
    assert turned.labels is None
    assert "other side" in refusal(path, labels="kind", transpose=True)
    assert "There are: n, a, b, kind" in refusal(path, labels="sort")
    assert "has 4 entries" in refusal(path, row_names=saved("p\nq\nr\ns\n", "side.txt"))
    assert "neither names" in refusal(path, labels=saved("x,1\ny,2\nw,3\n", "side.txt"))


X = np.array([[25, 19, 15, 28], [3, 9, 0, 4], [7, 2, 30, 5], [6, 8, 1, 22]])
TREES, LETTERS, IDS = ["ash", "elm", "oak", "yew"], list("abcd"), ["71", "15", "40", "8"]
FRAME = pd.DataFrame(X, TREES, LETTERS)
WITH_IDS = FRAME.set_axis(pd.Index(map(int, IDS), name="id")).reset_index()
PAIRS = pd.MultiIndex.from_product([["A", "B"], [2020, 2021]])
JOINED = ["A 2020", "A 2021", "B 2020", "B 2021"]
HASHES = ["#1", "#2", "#3", "#4"]
BARS = [f"gi|100{i}|ref" for i in range(4)]
MARGINS = FRAME.assign(All=1.5).T.assign(All=2.5).T


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        (TREES, [1, 7, 14, 28]),
        (TREES, [28.5, 14.5, 7.5, 1.5]),
        (TREES, [731, 15, 402, 88]),
        (["s1", "s2", "s3", "s4"], [7, 15, 4, 8]),
    ],
)
def test_a_numeric_header_with_a_named_corner_is_asked_about(saved, rows, columns):
    path = saved(pd.DataFrame(X, rows, columns).rename_axis("site").to_csv())
    assert "--header" in refusal(path)
    check(read(path, header=True), X, rows, list(map(str, columns)))


@pytest.mark.parametrize("axis", [[2023, 2022, 2020, 2019], [400, 400.5, 401, 401.5]])
def test_an_ordered_first_column_is_asked_about(saved, axis):
    assert "--name-column" in refusal(saved(FRAME.set_axis(axis).rename_axis("at").to_csv()))


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        ('"71","15","40","8"\n' + FRAME.to_csv(header=False, index=False), None, IDS),
        (
            '"71"\t"15"\t"40"\t"8"\n'
            + FRAME.set_axis(list("1234")).to_csv(header=False, sep="\t", quoting=2),
            list("1234"),
            IDS,
        ),
        (WITH_IDS.to_csv(), IDS, LETTERS),
        (FRAME.assign(id=[71, 15, 40, 8]).to_csv(), TREES, LETTERS),
        (WITH_IDS.set_axis(TREES).rename(columns={"id": "Entrez_Gene_Id"}).to_csv(sep="\t"), TREES, LETTERS),
        (FRAME.set_axis(PAIRS).to_csv(), JOINED, LETTERS),
        (FRAME.set_axis(PAIRS.set_names(["country", "year"])).to_csv(), JOINED, LETTERS),
        (FRAME.reset_index(names="Unnamed: 0").to_csv(), TREES, LETTERS),
        (FRAME.set_axis(PAIRS, axis=1).to_csv(), TREES, JOINED),
        (FRAME.set_axis(PAIRS, axis=1).rename_axis("tree").to_csv(), TREES, JOINED),
        (FRAME.set_axis(HASHES).rename_axis("#").to_csv(), HASHES, LETTERS),
        (FRAME.rename({"ash": "#1"}).rename_axis("#").to_csv(), ["#1", *TREES[1:]], LETTERS),
        (FRAME.rename({"ash": "% fat"}).to_csv(header=False), ["% fat", *TREES[1:]], None),
        (FRAME.astype(float).rename_axis("n").to_csv(sep=" ", decimal=","), TREES, LETTERS),
        (FRAME.set_axis(BARS).to_csv(), BARS, LETTERS),
        ("2020,,,,\n" + FRAME.to_csv() + ",,,,\nSource: me,,,,\n", TREES, LETTERS),
        (MARGINS.to_csv(), TREES, LETTERS),
    ],
)
def test_only_the_data_is_read(saved, text, rows, columns):
    check(read(saved(text)), X, rows, columns)


def test_frames_lose_their_ids_and_margins():
    check(read(WITH_IDS), X, IDS, LETTERS)
    check(read(WITH_IDS.set_axis(TREES)), X, TREES, LETTERS)
    check(read(FRAME.set_axis(PAIRS).reset_index(names=["country", "year"])), X, JOINED, LETTERS)
    check(read(FRAME.assign(id=[71, 15, 40, 8])), X, TREES, LETTERS)
    check(read(MARGINS), X, TREES, LETTERS)
    assert read(WITH_IDS, name_column=False).matrix.shape == (4, 5)


def test_a_sparse_first_row_is_no_title(saved):
    dataset = read(saved("fir,,,,5\n" + FRAME.to_csv(header=False)))
    check(dataset, [[np.nan, np.nan, np.nan, 5], *X], ["fir", *TREES], None)


def test_edges_between_hashtags(saved):
    dataset = read(saved("# tags\nsource,target,weight\nal,#py,2\n#py,bo,3\n# more\n#ml,bo,4\nbo,al,1\n"))
    names = ["#ml", "#py", "al", "bo"]
    check(dataset, [[0, 0, 0, 4], [0, 0, 0, 3], [0, 2, 0, 0], [0, 0, 1, 0]], names, names)
    assert "2 title or comment lines skipped" in dataset.description


def test_networkx_edge_lists(saved):
    dataset = read(saved("0 1 {}\n1 0 {'kind': 'a b', 'weight': 2.5}\n", "a.txt"))
    check(dataset, [[0, 1], [2.5, 0]], ["0", "1"], ["0", "1"])


def test_labels_and_names_are_matched_by_name(saved):
    meta = pd.DataFrame({"sample": TREES, "group": list("pqrs")}).iloc[[2, 0, 3, 1]]
    series = meta.set_index("sample")["group"]
    for text in (meta.to_csv(), meta.reset_index(drop=True).to_csv()):
        assert read(FRAME, labels=saved(text)).labels.tolist() == list("pqrs")
    assert read(FRAME, labels=series).labels.tolist() == list("pqrs")
    with pytest.raises(InputError, match=r"several columns could be the labels \(group, age\)"):
        read(FRAME, labels=saved(meta.assign(age=3).to_csv()))
    for renamed in (series.rename({"ash": "fir"}), series.rename(str.upper), series.set_axis([7, 3, 9, 5])):
        with pytest.raises(InputError, match="lacks some"):
            read(FRAME, labels=renamed)
    edges = saved("1 2\n2 3\n3 1\n", "a.edges")
    assert read(edges, row_names=saved("3,c\n1,a\n2,b\n")).row_names == list("abc")


def test_real_text_files(data):
    folder = data / "expression"
    names = {"row_names": folder / "ALL_AML_samples.txt", "column_names": folder / "ALL_AML_genes.txt"}
    golub = read(folder / "ALL_AML_data.txt", transpose=True, **names)
    np.testing.assert_array_equal(golub.matrix.T, np.loadtxt(folder / "ALL_AML_data.txt"))
    assert (golub.row_names[-1], golub.column_names[0]) == ("AML_7", "M12759_at")
    graph = read(data / "graph/email-Eu-core.txt", labels=data / "graph/email-Eu-core-department-labels.txt")
    assert (graph.matrix.shape, graph.matrix.nnz, len(set(graph.labels))) == ((1005, 1005), 25571, 42)
    assert read(data / "signatures/Samples_SBS.txt").matrix.shape == (96, 21)
    assert read(data / "text/docword.kos.txt").matrix.nnz == 353160
