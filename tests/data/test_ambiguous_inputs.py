"""Files that are easy to misread silently. Each gives the correct counts or an `InputError`."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from faircore.audit import audit
from faircore.data.options import ReadOptions
from faircore.data.reading import read_graph
from faircore.data.reading.builder import build_graph, drop_feature_column, read_with_encoding
from faircore.data.reading.files import read_tables
from faircore.data.summary import summarize_graph
from faircore.errors import InputError
from helpers.tables import (
    EXPECTED_SELECTIONS,
    HIRING_TABLE,
    count_selections,
    get_warnings,
    make_upload,
    to_csv_text,
)

ROWS = np.arange(len(HIRING_TABLE))
HIRING_CSV = to_csv_text(HIRING_TABLE)


def get_column_details(graph):
    return {column["name"]: column["detail"] for column in summarize_graph(graph)["columns"]}


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("names", [ROWS + 1, [f"p{row}" for row in ROWS]])
def test_header_without_row_name_cell_as_r_writes_it(separator, names):
    table = HIRING_TABLE.drop(columns="id").set_axis(names)
    assert (
        count_selections(make_upload(table.to_csv(sep=separator, index_label=False))) == EXPECTED_SELECTIONS
    )


def test_unnamed_last_column_does_not_shift_header():
    assert (
        count_selections(make_upload(to_csv_text(HIRING_TABLE.assign(note=ROWS % 7)).replace(",note", "", 1)))
        == EXPECTED_SELECTIONS
    )


@pytest.mark.parametrize("columns", [["id", "sex", "hired", "years"], ["sex", "hired"]])
def test_missing_header_requires_header_row_option(columns):
    file = make_upload(to_csv_text(HIRING_TABLE[columns], header=False))
    with pytest.raises(InputError, match=r"looks like a person.*--header-row"):
        read_graph(file)
    sex, hired = (f"column {columns.index(name) + 1}" for name in ("sex", "hired"))
    assert count_selections(file, hired, "yes", group=sex, header_row=0) == EXPECTED_SELECTIONS


def test_header_row_and_skip_rows_options():
    lines = HIRING_CSV.splitlines()
    lines[:0] = ["office,year,team,form", "Leeds,2024,a,b,c,d,e"]
    lines[10:10] = ["999,Female,yes,3", "a line, with, far, too, many, cells"]
    assert (
        count_selections(make_upload("\n".join(lines)), header_row=3, skip_rows="11-12")
        == EXPECTED_SELECTIONS
    )


COUNTS = HIRING_TABLE.groupby(["sex", "hired"]).size().reset_index(name="count")
REPEATED_COUNTS = pd.concat([COUNTS.assign(count=COUNTS["count"] - 2), COUNTS.assign(count=2)])
COUNTS_BY_SITE = (
    HIRING_TABLE.assign(site=ROWS % 9).groupby(["site", "sex", "hired"]).size().reset_index(name="applicants")
)


@pytest.mark.parametrize(
    ("table", "column"),
    [
        (COUNTS, "count"),
        (COUNTS.rename(columns={"count": "Anzahl"}).assign(share=lambda t: t.Anzahl / 201), "Anzahl"),
        (COUNTS_BY_SITE, "applicants"),
        (COUNTS_BY_SITE.reset_index(), "applicants"),
        (REPEATED_COUNTS.rename(columns={"count": "vol"}), "vol"),
        (COUNTS.rename(columns={"count": "Number"}), "Number"),
        (COUNTS.rename(columns={"count": "k"}).assign(year=2024), "k"),
        (pd.concat([COUNTS, pd.DataFrame([["Total", "yes", 90]], columns=COUNTS.columns)]), "count"),
    ],
)
def test_frequency_table_requires_count_option(table, column):
    with pytest.raises(InputError, match=f"--count {column}"):
        audit(make_upload(table), decision="hired", group="sex")
    assert count_selections(make_upload(table), count=column) == EXPECTED_SELECTIONS
    graph = read_graph(make_upload(table), count=column)
    assert len(set(graph.ids)) == 200 and column not in graph.feature_sources
    assert read_graph(make_upload(table), keep=column).node_count == len(table)


@pytest.mark.parametrize(
    ("counts", "message"), [(1.5, "whole numbers"), (-2, "whole numbers"), (10**15, "2 million people")]
)
def test_invalid_counts_are_rejected(counts, message):
    with pytest.raises(InputError, match=message):
        read_graph(COUNTS.assign(count=counts), count="count")


def test_drop_feature_column_removes_its_warning():
    graph = read_graph(
        HIRING_TABLE.assign(race=ROWS % 3), label="hired", favourable="yes", keep=["sex", "race"]
    )
    assert [
        warning.column for warning in get_warnings(drop_feature_column(graph, "sex"), "protected_input")
    ] == ["race"]


def test_serial_number_named_n_is_not_a_count():
    assert count_selections(HIRING_TABLE.assign(n=ROWS + 1)) == EXPECTED_SELECTIONS


def test_consecutive_ages_up_to_99_are_not_sentinels():
    graph = read_graph(HIRING_TABLE.assign(age=60 + ROWS % 40), group="age", cuts={"age": [80]})
    assert np.bincount(graph.groups + 1).tolist() == [0, 100, 100]


def test_footer_with_comma_is_not_a_data_row():
    assert (
        read_graph(make_upload(HIRING_CSV + "\nSource: HR system, 2024\nPrinted 1 May\n")).node_count == 200
    )


def test_integer_column_names_are_a_header():
    table = pd.DataFrame(np.random.default_rng(0).integers(5, size=(200, 4))).assign(sex=HIRING_TABLE.sex)
    assert read_graph(make_upload(table)).node_count == 200


def test_adjacency_lists_of_equal_length():
    lists = "".join(f"p{row}: p{(row + 1) % 200} p{(row + 2) % 200}\n" for row in ROWS)
    nodes = HIRING_TABLE.assign(id=[f"p{row}" for row in ROWS])
    assert read_graph(nodes, make_upload(lists), id="id").edges.shape == (2, 400)


def test_unique_rows_are_not_a_frequency_table():
    pairs = HIRING_TABLE.drop(columns="id").assign(job=ROWS % 100)
    repeated_years = pd.concat([pairs.assign(job=ROWS, year=year) for year in ("first", "second")])
    assert count_selections(pairs) == EXPECTED_SELECTIONS and count_selections(repeated_years)["Female"] == (
        60,
        200,
    )


@pytest.mark.parametrize("selected", [(), 1])
def test_sentinel_decision_is_undecided(selected):
    table = pd.concat(
        [HIRING_TABLE.assign(hired=(HIRING_TABLE.hired == "yes") * 1), HIRING_TABLE[:20].assign(hired=99)]
    )
    assert count_selections(table, selected=selected) == EXPECTED_SELECTIONS
    assert count_selections(table, selected=1, undecided="")["Female"] == (30, 120)


def test_score_of_99_is_not_a_sentinel():
    assert (
        count_selections(
            HIRING_TABLE.assign(s=np.where(HIRING_TABLE.hired == "yes", 99, 50 + ROWS % 30)),
            "s",
            threshold=85,
        )
        == EXPECTED_SELECTIONS
    )


@pytest.mark.parametrize("name", ["Termd", "Reoffended", "Evicted", "not hired", "selected for layoff", "y"])
def test_unrecognized_flag_requires_selected_option(name):
    table = HIRING_TABLE.assign(**{name: (HIRING_TABLE.hired == "no") * 1})
    with pytest.raises(InputError, match="which decisions are favourable"):
        count_selections(table, name)
    assert count_selections(table, name, 0) == EXPECTED_SELECTIONS


def build_age_table(*extra_cells):
    """Return four of each age from 20 to 69, followed by `extra_cells`."""
    return pd.DataFrame({"age": [*(20 + ROWS % 50), *extra_cells]}).astype(str)


def get_group_sizes(table, **options):
    summary = summarize_graph(read_graph(table, group=table.columns[0], **options))
    return [*summary["groups"].values(), summary["unknown_group"]]


@pytest.mark.parametrize("sentinel", [8888, 9999, 999, 99, 98, 999.9, -1, -9, -99])
def test_sentinel_age_is_missing(sentinel):
    table = build_age_table(*[sentinel] * 30)
    assert get_group_sizes(table, cuts={"age": 60}) == [160, 40, 30]
    table = table.rename(columns={"age": "tenure"})
    graph = read_graph(table)
    assert get_column_details(graph)["tenure"] == "about 21 to 68; 30 blank" and get_warnings(
        graph, "missing_codes"
    )
    np.testing.assert_array_equal(
        read_with_encoding(graph.encoding, table[-1:]).features, graph.features[-1:]
    )
    assert "blank" not in get_column_details(read_graph(table, keep="tenure"))["tenure"]


def test_ordinary_numbers_are_not_sentinels():
    columns = {
        "percent": ROWS % 100,
        "change": ROWS % 9 - 4,
        "sign": ROWS % 3 - 1,
        "age": [88, *ROWS[1:] % 70],
    }
    assert not get_warnings(read_graph(pd.DataFrame(columns)), "missing_codes")


@pytest.mark.parametrize("outlier", [0, 500])
def test_repeated_outlier_in_group_column_requires_an_option(outlier):
    table = build_age_table(*[outlier] * 30)
    with pytest.raises(InputError, match=f"{outlier} lies far outside"):
        get_group_sizes(table)
    assert get_group_sizes(table, cuts={"age": 60}, unknown_groups=outlier) == [160, 40, 30]
    assert get_group_sizes(table, cuts={"age": 60}, missing_values={"age": outlier}) == [160, 40, 30]
    assert get_group_sizes(table, cuts={"age": 60}, real_groups=outlier)[-1] == 0


@pytest.mark.parametrize("groups", [("25-34", "35-44"), ("Female", "Male"), ("1", "2")])
def test_sentinel_category_is_unknown(groups):
    table = pd.DataFrame({"g": [*groups, "8888", "-9"] * 10})
    assert get_group_sizes(table) == [10, 10, 20]
    graph = build_graph(read_tables(table), ReadOptions(), allows_protected=True)
    assert graph.feature_names[1:] == ("g: blank",)


SCORES = HIRING_TABLE.assign(
    score=np.where(HIRING_TABLE.hired == "yes", 1 + ROWS % 4, 5 + ROWS % 6).astype(object)
)


@pytest.mark.parametrize(("cell", "undecided"), [(-1, ()), (-1, -1), (999, ()), ("Absent", "absent")])
def test_undecided_scores_are_excluded(cell, undecided):
    table = SCORES.assign(score=SCORES.score.mask((HIRING_TABLE.sex == "Female") & (ROWS % 100 >= 69), cell))
    selections = count_selections(table, "score", threshold=4, lower=True, undecided=undecided)
    assert selections == {"Female": (30, 69), "Male": (60, 100)}


def test_scores_require_numbers_and_a_threshold():
    with pytest.raises(InputError, match=r"'Absent', first in row 4.*--undecided"):
        count_selections(SCORES.assign(score=SCORES.score.mask(ROWS == 3, "Absent")), "score", threshold=4)
    with pytest.raises(InputError, match="--threshold"):
        count_selections(SCORES, "score")


@pytest.mark.parametrize("threshold", [70, 0.7])
def test_percent_threshold_accepts_either_scale(threshold):
    table = HIRING_TABLE.assign(score=np.where(HIRING_TABLE.hired == "yes", "70%", "69%"))
    assert count_selections(table, "score", threshold=threshold) == EXPECTED_SELECTIONS


def test_range_cells_are_assigned_to_their_band():
    table = build_age_table(
        *["65+", ">74", "90 or older", "Over 64", "70-79"] * 20, "18 years", "under 21", "30-49"
    )
    assert get_group_sizes(table, cuts={"age": 40}) == [82, 220, 1]
    assert len(get_group_sizes(table)) == 4


@pytest.mark.parametrize(
    ("text", "cuts"),
    [("25-40, 41-60", (25, 41, 61)), ("40+", (40,)), ("under 25; 25 to 59; over 59", (25, 60))],
)
def test_cuts_accept_band_notation(text, cuts):
    assert read_graph(build_age_table(), group="age", cuts={"age": text}).encoding.choices.cuts == {
        "age": cuts
    }


def test_bands_merge_by_name_and_unmatched_rename_warns():
    names = {"age under 30": "outer", "60 and over": "outer"}
    assert get_group_sizes(build_age_table(), cuts={"age": [30, 60]}, group_names=names) == [80, 120, 0]
    graph = read_graph(build_age_table(), group="age", cuts={"age": 30}, group_names={"below 30": "young"})
    assert "'below 30'" in get_warnings(graph, "absent_value")[0].message


def test_multi_select_answers_merge_in_any_order():
    answers = ["Asian, Black", "Black, Asian", "black;asian", "Black and Asian", "White"]
    assert get_group_sizes(pd.DataFrame({"race": answers})) == [4, 1, 0]


@pytest.mark.parametrize(
    "phrase",
    [
        *("Opt Out", "Opted-out", "Unknown/Not Reported", "Not Indicated", "Did not self-identify", "None"),
        *(
            "I do not want to answer",
            "Declined to Identify (United States of America)",
            "Undeclared",
            "Refusal",
        ),
        *(
            "I'd rather not say",
            "No response",
            "Not applicable",
            "Don't know",
            "Unspecified",
            "Not sure",
            "Patient declined",
            "Unable to determine",
            "-- Select --",
            "(none)",
        ),
    ],
)
def test_nonresponse_phrases_are_unknown(phrase):
    assert get_group_sizes(pd.DataFrame({"sex": ["Female", "Male", phrase]})) == [1, 1, 1]


@pytest.mark.parametrize(
    "phrase",
    [
        "None",
        "No",
        "No known disability",
        "Not a protected veteran",
        "Asian, unspecified",
        "Non-binary",
        "United States",
    ],
)
def test_negated_answers_are_real_groups(phrase):
    assert get_group_sizes(pd.DataFrame({"disability": ["Physical", phrase]})) == [1, 1, 0]


def test_merged_cells_are_filled_in_workbook_and_warned_of_in_csv():
    workbook = openpyxl.Workbook()
    for row in [["Hiring"], list(HIRING_TABLE), *HIRING_TABLE.to_numpy().tolist()]:
        workbook.active.append(row)
    for cells in ("A1:D1", "B3:B102", "B103:B202"):
        workbook.active.merge_cells(cells)
    workbook.save(content := io.BytesIO())
    assert count_selections(make_upload(content.getvalue(), "book.xlsx")) == EXPECTED_SELECTIONS
    as_csv = make_upload(HIRING_TABLE.assign(sex=HIRING_TABLE.sex.mask(HIRING_TABLE.sex.duplicated())))
    assert get_warnings(read_graph(as_csv, group="sex"), "merged_cells")


@pytest.mark.parametrize(
    "row",
    [
        "Leeds Total,,48,1427",
        ",Female Count,,100",
        "Subtotal,Female,,1427",
        "Total for York,,,5",
        "Summe,,,9",
        "Max,,1,30",
        "York office,,,",
    ],
)
def test_subtotal_rows_are_dropped(row):
    file = make_upload(HIRING_CSV.replace("\n101,", f"\n{row}\n101,") + "Grand Total,,90,2934\n")
    assert read_graph(file).node_count == 200 and count_selections(file) == EXPECTED_SELECTIONS


@pytest.mark.parametrize("label", ["", "Leeds", "Yhteensä"])
def test_sum_rows_are_dropped_regardless_of_label(label):
    table = HIRING_TABLE.assign(hired=(HIRING_TABLE.hired == "yes") * 1)
    sums = [
        pd.DataFrame([{"id": label, **part[["hired", "years"]].sum()}])
        for part in (table[:80], table[80:], table)
    ]
    file = make_upload(pd.concat([table[:80], sums[0], table[80:], *sums[1:]]))
    assert read_graph(file).node_count == 200 and count_selections(file) == EXPECTED_SELECTIONS


def test_rows_with_category_named_total_are_retained():
    table = HIRING_TABLE.assign(sex=ROWS // 100, hired=ROWS % 2, firm=np.where(ROWS % 3, "Shell", "Total"))
    assert read_graph(make_upload(table)).node_count == 200


def test_row_equal_to_sum_by_chance_is_retained():
    balances = np.r_[[1, -2, 3, 2, 1, 5], np.random.default_rng(0).integers(-5, 6, 194)]
    table = HIRING_TABLE[["sex", "hired"]].assign(sex=HIRING_TABLE.sex.mask(ROWS % 10 == 5), balance=balances)
    assert read_graph(make_upload(table)).node_count == 200


def test_rows_starting_with_caption_like_cell_are_retained():
    table = HIRING_TABLE.assign(id="Sales: North", years=None, note=None)
    assert count_selections(make_upload(table)) == EXPECTED_SELECTIONS


def test_all_is_a_margin_only_if_it_sums_the_other_rows():
    shifts = HIRING_TABLE.assign(shift=np.where(ROWS % 3, "Day", "All")).value_counts(
        ["shift", "sex", "hired"]
    )
    margin = pd.concat([COUNTS.assign(shift="Day"), COUNTS.assign(shift="All")])
    assert (
        count_selections(shifts.reset_index(), count="count")
        == count_selections(margin, count="count")
        == EXPECTED_SELECTIONS
    )


def test_selected_value_is_ambiguous_in_non_neutral_column():
    answers = np.where(HIRING_TABLE.hired == "yes", "Selected", "Not selected")
    assert count_selections(HIRING_TABLE.assign(outcome=answers), "outcome") == EXPECTED_SELECTIONS
    with pytest.raises(InputError, match="--selected"):
        count_selections(HIRING_TABLE.assign(layoff=answers), "layoff")


def test_rows_with_category_named_average_are_retained():
    table = HIRING_TABLE.assign(
        id=np.where(ROWS % 3, "Average", "Good"), sex=HIRING_TABLE.sex.mask(ROWS < 9), hired=ROWS % 2
    )
    assert read_graph(make_upload(table)).node_count == 200


@pytest.mark.parametrize("columns", [list(HIRING_TABLE), ["sex", "hired"]])
def test_survey_extra_header_rows_are_dropped(columns):
    extra = pd.DataFrame(
        [[f"What is your {name}?" for name in columns], [f'{{"ImportId":"{name}"}}' for name in columns]]
    )
    file = make_upload(pd.concat([extra.set_axis(columns, axis=1), HIRING_TABLE[columns]]))
    assert read_graph(file).node_count == 200 and count_selections(file) == EXPECTED_SELECTIONS


@pytest.mark.parametrize(("first", "last"), [(1956, 1998), (1931, 2009), (2019, 2026)])
def test_two_digit_years_resolve_to_past_century(first, last):
    days = pd.Series(pd.date_range(f"{first}-01-13", f"{last}-12-28", 200).normalize())
    table = pd.DataFrame({"issued": days.dt.strftime("%m/%d/%y")})
    graph = read_graph(table)
    np.testing.assert_array_equal(graph.features, read_graph(pd.DataFrame({"issued": days})).features)
    assert (
        f" {first} to " in get_column_details(graph)["issued"]
        or f" {first + 1} to " in get_column_details(graph)["issued"]
    )
    np.testing.assert_array_equal(read_with_encoding(graph.encoding, table[:1]).features, graph.features[:1])


def test_text_among_numbers_is_missing_and_leading_zeros_are_ignored():
    rate = np.where(ROWS % 3, (3 + ROWS / 100).astype(str), "Exempt")
    table = pd.DataFrame({"rate": rate, "zip": ["02139", "2139", "06520", "6520", "94305"] * 40})
    graph = read_graph(make_upload(table))
    assert graph.feature_names == ("rate", "rate: blank", "zip: 02139", "zip: 06520", "zip: 94305")
    np.testing.assert_array_equal(
        read_with_encoding(graph.encoding, table[1:2]).features, graph.features[1:2]
    )


def test_ambiguous_unused_column_does_not_block_reading():
    table = HIRING_TABLE.assign(applied="01/02/2024", letter=["Dear sir, " * 20_000, *[""] * 199])
    assert count_selections(make_upload(table)) == EXPECTED_SELECTIONS
    assert "--date-order" in get_warnings(read_graph(make_upload(table)), "unclear_column")[0].example


def test_where_option_filters_rows():
    years = pd.concat([HIRING_TABLE.assign(year=2023, hired="no"), HIRING_TABLE.assign(year=2024)])
    assert count_selections(make_upload(years), id="id", where={"year": 2024}) == EXPECTED_SELECTIONS
    assert read_graph(make_upload(years.drop(columns="id")), where={"year": 2024}).ids[0] == "200"
    with pytest.raises(InputError, match=r"never holds '2025'. Its values are '2023' and '2024'"):
        read_graph(years, where={"year": 2025})


def test_explicit_text_encoding_has_no_fallback():
    file = make_upload(HIRING_CSV.replace("Male", "Männlich").encode("cp1252"))
    with pytest.raises(InputError, match="is not utf-8 text"):
        read_graph(file, encoding="utf-8")
    with pytest.raises(InputError, match=r"--encoding.*cp1252"):
        read_graph(file)
    assert read_graph(file, encoding="latin-1", group="sex").group_names == ("Female", "Männlich")
    with pytest.raises(InputError, match="--encoding"):
        read_graph(make_upload(HIRING_CSV.replace("Male", "男性、").encode("cp932")))


@pytest.mark.parametrize(
    ("writer", "suffix"), [("write_dta", "dta"), ("write_sav", "sav"), ("write_xport", "xpt")]
)
def test_stata_spss_and_sas_files(tmp_path, writer, suffix):
    path = tmp_path / f"people.{suffix}"
    if suffix == "xpt":
        pyreadstat.write_xport(HIRING_TABLE, path)
    else:
        coded = HIRING_TABLE.assign(
            sex=1 + (HIRING_TABLE.sex == "Male"), hired=2 - (HIRING_TABLE.hired == "yes")
        )
        labels = {"sex": {1: "Female", 2: "Male"}, "hired": {1: "yes", 2: "no"}}
        getattr(pyreadstat, writer)(coded, path, variable_value_labels=labels)
    assert count_selections(path) == EXPECTED_SELECTIONS
    with pytest.raises(InputError, match="cannot be read"):
        read_graph(make_upload(path.read_bytes()[:150], path.name))
