from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.nn.functional import elu, leaky_relu

from faircore.methods.baselines.fairac import (
    EMBEDDING_DIM,
    PRETRAINING_STEPS,
    SCHEDULE,
    AttributeCompleter,
    compute_deepwalk_embedding,
    partition_nodes,
)
from faircore.methods.training import use_seed
from faircore.stats.adjacency import build_adjacency
from helpers.fitting import build_task, build_visible_graph, create_estimator, fit_estimator
from helpers.graphs import build_small_graph

GRAPH = build_visible_graph(build_small_graph())


@pytest.fixture(autouse=True)
def _shorten_schedule(monkeypatch):
    """Train each phase briefly. These tests check which inputs reach the result, and not its quality."""
    schedule = replace(SCHEDULE, steps=PRETRAINING_STEPS + 20)
    monkeypatch.setattr("faircore.methods.baselines.fairac.SCHEDULE", schedule)


@use_seed(0)
def fit_embeddings(graph, strength):
    task, estimator = build_task(graph), create_estimator("fairac", strength)
    estimator.network_ = estimator.build(4)
    return estimator.fit_embeddings(task)


def test_scores_are_invariant_to_hidden_features():
    missing, _, pool = partition_nodes(GRAPH, 0.3, seed=0)
    assert len(missing) == 60 and not np.isin(missing, pool).any()
    features = GRAPH.features.copy()
    features[missing] = 9
    scores = [
        fit_estimator(graph, "fairac", hidden_features=0.3, backbone="trees", select=0.5)
        .predict(graph)
        .scores
        for graph in (GRAPH, replace(GRAPH, features=features))
    ]
    assert np.array_equal(*scores)


def test_completer_with_one_zero_and_several_neighbors():
    torch.manual_seed(0)
    completer, z = AttributeCompleter(), torch.randn(3, 8)
    t_target, t_source = torch.randn(2, 3, EMBEDDING_DIM)
    adj = sparse.csr_array(np.array([[0, 1, 0], [0, 0, 0], [1, 1, 1]], np.float32))
    completed = completer(adj, t_target, t_source, z)
    scores = completer.bilinear(completer.projection(t_target[2])) @ completer.projection(t_source).T
    expected = elu(torch.stack([z[1], z.mean(dim=0), leaky_relu(scores, 0.2).softmax(0) @ z]))
    torch.testing.assert_close(completed, expected)
    weights = list(completer.parameters())
    torch.testing.assert_close(
        *(torch.autograd.grad(output.sum(), weights) for output in (completed, expected))
    )


def test_embeddings_ignore_labels_and_read_groups_only_in_fairness_loss():
    rng = np.random.default_rng(0)
    labels, groups = GRAPH.labels.copy(), GRAPH.groups.copy()
    labels[GRAPH.train] = rng.permutation(labels[GRAPH.train])
    groups[GRAPH.recorded_indices] = rng.permutation(groups[GRAPH.recorded_indices])
    original, regrouped = fit_embeddings(GRAPH, 1), replace(GRAPH, groups=groups)
    assert torch.equal(original, fit_embeddings(replace(GRAPH, labels=labels), 1))
    assert not torch.allclose(original, fit_embeddings(regrouped, 1))
    assert torch.equal(fit_embeddings(GRAPH, 0), fit_embeddings(regrouped, 0))


def test_deepwalk_embedding_separates_two_communities():
    graph = build_small_graph()
    is_within_group = graph.groups[graph.edges[0]] == graph.groups[graph.edges[1]]
    embedding = compute_deepwalk_embedding(
        build_adjacency(graph.edges[:, is_within_group], graph.node_count),
        np.arange(graph.node_count),
        seed=0,
    )
    similarity = embedding @ embedding.T
    np.fill_diagonal(similarity, -np.inf)
    assert np.mean(graph.groups[similarity.argmax(axis=1)] == graph.groups) > 0.95
