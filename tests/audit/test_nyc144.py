"""The tables of New York City's Local Law 144."""

import numpy as np
import pandas as pd
import pytest

from faircore import read_graph, write_report
from faircore.audit import audit
from faircore.data.assumptions import ReadingError
from faircore.errors import InputError
from faircore.studies.review import ReviewOptions
from faircore.studies.store import StudyStore
from helpers.audits import build_decision_table


def test_reference_is_the_highest_rate_of_any_size_unless_left_out():
    table = build_decision_table(("A", 100, 400), ("B", 200, 400), ("C", 3, 4), (None, 1, 9))
    table = table.rename(columns={"group": "race"})
    result = audit(table, decision="hired", group="race", standard="nyc-144")
    assert [row.impact_ratio for row in result.groups] == [1 / 3, 2 / 3, 1]
    assert (result.reference, result.gaps[0].reference, result.verdict) == ("C", "B", "beyond")
    assert result.unknown_group == 9 and "can give away one person's result" in " ".join(
        result.standard_notes
    )
    result = audit(table, decision="hired", group="race", leave_out_small=True, standard="nyc-144")
    assert [(row.count, row.rate, row.impact_ratio) for row in result.groups[1:]] == [
        (400, 0.5, 1),
        (4, 0.75, None),
    ]


def test_score_is_selected_only_if_strictly_above_the_median():
    table = pd.DataFrame({"race": ["A"] * 5 + ["B"] * 5, "score": [1, 2, 5, 5, 9, 5, 5, 7, 8, 9]})
    result = audit(table, decision="score", group="race", standard="nyc-144")
    assert [row.selected for row in result.groups] == [1, 3]
    assert "above its median, 5" in result.data.subject


def test_hispanic_ethnicity_overrides_race():
    answers = [
        ("Hispanic or Latino", None),
        ("Hispanic or Latino", "White"),
        ("Not Hispanic or Latino", "White"),
    ]
    answers += [("Not Hispanic or Latino", None), (None, "Black")]
    table = pd.DataFrame(answers * 12, columns=["ethnicity", "race"])
    table = table.assign(sex=["Female"] * 30 + ["Male"] * 30, hired=["yes", "no"] * 30)
    result = audit(table, decision="hired", group=["sex", "ethnicity", "race"], standard="nyc-144")
    by_sex, by_race = result.by_column
    assert {row.name: row.count for row in by_race.groups} == {
        "White": 12,
        "Hispanic or Latino": 24,
    }
    assert (by_sex.unknown_group, by_race.unknown_group, result.unknown_group) == (0, 24, 24)
    assert {row.name: row.count for row in result.groups}["Male × Hispanic or Latino"] == 12


def build_applicants(column, hispanic, other):
    """Build 240 rows: 60 Hispanic, 80 White, 80 Black, and 20 with a race and a blank `column`."""
    return pd.DataFrame(
        {
            column: [hispanic] * 60 + [other] * 160 + [None] * 20,
            "EEO category": ["White", "White", "Black or African American", "Black or African American"] * 60,
            "q1": ["F", "M"] * 120,
            "hired": np.arange(240) % 3 == 0,
        }
    )


def count_categories(table, **options):
    result = audit(table, decision="hired", group=list(table.columns[:3]), standard="nyc-144", **options)
    by_race = result.by_column[0]
    return [row.count for row in by_race.groups], by_race.groups[-1].name, by_race.unknown_group


EXPECTED_COUNTS = [80, 80, 60], "Hispanic or Latino", 20


@pytest.mark.parametrize(
    "ethnicity",
    [
        ("Hispanic or Latino?", "yes", "no"),
        ("origin", "Latino", "Non-Hispanic"),
        ("e", "HISPANIC", "NOT_HISPANIC"),
    ],
)
def test_evident_columns_need_no_mapping_and_blank_ethnicity_is_unknown(ethnicity):
    assert count_categories(build_applicants(*ethnicity)) == EXPECTED_COUNTS


@pytest.mark.parametrize(
    "ethnicity", [("non_hispanic", "no", "yes"), ("ethnicity", "H", "N"), ("ethnicity", "1", "2")]
)
def test_coded_ethnicity_is_a_question_that_group_names_answer(ethnicity):
    table = build_applicants(*ethnicity)
    with pytest.raises(ReadingError, match="--group-name") as error:
        count_categories(table)
    key = ":".join(ethnicity[:2])
    reading = next(
        reading
        for reading in error.value.readings
        if reading.changes["group_names"][key] == "Hispanic or Latino"
    )
    assert count_categories(table, **reading.changes) == EXPECTED_COUNTS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": ["q1", "age"]}, "sex, race and ethnicity only, and 'age'"),
        ({"group": ["q1", "gender"]}, "Both 'q1' and 'gender' give sex"),
        ({"surname": "surname"}, "does not accept inferred groups"),
        ({"surname": "surname", "group": "race"}, "does not accept inferred groups"),
    ],
)
def test_other_columns_and_inferred_groups_are_refused(options, message):
    table = build_applicants("age", "under 40", "40 or over").assign(
        surname="Garcia", race=None, gender=lambda rows: rows.q1
    )
    with pytest.raises(InputError, match=message):
        audit(table, decision="hired", standard="nyc-144", **options)


def test_proxies_are_ignored_where_few_groups_are_recorded():
    table = pd.DataFrame(
        {"race": ["White", "Hispanic"] * 6 + [None] * 228, "surname": ["Yoder", "Garcia"] * 120}
    )
    table["hired"] = table.surname == "Yoder"
    result = audit(table, decision="hired", group="race", surname="surname", standard="nyc-144")
    assert result.unknown_group == 228 and not any(row.inferred_count for row in result.groups)


def test_saved_study_with_other_columns_gives_its_report_without_the_tables(tmp_path):
    graph = read_graph(build_applicants("age", "young", "old"), group=["q1", "age"], drop="hired")
    review = ReviewOptions.from_column("hired", threshold=None, standard="nyc-144")
    study = StudyStore(tmp_path / "store").add_graph(graph, review)
    html = write_report(study, tmp_path / "report.html").read_text()
    assert "tables are omitted" in html and "Local Law 144 tables" not in html
