import copy

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from faircore.data.splits import get_non_test_indices, split_nodes
from faircore.inspection.groups import GroupInference
from faircore.reporting.text.models.inspection import describe_group_inference, format_group_share_rows
from faircore.stats.proxies import GroupProxies
from faircore.studies.run import RunDetail
from helpers.graphs import build_small_graph

GRAPH = build_small_graph(2000)


def build_inference(separation, graph=GRAPH, hide_all=False):
    """Simulate a run whose membership logits differ between the two groups by `separation`."""
    probabilities = 1 / (1 + np.exp(np.random.default_rng(1).normal(separation * (0.5 - GRAPH.groups))))
    split = split_nodes(graph, 0)
    hidden_indices = get_non_test_indices(graph, split) if hide_all else split.train
    membership = np.column_stack([1 - probabilities, probabilities])
    return GroupInference.from_run(graph, RunDetail(split, hidden_indices, None, None, membership))


def test_confusion_roc_and_calibration_match_scikit_learn():
    inference = build_inference(1.5)
    groups = GRAPH.groups[inference.evaluation_indices]
    probabilities = inference.membership[inference.evaluation_indices, 1]
    assert (inference.confusion_matrix == metrics.confusion_matrix(groups, probabilities > 0.5)).all()
    expected_auc = metrics.roc_auc_score(groups, probabilities)
    assert metrics.auc(*inference.compute_roc_curve(1)) == pytest.approx(expected_auc, abs=0.003)
    observed, predicted = calibration_curve(groups, probabilities, n_bins=10, strategy="uniform")
    assert np.allclose(inference.compute_calibration_curve(1)[:2], (predicted, observed))


@pytest.mark.parametrize(("separation", "expected_tone"), [(0, "adverse"), (0.8, "uncertain"), (4, "clear")])
def test_finding_follows_the_auc(separation, expected_tone):
    assert describe_group_inference(build_inference(separation), "It").tone == expected_tone


def test_clusters_are_matched_to_groups_but_keep_neutral_names():
    inference = build_inference(-4, hide_all=True)
    assert inference.names == ("Cluster B", "Cluster A")
    assert inference.auc > 0.99
    assert "saw no groups" in describe_group_inference(inference, "It").note


def test_rows_without_a_recorded_group_are_not_evaluated():
    is_missing = np.arange(GRAPH.node_count) % 2 == 0
    inference = build_inference(0, copy.replace(GRAPH, groups=np.where(is_missing, -1, GRAPH.groups)))
    assert inference.confusion_matrix.sum() == np.sum(~is_missing[split_nodes(GRAPH, 0).test])
    assert inference.error_mask.any() and not inference.error_mask[is_missing].any()


def test_auc_is_undefined_without_recorded_groups():
    inference = build_inference(4, copy.replace(GRAPH, groups=np.full(GRAPH.node_count, -1), group_names=()))
    assert inference.auc is None
    assert describe_group_inference(inference, "It").note.endswith("nobody can know whose gap was closed.")


def test_proxies_are_evaluated_on_every_recorded_row():
    probabilities = np.where(GRAPH.groups == 1, 0.4, 0.1)
    proxies = GroupProxies(np.column_stack([1 - probabilities, probabilities]))
    groups = np.where(np.arange(GRAPH.node_count) < 500, GRAPH.groups, -1)
    inference = GroupInference.from_proxies(copy.replace(GRAPH, groups=groups, proxies=proxies))
    finding, _, _, caveat = describe_group_inference(inference, "The clues")
    assert "group AUC is 1.00, checked on 500 people" in finding
    assert "never to label a person" in caveat and "100% of South" in caveat
    assert (
        format_group_share_rows(inference)[1]["People checked, on record"]
        == f"{GRAPH.groups[:500].mean():.1%}"
    )
