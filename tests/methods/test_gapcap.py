import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import expit, softmax

from faircore.errors import CannotRun
from faircore.methods.gapcap.rule import CAP_METRICS, Frontier, GapCapRule
from faircore.studies.execute import execute_run
from faircore.studies.run import RunSpec
from helpers.fitting import build_visible_graph, fit_estimator
from helpers.graphs import build_small_graph


def build_frontier(outcome, membership, weights):
    """Return a frontier that tunes on all nodes, caps all groups, and selects η > 0.5."""
    capped, selection_rate = np.ones((2, membership.shape[1]), bool), np.asarray(np.mean(outcome > 0.5))
    return Frontier(outcome, membership, np.arange(len(outcome)), weights, capped, membership, selection_rate)


def build_exact_frontier(group_count, size=2000):
    """Return a frontier with exact η and q, whose optimal rule is the solution of a linear program."""
    rng = np.random.default_rng(group_count)
    membership = softmax(3 * rng.normal(size=(size, group_count)) + np.linspace(0, 2, group_count), axis=1)
    outcome = expit(rng.normal(size=size) + membership @ np.linspace(-1, 1, group_count))
    weights = np.stack([membership.T, membership.T * outcome])
    weights /= weights.sum(axis=2, keepdims=True)
    return build_frontier(outcome, membership, weights)


def solve_optimal_accuracy(frontier, limit, gaps):
    rates = [frontier.weights[CAP_METRICS.index(gap)] for gap in gaps]
    pairs = np.array(
        [first - second for metric_rates in rates for first in metric_rates for second in metric_rates]
    )
    gains, selected = 2 * frontier.outcome - 1, np.sum(frontier.outcome > 0.5)
    solution = linprog(-gains, pairs, np.full(len(pairs), limit), np.ones((1, len(gains))), selected, (0, 1))
    return compute_accuracy(frontier, solution.x)


def compute_accuracy(frontier, decisions):
    return np.mean(decisions * frontier.outcome + (1 - decisions) * (1 - frontier.outcome))


def test_two_group_rule_matches_hand_computed_values():
    # λ = 0.1 and π = 0.25, so the scores are η − 0.1·(q/0.25 − (1 − q)/0.75).
    rule = GapCapRule(np.array([[-0.1 / 0.75, 0.1 / 0.25], [0, 0]]), threshold=0.45, gap=0)
    membership = np.array([[0, 1], [0.75, 0.25], [1, 0]])
    scores, decisions = rule.decide(np.array([0.8, 0.5, 0.4]), membership)
    assert scores == pytest.approx([0.45, 0.55, 0.45 + 0.4 / 3])
    assert decisions.tolist() == [False, True, True]


@pytest.mark.parametrize("group_count", [2, 3, 6])
@pytest.mark.parametrize(
    ("limit", "gaps"),
    [
        (0, CAP_METRICS[:1]),
        (0.1, CAP_METRICS[:1]),
        (0, CAP_METRICS[1:]),
        (0.1, CAP_METRICS[1:]),
        (0.08, CAP_METRICS),
    ],
)
def test_rule_matches_linear_program_accuracy(group_count, limit, gaps):
    frontier = build_exact_frontier(group_count)
    decisions = frontier.decide(limit, gaps).decisions
    max_gap = max(np.ptp(frontier.weights[CAP_METRICS.index(gap)] @ decisions) for gap in gaps)
    assert max_gap <= max(limit, 0.005)
    assert decisions.sum() == np.sum(frontier.outcome > 0.5)
    assert compute_accuracy(frontier, decisions) > solve_optimal_accuracy(frontier, limit, gaps) - 0.001


def test_loose_limit_gives_unconstrained_decisions():
    visible_graph = build_visible_graph(build_small_graph(600))
    capped, unconstrained = (
        fit_estimator(visible_graph, "gapcap", 1).predict(visible_graph),
        fit_estimator(visible_graph, "unconstrained").predict(visible_graph),
    )
    assert np.array_equal(capped.decisions, unconstrained.decisions)


def test_gap_is_closed_on_test_nodes():
    graph = build_small_graph(6000)
    unconstrained, capped = (
        execute_run(graph, RunSpec(method=name))[0].test for name in ("unconstrained", "gapcap")
    )
    assert unconstrained["dp_gap"] > 0.2 and capped["dp_gap"] < 0.06
    assert capped["selection_rate"] == pytest.approx(unconstrained["selection_rate"], abs=0.02)


def test_frontier_matches_training_at_same_limit():
    graph = build_small_graph(600)
    _, default = execute_run(graph, RunSpec(method="gapcap"))
    _, looser = execute_run(graph, RunSpec(method="gapcap", strength=0.05, parameters={"opportunity": 1}))
    assert np.array_equal(Frontier.of(default.exhibits).decide(0.05, CAP_METRICS).decisions, looser.decisions)
    assert not np.array_equal(default.decisions, looser.decisions)


def test_notes_report_uncapped_group_and_unreachable_limit():
    graph = build_small_graph(1000)
    # With deterministic labels and unequal base rates, no rule closes both gaps.
    labels = (graph.features[:, 0] + 1.5 * graph.groups > 0.7).astype(np.int8)
    groups, features = graph.groups.copy(), graph.features.copy()
    groups[:8], features[:, 1], features[:, 0] = 2, graph.groups, labels
    names = ("North", "South", "Isle")
    visible_graph = build_visible_graph(
        replace(graph, features=features, labels=labels, groups=groups, group_names=names)
    )
    uncapped_note, limit_note = fit_estimator(visible_graph, "gapcap", opportunity=1).notes_
    assert "not cover 1 group " in uncapped_note and "could not reach" in limit_note


def test_accuracy_loss_is_bounded_with_unpredictable_groups():
    graph = build_small_graph(1500)
    visible_graph = build_visible_graph(
        replace(graph, groups=np.random.default_rng(0).permutation(graph.groups))
    )
    frontier = fit_estimator(visible_graph, "gapcap").frontier_
    unconstrained, capped = (frontier.solve_rule(limit) for limit in (1, 0))
    before, after = (
        rule.decide(frontier.outcome, frontier.membership).decisions for rule in (unconstrained, capped)
    )
    assert (
        compute_accuracy(frontier, before) - compute_accuracy(frontier, after)
        < unconstrained.gap - capped.gap + 0.005
    )


def test_rule_does_not_degrade_to_random_selection():
    # The group is a function of the score, so only an uninformative rule has no gap.
    outcome = np.linspace(0.2, 0.8, 2000)
    share = expit(20 * (outcome - 0.5))
    membership = np.column_stack([1 - share, share])
    weights = np.stack([(membership / membership.sum(axis=0)).T] * 2)
    frontier = build_frontier(outcome, membership, weights)
    rule = frontier.solve_rule(0)
    assert not rule.is_within_limit(0)
    # Accuracy is 0.65 for the unconstrained rule, and 0.5 for a uniform guess.
    assert compute_accuracy(frontier, rule.decide(outcome, membership).decisions) >= 0.6


def test_both_gaps_at_zero_leave_no_ties_at_the_threshold():
    # The groups are almost known and differ in base rate, so the exact optimum is a random rule for one.
    rng = np.random.default_rng(0)
    groups = rng.random(4000) < 0.35
    outcome = expit(rng.normal(0.4 - 1.2 * groups, 1.3))
    share = expit(rng.normal(16 * groups - 8.0))
    membership = np.column_stack([1 - share, share])
    weights = np.stack([membership.T, membership.T * outcome])
    frontier = build_frontier(outcome, membership, weights / weights.sum(axis=2, keepdims=True))
    rule = frontier.solve_rule(0, CAP_METRICS)
    scores, decisions = rule.decide(outcome, membership)
    assert not rule.is_within_limit(0) and rule.gap < frontier.solve_rule(1, CAP_METRICS).gap / 3
    assert np.mean(abs(scores - 0.5) < 0.01) < 0.1
    assert decisions.sum() == np.sum(outcome > 0.5)


def test_empty_gaps_raise_cannot_run():
    with pytest.raises(CannotRun, match="a gap to cap"):
        fit_estimator(build_visible_graph(build_small_graph()), "gapcap", parity=0)


def test_rule_module_does_not_import_torch():
    code = "import sys, faircore.methods.gapcap.rule; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
