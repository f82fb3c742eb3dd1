"""Train/validation/test splits and simulated nonresponse."""

from dataclasses import replace

import numpy as np
import pytest

from faircore.data.datasets import load_dataset
from faircore.data.splits import MISSINGNESS_LABELS, get_non_test_indices, sample_hidden_indices, split_nodes
from faircore.data.visible import to_visible_graph
from faircore.errors import InputError
from faircore.stats.contingency import UNKNOWN
from helpers.graphs import build_small_graph


@pytest.fixture(scope="module")
def graph():
    """The lending scenario, with some labels and some groups unknown."""
    complete_graph = load_dataset("lending")
    labels, groups = complete_graph.labels.copy(), complete_graph.groups.copy()
    labels[::10] = groups[::7] = UNKNOWN
    return replace(complete_graph, labels=labels, groups=groups)


def test_split_is_50_20_30_within_each_outcome(graph):
    split = split_nodes(graph, 0)
    partitions = (split.train, split.validation, split.test)
    assert sorted(np.concatenate(partitions)) == list(np.flatnonzero(graph.labels != UNKNOWN))
    for label in (0, 1):
        shares = [
            np.sum(graph.labels[partition] == label) / np.sum(graph.labels == label)
            for partition in partitions
        ]
        assert shares == pytest.approx([0.5, 0.2, 0.3], abs=0.001)
    assert not np.array_equal(split.test, split_nodes(graph, 1).test)


def test_split_rejects_a_single_outcome():
    with pytest.raises(InputError, match="200 have a favourable one and 0 do not"):
        split_nodes(replace(build_small_graph(), labels=np.ones(200, np.int8)), 0)


@pytest.mark.parametrize("mechanism", MISSINGNESS_LABELS)
def test_hidden_sets_are_nested_subsets_of_recorded_non_test_nodes(graph, mechanism):
    candidate_indices = get_non_test_indices(graph, split_nodes(graph, 3))
    recorded = set(candidate_indices[graph.groups[candidate_indices] != UNKNOWN])
    previous_hidden = set()
    for missing_rate in (0, 0.1, 0.4, 0.95, 1):
        hidden = set(sample_hidden_indices(graph, candidate_indices, missing_rate, mechanism, 3))
        assert previous_hidden <= hidden <= recorded
        assert len(hidden) == round(missing_rate * len(recorded))
        previous_hidden = hidden


def test_mechanism_sets_dependence_on_group_and_neighbours(graph):
    def compute_dependence(mechanism):
        hidden = np.isin(
            np.arange(graph.node_count),
            sample_hidden_indices(graph, np.arange(graph.node_count), 0.4, mechanism, 0),
        )
        rate_difference = hidden[graph.groups == 1].mean() - hidden[graph.groups == 0].mean()
        return rate_difference, np.corrcoef(*hidden[graph.edges])[0, 1]

    assert compute_dependence("random") == pytest.approx((0, 0), abs=0.05)
    assert compute_dependence("group")[0] > 0.25
    assert compute_dependence("neighbourhood")[1] > 0.1


def test_visible_graph_omits_test_labels_and_hidden_groups(graph):
    split = split_nodes(graph, 0)
    hidden = sample_hidden_indices(graph, get_non_test_indices(graph, split), 0.4, "random", 0)
    visible_graph = to_visible_graph(graph, split, hidden)
    assert (
        set(visible_graph.labels[split.test])
        == set(visible_graph.groups[np.r_[split.test, hidden]])
        == {UNKNOWN}
    )
    assert np.array_equal(
        visible_graph.groups[visible_graph.recorded_indices], graph.groups[visible_graph.recorded_indices]
    )
