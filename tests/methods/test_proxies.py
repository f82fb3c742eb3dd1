"""Training with group proxies and no recorded groups."""

from dataclasses import replace
from functools import cache
from math import log

import numpy as np
import pytest
import torch

from benchmarks.graphs import add_simulated_proxies
from faircore.data.datasets import load_dataset
from faircore.data.visible import to_scoring_graph
from faircore.methods.membership import GroupLikelihood
from faircore.methods.registry import METHODS
from faircore.stats.classification import compute_auc
from faircore.studies.execute import execute_run
from faircore.studies.run import RunSpec
from faircore.studies.spec import StudySpec
from helpers.fitting import build_task, build_visible_graph, create_estimator
from helpers.graphs import build_small_graph

GRAPH, STAGES = add_simulated_proxies(load_dataset("lending", seed=11)), {}


@cache
def execute_method(method):
    return execute_run(GRAPH, RunSpec(method=method, missing=1), stages=STAGES)


def test_proxy_likelihood_matches_hand_computed_values():
    probabilities = np.tile([[0.8, 0.2], [0.2, 0.8]], (100, 1))
    likelihood = GroupLikelihood(
        build_task(
            replace(build_visible_graph(build_small_graph(), missing=1), proxy_probabilities=probabilities)
        )
    )
    prior = torch.tensor([0.75, 0.25]).log().expand(200, 2)
    # The first node's likelihoods are 1.6 and 0.4, so prior × likelihood is 1.2 and 0.1.
    assert likelihood.compute_posterior(prior)[0].tolist() == pytest.approx([12 / 13, 1 / 13])
    assert likelihood.compute_loss(lambda rows: prior[rows], torch.tensor([0])).item() == pytest.approx(
        -log(1.3)
    )


@pytest.mark.parametrize("method", ["wod", "dfgr", "gapcap", "fairgnn"])
def test_posterior_improves_on_proxies_and_gap_halves(method):
    unconstrained, fair = execute_method("unconstrained")[0].test, execute_method(method)[0].test
    assert compute_auc(GRAPH.proxies.probabilities[:, 1], GRAPH.groups == 1) < 0.91 < 0.95 < fair["proxy_auc"]
    assert fair["dp_gap"] < unconstrained["dp_gap"] / 2
    assert fair["balanced_accuracy"] > unconstrained["balanced_accuracy"] - 0.03


@pytest.mark.parametrize(
    "method", [name for name, card in METHODS.items() if card.demographics != "none" and not card.ablation_of]
)
def test_predictions_do_not_read_proxies(method):
    detail = execute_method(method)[1]
    unlabeled_graph = replace(GRAPH, proxies=None, groups=np.full_like(GRAPH.groups, -1))
    model = create_estimator(method, backbone="trees").load_state(detail.model)
    np.testing.assert_allclose(
        model.predict(to_scoring_graph(unlabeled_graph)).scores, detail.scores, atol=1e-5
    )


def test_missing_sweep_includes_run_without_proxies():
    graph = add_simulated_proxies(build_small_graph())
    spec = StudySpec(methods="wod,dfgr", seeds=1, sweeps=["missing"]).with_graph(graph)
    (run_without_proxies,) = (run for run in spec.list_runs() if run.without_clues)
    expected = execute_run(build_small_graph(), RunSpec(method="wod", missing=1))[1].scores
    assert np.array_equal(execute_run(graph, run_without_proxies)[1].scores, expected)
