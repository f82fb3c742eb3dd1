"""No output discloses one person's decision, outcome or rare value."""

import numpy as np
import pandas as pd
import pytest

from faircore.audit import audit
from helpers.audits import build_decision_table, simulate_applicants

FREE_TEXT = "see Ana Hart about her treatment"


def audit_hiring(table, **options):
    return audit(table, **{"decision": "hired", "group": "group"} | options)


def test_result_is_independent_of_single_member_groups_decision_and_outcome():
    def dump_audit(hired, performed):
        table = simulate_applicants(400)[["group", "hired", "performed"]]
        table.loc[0] = "East", hired, performed
        return audit_hiring(table, label="performed", favourable="good").model_dump(exclude={"sources"})

    baseline = dump_audit("yes", "good")
    assert baseline == dump_audit("no", "good") == dump_audit("no", "poor")
    assert [row["withheld"] for row in baseline["groups"]] == [True, False, False]
    assert baseline["selected"] is None and baseline["verdict"] != "cannot_tell"


def build_crossed_table(*groups):
    """Build a table from ("sex,race", selected_count, row_count) triples. An empty level is missing."""
    table = build_decision_table(*groups)
    table[["sex", "race"]] = table.pop("group").str.split(",", expand=True).replace("", None)
    return table


def test_suppressed_gap_keeps_its_verdict_and_rounded_rates():
    table = build_crossed_table(("F,P", 11, 100), ("F,Q", 1, 2), ("M,P", 51, 100), ("M,Q", 30, 60))
    result = audit_hiring(table, group=["sex", "race"])
    gap = next(gap for gap in result.gaps if gap.group == "F × P")
    assert (gap.withheld, gap.verdict, gap.recorded.value, gap.p_value) == (True, "beyond", None, None)
    assert gap.rates == (0.1, 0.5) and result.groups[0].approximate_rate.value == 0.1
    assert " of 100" not in gap.finding


def test_result_is_independent_of_decision_of_single_row_with_one_missing_column():
    cells = [(f"{sex},{race}", 80, 200) for sex in "FM" for race in "PQ"]
    refused, hired = (
        audit_hiring(build_crossed_table(*cells, ("F,", decision, 1)), group=["sex", "race"])
        for decision in (0, 1)
    )
    assert refused.model_dump() == hired.model_dump()
    assert [row.approximate_rate.value for row in hired.by_column[0].groups] == [0.4, None]
    assert not any(row.withheld for table in (hired, hired.by_column[1]) for row in table.groups)


def test_outcomes_of_single_row_with_one_missing_column_cannot_be_subtracted():
    table = build_crossed_table(*[(f"{sex},{race}", 80, 200) for sex in "FM" for race in "PQ"], ("F,", 0, 1))
    table["good"] = np.arange(len(table)) % 2
    result = audit_hiring(table, group=["sex", "race"], label="good", favourable=1)
    assert [row.precision for row in result.by_column[0].groups] == [None, 0.5]


def test_total_is_not_relied_on_where_only_selected_rows_have_outcomes():
    table = build_decision_table(("A", 50, 100), ("B", 30, 80), ("C", 1, 2))
    table["good"] = pd.Series(np.arange(len(table)) % 2).where(table.hired == "yes")
    result = audit_hiring(table, label="good", favourable=1)
    assert result.data.with_outcome == 81
    assert [row.withheld for row in result.groups] == [False, True, True]


def test_stratified_ratio_is_rounded_where_a_stratum_row_is_suppressed():
    jobs = {
        "a": [("F", 20, 61), ("M", 40, 70)],
        "b": [("F", 13, 47), ("M", 30, 50)],
        "c": [("F", 1, 2), ("M", 9, 20)],
    }
    table = pd.concat(build_decision_table(*groups).assign(job=job) for job, groups in jobs.items())
    result = audit_hiring(table, by="job")
    assert not any(row.withheld for row in result.groups)
    assert result.across[0].recorded_ratio.value == round(result.across[0].recorded_ratio.value, 2)


def test_error_rates_with_small_denominators_are_suppressed():
    table = build_decision_table(("A", 50, 100), ("B", 1, 40))
    result = audit_hiring(table.assign(good=np.arange(140) % 2), label="good", favourable=1)
    assert [row.precision for row in result.groups] == [0.5, None]
    assert result.groups[1].rate == 1 / 40 and result.opportunity_gaps[0].withheld


@pytest.mark.parametrize("options", [{}, {"group": ["group", "performed"]}, {"unknown_groups": FREE_TEXT}])
def test_free_text_in_group_column_is_redacted(options):
    table = simulate_applicants(200)
    table.loc[0, "group"] = FREE_TEXT
    assert "Hart" not in audit_hiring(table, **options).model_dump_json()


def test_rare_stratum_value_is_redacted():
    table = simulate_applicants(200)
    table.loc[0, "performed"] = FREE_TEXT
    assert "Hart" not in audit_hiring(table, by="performed").model_dump_json()


def test_small_group_in_one_column_does_not_suppress_other_column():
    table = simulate_applicants(3000)[["group", "hired", "noise"]]
    table["origin"] = np.where(table.pop("noise") > 0, "Near", "Far")
    table.loc[:2, "origin"] = "Abroad"
    by_group, by_origin = audit_hiring(table, group=["group", "origin"]).by_column
    assert by_group.gaps[0].verdict == "beyond" and not any(row.withheld for row in by_group.groups)
    gap = by_origin.gaps[-1]
    covered = table[table.origin == gap.group]
    assert (gap.withheld, gap.rates[0]) == (True, pytest.approx(np.mean(covered.hired == "yes"), abs=0.005))


@pytest.mark.parametrize("selected", [30, 90])
def test_result_is_independent_of_single_missing_rows_decision(selected):
    refused, hired = (
        audit_hiring(build_decision_table(("F", selected, 100), ("M", 60, 100), (None, decision, 1)))
        for decision in (0, 1)
    )
    assert refused.model_dump() == hired.model_dump()
    rates = {"F": (selected / 101, (selected + 1) / 101), "M": (60 / 101, 61 / 101)}
    (gap,) = hired.gaps
    assert gap.bounds.low == pytest.approx(rates[gap.group][0] - rates[gap.reference][1])
    assert gap.bounds.high == pytest.approx(rates[gap.group][1] - rates[gap.reference][0])
