import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from faircore.stats.classification import compute_membership_auc
from faircore.stats.logistic import RidgeLogisticModel
from faircore.stats.membership_model import MembershipModel
from helpers.graphs import build_small_graph


def test_own_group_does_not_affect_own_prediction_even_through_neighbours():
    graph = build_small_graph(300)
    model = MembershipModel(graph.features, graph.edges)
    before = model.fit_predict(graph.groups, 2)
    for row in (0, 7, 123):
        groups = graph.groups.copy()
        groups[row] = 1 - groups[row]
        after = model.fit_predict(groups, 2)
        assert after[row].tolist() == before[row].tolist()
        assert not np.array_equal(after, before)


def test_three_groups_are_predicted_from_edges_alone():
    rng = np.random.default_rng(0)
    groups = np.arange(900) % 3
    pairs = np.unique(np.sort(rng.integers(900, size=(12_000, 2))), axis=0)
    edges = pairs[(groups[pairs[:, 0]] == groups[pairs[:, 1]]) & (pairs[:, 0] != pairs[:, 1])].T
    recorded_groups = np.where(rng.random(900) < 0.3, groups, -1)
    membership = MembershipModel(np.empty((900, 0)), edges).fit_predict(recorded_groups, 3)
    assert membership.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert compute_membership_auc(membership, groups=groups) > 0.97


def test_predictive_feature_is_selected_among_hundreds_of_noise_features():
    graph = build_small_graph(400)
    noise = np.random.default_rng(1).normal(size=(400, 300))
    features = np.column_stack([noise, graph.features])
    membership = MembershipModel(features, graph.edges).fit_predict(graph.groups, 2)
    assert compute_membership_auc(membership, groups=graph.groups) > 0.8


def test_ridge_logistic_model_matches_scikit_learn_on_large_sample():
    rng = np.random.default_rng(0)
    inputs = rng.normal([5, 0, -3], [2, 1, 10], (5000, 3)).astype(np.float32)
    target = rng.logistic(size=5000) < inputs @ [0.5, -1, 0.1] - 3
    expected = LogisticRegression(alpha=1e-6).fit(inputs, target).predict_proba(inputs)[:, 1]
    assert RidgeLogisticModel.fit(inputs, target).predict_proba(inputs) == pytest.approx(expected, abs=0.01)
