"""The contract that every registered method must satisfy."""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from faircore.data.reading import read_graph
from faircore.data.splits import get_non_test_indices, sample_hidden_indices, split_nodes
from faircore.data.visible import to_scoring_graph, to_visible_graph
from faircore.methods.registry import METHODS
from faircore.stats.contingency import UNKNOWN
from faircore.studies.execute import execute_run
from faircore.studies.run import RunSpec
from helpers.fitting import create_estimator, fit_estimator
from helpers.graphs import SMALL_GRAPH_OPTIONS, build_small_graph, build_small_tables

NODES, EDGES = build_small_tables(240)
GRAPH = read_graph(NODES, EDGES, **SMALL_GRAPH_OPTIONS)
SPLIT = split_nodes(GRAPH, 0)
HIDDEN = sample_hidden_indices(GRAPH, get_non_test_indices(GRAPH, SPLIT), 0.4, "random", 0)
VISIBLE_GRAPH = to_visible_graph(GRAPH, SPLIT, HIDDEN)


STAGES = defaultdict(dict)
INDUCTIVE_METHODS = [name for name, card in METHODS.items() if card.scores_new_graphs]


@cache
def get_fitted_estimator(method):
    return fit_estimator(VISIBLE_GRAPH, method, backbone="trees", stages=STAGES["original"])


def restore_estimator(method):
    return create_estimator(method, backbone="trees").load_state(get_fitted_estimator(method).get_state())


@cache
def build_scrambled_graphs():
    """Randomize the hidden values in the node table, and read it again with the same split."""
    nodes, rng = NODES.copy(), np.random.default_rng(1)
    hidden_rows = np.r_[SPLIT.test, HIDDEN]
    nodes.loc[hidden_rows, "region"] = rng.choice(["North", "South"], len(hidden_rows))
    nodes.loc[SPLIT.test, "repaid"] = rng.choice(["yes", "no"], len(SPLIT.test))
    graph = read_graph(nodes, EDGES, **SMALL_GRAPH_OPTIONS)
    return graph, to_visible_graph(graph, SPLIT, HIDDEN)


@pytest.mark.parametrize("method", METHODS)
def test_predictions_are_invariant_to_hidden_values(method):
    _, visible_graph = build_scrambled_graphs()
    refitted = fit_estimator(visible_graph, method, backbone="trees", stages=STAGES["scrambled"])
    assert np.array_equal(
        get_fitted_estimator(method).predict(VISIBLE_GRAPH).scores, refitted.predict(visible_graph).scores
    )


@pytest.mark.parametrize("leaked_field", ["groups", "labels"])
def test_invariance_check_detects_leaked_values(leaked_field):
    def compute_scores(graph, visible_graph):
        leaking_graph = replace(
            visible_graph,
            features=np.c_[visible_graph.features[:, 1:], getattr(graph, leaked_field)].astype(np.float32),
        )
        return fit_estimator(leaking_graph, "unconstrained").predict(leaking_graph).scores

    assert not np.array_equal(compute_scores(GRAPH, VISIBLE_GRAPH), compute_scores(*build_scrambled_graphs()))


@pytest.mark.parametrize("method", [name for name in METHODS if name != "constant"])
def test_auc_exceeds_chance(method):
    scores = get_fitted_estimator(method).predict(VISIBLE_GRAPH).scores
    # The edges are random here, which dilutes the signal for GCN and GIN.
    assert roc_auc_score(GRAPH.labels[SPLIT.test], scores[SPLIT.test]) > 0.62


@pytest.mark.parametrize("method", INDUCTIVE_METHODS)
def test_restored_model_matches_fitted_on_new_graph(method):
    new_graph = to_scoring_graph(build_small_graph(90, seed=5))
    assert all(array.dtype != object for array in get_fitted_estimator(method).get_state().values())
    restored = restore_estimator(method).predict(new_graph)
    assert restored.scores.shape == (90,)
    np.testing.assert_array_equal(restored, get_fitted_estimator(method).predict(new_graph))


@pytest.mark.parametrize("method", [name for name in INDUCTIVE_METHODS if name != "constant"])
def test_restored_model_has_unconstrained_selection_rate(method):
    scores, decisions = restore_estimator(method).predict(VISIBLE_GRAPH)
    assert decisions.sum() == get_fitted_estimator("unconstrained").predict(VISIBLE_GRAPH).decisions.sum()
    assert np.array_equal(decisions, scores > 0.5)


@pytest.mark.parametrize("method", INDUCTIVE_METHODS)
def test_scores_are_independent_of_other_components(method):
    first, second = (to_scoring_graph(build_small_graph(size, seed=size)) for size in (53, 40))
    joined = {
        name: np.r_[getattr(first, name), getattr(second, name)] for name in ("features", "labels", "groups")
    }
    union = replace(first, edges=np.c_[first.edges, second.edges + first.node_count], **joined)
    model = restore_estimator(method)
    np.testing.assert_allclose(
        model.predict(union).scores[first.node_count :], model.predict(second).scores, atol=1e-5
    )


DEGENERATE_GRAPHS = {
    "no edges": replace(build_small_graph(60), edges=np.empty((2, 0), np.int32)),
    "no group column": replace(build_small_graph(60), groups=np.full(60, UNKNOWN, np.int16), group_names=()),
    "singleton group": replace(
        build_small_graph(60),
        groups=np.r_[2, build_small_graph(60).groups[1:]].astype(np.int16),
        group_names=tuple("abc"),
    ),
}


@pytest.mark.parametrize("case", DEGENERATE_GRAPHS)
@pytest.mark.parametrize("method", [name for name, card in METHODS.items() if card.kind != "ablation"])
def test_degenerate_graph_gives_finite_scores_or_is_skipped(method, case):
    summary, detail = execute_run(
        DEGENERATE_GRAPHS[case], RunSpec(method=method, missing=0.2), stages=STAGES[case]
    )
    assert np.isfinite(detail.scores).all() if detail else summary.status == "skipped" and summary.message


def test_fit_is_independent_of_thread_count_and_preserves_rng_state():
    graph, thread_count, scores = build_small_graph(3000), torch.get_num_threads(), []
    for count in (1, 2):
        torch.set_num_threads(count)
        rng_state = torch.get_rng_state()
        scores.append(execute_run(graph, RunSpec(method="dfgr"))[1].scores)
        assert torch.get_num_threads() == count
        assert torch.equal(rng_state, torch.get_rng_state())
    torch.set_num_threads(thread_count)
    np.testing.assert_array_equal(*scores)
