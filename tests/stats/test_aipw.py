import numpy as np
import pytest

from faircore.audit import audit
from faircore.stats.aipw import AipwEstimator, compute_aipw_weights
from helpers.audits import (
    build_decision_table,
    compute_gap_interval,
    mask_groups_randomly,
    simulate_applicants,
)


def audit_hiring(table):
    return audit(table, decision="hired", group="group")


def mask_groups_unevenly(table, group, decision, probability=0.45):
    """Mask the group with `probability` in one group × decision cell, and with 0.15 elsewhere."""
    is_in_cell = (table.group == group) & (table.hired == decision)
    return mask_groups_randomly(table, np.where(is_in_cell, probability, 0.15))


def test_aipw_weights_match_formula():
    membership = np.array([[0.8, 0.2], [0.4, 0.6], [0.5, 0.5], [0.1, 0.9]])
    weights = compute_aipw_weights(membership, np.array([0, 0, -1, -1]))
    assert weights == pytest.approx(np.array([[1.2, -0.2], [1.6, -0.6], [0.5, 0.5], [0.1, 0.9]]))


def test_estimate_corrects_nonresponse_that_depends_on_decision():
    # The true counts are 400 of 1,000 for A and 600 of 1,000 for B. Half of the refused rows lack a group.
    gap = audit_hiring(build_decision_table(("A", 400, 700), ("B", 600, 800), (None, 0, 500))).gaps[0]
    assert gap.recorded.value == pytest.approx(4 / 7 - 3 / 4)
    assert gap.estimated.value == pytest.approx(-0.2, abs=0.002)


def test_estimate_corrects_nonresponse_that_depends_on_features():
    table = simulate_applicants(12_000)
    rates = (table.hired == "yes").groupby(table.group).mean()
    masked = mask_groups_randomly(table, np.where((table.score < -0.5) & (table.district > 1), 0.8, 0.1))
    gap = audit_hiring(masked).gaps[0]
    assert gap.estimated.value == pytest.approx(rates.South - rates.North, abs=0.015)
    assert gap.recorded.value > rates.South - rates.North + 0.08


def test_estimate_is_undefined_when_a_decision_has_no_recorded_row():
    gap = audit_hiring(build_decision_table(("A", 50, 50), ("B", 50, 50), (None, 0, 80))).gaps[0]
    assert (gap.estimated.value, gap.verdict) == (None, "cannot_tell")
    assert "cannot be estimated" in gap.finding


@pytest.mark.parametrize("informativeness", [0, 0.7])
@pytest.mark.parametrize("shares", [(0.9, 0.1), (0.5, 0.3, 0.2)])
def test_finite_sample_and_population_intervals_have_nominal_coverage(shares, informativeness):
    rng = np.random.default_rng(0)
    row_count, group_count, rates = 1500, len(shares), np.array([0.6, 0.4, 0.5])
    covers_sample, covers_population = [], []
    for _ in range(300):
        groups = rng.choice(group_count, row_count, p=shares)
        decisions = rng.random(row_count) < rates[groups]
        is_informative = rng.random(row_count) < informativeness
        noisy_groups = np.where(is_informative, groups, rng.choice(group_count, row_count, p=shares))
        membership = informativeness * np.eye(group_count)[noisy_groups] + (1 - informativeness) * np.array(
            shares
        )
        recorded_groups = np.where(rng.random(row_count) < np.where(decisions, 0.5, 0.25), groups, -1)
        estimator = AipwEstimator(decisions, np.full(row_count, -1), recorded_groups, membership)
        estimate = estimator.estimate_measures()["dp_gap"]
        _, low, high = estimate.compute_finite_sample_interval(1, 0)
        covers_sample.append(low <= decisions[groups == 1].mean() - decisions[groups == 0].mean() <= high)
        _, low, high = compute_gap_interval(estimate)
        covers_population.append(low <= rates[1] - rates[0] <= high)
    assert 0.92 <= np.mean(covers_sample) <= 0.98
    assert 0.92 <= np.mean(covers_population) <= 0.98


def test_excess_missing_among_refused_prevents_within_verdict():
    table = build_decision_table(("A", 800, 2000), ("B", 600, 2000))
    result = audit_hiring(mask_groups_unevenly(table, "B", "no"))
    gap = result.gaps[0]
    assert gap.recorded.ratio.low > 0.8 and gap.estimated.ratio.low > 0.8
    assert (result.verdict, gap.excess.ratio.low < 0.75 < gap.excess.ratio.high) == ("cannot_tell", True)
    assert result.rows[0].reason == "extra_blanks"


def test_excess_missing_among_selected_prevents_beyond_verdict():
    table = build_decision_table(("A", 800, 2000), ("B", 800, 2000))
    result = audit_hiring(mask_groups_unevenly(table, "B", "yes", 0.6))
    assert result.gaps[0].recorded.ratio.high < 0.8
    assert (result.verdict, result.gaps[0].more_than_chance) == ("cannot_tell", False)
    assert result.rows[0].reason == "extra_blanks"


def test_predictive_feature_limits_excess_missing_assigned_to_one_group():
    table = simulate_applicants(4000)
    table = mask_groups_randomly(table, np.where(table.hired == "no", 0.6, 0.15))
    verdicts = [audit_hiring(table[["group", "hired", *features]]).verdict for features in ([], ["district"])]
    assert verdicts == ["cannot_tell", "beyond"]
