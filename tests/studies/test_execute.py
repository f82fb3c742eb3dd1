from dataclasses import replace

import numpy as np
import pytest

from faircore.data.visible import to_scoring_graph
from faircore.errors import InputError
from faircore.studies.execute import execute_run
from faircore.studies.run import RunSpec
from helpers.fitting import create_estimator
from helpers.graphs import build_small_graph


def execute_small_run(stages=None, **spec):
    reported_stages = set()
    summary, detail = execute_run(
        build_small_graph(),
        RunSpec(**spec),
        stages=stages,
        progress=lambda stage, _: reported_stages.add(stage),
    )
    return summary, detail, reported_stages


@pytest.mark.parametrize("method", ["wod", "dfgr"])
def test_strength_sweep_reuses_group_inference_with_equal_results(method):
    stages = {}
    assert "Inferring groups" in execute_small_run(stages, method=method)[2]
    summary, shared, reported_stages = execute_small_run(stages, method=method, strength=0.1)
    assert "Inferring groups" not in reported_stages
    np.testing.assert_array_equal(shared.scores, execute_small_run(method=method, strength=0.1)[1].scores)
    assert summary.seconds > max(seconds for _, seconds in stages.values())
    assert "Inferring groups" in execute_small_run(stages, method=method, missing=0.8)[2]


def test_group_independent_method_is_fitted_once_across_missing_shares():
    stages = {}
    first, second = (execute_small_run(stages, method="gcn", missing=share) for share in (0, 1))
    assert first[2] and not second[2]
    assert first[0].test == second[0].test
    assert first[0].validation["dp_gap"] is not None
    assert second[0].validation["dp_gap"] is None


@pytest.mark.parametrize("select", [0.05, 0.9])
def test_methods_reach_the_target_selection_rate(select):
    stages = {}
    for method in ("unconstrained", "wod", "dfgr", "gapcap", "ksmote"):
        summary, detail, _ = execute_small_run(stages, method=method, select=select)
        assert summary.select == select == summary.selected == detail.decisions.mean()


@pytest.mark.parametrize("rare_label", [0, 1])
def test_rare_outcome_is_decided_at_half_its_base_rate(rare_label):
    graph = build_small_graph(3000)
    noisy_feature = graph.features[:, 0] + np.random.default_rng(0).normal(0, 1.5, graph.node_count)
    labels = np.where(noisy_feature > np.quantile(noisy_feature, 0.97), rare_label, 1 - rare_label).astype(
        np.int8
    )
    summary, detail = execute_run(replace(graph, labels=labels), RunSpec(method="unconstrained"))
    assert np.mean(detail.decisions == rare_label) == pytest.approx(0.015, abs=0.001)
    assert summary.test["auc"] > 0.7


def test_tied_scores_get_equal_decisions_and_a_note():
    graph = build_small_graph()
    features = np.tile(graph.features[:, :1] > 0, 4).astype(np.float32)
    two_row_types = replace(graph, features=features, edges=graph.edges[:, :0])
    summary, detail = execute_run(two_row_types, RunSpec(method="unconstrained", select=0.2))
    assert np.array_equal(detail.decisions, features[:, 0] > 0)
    assert "same score" in summary.notes[0]


def test_excluded_column_affects_neither_scores_nor_selection_rate():
    baseline, (summary, detail, _) = (
        execute_small_run(method="unconstrained")[0],
        execute_small_run(method="unconstrained", without=("a",)),
    )
    assert summary.selected == baseline.selected
    assert summary.test["auc"] < baseline.test["auc"] - 0.1
    flipped_graph = build_small_graph()
    flipped_graph.features[:, 0] *= -1
    model = create_estimator("unconstrained", backbone="trees").load_state(detail.model)
    np.testing.assert_allclose(
        model.predict(to_scoring_graph(flipped_graph)).scores, detail.scores, atol=1e-6
    )


@pytest.mark.parametrize("backbone", ["sage", "gat"])
def test_pyg_backbone_learns_and_restores(backbone):
    summary, detail, _ = execute_small_run(method="dfgr", backbone=backbone)
    assert summary.test["auc"] > 0.75
    model = create_estimator("dfgr", backbone=backbone).load_state(detail.model)
    assert type(model.network_.backbone.layers).__module__.startswith("torch_geometric")
    np.testing.assert_allclose(
        model.predict(to_scoring_graph(build_small_graph())).scores, detail.scores, atol=1e-6
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"method": "gnn"}, "no method “gnn”"),
        ({"method": "wod", "parameters": {"gamma": 1}}, "no setting “gamma”"),
        ({"method": "dfgr", "parameters": {"prototypes": 1}}, "from 2 to 64"),
        ({"method": "unconstrained", "without": ["e"]}, "“e” cannot be left out"),
    ],
)
def test_invalid_settings_raise_input_error(spec, message):
    with pytest.raises(InputError, match=message):
        execute_small_run(**spec)
