from dataclasses import replace

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector

from faircore.methods.baselines.reckoner import (
    fit_distilled_copy,
    interpolate_parameters,
    split_by_confidence,
)
from faircore.nn.backbones import HopsNetwork
from faircore.stats.logistic import RidgeLogisticModel
from helpers.fitting import build_task, build_visible_graph, create_estimator, fit_estimator
from helpers.graphs import build_small_graph

GRAPH = build_visible_graph(build_small_graph(600))


def flatten_parameters(network):
    return parameters_to_vector(network.parameters()).detach()


def test_distillation_copies_low_and_interpolation_moves_high():
    task = build_task(GRAPH)
    high, low = HopsNetwork(4), HopsNetwork(4)
    high_before, low_before = flatten_parameters(high), flatten_parameters(low)
    student = fit_distilled_copy(low, high, task.inputs, task.train)
    assert not torch.equal(flatten_parameters(student), low_before)
    assert torch.equal(flatten_parameters(low), low_before)
    relabelled = build_task(replace(GRAPH, labels=GRAPH.labels[::-1].copy()))
    assert torch.equal(
        flatten_parameters(fit_distilled_copy(low, high, relabelled.inputs, task.train)),
        flatten_parameters(student),
    )
    interpolate_parameters(high, student, 0.25)
    torch.testing.assert_close(
        flatten_parameters(high), 0.75 * high_before + 0.25 * flatten_parameters(student)
    )


def test_split_uses_confidence_threshold():
    features = GRAPH.features[GRAPH.train]
    probabilities = RidgeLogisticModel.fit(features, GRAPH.labels[GRAPH.train]).predict_proba(features)
    is_confident, used_median = split_by_confidence(build_task(GRAPH))
    assert not used_median
    assert np.array_equal(is_confident, (probabilities >= 0.6) | (probabilities <= 0.4))


def test_split_falls_back_to_median_when_all_are_confident():
    graph = replace(GRAPH, features=GRAPH.features + 20 * GRAPH.labels[:, None].astype(np.float32))
    assert split_by_confidence(build_task(graph))[0].mean() == 0.5
    assert "median" in fit_estimator(graph, "reckoner").notes_[0]


def test_noise_is_learned_bounded_and_deterministic():
    estimator, inputs = fit_estimator(GRAPH, "reckoner"), build_task(GRAPH).inputs
    torch.manual_seed(0)
    assert not torch.allclose(
        flatten_parameters(estimator.network_.noise),
        flatten_parameters(create_estimator("reckoner").build(4).noise),
    )
    noise = estimator.network_.add_noise(inputs).x - inputs.x
    assert 0 < noise.abs().max() <= 1
    assert torch.equal(estimator.network_(inputs), estimator.network_(inputs))


def test_default_strength_changes_scores():
    default_scores, zero_strength_scores = (
        fit_estimator(GRAPH, "reckoner", strength).predict(GRAPH).scores for strength in (None, 0)
    )
    assert np.abs(default_scores - zero_strength_scores).mean() > 0.005
