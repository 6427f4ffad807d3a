"""What surrounds a table's numbers: codes, totals, units, and the annotations of a GCT file."""

import numpy as np
import pandas as pd
import pytest
from test_reading import refusal
from test_reading_text import FRAME, LETTERS, TREES, X, check

import mpinmf
from mpinmf.io.reading import read

ZIPS = [90210, 10001, 60614, 30301]
TOTALS = X.sum(axis=1)
ROWS = FRAME.to_csv(header=False)


def with_column(frame, place, heading, values):
    frame = frame.copy()
    frame.insert(place, heading, values)
    return frame


@pytest.mark.parametrize("heading", ["zipcode", "ZIP Code", "postcode", "county_fips"])
def test_codes_name_the_rows(saved, heading):
    frame = with_column(FRAME.reset_index(drop=True), 0, heading, ZIPS)
    for source in (frame, saved(frame.to_csv(index=False))):
        check(read(source), X, list(map(str, ZIPS)), LETTERS)


def test_ids_that_were_saved_as_floats(saved):
    frame = with_column(FRAME, 0, "zipcode", ZIPS).astype(float)
    check(read(saved(frame.to_csv(index=False))), X, list(map(str, ZIPS)), LETTERS)
    entries = read(saved("user,item,rating\n10.0,2.0,4.5\n9.0,7.0,1.0\n"))
    check(entries, [[0, 1], [4.5, 0]], ["9", "10"], ["2", "7"])


def test_codes_may_end_in_a_row_of_totals(saved):
    text = FRAME.set_axis(ZIPS).T.assign(Total=X.sum(axis=0)).T.rename_axis("zipcode").to_csv()
    check(read(saved(text)), X, list(map(str, ZIPS)), LETTERS)


@pytest.mark.parametrize("place", [0, 2, 4])
def test_codes_beside_names_are_left_out_even_if_they_repeat(saved, place):
    frame = with_column(FRAME, place, "zip_code", ZIPS[:2] * 2)
    for source in (frame, saved(frame.to_csv())):
        check(read(source), X, TREES, LETTERS)


def as_saved_and_not(saved, frame):
    """A DataFrame and its file, with the names of the rows and without."""
    for rows in (frame, frame.reset_index(drop=True)):
        yield rows
        yield saved(rows.to_csv(index=rows is frame))


@pytest.mark.parametrize(
    "heading", ["zip", "code", "lines_of_code", "n_sku", "total", "Total", "all", "price", "MALAT1"]
)
@pytest.mark.parametrize("values", [[0, 2, 0, 1], [31, 45, 2, 38], [410, 398, 401, 410]])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_counts_and_measurements_are_data(saved, heading, values, place):
    frame = with_column(FRAME, place, heading, values)
    for source in as_saved_and_not(saved, frame):
        np.testing.assert_array_equal(read(source).matrix, frame)


@pytest.mark.parametrize("heading", ["isbn", "zip code", "fips"])
def test_small_counts_of_a_code_s_name_are_data(saved, heading):
    frame = with_column(FRAME, 2, heading, [0, 2, 5, 1])
    for source in as_saved_and_not(saved, frame):
        np.testing.assert_array_equal(read(source).matrix, frame)


def test_repeated_numbers_under_a_plural_are_counts(saved):
    frame = with_column(FRAME, 0, "users", [7, 2, 7, 1])
    for source in as_saved_and_not(saved, frame):
        np.testing.assert_array_equal(read(source).matrix, frame)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "first", [[71, 15, 40, 8], np.random.default_rng(0).permutation(40)], ids=["few", "ranks"]
)
def test_distinct_whole_numbers_in_no_order_are_data(saved, first, header):
    frame = with_column(pd.DataFrame(np.resize(X, (len(first), 4)), columns=LETTERS), 0, "rank", first)
    path = saved(frame.to_csv(header=header, index=False))
    np.testing.assert_array_equal(read(path, header=header).matrix, frame)
    assert read(path, header=header, name_column=True).row_names == list(map(str, first))


@pytest.mark.parametrize("place", [0, 4])
@pytest.mark.parametrize("heading", ["Total", "total_count"])
def test_a_column_of_totals_is_left_out(saved, place, heading):
    for source in as_saved_and_not(saved, with_column(FRAME, place, heading, TOTALS)):
        np.testing.assert_array_equal(read(source).matrix, X)


@pytest.mark.parametrize("decimals", [0, 2, 5])
@pytest.mark.parametrize("place", [0, 4])
def test_a_total_equals_the_sum_to_the_printed_digits(saved, decimals, place):
    parts = pd.DataFrame(np.random.default_rng(0).uniform(100, 900, (20, 4)), columns=LETTERS)
    for factor, width in [(1, 4), (1.005, 5), (2, 5)]:
        frame = with_column(parts, place, "Total", factor * parts.sum(axis=1)).round(decimals)
        for source in (frame, saved(frame.to_csv(index=False))):
            assert read(source).matrix.shape == (20, width)


@pytest.mark.parametrize(
    ("place", "heading", "values", "note"),
    [
        (0, "year", [7, 3, 9, 4], "numbers taken as names, not as data: column year"),
        (2, "store_id", ZIPS, "ids left out: column store_id"),
        (2, "kind", list("pqpq"), "text left out: column kind"),
        (4, "Total", TOTALS, "totals left out: column Total"),
    ],
)
def test_the_result_notes_what_was_set_aside(saved, place, heading, values, note):
    for source in as_saved_and_not(saved, with_column(FRAME, place, heading, values)):
        assert note in mpinmf.factorize(source, 1, transpose=True).notes


@pytest.mark.parametrize(
    ("place", "heading", "values"),
    [(0, "year", [7, 3, 9, 4]), (2, "id", [0, 2, 5, 1]), (2, "isbn", ZIPS), (4, "total", TOTALS)],
)
def test_transform_keeps_every_column_of_the_result(saved, place, heading, values):
    frame = with_column(FRAME, place, heading, values).astype(float)
    result = mpinmf.factorize(frame.to_numpy(), 2, column_names=list(frame.columns))
    expected = mpinmf.transform(result, frame.to_numpy()).W
    for source in (*as_saved_and_not(saved, frame), frame.astype(pd.SparseDtype(float, 0))):
        np.testing.assert_allclose(mpinmf.transform(result, source).W, expected, rtol=1e-5, atol=1e-7)
    turned = mpinmf.transform(result, frame.T, transpose=True)
    np.testing.assert_allclose(turned.W, expected, rtol=1e-5, atol=1e-7)


def test_labels_lose_a_leading_row_of_totals_too(saved):
    frame = with_column(FRAME.T, 0, "Total", X.sum(axis=0)).T.assign(kind=list("-pqpq"))
    for source in (frame, saved(frame.to_csv())):
        dataset = read(source, labels="kind")
        check(dataset, X, TREES, LETTERS)
        assert dataset.labels.tolist() == list("pqpq")


@pytest.mark.parametrize(
    "top",
    [
        "name,a,b,c,d\n,mg/L,%,°C,NTU\n",
        ",a,b,c,d\nunit,bushel,1,,ell\n",
        "Survey\nname,a,b,c,d\n-,(ell),[rod],-,\n",
        "name,a,b,c,d\n,,kg,,\n",
        "name,a,b,c,d\n,-,-,-,-\n",
    ],
)
def test_a_row_of_units_is_skipped(saved, top):
    dataset = read(saved(top + ROWS))
    check(dataset, X, TREES, LETTERS)
    assert "units skipped" in dataset.description


@pytest.mark.parametrize("separator", ", ")
def test_units_in_a_table_without_names(saved, separator):
    text = "a,b,c,d\nkg,kg,m/s,g\n" + FRAME.to_csv(header=False, index=False)
    check(read(saved(text.replace(",", separator))), X, None, LETTERS)


def test_a_row_of_numbers_named_units_is_data(saved):
    check(read(saved(FRAME.rename({"ash": "Units"}).to_csv())), X, ["Units", *TREES[1:]], LETTERS)


@pytest.mark.parametrize("header", ["city,a,b,c,d", ",a,b,c,d"])
@pytest.mark.parametrize("row", ["fir,ND,ND,ND,ND", "Rome,(NA),(D),(X),(D)", "Abu,N,N,N,N"])
def test_other_words_below_the_header_are_asked_about(saved, header, row):
    assert f"line 2 ({row.replace(',', ', ')}) is below" in refusal(saved(f"{header}\n{row}\n{ROWS}"))


def test_withheld_values_are_no_units_in_a_table_without_names(saved):
    text = "a,b,c,d\n(NA),(D),(X),(D)\n" + FRAME.to_csv(header=False, index=False)
    assert "holds no numbers" in refusal(saved(text))


def test_headings_that_look_like_units_below_a_title(saved):
    text = "Soil survey of the valley\nsite N K Mg P\n" + ROWS.replace(",", " ")
    check(read(saved(text)), X, TREES, ["N", "K", "Mg", "P"])


GENES = with_column(FRAME.T, 0, "Description", ["na", "a gene", "", "7"]).rename_axis("Name").to_csv(sep="\t")


@pytest.mark.parametrize("name", ["a.gct", "a.txt"])
@pytest.mark.parametrize("padding", ["", "\t\t\t\t"])
def test_gct_is_samples_by_genes(saved, name, padding):
    path = saved(f"#1.2{padding}\n4\t4{padding}\n{GENES}", name)
    check(read(path), X, TREES, LETTERS)
    assert read(path, column_names="Description").column_names == ["na", "a gene", "", "7"]


def test_gct_annotates_its_samples(saved):
    text = "#1.3\n4\t4\t1\t2\n" + GENES.replace("\n", "\ndose\tna\t1\t2\t3\t4\nkind\tna\tp\tq\tp\tq\n", 1)
    dataset = read(saved(text, "a.gct"), labels="kind")
    check(dataset, X, TREES, LETTERS)
    assert dataset.labels.tolist() == list("pqpq")


def test_faults_in_gct(saved):
    assert "5 genes by 4 samples are declared" in refusal(saved(f"#1.2\n5\t4\n{GENES}", "a.gct"))
    assert "starts with a line #1.2" in refusal(saved(GENES, "a.gct"))
