from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, one_hot

from faircore.methods.baselines.fairgnn import compute_covariance_loss
from faircore.methods.membership import fit_backbone_membership
from faircore.nn.backbones import HIDDEN_CHANNELS, HopsNetwork
from faircore.stats.classification import compute_auc
from helpers.fitting import (
    build_task,
    build_visible_graph,
    compute_abs_covariance,
    create_estimator,
    fit_estimator,
)
from helpers.graphs import build_small_graph


def test_covariance_loss_matches_hand_computed_value():
    groups, probabilities = one_hot(torch.tensor([0, 0, 1, 1])).float(), torch.tensor([0.2, 0.4, 0.6, 1.0])
    assert compute_covariance_loss(groups, probabilities).item() == pytest.approx(0.125)


def test_large_strength_halves_covariance_with_true_group():
    graph = build_small_graph(1500)

    def measure_covariance(strength, **parameters):
        visible_graph = build_visible_graph(graph)
        estimators = (
            fit_estimator(visible_graph, "fairgnn", strength, seed=seed, **parameters) for seed in range(3)
        )
        return np.mean(
            [compute_abs_covariance(graph.groups, fit.predict(visible_graph).scores) for fit in estimators]
        )

    assert measure_covariance(100) < measure_covariance(0, adversary=0) / 2


def test_membership_keeps_recorded_groups_and_uses_edges():
    graph = build_small_graph(1000)
    is_within_group = graph.groups[graph.edges[0]] == graph.groups[graph.edges[1]]
    features = graph.features.copy()
    features[:, 1] -= 1.2 * graph.groups
    visible_graph = build_visible_graph(
        replace(graph, features=features, edges=graph.edges[:, is_within_group])
    )
    membership = fit_backbone_membership(build_task(visible_graph)).numpy()[:, 1]
    unknown = visible_graph.groups < 0
    assert np.array_equal(membership[~unknown], visible_graph.groups[~unknown])
    assert (
        compute_auc(membership[unknown], graph.groups[unknown] == 1)
        > compute_auc(features[:, 1], graph.groups == 1) + 0.05
    )


def test_scores_are_invariant_to_validation_groups(monkeypatch):
    graph = build_small_graph(600)
    visible_graph, scores = build_visible_graph(graph), []
    for flipped in ([], visible_graph.validation):
        groups = one_hot(torch.tensor(graph.groups).long()).float()
        groups[flipped] = 1 - groups[flipped]
        monkeypatch.setattr(
            "faircore.methods.baselines.fairgnn.fit_backbone_membership",
            lambda _, membership=groups: membership,
        )
        scores.append(fit_estimator(visible_graph, "fairgnn").predict(visible_graph).scores)
    assert np.array_equal(*scores)


def test_encoder_gradient_increases_adversary_loss():
    graph = build_small_graph()
    task, groups = build_task(build_visible_graph(graph)), one_hot(torch.tensor(graph.groups).long()).float()
    network, adversary = HopsNetwork(4), torch.nn.Linear(HIDDEN_CHANNELS, 2)
    h = network.encode_nodes(task.inputs)
    logits, adversary_logits = network.head(h).squeeze(1), adversary(h)

    def compute_gradient(loss):
        return torch.autograd.grad(loss, network.layers[0].weight, retain_graph=True)[0]

    def compute_fairness_gradient(beta):
        return compute_gradient(
            create_estimator("fairgnn", 0, adversary=beta).compute_fairness_loss(
                logits, adversary_logits, groups
            )
        )

    assert compute_fairness_gradient(1).abs().max() > 0
    torch.testing.assert_close(
        compute_fairness_gradient(1) - compute_fairness_gradient(0),
        -compute_gradient(cross_entropy(adversary_logits, groups)),
    )
