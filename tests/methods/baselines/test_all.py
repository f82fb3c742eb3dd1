"""Quality floors for every baseline, GapCap and the gap penalty."""

from dataclasses import replace

import numpy as np
import pytest

from faircore.data.datasets import load_dataset
from faircore.methods.registry import METHODS
from faircore.stats.classification import is_nearly_constant
from faircore.studies.execute import execute_run
from faircore.studies.run import RunSpec
from helpers.graphs import build_small_graph

METHOD_NAMES = [name for name, card in METHODS.items() if card.kind in ("baseline", "ours")]
pytestmark = pytest.mark.parametrize("method", METHOD_NAMES)


@pytest.fixture(scope="module")
def credit_graph(real_graphs_directory):
    return load_dataset("credit")


STAGES = {}


def test_is_accurate_and_nonconstant_on_lending(method):
    summary, _ = execute_run(load_dataset("lending"), RunSpec(method=method), stages=STAGES)
    assert not is_nearly_constant(summary.test["selection_rate"])
    assert summary.test["balanced_accuracy"] > 0.6


def test_is_accurate_and_nonconstant_on_credit(method, credit_graph):
    summary, _ = execute_run(credit_graph, RunSpec(method=method), stages=STAGES)
    assert not is_nearly_constant(summary.test["selection_rate"])
    assert summary.test["balanced_accuracy"] > 0.55


def test_supports_three_groups_no_edges_and_gcn_backbone(method):
    graph = build_small_graph(300)
    groups = np.where(np.arange(300) % 3, graph.groups, 2).astype(np.int16)
    graph = replace(graph, groups=groups, group_names=("a", "b", "c"), edges=graph.edges[:, :0])
    summary, _ = execute_run(graph, RunSpec(method=method, backbone="gcn"))
    assert summary.test["auc"] > 0.75


def test_is_skipped_without_groups_only_if_required(method):
    summary, _ = execute_run(build_small_graph(60), RunSpec(method=method, missing=1))
    if METHODS[method].demographics == "required":
        assert summary.status == "skipped" and "recorded" in summary.message
    else:
        assert summary.status == "done"


def test_stage_cache_does_not_change_scores(method):
    graph, stages, spec = build_small_graph(), {}, RunSpec(method=method)
    execute_run(
        graph, RunSpec(method=method, strength=METHODS[method].strength.sweep[-2] * 0.9), stages=stages
    )
    assert np.array_equal(
        execute_run(graph, spec, stages=stages)[1].scores, execute_run(graph, spec)[1].scores
    )
