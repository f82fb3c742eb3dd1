"""Protected characteristics are not model inputs unless `keep` names them."""

import numpy as np
import pandas as pd
import pytest

from faircore.audit.inputs import build_column_input
from faircore.audit.options import AuditOptions
from faircore.data.datasets import load_dataset
from faircore.data.reading import read_graph
from faircore.data.reading.builder import drop_feature_column, read_with_encoding
from faircore.data.reading.protected import find_protected_inputs
from faircore.data.reading.rebuild import rebuild_graph, recover_options
from faircore.data.schema import ColumnRole

ROW_COUNT = 400
AGES, AMOUNTS, FLAGS = range(18, 71), range(100, 9000, 37), (0, 1)
BIRTH_DATES = [f"{year}-03-15" for year in range(1950, 2003)]
OPTIONS = {"label": "good", "favourable": "yes", "group": "team"}


def build_frame(seed=0, **values_by_column):
    """Return a table in which only the columns of `values_by_column` depend on `seed`."""
    fixed, rng = np.random.default_rng(100), np.random.default_rng(seed)
    columns = {
        "team": fixed.choice(["a", "b"], ROW_COUNT),
        "skill": fixed.normal(size=ROW_COUNT),
        "good": fixed.choice(["yes", "no"], ROW_COUNT),
    }
    return pd.DataFrame(
        columns | {name: rng.choice(list(values), ROW_COUNT) for name, values in values_by_column.items()}
    )


PROTECTED_COLUMNS = {
    **dict.fromkeys(["Age", "AGEGROUP", "age2", "borrower_age", "age at loan origination"], AGES),
    **dict.fromkeys(["account_holder_age", "Age of applicant", "exact age", "edad"], AGES),
    **dict.fromkeys(["applicantSex", "is_female", "race_Black", "White", "Married", "Single"], FLAGS),
    **dict.fromkeys(["has_disability", "disabled", "over_40", "us_citizen", "ethnicity code"], FLAGS),
    **dict.fromkeys(["DOB", "Date of birth", "d1"], BIRTH_DATES),
    "birth_year": range(1950, 2003),
    "country_of_birth": ["p", "q", "r"],
    "v1": ["M", "F"],
    "v2": ["White", "Black or African American", "Asian", "Other", "Prefer not to say"],
    "v3": ["Hispanic or Latino", "Not Hispanic or Latino"],
    "v4": ["Married-civ-spouse", "Never-married", "Divorced"],
    "v5": ["Christian", "Muslim", "No religion", "Hindu"],
    "v6": ["18-24", "25-44", "45-64", "65+"],
    "v7": ["Mr", "Mrs", "Ms"],
    "v8": ["Disabled", "Not disabled"],
    "v9": ["Polish", "British", "Nigerian"],
    "v10": list("WBH"),
}
ORDINARY_COLUMNS = {
    **dict.fromkeys(["loan age", "age_of_accounts", "VehicleAge", "page", "average", "wage", "usage"], AGES),
    **dict.fromkeys(["mortgage", "manager", "coverage", "grace_period", "stage", "mileage"], AGES),
    **dict.fromkeys(["single_family", "white_collar", "autopay_disabled", "Essex", "blacklisted"], FLAGS),
    **dict.fromkeys(["race_time", "birth_weight", "disability_premium", "bridge_age"], AMOUNTS),
    "hire_date": BIRTH_DATES,
    "size": ["S", "M", "L"],
    "grade": list("ABCDF"),
    "paint": ["White", "Black", "Red", "Blue"],
    "room": ["Single", "Double"],
    "alerts": ["Enabled", "Disabled"],
    "hours": ["20-29", "30-39", "40-49", "50+"],
}


@pytest.mark.parametrize(
    ("columns", "role"), [(PROTECTED_COLUMNS, "protected"), (ORDINARY_COLUMNS, "feature")]
)
def test_columns_are_classified_by_heading_or_values(columns, role):
    graph = read_graph(build_frame(**columns), **OPTIONS)
    assert set(graph.encoding.get_columns(ColumnRole(role))) - {"skill"} == set(columns)


def test_protected_values_change_no_training_or_scoring_input():
    frames = [build_frame(seed, age=AGES, race=["White", "Black"]) for seed in (0, 1)]
    first, second = (read_graph(frame, neighbours=3, **OPTIONS) for frame in frames)
    assert first.fingerprint == second.fingerprint
    assert set(first.encoding.left_out) == {"age", "race"}
    scored = read_with_encoding(first.encoding, frames[1].drop(columns="race"))
    assert np.array_equal(scored.features, first.features) and np.array_equal(scored.edges, first.edges)


def test_keep_restores_a_protected_column_and_read_as_does_not():
    frame = build_frame(age=AGES, race=["White", "Black"])
    graph = read_graph(frame, keep="age", read_as={"race": "category"}, **OPTIONS)
    assert find_protected_inputs(graph) == {"age": "age"}
    codes = {warning.column: warning.code for warning in graph.metadata.warnings}
    assert (codes["age"], codes["race"]) == ("protected_input", "protected_column")


def test_similarity_edges_follow_the_features():
    frame = build_frame(age=AGES)
    expected = read_graph(frame, neighbours=3, **OPTIONS).edges
    dropped = drop_feature_column(read_graph(frame, neighbours=3, keep="age", **OPTIONS), "age")
    graph = read_graph(frame, neighbours=3, group="team")
    assigned = rebuild_graph(graph, recover_options(graph).replace(label="good", favourable="yes"))
    assert np.array_equal(dropped.edges, expected) and np.array_equal(assigned.edges, expected)


def test_audit_reads_protected_columns():
    graph = read_graph(build_frame(age=AGES), group="team")
    audit_input = build_column_input(graph, AuditOptions(decision={"name": "good", "selected": "yes"}))
    assert audit_input.graph.feature_sources == ("age", "skill")


def test_built_in_data_has_no_protected_role():
    graph = load_dataset("lending", dials={"size": 300})
    assert not graph.encoding.get_columns(ColumnRole.PROTECTED) and not find_protected_inputs(graph)
