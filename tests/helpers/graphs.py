"""A small synthetic graph."""

import numpy as np
import pandas as pd

from faircore.data.graph import Graph, GraphMetadata
from faircore.stats.adjacency import canonicalize_edges

SMALL_GRAPH_OPTIONS = {"id": "person", "label": "repaid", "favourable": "yes", "group": "region"}


def build_small_graph(size=200, seed=0, **metadata):
    """Return a random graph with two groups. Feature "a" predicts the label, and "b" the group."""
    rng = np.random.default_rng(seed)
    groups = (rng.random(size) < 0.4).astype(np.int16)
    features = rng.normal(size=(size, 4)).astype(np.float32)
    features[:, 1] += 2 * groups
    labels = (features[:, 0] + groups + rng.normal(0, 0.5, size) > 0.4).astype(np.int8)
    edges = canonicalize_edges(*rng.integers(size, size=(3 * size, 2)).T)
    ids = np.array([f"person-{index:04}" for index in range(size)])
    feature_names = tuple("abcd")
    metadata = GraphMetadata(**{"name": "Small"} | metadata)
    return Graph(
        features, edges, labels, groups, ("North", "South"), ids, feature_names, feature_names, metadata
    )


def build_small_tables(size=200, seed=0):
    """Return `build_small_graph` as a node table and an edge table, to be read with `SMALL_GRAPH_OPTIONS`."""
    graph = build_small_graph(size, seed)
    nodes = pd.DataFrame(graph.features.astype(float).round(3), columns=list(graph.feature_names)).assign(
        person=graph.ids,
        region=np.take(graph.group_names, graph.groups),
        repaid=np.where(graph.labels, "yes", "no"),
    )
    return nodes, pd.DataFrame(graph.ids[graph.edges.T], columns=["source", "target"])
