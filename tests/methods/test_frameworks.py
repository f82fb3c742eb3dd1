"""The mechanisms of fairGNN-WOD and DFGR, and their effect on the gap."""

from dataclasses import replace
from functools import cache
from math import log

import numpy as np
import pytest
import torch
from scipy.special import expit

from faircore.data.datasets import load_dataset
from faircore.data.splits import split_nodes
from faircore.inspection.representations import (
    compute_boosted_probe_auc,
    compute_linear_cka,
    compute_probe_auc,
)
from faircore.methods.dfgr import compute_confidence_weights, fit_attention_membership, sample_balanced_edges
from faircore.methods.membership import GroupLikelihood
from faircore.methods.registry import METHODS
from faircore.methods.task import Task
from faircore.methods.wod import ChannelObjective
from faircore.nn.channels import ChannelNetwork
from faircore.nn.sparse import aggregate_attention
from faircore.stats.adjacency import canonicalize_edges
from faircore.studies.execute import execute_run
from faircore.studies.run import RunSpec
from helpers.fitting import build_task, build_visible_graph
from helpers.graphs import build_small_graph

SEEDS = (11, 12)
STAGES = {}


@cache
def execute_scenario(method, seed=11, scenario="lending", **settings):
    graph = load_dataset(scenario, seed=seed)
    summary, detail = execute_run(graph, RunSpec(method=method, seed=seed, **settings), stages=STAGES)
    return summary.test, detail.exhibits, graph.groups[detail.exhibits.get("people", [])]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("method", ["wod", "dfgr"])
def test_framework_halves_gap_on_lending_with_small_accuracy_loss(method, seed):
    baseline, fair = execute_scenario("unconstrained", seed)[0], execute_scenario(method, seed)[0]
    assert baseline["dp_gap"] >= 0.15
    assert fair["dp_gap"] <= baseline["dp_gap"] / 2
    assert fair["balanced_accuracy"] >= baseline["balanced_accuracy"] - 0.05


@pytest.mark.parametrize("seed", SEEDS)
def test_group_channel_predicts_group_and_mask_hides_it_from_nonlinear_probes(seed):
    _, activations, groups = execute_scenario("wod", seed)
    channels = activations["channels"]
    masked = channels * activations["gates"]
    joint = masked.reshape(len(masked), -1)
    assert compute_probe_auc(channels[:, activations["group_channel"]], groups) >= 0.95
    for representation in (joint, *masked.swapaxes(0, 1)):
        assert compute_probe_auc(representation, groups, nonlinear=True) <= 0.7
    assert compute_boosted_probe_auc(joint, groups) <= 0.7


@pytest.mark.parametrize("seed", SEEDS)
def test_channels_differ_and_do_not_collapse(seed):
    _, activations, _ = execute_scenario("wod", seed)
    assert np.triu(compute_linear_cka(activations["channels"]), 1).max() <= 0.25
    assert (activations["channels"] * activations["gates"]).std(0).mean(1).min() >= 0.05


def test_decisions_are_linear_in_saved_masked_channels():
    _, detail = execute_run(build_small_graph(), RunSpec(method="wod"), stages=STAGES)
    masked, weight = (
        detail.exhibits["channels"] * detail.exhibits["gates"],
        detail.model["network.receiver.head.weight"],
    )
    offset = detail.model["network.receiver.head.bias"].sum() - detail.model["cutoff"]
    scores = expit(np.einsum("ncw,cw->n", masked, weight[:, :, 0]) + offset)
    np.testing.assert_allclose(scores, detail.scores[detail.exhibits["people"]], atol=1e-5)


def test_assigner_gives_two_planted_edge_kinds_to_different_channels():
    graph, rng = build_small_graph(1000), np.random.default_rng(1)
    clubs = rng.integers(2, size=graph.node_count)
    graph.features[:, 1:3] += 2 * np.column_stack([graph.groups, 2 * clubs - 1]) - [2, 0]
    pairs = rng.integers(graph.node_count, size=(2, 10_000))
    graph = replace(
        graph, edges=canonicalize_edges(*pairs[:, np.equal(*graph.groups[pairs]) | np.equal(*clubs[pairs])])
    )
    activations = execute_run(graph, RunSpec(method="wod"))[1].exhibits
    edges, weights = activations["links"], activations["link_weights"]
    group_shares, club_shares = (
        np.equal(*factor[edges]) @ weights / weights.sum(0) for factor in (graph.groups, clubs)
    )
    # With equal weights, both shares are about 2/3 in every channel.
    assert group_shares[activations["group_channel"]] >= 0.8
    assert np.delete(club_shares, activations["group_channel"]).max() >= 0.8


def test_paper_ablation_has_none_of_our_terms(monkeypatch):
    for name in ("channel_overlap", "collapse_penalty", "edge_mixture_loss", "group_correlation"):
        monkeypatch.delattr(f"faircore.methods.wod.compute_{name}")
    monkeypatch.delattr(ChannelObjective, "fit_erasure")
    monkeypatch.delattr(Task, "compute_gap_penalty")
    _, detail = execute_run(build_small_graph(), RunSpec(method="wod-paper"))
    assert not detail.model["network.sender.normalizes_edges"]


@pytest.mark.parametrize("seed", SEEDS)
def test_dfgr_fairness_loss_lowers_probe_auc_of_h_prime(seed):
    (_, fair, groups), (_, baseline, _) = execute_scenario("dfgr", seed), execute_scenario("dfgr-nf", seed)
    assert compute_probe_auc(fair["h_prime"], groups) <= compute_probe_auc(baseline["h_prime"], groups) - 0.1
    assert compute_boosted_probe_auc(fair["assignment"], groups) <= 0.58
    assert fair["assignment"].var(0).sum() >= 0.7 * baseline["assignment"].var(0).sum()


def test_dfgr_identification_reads_the_whole_graph_once(monkeypatch):
    task, patterns = build_task(build_visible_graph(build_small_graph())), []
    monkeypatch.setattr(
        "faircore.nn.dfgr.aggregate_attention",
        lambda pattern, *arguments: patterns.append(pattern) or aggregate_attention(pattern, *arguments),
    )
    fit_attention_membership(task)
    assert patterns.count(task.inputs.adj.sum.pattern) == 1 < len(patterns)


def test_wod_infers_unrecorded_groups_only_with_homophily():
    assert execute_scenario("wod", scenario="referrals", missing=1)[0]["proxy_auc"] > 0.95
    assert execute_scenario("wod", scenario="admissions", missing=1)[0]["proxy_auc"] < 0.7


def test_dfgr_is_skipped_without_recorded_groups():
    summary, detail = execute_run(build_small_graph(), RunSpec(method="dfgr", missing=1))
    assert (summary.status, detail) == ("skipped", None)
    assert "fairGNN-WOD" in summary.message


def test_dfgr_notes_test_only_group_without_naming_it():
    graph = build_small_graph()
    graph.groups[split_nodes(graph, 0).test[0]] = 2
    summary, _ = execute_run(replace(graph, group_names=("North", "South", "Stray")), RunSpec(method="dfgr"))
    assert summary.test["auc"] > 0.75
    assert summary.notes == ("DFGR does nothing for 1 group with nobody recorded outside the test set.",)


@pytest.mark.parametrize("ablation", [name for name, card in METHODS.items() if card.ablation_of])
def test_ablation_changes_scores(ablation):
    full_method, _ = ablation.split("-")
    scores = [
        execute_run(build_small_graph(), RunSpec(method=name), stages=STAGES)[1].scores
        for name in (full_method, ablation)
    ]
    assert not np.array_equal(*scores)


def test_confidence_weights_are_halved_below_threshold():
    assert compute_confidence_weights(torch.tensor([0.9, 0.1, 0.6]).logit()).tolist() == pytest.approx(
        [0.9, 0.9, 0.3]
    )


def test_sampled_edges_exist_and_are_balanced_by_group():
    graph = build_small_graph()
    groups = (np.arange(graph.node_count) < 20).astype(int)
    edges = sample_balanced_edges(build_task(build_visible_graph(graph)), torch.eye(2)[groups]).numpy()
    assert set(map(tuple, np.sort(edges))) <= set(map(tuple, graph.edges.T))
    assert groups[edges[:, 0]].mean() == pytest.approx(0.5, abs=0.01)


def test_neighbor_shares_exclude_own_group():
    graph, changed = build_visible_graph(build_small_graph()), build_visible_graph(build_small_graph())
    node, other_node = (
        graph.recorded_indices[graph.groups[graph.recorded_indices] == group][0] for group in (0, 1)
    )
    changed.groups[[node, other_node]] = 1, 0
    before, after = (
        GroupLikelihood(build_task(variant)).compute_neighbor_shares() for variant in (graph, changed)
    )
    assert after[node].tolist() == pytest.approx(before[node].tolist(), abs=0.03)
    assert (after - before).abs().max() > 0.5


def test_posterior_is_one_hot_for_recorded_groups():
    graph = build_visible_graph(build_small_graph())
    membership = GroupLikelihood(build_task(graph)).compute_posterior(torch.zeros(graph.node_count, 2))
    assert membership[:, 1].tolist() == np.where(graph.groups < 0, 0.5, graph.groups).tolist()


def test_discriminator_gradient_reaches_only_group_channel():
    task = build_task(build_visible_graph(build_small_graph()), "wod")
    membership = torch.eye(2)[[0] * 6 + [1] * 2]
    objective = ChannelObjective(task, ChannelNetwork(4, 4), torch.full((200, 2), 0.5))
    assert objective.compute_discriminator_losses(torch.zeros(4, 8, 4), membership).tolist() == pytest.approx(
        [log(2)] * 4
    )
    channels = torch.randn(4, 8, 4, requires_grad=True)
    (gradient,) = torch.autograd.grad(
        objective.update_discriminators(channels, membership, select_channel=True), channels
    )
    assert gradient.flatten(1).any(1).nonzero().tolist() == [[objective.network.group_channel]]
