"""A follow-up survey in the report and in the spreadsheets."""

import html
from copy import replace

import pytest

from faircore import draw_sample, write_report
from faircore.api.auditing import read_input
from faircore.audit import audit
from faircore.reporting.csv_export import build_people_table
from faircore.survey.files import apply_survey
from helpers.audits import simulate_applicants

TRUTH = simulate_applicants(1000)[["person", "group", "district", "hired"]]
TABLE = TRUTH.assign(group=None)
OPTIONS = {"decision": "hired", "id": "person", "group": "group"}


@pytest.fixture(scope="module")
def survey():
    sample = draw_sample(TABLE, size=200, **OPTIONS)
    return [sample.design, TRUTH.loc[TRUTH.person.isin(sample.people.person[:180]), ["person", "group"]]]


def test_report_states_the_survey_and_that_there_was_no_ratio_before(survey, tmp_path):
    result = audit(TABLE, survey=survey, **OPTIONS)
    body = html.unescape(write_report(result, tmp_path / "report.html").read_text().partition("<body>")[2])
    first_page, _, evidence = body.partition("</header>")
    assert "a survey that 180 of 200 answered" in first_page
    assert "assumes that the answers are true" in first_page
    assert evidence.index("The deciding gap") < evidence.index("The follow-up survey")
    assert "No ratio measured" in evidence
    assert "undefined" not in evidence


def test_people_table_has_an_answer_or_an_inferred_group_but_not_both(survey):
    audit_input, _ = read_input(TABLE, None, **OPTIONS)
    graph, _ = apply_survey(audit_input.graph, survey)
    table = build_people_table(replace(audit_input, graph=graph), inferred=True)
    assert table["recorded group"].count() == 0
    assert table["survey answer"].count() == 180
    assert table["survey answer"].isna().equals(table["inferred chance of South"].notna())
