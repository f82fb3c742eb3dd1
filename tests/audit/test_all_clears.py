"""An all-clear covers the whole file: every column, every site and every small group."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.misleading_tables import JOB_COUNT, simulate_job_codes
from helpers.audits import (
    audit_counts,
    audit_table,
    build_decision_table,
    mask_groups_randomly,
    simulate_applicants,
)


def build_site_table(**sites):
    return pd.concat(
        [build_decision_table(*groups).assign(site=site) for site, groups in sites.items()], ignore_index=True
    )


def simulate_jobs(ratio=0.65):
    """Simulate equal pooled rates with `ratio` within each job. `job` is a code from 0."""
    table, _ = simulate_job_codes(ratio, np.random.default_rng(0))
    return table.assign(job=table.job_code - 100).drop(columns="job_code")


def list_hidden_gaps(result):
    return [(look.column, look.group) for look in result.looks if look.shows == "hidden_gap"]


EQUAL_GROUPS = [("A", 600, 1500), ("B", 600, 1500)]


def test_column_that_nearly_restates_the_decision_is_screened():
    table = build_site_table(eng=[("A", 60, 1000), ("B", 0, 1000)], temp=[("A", 960, 1000), ("B", 960, 1000)])
    result = audit_table(table)
    assert (result.verdict, list_hidden_gaps(result)) == ("cannot_tell", [("site", "B")])
    assert result.looks[0].values == ("eng",)


@pytest.mark.parametrize(
    "format_job",
    [
        pytest.param(lambda job, row: 100 + job, id="80 codes"),
        pytest.param(lambda job, row: f"job {job}-{row % 4}", id="320 names"),
        pytest.param(lambda job, row: job + JOB_COUNT * (row % 12), id="960 codes"),
        pytest.param(lambda job, row: round(1 + job // 8 + (job % 8 + 1) / 10, 1), id="grades"),
    ],
)
def test_screening_finds_a_gap_within_many_jobs(format_job):
    table = simulate_jobs()
    result = audit_table(table.assign(job=list(map(format_job, table.job, table.index, strict=True))))
    assert (result.verdict, list_hidden_gaps(result)) == ("cannot_tell", [("job", "B")])
    assert (result.rows[0].scope, result.rows[0].column) == ("strata", "job")


def test_screening_reads_every_column_but_the_dropped():
    table = simulate_jobs()
    noise = pd.DataFrame(np.random.default_rng(1).integers(3, size=(len(table), 210))).add_prefix("x")
    table = pd.concat([noise, table], axis=1)
    assert list_hidden_gaps(audit_table(table)) == [("job", "B")]
    result = audit_table(table, drop="job")
    assert (result.verdict, result.looks, result.uncleared) == ("within", [], [])


def test_gap_that_a_column_cannot_exclude_withholds_the_all_clear():
    table = build_site_table(
        easy=[("A", 300, 500), ("B", 738, 1500)], hard=[("A", 525, 1500), ("B", 143, 500)]
    )
    assert audit_table(table, drop="site").verdict == "within"
    result = audit_table(table)
    assert (result.verdict, result.gaps[0].verdict, result.looks) == ("cannot_tell", "cannot_tell", [])
    assert [(part.column, part.reason) for part in result.uncleared] == [("site", "inconclusive")]


@pytest.mark.parametrize("recorded", [[], [("A", 4, 10), ("B", 4, 10)]])
def test_unrecorded_site_withholds_the_all_clear(recorded):
    table = build_site_table(North=EQUAL_GROUPS, South=[(None, 800, 2000), *recorded])
    assert audit_table(table, drop="site").verdict == "within"
    result = audit_table(table)
    assert (result.verdict, result.gaps[0].verdict) == ("cannot_tell", "cannot_tell")
    assert [(part.reason, part.values, part.people) for part in result.uncleared] == [
        ("unrecorded", ("South",), 2000 + 10 * len(recorded))
    ]
    assert "'South'" in result.summary and "(40% of people)" in result.uncleared[0].finding


@pytest.mark.parametrize("site", [None, "N/A", "Unknown"])
@pytest.mark.parametrize(("row_count", "expected"), [(100, "within"), (2000, "cannot_tell")])
def test_unrecorded_part_without_a_site_withholds_the_all_clear_if_large(site, row_count, expected):
    table = build_site_table(North=EQUAL_GROUPS, South=EQUAL_GROUPS, old=[(None, 0.4 * row_count, row_count)])
    assert audit_table(table.replace({"site": {"old": site}})).verdict == expected


def test_unrecorded_period_withholds_the_all_clear():
    table = build_site_table(new=EQUAL_GROUPS, old=[(None, 400, 1000)])
    days = np.random.default_rng(0).integers(180, size=len(table)) + 182 * (table.pop("site") == "new")
    result = audit_table(table.assign(applied=(np.datetime64("2024-01-01") + days.to_numpy()).astype(str)))
    assert (result.verdict, result.uncleared[0].people) == ("cannot_tell", 1000)


@pytest.mark.parametrize(("row_count", "expected"), [(30, "beyond"), (2000, "likely_beyond")])
def test_gap_is_not_firm_if_an_unrecorded_site_could_overturn_it(row_count, expected):
    recorded = [("A", 750, 1500), ("B", 450, 1500)]
    result = audit_table(build_site_table(North=recorded, South=[(None, 0.4 * row_count, row_count)]))
    assert (result.verdict, result.gaps[0].verdict, len(result.uncleared)) == (expected, expected, 1)


def test_nonresponse_to_other_questions_is_not_an_unrecorded_site():
    table = build_decision_table(*EQUAL_GROUPS, (None, 400, 1000))
    answers = np.where(table.index % 2, "yes", "no")
    table = table.assign(
        carer=np.where(table.group.isna(), "Prefer not to say", answers),
        coded=table.group.map({"A": 1, "B": 2}).fillna(3),
    )
    result = audit_table(table)
    assert (result.verdict, result.uncleared) == ("within", [])


def test_small_group_with_a_significant_gap_is_in_the_headline():
    large_groups = [("North", 600, 3000), ("South", 600, 3000)]
    result = audit_counts(*large_groups, ("Islands", 0, 19))
    gap = next(gap for gap in result.gaps if gap.group == "Islands")
    assert (result.verdict, gap.significant_alone) == ("cannot_tell", True)
    assert gap.p_value == pytest.approx(0.02, abs=0.002) and "Islands group fared worse" in result.summary
    assert audit_counts(*large_groups, ("Islands", 2, 19)).verdict == "within"


def test_left_out_copy_of_the_group_does_not_affect_the_estimate():
    table = simulate_applicants(2000)[["group", "district", "hired"]]
    table = mask_groups_randomly(table, 0.3)
    table["coded"] = table.group.map({"North": 1, "South": 2}).fillna(1)
    result = audit_table(table)
    assert "coded" in result.data.left_out and result.gaps == audit_table(table, drop="coded").gaps


def test_gap_held_back_by_extra_blanks_is_significant_and_first():
    cells = [
        *((f"{race}|{sex}", 160, 400) for race in ("Asian", "Black", "White") for sex in ("Men", "Women")),
        ("Native|Men", 40, 100),
        ("Native|Women", 17, 100),
        (None, 271, 610),
    ]
    table = build_decision_table(*cells)
    table[["race", "sex"]] = table.pop("group").str.split("|", expand=True)
    result = audit_table(table, group=["race", "sex"])
    gap = next(gap for gap in result.gaps if gap.group == "Native × Women")
    assert (gap.verdict, gap.more_than_chance, gap.held_back_by_extra_blanks) == ("cannot_tell", True, True)
    assert gap.p_value < 0.001 and gap.finding in result.findings[0]
    assert result.rows[0].reason == "extra_blanks"
