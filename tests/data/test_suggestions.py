"""Default column roles on the upload form."""

import numpy as np
import pandas as pd
import pytest

from faircore.data.reading import read_graph
from faircore.data.reading.columns.outcomes import infer_favourable_values
from faircore.data.reading.files import read_tables
from faircore.data.reading.parsing.categories import parse_categories
from faircore.data.reading.suggestions import (
    suggest_decision,
    suggest_group,
    suggest_id,
    suggest_outcome,
    suggest_status_column,
)
from helpers.tables import build_edge_table, build_node_table, get_warnings

ROWS = np.arange(60)
APPLICATIONS = pd.DataFrame(
    {
        "Region": ["North", "South", "West"] * 20,
        "Applicant ID": [f"A-{row % 55}" for row in ROWS],
        "Decision date": [f"2024-03-{1 + row % 9:02}" for row in ROWS],
        "Marital status": ["Single", "Married"] * 30,
        "Applicant gender": np.where(ROWS % 7 < 3, "Female", "Male"),
        "Ethnic origin": np.where(ROWS % 5 < 2, "Asian", "White"),
        "Decision": np.where(ROWS % 11 < 5, "Approved", "Declined"),
        "Repaid": np.where(ROWS % 13 < 6, "Yes", "No"),
    }
)


def test_column_roles_are_suggested_from_names():
    tables = read_tables(APPLICATIONS)
    assert suggest_id(tables) == "Applicant ID"
    assert suggest_group(tables.nodes) == ["Ethnic origin"]
    assert (suggest_decision(tables.nodes), suggest_outcome(tables.nodes)) == ("Decision", "Repaid")
    assert suggest_decision(tables.nodes.select_columns(["Marital status", "Decision date"])) is None


def test_values_decide_where_the_column_name_is_ambiguous():
    headings = {"Decision": "Current Status", "Applicant gender": "Gender (self-ID)", "Ethnic origin": "x"}
    table = read_tables(APPLICATIONS.rename(columns=headings)).nodes
    assert (suggest_status_column(table), suggest_group(table)) == ("Current Status", ["Gender (self-ID)"])


def test_suggest_id_prefers_column_matching_endpoints():
    assert (
        suggest_id(
            read_tables(build_node_table().rename(columns={"id": "badge"}).iloc[:, ::-1], build_edge_table())
        )
        == "badge"
    )


def test_protected_column_gets_a_warning():
    graph = read_graph(APPLICATIONS, group="Ethnic origin", label="Repaid", favourable="Yes")
    columns = [warning.column for warning in get_warnings(graph, "protected_column")]
    assert columns == ["Marital status", "Applicant gender"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Hired?", ("Yes",)), ("is_denied", ("No",)), ("Reoffended", ()), ("Evicted", ()), ("Charged off", ())],
)
def test_infer_favourable_values_requires_unambiguous_column_name(name, expected):
    table = read_tables(pd.DataFrame({name: ["Yes", "No"]})).nodes
    assert infer_favourable_values(parse_categories(table, name), name) == expected
