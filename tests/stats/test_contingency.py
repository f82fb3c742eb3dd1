import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from faircore.audit import audit
from faircore.stats.classification import compute_membership_auc, compute_model_metrics, match_clusters
from faircore.stats.contingency import ContingencyTable, compute_max_gap, select_comparable_groups


@settings(max_examples=10, deadline=None, derandomize=True)
@given(cells=st.lists(st.tuples(*[st.integers(3, 30)] * 4), min_size=2, max_size=5))
def test_rates_and_gaps_match_fairlearn_on_complete_input(cells):
    rows = [
        (f"g{group}", *divmod(cell, 2))
        for group, sizes in enumerate(cells)
        for cell in np.repeat(range(4), sizes)
    ]
    table = pd.DataFrame(rows, columns=["group", "outcome", "decision"])
    result = audit(table, decision="decision", group="group", label="outcome", favourable=1)
    oracle = fairlearn.MetricFrame(
        metrics={
            "rate": fairlearn.selection_rate,
            "true_positive_rate": fairlearn.true_positive_rate,
            "false_positive_rate": fairlearn.false_positive_rate,
            "precision": sklearn.precision_score,
        },
        y_true=table.outcome,
        y_pred=table.decision,
        sensitive_features=table.group,
    )
    expected = oracle.by_group
    for group in result.groups:
        assert group.model_dump(include=set(expected)) == pytest.approx(expected.loc[group.name].to_dict())
        assert group.impact_ratio == pytest.approx(
            expected.rate[group.name] / expected.rate[result.reference]
        )
    assert result.dp_gap == pytest.approx(oracle.difference()["rate"])
    assert result.eo_gap == pytest.approx(oracle.difference()["true_positive_rate"])
    assert len(result.gaps) == len(result.opportunity_gaps) == len(cells) - 1
    for gaps, rates in ((result.gaps, expected.rate), (result.opportunity_gaps, expected.true_positive_rate)):
        for gap in gaps:
            estimates = [gap.recorded.value, gap.estimated.value, gap.bounds.low, gap.bounds.high]
            assert estimates == pytest.approx([rates[gap.group] - rates[gap.reference]] * 4)


def test_utility_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    labels, groups = rng.integers(2, size=(2, 300))
    scores = (labels + rng.normal(size=300)).round(1)
    metrics = compute_model_metrics(labels, scores, scores > 0.5, groups=groups)
    assert metrics["auc"] == pytest.approx(sklearn.roc_auc_score(labels, scores))
    for name in ("accuracy", "balanced_accuracy", "f1"):
        assert metrics[name] == pytest.approx(getattr(sklearn, f"{name}_score")(labels, scores > 0.5))


def test_unknown_group_is_last_and_excluded_from_gap():
    table = ContingencyTable.from_decisions(
        np.array([1, 0, 1, 0], bool), None, groups=np.array([0, 0, 1, -1]), group_count=2
    )
    assert table.group_sizes.tolist() == [2, 1, 1]
    assert table.compute_gap(table.selection_rate) == 0.5


def test_clusters_are_matched_to_groups_before_auc():
    groups = np.array([0, 1, 2] * 5)
    membership = np.eye(3)[(groups + 1) % 3]
    assert match_clusters(membership, groups=groups).tolist() == [1, 2, 0]
    assert compute_membership_auc(membership, groups=groups, clusters=True) == 1


@pytest.mark.parametrize(
    ("rates", "expected"), [([0.5, 0.25, 1], 0.75), ([0.5], None), ([0.5, np.nan], None)]
)
def test_max_gap_needs_two_defined_rates(rates, expected):
    assert compute_max_gap(rates) == expected


@pytest.mark.parametrize(("sizes", "expected"), [([20, 19, 50, 4], [0, 2]), ([5, 19, 50, 4], [0, 1, 2])])
def test_smaller_groups_are_compared_only_without_two_large_groups(sizes, expected):
    assert select_comparable_groups(sizes) == expected
