"""Features are encoded without the group or the outcome, and a new file is encoded identically."""

import numpy as np
import pandas as pd
import pytest

from faircore.data.reading import read_graph
from faircore.data.reading.builder import drop_feature_column, read_with_encoding
from faircore.data.reading.rebuild import rebuild_graph, recover_options
from faircore.data.schema import TableEncoding
from faircore.data.summary import summarize_graph
from faircore.errors import InputError
from helpers.tables import ROLE_OPTIONS, build_clean_graph, build_edge_table, build_node_table, get_warnings

NODES = build_node_table()


def encode_by_name(options=None, **columns):
    graph = read_graph(pd.DataFrame(columns), **options or {})
    return dict(zip(graph.feature_names, graph.features.T, strict=True))


def test_numbers_are_standardized_with_median_imputation_and_indicator():
    encoded = encode_by_name(x=[1, 2, 3, None])
    np.testing.assert_allclose(encoded["x"], np.array([-1, 0, 1, 0]) * np.sqrt(2), rtol=1e-6)
    np.testing.assert_allclose(encoded["x: blank"], np.array([-1, -1, -1, 3]) / np.sqrt(3), rtol=1e-6)


def test_categories_and_numeric_codes_get_indicators():
    encoded = encode_by_name(x=["b", "a", " b", "c"] * 5, y=["p", "q", "q", "p"] * 5)
    assert list(encoded) == ["x: a", "x: b", "x: c", "y: q"]
    assert list(encode_by_name({"read_as": {"x": "category"}}, x=[10, 2, 2, 7] * 5)) == [
        "x: 2",
        "x: 7",
        "x: 10",
    ]


def test_outlier_does_not_compress_other_values():
    incomes = np.r_[np.random.default_rng(0).normal(50_000, 10_000, 999), 1e12]
    encoded = encode_by_name(x=incomes)["x"]
    assert encoded[:-1].std() > 0.7 and encoded[-1] == 6
    assert np.all(np.diff(encoded[np.argsort(incomes)]) >= 0)


def test_identifier_columns_are_excluded_and_listed():
    rows = np.arange(len(NODES))
    nodes = NODES.assign(
        **{
            "First Name": np.array(["Ann", "Bo", "Cy"])[rows % 3],
            "email": [f"p{row}@example.org" for row in rows],
            "phone": 7_700_900_000 + rows**2,
            "accountNumber": rows**2,
            "notes": [f"Called back about the offer {row % 20} times" for row in rows],
            "site": "HQ",
        }
    )
    graph = read_graph(nodes, build_edge_table(), **ROLE_OPTIONS)
    assert graph.fingerprint == build_clean_graph().fingerprint
    assert summarize_graph(graph)["left_out"] == {
        **dict.fromkeys(["name", "First Name"], "names"),
        **dict.fromkeys(["email", "phone", "accountNumber"], "identifier"),
        "notes": "free text",
        "site": "the same for everyone",
    }
    assert "phone" in read_graph(nodes, keep="phone", **ROLE_OPTIONS).feature_sources


def test_features_and_similarity_edges_ignore_groups_and_outcomes():
    scrambled = NODES.assign(gender=NODES["gender"].to_numpy()[::-1], hired=np.roll(NODES["hired"], 7))
    graph, scrambled_graph = (
        read_graph(nodes, keep=["gender", "hired"], neighbours=5, **ROLE_OPTIONS)
        for nodes in (NODES, scrambled)
    )
    np.testing.assert_array_equal(graph.features, scrambled_graph.features)
    np.testing.assert_array_equal(graph.edges, scrambled_graph.edges)
    assert graph.metadata.links_are_similarity
    assert "similarity, not relationships" in get_warnings(graph, "similarity_links")[0].message


def test_read_with_encoding_reproduces_features_after_json_round_trip():
    original = read_graph(NODES, **ROLE_OPTIONS)
    male_rows = np.flatnonzero(NODES["gender"] == "Male")[:3]
    new_graph = read_with_encoding(
        TableEncoding.model_validate_json(original.encoding.model_dump_json()),
        NODES.iloc[male_rows, ::-1].drop(columns=["hired", "name"]),
    )
    np.testing.assert_array_equal(new_graph.features, original.features[male_rows])
    assert new_graph.group_names == original.group_names
    assert new_graph.groups.tolist() == [1, 1, 1] and new_graph.labels.tolist() == [-1, -1, -1]


def test_read_with_encoding_reuses_cut_points():
    original = read_graph(NODES, group="income")
    new_graph = read_with_encoding(original.encoding, NODES[:5])
    assert (
        new_graph.group_names == original.group_names
        and new_graph.groups.tolist() == original.groups[:5].tolist()
    )


def test_read_with_encoding_reports_differences():
    encoding = build_clean_graph().encoding
    new_graph = read_with_encoding(encoding, NODES.assign(city="Oslo", gender="Other"), build_edge_table())
    assert "'oslo'" in get_warnings(new_graph, "new_categories")[0].message.lower()
    assert get_warnings(new_graph, "new_groups") and set(new_graph.groups) == {-1}
    with pytest.raises(InputError, match="lacks 'income'"):
        read_with_encoding(encoding, NODES.drop(columns="income"), build_edge_table())
    with pytest.raises(InputError, match="trained with links"):
        read_with_encoding(encoding, NODES)


def test_similarity_edges_are_opt_in_and_warn_when_scoring():
    assert not read_graph(NODES, **ROLE_OPTIONS).edges.size
    scored = read_with_encoding(read_graph(NODES, neighbours=5, **ROLE_OPTIONS).encoding, NODES)
    assert "depend on who else is in the file" in get_warnings(scored, "similarity_links")[0].message


def test_format_1_encoders_give_unchanged_features():
    original = read_graph(pd.DataFrame({"zip": ["01", "02", "3"] * 5, "born": "06/15/70", "x": range(15)}))
    zip_codes = {"name": "zip", "kind": "category", "levels": {"01": "01", "1": "1"}, "shares": [0.5, 0.5]}
    format_1_encoding = original.encoding.model_dump() | {
        "encoders": [zip_codes, {"name": "x", "kind": "number", "deviation": 100}]
    }
    new_graph = read_with_encoding(
        TableEncoding.model_validate(format_1_encoding),
        pd.DataFrame({"zip": ["01", "1"] * 5, "x": [1, 2, 3, 4, 5, *[99] * 5]}),
    )
    np.testing.assert_allclose(new_graph.features[-2:], [[1, -1, 0.99], [-1, 1, 0.99]])


@pytest.mark.parametrize("group", ["gender", ["gender", "member"], ()])
def test_rebuilding_with_label_equals_reading_with_label(group):
    nodes = NODES.assign(started=NODES["hired"])
    graph = read_graph(nodes, build_edge_table(), id="id", group=group)
    updated = rebuild_graph(graph, recover_options(graph).replace(label="hired", favourable="yes"))
    expected = read_graph(nodes, build_edge_table(), **ROLE_OPTIONS | {"group": group})
    assert (updated.fingerprint, updated.encoding) == (expected.fingerprint, expected.encoding)
    assert set(updated.metadata.warnings) == set(expected.metadata.warnings) and get_warnings(
        updated, "label_leak"
    )


def test_drop_feature_column_equals_reading_with_drop():
    updated, expected = drop_feature_column(build_clean_graph(), "city"), build_clean_graph(drop="city")
    assert (updated.fingerprint, updated.encoding) == (expected.fingerprint, expected.encoding)
