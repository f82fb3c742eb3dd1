"""Codes, bands and labelled points among the numbers of a control."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from faircore import read_graph
from faircore.audit import audit
from faircore.audit.conditional.covariates import read_controls
from faircore.audit.inputs import build_column_input
from faircore.audit.options import AuditOptions
from faircore.data.options import DecisionColumn
from faircore.data.reading.builder import read_with_encoding
from faircore.data.reading.encoding import parse_column
from faircore.data.table import convert_frame
from helpers.tables import HIRING_TABLE

SCORES = np.random.default_rng(0).normal(700, 50, len(HIRING_TABLE)).round()
ROW_INDICES = np.arange(len(SCORES))


def compute_residual(values, target):
    """Return the largest error of the best linear fit of `target` on the control terms of `values`."""
    graph = read_graph(HIRING_TABLE.assign(control=values), group="sex", drop="hired")
    terms = read_controls(
        build_column_input(graph, AuditOptions(decision=DecisionColumn(name="hired"))), ["control"]
    ).terms
    design = np.column_stack([np.ones(len(target)), terms.T])
    return np.abs(design @ np.linalg.lstsq(design, target)[0] - target).max()


@pytest.mark.parametrize(
    "codes", [[999999.4], [0], [12345], [0, 7777.5, 7778.5], ["<500", ">900"], ["Exempt", None, 0]], ids=str
)
def test_each_special_value_has_its_own_effect(codes):
    values, target = SCORES.astype(object), SCORES.copy()
    for index, code in enumerate(codes):
        values[index::20], target[index::20] = code, 600 + 70 * index
    assert compute_residual(values, target) < 0.01


@pytest.mark.parametrize(("direct_effect", "expected"), [(0, False), (1, True)])
def test_rows_with_a_missing_control_do_not_make_a_gap_significant(direct_effect, expected):
    rng = np.random.default_rng(0)
    is_adverse = rng.random(4000) < 0.5
    scores = rng.normal(1 - 2 * is_adverse)
    is_hired = 2 * scores - direct_effect * is_adverse > rng.logistic(size=len(scores))
    scores[rng.random(len(scores)) < 0.2] = np.nan
    table = pd.DataFrame({"sex": np.where(is_adverse, "F", "M"), "hired": is_hired, "rating": scores})
    (gap,) = audit(table, decision="hired", group="sex", control="rating").adjusted
    assert gap.p_value < 0.001 and gap.more_than_chance == expected
    assert (gap.reason == "incomplete") != expected


def test_one_extreme_value_does_not_flatten_the_slope():
    assert compute_residual(np.where(ROW_INDICES, SCORES, 1_234_567), SCORES) < 0.01


@pytest.mark.parametrize(("plain", "scale"), [("45", 1), ("45%", 0.01), ("0.45", 0.01)])
def test_bands_among_numbers_are_values(plain, scale):
    frame = pd.DataFrame({"dti": ["<20%", "20%-<30%", ">60%", "Exempt", *[plain] * 20]})
    column = parse_column(convert_frame(frame, "loans"), "dti", "number")
    np.testing.assert_allclose(column.content[:5], scale * np.array([20, 25, 61, np.nan, 45]), rtol=1e-6)


def test_band_is_scored_as_in_training():
    frame = pd.DataFrame({"dti": [">60%", *np.linspace(0.2, 0.6, 30).round(2).astype(str)]})
    graph = read_graph(frame)
    np.testing.assert_array_equal(read_with_encoding(graph.encoding, frame[:1]).features, graph.features[:1])


@pytest.mark.parametrize(
    ("codes", "labels", "expected"),
    [
        ([1, 2, 3, 10], {1: "Poor", 10: "Outstanding"}, ["1", "2", "3", "10"]),
        ([1, 2, 3, 4, 5], {1: "Low", 3: "Fair", 5: "High"}, ["1", "2", "3", "4", "5"]),
        ([1, 2, 3, 8, 99], {1: "Low", 3: "High", 8: "Don't know", 99: "Left"}, ["1", "2", "3", None, None]),
        ([1, 2, 3, 4], {1: "White", 2: "Black", 3: "Asian"}, ["White", "Black", "Asian", "4"]),
        ([0, 1], {1: "Hired"}, ["0", "Hired"]),
    ],
)
def test_partly_labelled_scale_stays_numeric(tmp_path, codes, labels, expected):
    path = tmp_path / "people.sav"
    pyreadstat.write_sav(pd.DataFrame({"x": codes, "y": 1}), path, variable_value_labels={"x": labels})
    assert read_graph(path).table.get_text("x").to_pylist() == expected
