from dataclasses import replace

import pytest
import torch

from faircore.methods.baselines.fairgkd import (
    compute_contrastive_loss,
    compute_label_weight,
    fit_experts,
    fit_synthetic_teacher,
)
from helpers.fitting import build_task, build_visible_graph, fit_estimator
from helpers.graphs import build_small_graph

GRAPH, OTHER_GRAPH = build_visible_graph(build_small_graph()), build_small_graph(seed=1)
WITH_OTHER_EDGES, WITH_OTHER_FEATURES = (
    replace(GRAPH, edges=OTHER_GRAPH.edges),
    replace(GRAPH, features=OTHER_GRAPH.features),
)


def test_experts_read_only_features_or_only_edges():
    features, structure = fit_experts(build_task(GRAPH))
    new_edges, new_features = (
        fit_experts(build_task(graph)) for graph in (WITH_OTHER_EDGES, WITH_OTHER_FEATURES)
    )
    assert torch.equal(new_edges[0], features) and not torch.allclose(new_edges[1], structure)
    assert torch.equal(new_features[1], structure) and not torch.allclose(new_features[0], features)


def test_teacher_reads_features_and_edges():
    teacher, *changed = (
        fit_synthetic_teacher(build_task(graph)) for graph in (GRAPH, WITH_OTHER_EDGES, WITH_OTHER_FEATURES)
    )
    assert not any(torch.allclose(teacher, other) for other in changed)


def test_losses_match_hand_computed_values():
    assert compute_contrastive_loss(torch.eye(2), torch.eye(2), 0.5).item() == pytest.approx(0.9582, abs=1e-4)
    assert compute_label_weight(0.25, 1, gamma=0.5) == pytest.approx(1 / 3)


def test_contrastive_loss_matches_rowwise_definition():
    u, v = torch.randn(2, 5, 3, generator=torch.Generator().manual_seed(0))

    def compute_term(anchors, other, i):
        across, within = (
            (torch.cosine_similarity(anchors[i], rows) / 0.5).exp() for rows in (other, anchors)
        )
        return -(across[i] / (across.sum() + within.sum() - within[i])).log()

    expected = 2 * sum(compute_term(u, v, i) + compute_term(v, u, i) for i in range(5)) / 5
    torch.testing.assert_close(compute_contrastive_loss(u, v), expected)


def test_distillation_moves_student_towards_teacher():
    task = build_task(GRAPH)
    teacher = task.stage("teacher", lambda: fit_synthetic_teacher(task))[task.train]

    def compute_distance(strength):
        student = fit_estimator(GRAPH, "fairgkd", strength).network_
        return compute_contrastive_loss(student.encode_nodes(task.inputs, task.train), teacher)

    assert compute_distance(1) < compute_distance(0)
