"""Error rates by group, with their ratios to the reference and their tests."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_negative_rate, false_positive_rate
from scipy.stats import fisher_exact
from statsmodels.stats.proportion import confint_proportions_2indep

from faircore.audit import audit

RISK_SCORE = frozendict(
    decision="risk", threshold=0, lower_is_favourable=True, group="race", label="reoffended", favourable="no"
)


def simulate_risk_scores(row_count=3000, shifts=(0, 0.6)):
    """Simulate a risk score that is higher by `shifts` in each group, for either outcome."""
    rng = np.random.default_rng(0)
    groups, has_reoffended = rng.integers(len(shifts), size=row_count), rng.random(row_count) < 0.45
    return pd.DataFrame(
        {
            "race": np.array(list("PQRS"))[groups],
            "reoffended": np.where(has_reoffended, "yes", "no"),
            "risk": rng.normal(has_reoffended - 0.7 + np.take(shifts, groups)),
        }
    )


def test_risk_score_agrees_with_fairlearn_and_statsmodels():
    table = simulate_risk_scores()
    result = audit(table, **RISK_SCORE, reference="P")
    is_flagged, has_reoffended = table.risk > 0, table.reoffended == "yes"
    expected = MetricFrame(
        metrics={"False positive rate": false_positive_rate, "False negative rate": false_negative_rate},
        y_true=has_reoffended,
        y_pred=is_flagged,
        sensitive_features=table.race,
    ).by_group
    assert result.positive_decision == "unfavourable"
    assert [errors.measure for errors in result.error_rates] == ["fn_gap", "fp_gap"]
    for errors, rows in zip(result.error_rates, (~has_reoffended, has_reoffended), strict=True):
        assert {row.group: row.rate for row in errors.groups} == pytest.approx(dict(expected[errors.name]))
        counts = pd.crosstab(table.race[rows], (is_flagged != has_reoffended)[rows])
        interval = confint_proportions_2indep(
            *(count for name in "QP" for count in (counts.loc[name, True], counts.loc[name].sum())),
            compare="ratio",
            method="score",
        )
        reference, row = errors.groups
        # statsmodels has no skewness correction.
        assert (row.ratio.low, row.ratio.high) == pytest.approx(interval, rel=0.005)
        assert row.p_value == pytest.approx(fisher_exact(counts).pvalue)
        assert row.more_than_chance
        assert reference.ratio.value is None


def test_favourable_decision_is_positive_by_default():
    table = simulate_risk_scores().assign(risk=lambda table: -table.risk)
    result = audit(table, **RISK_SCORE | {"lower_is_favourable": False})
    false_positives, false_negatives = result.error_rates
    assert result.positive_decision == "favourable"
    assert false_positives.reference == false_negatives.reference == result.reference
    for row, false_positive in zip(result.groups, false_positives.groups, strict=True):
        assert false_positive.rate == pytest.approx(row.false_positive_rate)


def test_missing_groups_that_follow_the_errors_are_estimated():
    table = simulate_risk_scores(6000, shifts=(0, 0))
    is_error = (table.risk > 0) & (table.reoffended == "no")
    is_missing = is_error & (table.race == "P") & (np.arange(len(table)) % 2 == 0)
    result = audit(table.assign(race=table.race.mask(is_missing)), **RISK_SCORE, reference="P")
    row = result.error_rates[0].groups[1]
    assert row.p_value < 1e-6
    assert not row.more_than_chance


def test_sampling_weights_change_rates_and_widen_intervals():
    table = simulate_risk_scores().assign(weight=lambda table: np.where(table.risk > 0, 6.0, 1.0))
    row = audit(table, **RISK_SCORE, reference="P", weight="weight").error_rates[0].groups[1]
    rows = table[(table.race == "Q") & (table.reoffended == "no")]
    assert row.rate == pytest.approx(np.average(rows.risk > 0, weights=rows.weight))
    assert row.ratio.low < row.ratio.value < row.ratio.high


def test_no_error_rates_without_outcomes_for_both_decisions():
    table = simulate_risk_scores(600)
    table["reoffended"] = table.reoffended.mask(table.risk > 0)
    assert audit(table, **RISK_SCORE).error_rates == []
