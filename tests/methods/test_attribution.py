from dataclasses import replace

import numpy as np
import pytest

from faircore.methods.attribution import SOURCES, compute_attribution
from helpers.fitting import build_visible_graph, fit_estimator
from helpers.graphs import build_small_graph

GRAPH = build_visible_graph(build_small_graph())
ISOLATED_GRAPH = replace(GRAPH, edges=GRAPH.edges[:, :0])
ROWS = np.arange(GRAPH.node_count)


def test_shares_follow_each_removal_and_ignore_a_constant_shift():
    own, messages = np.array([3.0, 1, -1, -3]), np.array([2.0, -2, 2, -2])
    attribution = compute_attribution(own + messages, np.stack([own + 7, own, own / 4]))
    assert [attribution[source] for source in SOURCES] == pytest.approx([0.5, 0, 0.375, 0.125])
    assert attribution["same_without_message_passing"] == attribution["same_without_links"] == 0.5
    assert compute_attribution(np.ones(4), np.ones((3, 4))) == {}


@pytest.mark.parametrize(
    ("method", "backbone"), [("unconstrained", "trees"), ("dfgr", "trees"), ("gcn", "hops")]
)
def test_agreement_without_links_matches_scoring_an_edgeless_graph(method, backbone):
    estimator = fit_estimator(GRAPH, method, backbone=backbone)
    decisions, logits = estimator.predict(GRAPH).decisions, estimator.predict_logits(ISOLATED_GRAPH)
    expected = np.mean(decisions == (logits >= np.sort(logits)[-decisions.sum()]))
    attribution = estimator.measure_attribution(GRAPH, ROWS)
    assert attribution["same_without_links"] == pytest.approx(expected)
    assert (attribution["trees"] > 0) == (backbone == "trees")
    assert (attribution["message_passing"] > 1e-4) == (method != "unconstrained")


def test_links_get_no_share_in_a_graph_without_edges():
    estimator = fit_estimator(ISOLATED_GRAPH, "unconstrained", backbone="trees")
    attribution = estimator.measure_attribution(ISOLATED_GRAPH, ROWS)
    assert (attribution["trees"], attribution["same_without_links"]) == pytest.approx((1, 1), abs=1e-5)
