from dataclasses import replace

import numpy as np
import pytest
import torch

from faircore.methods.baselines.fairkd import compute_soft_targets, fit_teacher
from helpers.fitting import build_task, build_visible_graph, fit_scores
from helpers.graphs import build_small_graph

GRAPH = build_small_graph(600)
FLIPPED = np.random.default_rng(1).random(600) < 0.2
NOISY_GRAPH = build_visible_graph(replace(GRAPH, labels=GRAPH.labels ^ FLIPPED))


def test_soft_targets_match_hand_computed_values():
    teacher = torch.tensor([4.0, 4.0])
    assert compute_soft_targets(teacher, torch.ones(2), 0.5, 4)[0].item() == pytest.approx(0.8655, abs=1e-4)
    assert torch.equal(*compute_soft_targets(teacher, torch.tensor([0.0, 1.0]), 1, 4))


def test_zero_strength_matches_unconstrained():
    assert (
        np.corrcoef(fit_scores(NOISY_GRAPH, "fairkd", 0), fit_scores(NOISY_GRAPH, "unconstrained"))[0, 1]
        > 0.95
    )


def test_teacher_overfits():
    teacher, unconstrained = (
        fit_teacher(build_task(NOISY_GRAPH)).numpy() > 0,
        fit_scores(NOISY_GRAPH, "unconstrained") > 0.5,
    )
    teacher_accuracy, unconstrained_accuracy = (
        np.mean((decisions == NOISY_GRAPH.labels)[NOISY_GRAPH.train])
        for decisions in (teacher, unconstrained)
    )
    assert teacher_accuracy > 0.95 > unconstrained_accuracy


def test_soft_targets_lower_student_confidence():
    distilled, unconstrained = (
        np.abs(fit_scores(NOISY_GRAPH, "fairkd", alpha)[NOISY_GRAPH.train] - 0.5).mean() for alpha in (1, 0)
    )
    assert distilled < unconstrained
