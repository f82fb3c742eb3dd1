"""The wording of an audit's headline, findings table and next step."""

from copy import replace

import numpy as np
import pandas as pd
import pytest

from faircore.audit.inputs import AuditInput, ModelSource
from faircore.audit.options import AuditOptions
from faircore.reporting.auditing import audit_decisions
from faircore.reporting.findings_table import render_findings_table
from faircore.reporting.terminal import format_audit_text
from helpers.audits import audit_counts, audit_table, build_decision_table, simulate_applicants
from helpers.graphs import build_small_graph


def audit_jobs(jobs, **options):
    """Audit a table that has the counts of `build_decision_table` in each of `jobs`."""
    table = pd.concat(build_decision_table(*groups).assign(job=job) for job, groups in jobs.items())
    return audit_table(table, **options)


def test_worse_off_group_is_named_first_for_either_reference():
    groups = ("Men", 500, 1000), ("Women", 300, 1000)
    default, switched = audit_counts(*groups), audit_counts(*groups, reference="Women")
    assert switched.findings == default.findings
    assert (
        switched.summary
        == default.summary
        == (
            "Large gap found. Women fared worse than Men: 30.0% selected against 50.0%, impact ratio 0.60. "
            "Statistically significant, and firmly beyond the 0.8 limit."
        )
    )


@pytest.mark.parametrize(
    ("column", "names", "expected"),
    [
        ("sex", ["F", "M"], "Women fared worse than Men"),
        ("shift", ["F", "M"], "People with shift = F fared worse than people with shift = M"),
        ("region", ["2", "1"], "People with region = 2 fared worse than people with region = 1"),
        ("race", ["Black", "White"], "The Black group fared worse than the White group"),
    ],
)
def test_subject_is_a_plain_name_or_a_code_with_its_column(column, names, expected):
    table = build_decision_table((names[0], 300, 1000), (names[1], 500, 1000))
    assert audit_table(table.rename(columns={"group": column}), group=column).headline.startswith(expected)


def test_tied_rates_name_two_groups():
    result = audit_counts(("North", 50, 100), ("South", 50, 100), ("East", 50, 100))
    assert all(row.group != row.reference for row in result.rows) and "fared alike" in result.headline


def test_selection_and_refusal_gaps_share_one_row():
    result = audit_counts(("North", 450, 500), ("South", 430, 500))
    assert [gap.verdict for gap in result.all_gaps] == ["within", "cannot_tell"]
    assert [(row.measure, row.verdict) for row in result.rows] == [("refusal_gap", "cannot_tell")]
    assert "14.0% got the unfavourable result against 10.0%, refusal ratio 1.40" in result.headline


def test_impractical_number_of_records_is_not_advised():
    result = audit_counts(("North", 500, 1000), ("South", 401, 1000))
    assert (result.next_step.action, result.gaps[0].records_needed) == ("add_records", None)


def test_firm_stratum_is_listed_under_a_likely_pooled_gap():
    result = audit_jobs(
        {"a": (("F", 25, 100), ("M", 65, 100)), "b": (("F", 36, 60), ("M", 27, 60))}, by="job"
    )
    assert [(row.scope, row.verdict) for row in result.rows[::2]] == [
        ("overall", "likely_beyond"),
        ("stratum", "beyond"),
    ]
    assert [row.value for row in result.detail_rows] == ["a", "b"]
    assert result.headline.endswith("A separate, surer gap arises where 'job' is 'a'.")
    html = render_findings_table(result)
    assert '<th scope="row">group = F, where &#39;job&#39; is &#39;a&#39;<small>' in html
    assert html.count('class="swatch"') == 2


@pytest.mark.parametrize(
    ("options", "expected_text", "action"),
    [
        ({}, "Within each 'job', the gap disappears.", "compare_within"),
        ({"by": "job"}, "Within each 'job', the gap disappears.", "review_controls"),
    ],
)
def test_headline_gives_one_like_for_like_result(options, expected_text, action):
    jobs = {"a": (("Women", 180, 900), ("Men", 60, 300)), "b": (("Women", 180, 300), ("Men", 540, 900))}
    result = audit_jobs(jobs, **options)
    assert result.headline.endswith(expected_text) and result.next_step.action == action
    assert "'job'" in result.next_step.text and result.summary.startswith("Large gap overall.")


def test_headline_names_stratum_that_contradicts_the_average():
    jobs = {
        "a": (("Women", 89, 108), ("Men", 512, 825)),
        "b": (("Women", 17, 25), ("Men", 353, 560)),
        "c": (("Women", 451, 1702), ("Men", 353, 1306)),
    }
    headline = audit_jobs(jobs, by="job").headline
    assert headline.endswith("Within each 'job', the gap disappears on average, but reverses in 'a'.")


def test_ratio_near_the_limit_is_not_rounded_to_the_limit():
    assert "ratio 0.796." in audit_counts(("A", 398, 1000), ("B", 500, 1000)).summary


def test_rows_are_ordered_by_harm_and_terminal_prints_them():
    result = audit_counts(
        ("A", 980, 2000), ("B", 1000, 2000), ("C", 600, 2000), ("D", 400, 2000), ("E", 45, 100)
    )
    assert [row.group for row in result.rows] == ["D", "C", "E", "A"]
    summary, table, _, next_step = format_audit_text(result).split("\n\n")
    assert summary == result.summary and result.next_step.text in next_step
    assert [line.split()[2] for line in table.splitlines()[1:]] == ["D", "C", "E", "A"]
    assert {"headline", "summary", "brief", "findings", "rows", "next_step"} <= set(result.model_dump())


def test_reference_row_has_its_rate_if_the_last_row_has_none():
    result = audit_counts(("A", 200, 1000), ("B", 300, 1000), ("C", 500, 1000))
    html = render_findings_table(result, [result.rows[0], replace(result.rows[1], rates=(None, None))])
    assert "<td>50.0%" in html


def test_table_escapes_names_and_shows_error_ratios():
    table = simulate_applicants(600).replace({"South": "<script>South"})
    html = render_findings_table(audit_table(table, label="performed", favourable="good", drop="score"))
    assert "&lt;script&gt;South" in html and "<script>" not in html and "False negative ratio" in html


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (ModelSource("GCN", 0, 1200), "1,200 test people, whom it never saw in training."),
        (
            ModelSource("GCN", 0, 90, unlabelled_count=7),
            "It never saw their outcomes, and 7 of them have none.",
        ),
        (
            ModelSource("GCN", 0, 90, missing=0.4),
            "training. 40% of their recorded groups were hidden on purpose",
        ),
    ],
)
def test_subject_describes_the_audited_model(source, expected):
    graph = build_small_graph()
    audit_input = AuditInput(graph, graph.labels == 1, np.arange(graph.node_count), source=source)
    data = audit_decisions(audit_input, AuditOptions()).data
    assert data.subject.startswith("The decisions of GCN (repeat 1) on ") and expected in data.subject
    assert data.settings["Model audited"] == "GCN, repeat 1 (seed 0)"


def test_group_value_containing_the_cross_separator_is_not_split():
    table = build_decision_table(("2 × 4", 20, 100), ("Other", 60, 100)).assign(sex="Women")
    result = audit_table(table, group=["group", "sex"])
    assert result.groups[0].factor_labels == ("2 × 4", "Women")
    assert "factor_labels" not in result.model_dump()["groups"][0]


def test_table_of_several_group_columns_has_no_swatches():
    table = build_decision_table(("A", 20, 100), ("B", 60, 100)).assign(sex=["F", "M"] * 100)
    html = render_findings_table(audit_table(table, group=["group", "sex"]))
    assert 'scope="row"' in html and 'class="swatch"' not in html
