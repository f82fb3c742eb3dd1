import copy

import numpy as np

from faircore.network.rewiring import plan_rewiring
from faircore.reporting.charts.network import (
    plot_network,
    rewire_sample,
    sample_neighbourhoods,
    sample_network,
)
from helpers.graphs import build_small_graph


def test_large_graph_is_sampled_along_edges_deterministically():
    graph = build_small_graph(5000)
    sample = sample_network(graph, 60)
    assert sample.caption.startswith("A sample of 60 of the 5,000 people")
    assert sample.edges.shape[1] >= 54
    assert set(map(tuple, sample.node_indices[sample.edges].T)) <= set(map(tuple, graph.edges.T))
    assert (sample_network(graph, 60).positions == sample.positions).all()


def test_every_node_is_drawn_once_without_edges_or_a_group():
    graph = copy.replace(
        build_small_graph(30), edges=np.empty((2, 0), np.int32), groups=np.arange(30) % 3 - 1
    )
    figure = plot_network(sample_network(graph), graph.groups, ("<b>", "$5-$9"))
    assert {trace.name: len(trace.x) for trace in figure.data[1:]} == {
        "&lt;b&gt;": 10,
        "&#36;5-&#36;9": 10,
        "Not recorded": 10,
    }


def test_isolated_nodes_do_not_collapse_the_layout_of_a_clique():
    clique_edges = np.array(np.triu_indices(97, 1), np.int32)
    positions = sample_network(copy.replace(build_small_graph(100), edges=clique_edges)).positions
    assert np.ptp(positions[:97], axis=0).min() > 0.5 * np.ptp(positions, axis=0).max()


def test_rewired_sample_keeps_its_nodes_and_degrees():
    observed, rewired = rewire_sample(build_small_graph(1000), (0, 1))
    assert np.array_equal(observed.node_indices, rewired.node_indices)
    assert np.array_equal(np.bincount(observed.edges.ravel()), np.bincount(rewired.edges.ravel()))
    assert np.mean(np.all(observed.edges == rewired.edges, axis=0)) < 0.05


def test_neighbourhood_follows_the_rewiring_of_the_whole_graph():
    graph = build_small_graph(300)
    node, rewiring = graph.edges[0, 0], plan_rewiring(graph.edges)
    for fraction, sample in enumerate(sample_neighbourhoods(graph, node, (0, 1))):
        edges = rewiring.get_edges(fraction)
        assert set(sample.node_indices) == set(edges[:, np.any(edges == node, axis=0)].ravel())
    (isolated,) = sample_neighbourhoods(copy.replace(graph, edges=graph.edges[:, :0]), node, (0,))
    assert list(isolated.node_indices) == [node] and np.isfinite(isolated.positions).all()
