"""Error rates, power and the verdicts of pooled comparisons."""

from copy import replace

import numpy as np
import pandas as pd
import pytest

from faircore.audit import audit
from faircore.audit.evaluation import evaluate_audit
from faircore.audit.family import ComparisonFamily
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.inputs import build_column_input
from faircore.audit.options import AuditOptions
from faircore.audit.results import FLAGGED_VERDICTS, Range
from faircore.audit.statistics import compute_statistics
from faircore.audit.tables import build_breakdown
from faircore.data.reading import read_graph
from faircore.reporting.text.audit.result import describe_audit
from faircore.stats.contingency import ContingencyTable
from helpers.audits import audit_counts, mask_groups_randomly, simulate_applicants


def simulate_verdicts(rates, group_size, audit_count):
    rng = np.random.default_rng(0)
    for _ in range(audit_count):
        table = np.zeros((len(rates) + 1, 3, 2), int)
        table[:-1, 2, 1] = rng.binomial(group_size, rates)
        table[:-1, 2, 0] = group_size - table[:-1, 2, 1]
        family = ComparisonFamily(
            [GroupStatistics("group", tuple("ABCDEFGH"[: len(rates)]), ContingencyTable(table))],
            AuditOptions(),
        )
        yield {
            comparison.group: comparison.verdict
            for comparison in family.comparisons
            if comparison.measure == "dp_gap"
        }


@pytest.mark.parametrize(("high", "low"), [(1, 1), (1, 7), (4, 4), (7, 1)])
@pytest.mark.parametrize("group_size", [30, 2000])
def test_firm_verdict_rate_is_at_most_alpha_at_the_limit(high, low, group_size):
    audits = list(simulate_verdicts([0.5] * high + [0.4] * low, group_size, 150))
    assert np.mean(["beyond" in verdicts.values() for verdicts in audits]) <= 0.05
    assert (
        np.mean(
            [any(verdicts.get(group) == "within" for group in range(high, high + low)) for verdicts in audits]
        )
        <= 0.05
    )


@pytest.mark.parametrize(("groups", "group_size"), [(2, 100), (5, 60)])
def test_false_positive_rate_is_at_most_alpha_without_a_gap(groups, group_size):
    audits = simulate_verdicts([0.4] * groups, group_size, 400)
    assert (
        np.mean([any(verdict in FLAGGED_VERDICTS for verdict in verdicts.values()) for verdicts in audits])
        <= 0.05
    )


@pytest.mark.parametrize("groups", [2, 8])
def test_power_is_at_least_90_percent_with_large_groups(groups):
    unequal = simulate_verdicts([0.3] + [0.5] * (groups - 1), 2000, 50)
    assert np.mean([verdicts[0] == "beyond" for verdicts in unequal]) >= 0.9
    assert (
        np.mean(
            [set(verdicts.values()) == {"within"} for verdicts in simulate_verdicts([0.5] * groups, 2000, 50)]
        )
        >= 0.9
    )


def test_records_needed_gives_a_firm_verdict_and_half_does_not():
    needed = audit_counts(("A", 30, 100), ("B", 50, 100)).gaps[0].records_needed

    def get_verdict(added_count):
        group_size = 10 * round((100 + added_count / 2) / 10 + 0.5)
        return audit_counts(
            ("A", group_size * 3 // 10, group_size), ("B", group_size // 2, group_size)
        ).verdict

    assert (get_verdict(needed), get_verdict(needed / 2)) == ("beyond", "likely_beyond")


def test_verdict_is_cannot_tell_if_recorded_and_estimated_ratios_conflict():
    result = audit_counts(("A", 3000, 3500), ("B", 5000, 5200), (None, 0, 9000))
    gap = result.gaps[0]
    assert gap.recorded.ratio.low > 0.8 > gap.estimated.ratio.high
    assert (gap.verdict, gap.records_needed) == ("cannot_tell", None)
    assert gap.reason == "blanks"


def test_tipping_point_increases_with_the_gap():
    weak, strong = (
        audit_counts(("A", selected, 1000), ("B", 500, 1000), (None, 400, 1000)).gaps[0]
        for selected in (330, 250)
    )
    assert weak.verdict == strong.verdict == "beyond"
    assert 1 < weak.tipping.gamma < strong.tipping.gamma
    assumed, needed = strong.tipping.assumed, strong.tipping.needed
    assert 0.3 < assumed < needed < 1
    assert audit_counts(("A", 250, 1000), ("B", 500, 1000), (None, 2, 5)).gaps[0].tipping is None


def test_small_reference_does_not_mask_a_gap_between_large_groups():
    result = audit_counts(("A", 1500, 5000), ("B", 2200, 5000), ("C", 10, 21))
    assert (result.reference, {gap.verdict for gap in result.gaps}) == ("C", {"cannot_tell"})
    assert (result.verdict, result.other_gaps[0].group, result.other_gaps[0].reference) == (
        "beyond",
        "A",
        "B",
    )


def test_threshold_is_inclusive_in_both_directions():
    table = pd.DataFrame({"group": "A", "score": [1, 2, 2, 3, 4, None]})
    options = {"decision": "score", "group": "group", "threshold": 2}
    assert audit(table, **options).groups[0].rate == 4 / 5
    assert audit(table, **options, lower_is_favourable=True).groups[0].rate == 3 / 5


def test_sources_report_proxy_features_homophily_and_nonresponse():
    table = simulate_applicants()
    by_group = table.sort_values("group").person.to_numpy()
    edges = pd.DataFrame({"source": by_group[:-20], "target": by_group[20:]})
    masked = mask_groups_randomly(table, np.where(table.hired == "no", 0.5, 0.2))
    sources = audit(masked, edges, id="person", decision="hired", group="group").sources
    assert sources.stand_ins[0].column == "district"
    assert "noise" not in [proxy.column for proxy in sources.stand_ins]
    expected_homophily = (masked.group.value_counts(normalize=True) ** 2).sum()
    assert (sources.same_group_links, sources.same_group_by_chance) == pytest.approx(
        (1, expected_homophily), abs=0.02
    )
    path = pd.DataFrame({"source": by_group[:-1], "target": by_group[1:]})  # One link joins two groups.
    assert audit(table, path, id="person", decision="hired", group="group").sources.same_group_links is None
    assert sources.withholding.low < 0.3 < sources.withholding.high
    assert "Withholding is related to the decision" in sources.sentences[-1]


def test_clusters_are_inferred_without_findings_if_no_group_is_recorded():
    result = audit(simulate_applicants(400).drop(columns="group"), decision="hired")
    assert (result.verdict, result.findings, result.unknown_group) == ("cannot_tell", [], 400)
    assert "cannot be measured" in result.summary
    assert [group.name for group in result.clusters.groups] == ["Cluster A", "Cluster B"]


@pytest.mark.parametrize(
    ("groups", "verdict", "more_than_chance", "reason"),
    [
        ([("A", 30, 100), ("B", 50, 100)], "likely_beyond", True, "interval"),
        ([("A", 35, 100), ("B", 46, 100)], "cannot_tell", False, "chance"),
        ([("A", 410, 1000), ("B", 490, 1000)], "cannot_tell", True, "interval"),
        ([("A", 4500, 10_000), ("B", 4900, 10_000)], "within", True, None),
        ([("A", 0, 15), ("B", 40, 80)], "likely_beyond", True, "too_small"),
        ([("A", 120, 10_000), ("B", 220, 10_000)], "beyond", True, None),
    ],
)
def test_verdict_and_significance_are_reported_separately(groups, verdict, more_than_chance, reason):
    result = audit_counts(*groups)
    assert (result.verdict, result.gaps[0].more_than_chance) == (verdict, more_than_chance)
    assert result.gaps[0].reason == reason


def test_refusal_rates_are_compared_if_refusal_is_the_rarer_decision():
    groups = ("A", 1600, 2000), ("B", 1820, 2000)
    result = audit_counts(*groups)
    (refusals,) = result.refusal_gaps
    assert (result.gaps[0].verdict, refusals.verdict, result.verdict) == ("within", "beyond", "beyond")
    assert (refusals.recorded.ratio.value, refusals.shortfall) == pytest.approx((20 / 9, 220))
    assert audit_counts(*groups, refusal_limit=3).verdict == "within"
    assert audit_counts(("A", 30, 100), ("B", 50, 100)).refusal_gaps == []


def test_imbalanced_decision_column_can_be_within_unless_constant():
    assert audit_counts(("A", 19_400, 20_000), ("B", 19_410, 20_000)).verdict == "within"
    assert audit_counts(("A", 500, 500), ("B", 500, 500)).verdict == "cannot_tell"


def simulate_two_group_columns():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(["Yes", "No"], (2000, 2)), columns=["veteran", "disabled"])
    return table.assign(hired=(rng.random(2000) < np.where(table.disabled == "Yes", 0.25, 0.5)).astype(int))


def test_bare_values_are_labelled_with_their_column():
    result = audit(simulate_two_group_columns(), decision="hired", group=["veteran", "disabled"])
    assert result.by_column[1].gaps[0].title == "Selection rate: disabled = Yes against disabled = No"
    assert "× disabled = Yes against veteran = " in "".join(gap.title for gap in result.gaps)
    single_column = audit(simulate_two_group_columns(), decision="hired", group="disabled")
    assert single_column.headline.startswith("People with disabled = Yes fared worse")


@pytest.mark.parametrize("reference", [["No", "Yes"], ["disabled=yes", "no"], "No × Yes"])
def test_each_group_column_has_its_own_reference(reference):
    result = audit(
        simulate_two_group_columns(), decision="hired", group=["veteran", "disabled"], reference=reference
    )
    assert [(breakdown.reference, breakdown.reference_is_chosen) for breakdown in result.breakdowns] == [
        ("No × Yes", True),
        ("No", True),
        ("Yes", True),
    ]


def test_reference_is_chosen_only_for_the_named_column():
    result = audit(
        simulate_two_group_columns(),
        decision="hired",
        group=["veteran", "disabled"],
        reference="disabled=Yes",
    )
    assert [breakdown.reference_is_chosen for breakdown in result.breakdowns] == [False, False, True]
    assert result.reference.endswith("× Yes") and result.chosen_reference is None


def test_reciprocal_range_handles_open_bounds():
    assert Range(value=0.5, low=0.25, high=2).to_reciprocal() == Range(value=2, low=0.5, high=4)
    assert Range(value=0, low=0, high=0.5).to_reciprocal() == Range(low=2)
    assert Range(low=2).to_reciprocal() == Range(low=0, high=0.5)


def test_engine_tables_equal_the_released_audit_apart_from_text():
    table = mask_groups_randomly(simulate_applicants(600), 0.3)
    options = AuditOptions.from_column("hired", threshold=None)
    audit_input = build_column_input(read_graph(table, group="group", drop="hired"), options)
    evaluation = evaluate_audit(compute_statistics(audit_input, options), options)
    (gap,) = build_breakdown(evaluation.family, evaluation.statistics.pooled[0]).gaps
    result = describe_audit(evaluation)
    assert evaluation.verdict == result.verdict
    tipping = replace(result.gaps[0].tipping, label="")
    assert gap == replace(result.gaps[0], title="", finding="", tests="", tipping=tipping)
