"""Encodings and warning messages disclose no rare value, and do not depend on row order."""

import hashlib
import json

import numpy as np
import pandas as pd

from faircore.data.reading import read_graph
from helpers.tables import ROLE_OPTIONS, build_edge_table, build_node_table, make_upload

RARE_VALUES = [
    "Atlantis",
    "Zebrafolk",
    "is pregnant",
    "see doctor",
    "Fired later",
    "987654",
    "987,654",
    "ghost",
]


def build_table_with_rare_values():
    nodes = build_node_table().astype(object).assign(age=(20 + np.arange(90) % 40).astype(object))
    for row, (column, cell) in enumerate(
        zip(("city", "gender", "age", "score", "hired", "income"), RARE_VALUES, strict=False)
    ):
        nodes.loc[row, column] = cell
    return nodes


def test_rare_values_are_absent_from_encoding_and_warning_messages():
    edges = pd.concat([build_edge_table(), pd.DataFrame({"source": ["ghost"], "target": [1001]})])
    for changes in ({}, {"group": ["gender", "age"]}, {"unknown_groups": "Zebrafolk"}):
        graph = read_graph(make_upload(build_table_with_rare_values()), edges, **ROLE_OPTIONS | changes)
        stored_json = json.dumps(
            [
                graph.encoding.model_dump(),
                graph.feature_names,
                [warning.message for warning in graph.metadata.warnings],
            ]
        )
        assert [value for value in RARE_VALUES if value.casefold() in stored_json.casefold()] == []
        assert "'see doctor' in row 5" in " ".join(warning.example for warning in graph.metadata.warnings)


def test_graph_is_invariant_to_row_order():
    nodes = build_node_table(3000).assign(gender=["female", "FEMALE", "Male", "male", None] * 600)
    nodes.insert(0, "serial", range(3000))
    nodes["mixed"] = np.where(np.arange(3000) % 3 == 2, "none given", np.arange(3000) % 7)
    original = read_graph(nodes, **ROLE_OPTIONS)
    order = np.random.default_rng(0).permutation(3000)
    shuffled = read_graph(nodes.iloc[order].reset_index(drop=True), **ROLE_OPTIONS)
    assert original.encoding == shuffled.encoding and "serial" not in original.feature_sources
    np.testing.assert_array_equal(original.features[order], shuffled.features)
    np.testing.assert_array_equal(original.groups[order], shuffled.groups)


def test_file_hashes_are_of_raw_bytes(tmp_path):
    nodes, edges = make_upload(build_node_table()), tmp_path / "links.csv.gz"
    build_edge_table().to_csv(edges, index=False)
    assert read_graph(nodes, edges, **ROLE_OPTIONS).metadata.file_hashes == {
        "people.csv": hashlib.sha256(nodes.content).hexdigest(),
        "links.csv.gz": hashlib.sha256(edges.read_bytes()).hexdigest(),
    }


def test_proxies_keep_small_group_names_redacted_in_encoding():
    nodes = pd.DataFrame({"team": ["Red"] * 20 + ["Blue"] * 20 + ["Zebrafolk", None], "surname": "Peña"})
    shares = pd.DataFrame({"surname": ["Peña", "Groß"], "Red": [90, 20], "Blue": [10, 80]})
    graph = read_graph(nodes, group="team", clues=shares)
    assert graph.encoding.group_names == ("Blue", "Red", "Small group 3")
