"""Inputs that have given a wrong result in other fairness and graph tools."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from faircore.data.options import ReadOptions
from faircore.data.reading import read_graph
from faircore.data.reading.columns.ids import IdIndex
from faircore.data.reading.columns.outcomes import read_outcome
from faircore.data.reading.files import read_tables
from faircore.data.summary import summarize_graph
from faircore.errors import InputError
from helpers.tables import (
    ROLE_OPTIONS,
    build_clean_graph,
    build_edge_table,
    build_node_table,
    get_warnings,
    make_upload,
    make_workbook_upload,
)


def read_group_column(values, **options):
    return read_graph(
        make_upload(pd.DataFrame({"row": range(len(values)), "g": values})), group="g", **options
    )


def get_group_counts(graph):
    summary = summarize_graph(graph)
    return summary["groups"], summary["unknown_group"]


def test_blank_group_is_unknown():
    assert get_group_counts(read_group_column(["a", "a", "b", None])) == ({"a": 2, "b": 1}, 1)


def test_group_spellings_are_merged():
    assert get_group_counts(read_group_column(["Female", "female", " FEMALE "])) == ({"Female": 3}, 0)


def test_nonresponse_values_are_unknown_unless_declared_real():
    tokens = ["NA", "n/a", "null", "unknown", "prefer not to say", "?"]
    graph = read_group_column(["EU", *tokens])
    assert get_group_counts(graph) == ({"EU": 1}, 6)
    warning = get_warnings(graph, "unknown_values")[0]
    assert all(f"'{token}'" in warning.message + warning.example for token in tokens)
    assert get_group_counts(read_group_column(["EU", *tokens], real_groups="NA")) == ({"EU": 1, "NA": 1}, 5)


def test_group_codes_can_be_renamed_merged_or_marked_unknown():
    graph = read_group_column([1, 2, 3, 99], group_names={1: "A", 2: "B", "g:3": "B"}, unknown_groups=99)
    assert get_group_counts(graph) == ({"A": 1, "B": 2}, 1)


def test_other_is_a_real_group():
    assert read_group_column(["White", "Black", "Other"]).group_names == ("Black", "Other", "White")


def test_empty_intersection_is_reported():
    nodes = pd.DataFrame({"sex": ["F", "F", "M", "M"] * 5, "race": ["Black", "White", "White", None] * 5})
    graph = read_graph(nodes, group=["sex", "race"])
    assert get_group_counts(graph) == ({"F × Black": 5, "F × White": 5, "M × White": 5}, 5)
    assert summarize_graph(graph)["empty_groups"] == ["M × Black"]
    assert "'M × Black'" in get_warnings(graph, "empty_group")[0].message


def test_numeric_group_is_banded_at_given_cuts():
    graph = read_group_column([18, 24.5, 25, 59, 60, None], cuts={"g": [60, 25]})
    assert graph.group_names == ("g under 25", "g 25 to under 60", "g 60 and over")
    assert graph.groups.tolist() == [0, 0, 1, 1, 2, -1]


def test_numeric_group_defaults_to_tertiles_with_warning():
    graph = read_group_column(range(20, 50))
    assert get_group_counts(graph)[0] == {"g under 30": 10, "g 30 to under 40": 10, "g 40 and over": 10}
    assert get_warnings(graph, "default_bands")
    assert len(read_group_column(range(20, 50), read_as={"g": "category"}).group_names) == 30


@pytest.mark.parametrize("sizes", [(50, 50, 1), (990, 10)])
def test_small_group_warning_names_only_the_small_group(sizes):
    graph = read_group_column(np.repeat(["a", "b", "tiny"][-len(sizes) :], sizes))
    assert [
        "'tiny'" in warning.message + warning.example for warning in get_warnings(graph, "small_group")
    ] == [True]


def test_fewer_than_two_groups_is_valid_with_warning():
    assert get_warnings(read_group_column(["a"] * 40), "one_group")
    graph = build_clean_graph(group=None, drop="gender")
    assert get_group_counts(graph) == ({}, graph.node_count) and get_warnings(graph, "no_groups")


def read_outcome_column(values, *arguments):
    return read_outcome(read_tables(pd.DataFrame({"y": values})).nodes, "y", *arguments)


def test_read_outcome_requires_matching_favourable_values():
    assert read_outcome_column(["low", "mid", "high", None], ["mid", "HIGH"]).labels.tolist() == [0, 1, 1, -1]
    for arguments in ([], ["hihg"]):
        with pytest.raises(InputError, match="'high', 'low' and 'mid'"):
            read_outcome_column(["low", "mid", "high"], arguments)


def test_minus_one_outcome_warns_unless_declared_unlabelled():
    undeclared = read_outcome_column([-1, 0, 1], ["1"])
    assert undeclared.labels.tolist() == [0, 0, 1]
    assert "unfavourable is '-1' and '0'" in undeclared.warnings[0].message
    assert read_outcome_column([-1, 1], ["1"]).warnings[0].code == "outcome_reading"
    declared = read_outcome_column([-1.0, 0.0, 1.0], ["1"], ["-1"])
    assert declared.labels.tolist() == [-1, 0, 1] and not declared.warnings


def test_single_class_is_valid_for_decisions_but_not_for_labels():
    assert read_outcome_column(["no", "No"], ["yes"]).labels.tolist() == [0, 0]
    with pytest.raises(InputError, match=r"'hired'.*only one outcome"):
        read_graph(build_node_table().assign(hired="yes"), **ROLE_OPTIONS)


NODES = build_node_table(600)
RNG = np.random.default_rng(1)
IS_FEMALE, HIRED, NOISE = NODES["gender"] == "Female", NODES["hired"] == "yes", RNG.normal(size=600)
LEAKING_COLUMNS = {
    "recoded group": ("group_copy", IS_FEMALE * 2),
    "titles": ("group_copy", np.where(IS_FEMALE, RNG.choice(["Ms", "Mrs"], 600), "Mr")),
    "copy with slips": ("group_copy", IS_FEMALE ^ (RNG.random(600) < 0.02)),
    "copy with blanks": ("group_copy", IS_FEMALE.astype(float).where(NOISE > 0)),
    "recoded outcome": ("label_leak", np.where(HIRED, "started", "left")),
    "days until default": ("label_leak", np.where(HIRED, 0, RNG.integers(1, 365, 600))),
    "days, sometimes zero too": ("label_leak", np.where(HIRED, 0, RNG.integers(0, 9, 600))),
    "start date": ("label_leak", NODES["joined"].where(HIRED)),
}


@pytest.mark.parametrize("name", LEAKING_COLUMNS)
def test_leaking_column_is_excluded_unless_in_keep(name):
    code, values = LEAKING_COLUMNS[name]
    nodes = NODES.assign(extra=values)
    graph = read_graph(nodes, **ROLE_OPTIONS)
    assert [warning.column for warning in get_warnings(graph, code)] == ["extra"]
    assert graph.fingerprint == read_graph(NODES, **ROLE_OPTIONS).fingerprint
    assert "extra" in read_graph(nodes, keep="extra", **ROLE_OPTIONS).feature_sources


def test_legitimate_predictors_and_proxies_remain_features():
    legitimate = {
        "test": 3 * HIRED + NOISE,
        "height": 2.5 * IS_FEMALE + NOISE,
        "licence": HIRED | (NOISE > 0),
        "district": [f"D{number}" for number in RNG.integers(0, 250, 600)],
        "phone bill": 50 + NOISE,
        "years of service": RNG.permutation(600),
    }
    assert set(legitimate) <= set(read_graph(NODES.assign(**legitimate), **ROLE_OPTIONS).feature_sources)
    duplicated = pd.concat([NODES, NODES]).drop(columns="id")
    assert {"income", "joined"} <= set(read_graph(duplicated, **ROLE_OPTIONS | {"id": None}).feature_sources)


def read_linked_graph(ids, edges, **options):
    nodes = make_upload("id,x\n" + "".join(f"{node},{row % 2}\n" for row, node in enumerate(ids)))
    return read_graph(nodes, make_upload(edges, "links.txt"), **{"id": "id"} | options)


@pytest.mark.parametrize(
    "ids",
    [
        ["8369", "1", "7"],
        ["7", "x", "007"],
        ["725731259612196865", "9999999999999999999", "725731259612196864"],
    ],
)
def test_ids_are_preserved_exactly(ids):
    graph = read_linked_graph(ids, f"{ids[2]} {ids[1]}\n")
    assert graph.ids.tolist() == ids
    assert graph.edges.tolist() == [[1], [2]]


def test_rounded_spreadsheet_ids_are_rejected():
    nodes = pd.DataFrame({"id": [725731259612196865, 5], "x": [1, 2]})
    with pytest.raises(InputError, match="lost its last digits"):
        read_graph(make_workbook_upload({"People": nodes}), make_upload("5 725731259612196865\n"), id="id")


def test_endpoints_in_exponent_notation_match_row_indices():
    graph = read_linked_graph(range(839), "0.000000000000000000e+00 8.38e+02\n", id=None)
    assert graph.edges.tolist() == [[0], [838]]


def test_duplicate_and_invalid_edges_are_dropped_with_counts():
    graph = read_linked_graph("abcd", "from,to\na,b\nb,a\na,b\nc,c\nb,c\na,z\n")
    assert graph.edges.tolist() == [[0, 1], [1, 2]]
    messages = {warning.code: warning.message + warning.example for warning in graph.metadata.warnings}
    assert "2 repeated" in messages["repeated_links"] and "1 link" in messages["self_links"]
    assert "'z', in row 7" in messages["unknown_ends"] and "1 person" in messages["isolated_people"]


@pytest.mark.parametrize("id_column", [None, "income"])
def test_unmatched_endpoints_error_suggests_id_column(id_column):
    with pytest.raises(InputError, match=r"They fit 'id'.*--id"):
        read_graph(build_node_table(), build_edge_table(), **ROLE_OPTIONS | {"id": id_column})


def test_one_based_ids_are_not_read_as_row_indices():
    chain = "".join(f"{node} {node + 1}\n" for node in range(1, 10))
    with pytest.raises(InputError, match="They fit 'id'"):
        read_linked_graph(range(1, 11), chain, id=None)
    with pytest.raises(InputError, match="from 1, not from 0"):
        read_linked_graph("abcdefghij", chain, id=None)
    assert get_warnings(read_linked_graph(range(1, 12), chain, id=None), "possible_id")


def test_repeated_ids_are_deduplicated_rejected_or_flagged():
    nodes = build_node_table()
    graph = read_graph(pd.concat([nodes, nodes[:2]], ignore_index=True), build_edge_table(), **ROLE_OPTIONS)
    assert graph.fingerprint == build_clean_graph().fingerprint and get_warnings(graph, "repeated_ids")
    assert not graph.has_repeated_ids
    nodes.loc[5, "id"] = 1001
    with pytest.raises(InputError, match="'1001', in row 2 and row 7"):
        read_graph(make_upload(nodes), build_edge_table(), **ROLE_OPTIONS)
    graph = read_graph(nodes, **ROLE_OPTIONS)
    assert graph.has_repeated_ids and get_warnings(graph, "repeated_ids")


def test_group_names_are_preserved_verbatim():
    names = [">50K", "$10-$20", "![x](y)", "<b>", "=1+1"]
    assert sorted(read_group_column(names).group_names) == sorted(names)


def test_unknown_column_or_option_error_names_it():
    with pytest.raises(InputError, match=r"people.csv has no column 'gendre'. Did you mean 'gender'\?"):
        build_clean_graph(group="gendre")
    with pytest.raises(InputError, match="no setting 'groups'"):
        ReadOptions().replace(groups="gender")


@pytest.mark.parametrize(
    "phrase",
    [
        "I don’t wish to answer",
        "Decline To Self Identify",
        "Choose not to disclose",
        "Sex Not Available",
        "Race/ethnicity unknown",
        "Information not provided by applicant in mail, Internet, or telephone application",
    ],
)
def test_form_nonresponse_phrases_are_unknown(phrase):
    assert get_group_counts(read_group_column(["Female", "Not Hispanic or Latino", phrase]))[1] == 1


def test_abbreviation_merges_with_full_word():
    assert get_group_counts(read_group_column(["F", "Female", "m", "Male", "Male"])) == (
        {"Female": 2, "Male": 3},
        0,
    )
    assert get_group_counts(read_group_column(["F", "M"])) == ({"F": 1, "M": 1}, 0)


def test_sentinel_ages_are_in_no_band():
    nodes = pd.DataFrame({"age": [-1, 25, 39, 40, 999]})
    graph = read_graph(nodes, group="age", cuts={"age": [40]})
    assert get_group_counts(graph) == ({"age under 40": 2, "age 40 and over": 1}, 2)
    assert "'999'" in get_warnings(graph, "unknown_values")[0].example


@pytest.mark.parametrize(("ids", "expected"), [(["007", "012"], [0, 1, -1]), (["007", "07"], [-1, -1, -1])])
def test_endpoints_without_leading_zeros_match_ids_of_one_width(ids, expected):
    assert IdIndex(pa.chunked_array([ids])).find_rows(pa.chunked_array([[7, 12, 8]])).tolist() == expected
