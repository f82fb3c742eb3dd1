"""Measures of a person's links, which an audit accepts as strata and controls as if they were columns."""

from itertools import pairwise

import numpy as np

from faircore.data.graph import Graph
from faircore.data.reading.parsing.categories import CategoricalColumn
from faircore.stats.adjacency import (
    build_adjacency,
    compute_degrees,
    compute_pagerank,
    compute_same_group_shares,
)
from faircore.stats.contingency import UNKNOWN

DEGREE, PAGERANK, SAME_GROUP_SHARE = "network degree", "network PageRank", "network same-group share"
CUT_DECIMALS = 2


def list_network_measures(graph: Graph, *, as_control: bool) -> tuple[str, ...]:
    """Return the names of the measures that are sound for `graph`. Nothing is computed.

    The share of same-group neighbours needs every group. It is never a control, since it depends on a group's
    size even if links are random, and would absorb the group's coefficient.
    """
    if not graph.edges.size or graph.metadata.links_are_similarity:
        return ()
    if as_control or np.any(graph.groups == UNKNOWN):
        return DEGREE, PAGERANK
    return DEGREE, PAGERANK, SAME_GROUP_SHARE


def compute_network_measure(graph: Graph, name: str) -> np.ndarray:
    """Return the measure `name`, (n,). A person with no link has a same-group share of NaN."""
    if name == SAME_GROUP_SHARE:
        return compute_same_group_shares(graph.edges, graph.groups)
    adjacency = build_adjacency(graph.edges, graph.node_count)
    return compute_degrees(adjacency) if name == DEGREE else compute_pagerank(adjacency)


def bin_network_measure(graph: Graph, name: str) -> CategoricalColumn:
    """Cut the measure `name` at its quartiles, into at most four ordered bands."""
    values = compute_network_measure(graph, name).astype(float).round(CUT_DECIMALS)
    cuts = np.unique(np.nanquantile(values, [0.25, 0.5, 0.75], method="lower"))
    middle_names = (f"over {low:g}, up to {high:g}" for low, high in pairwise(cuts))
    names = (f"up to {cuts[0]:g}", *middle_names, f"over {cuts[-1]:g}")
    return CategoricalColumn(names, names, np.where(np.isnan(values), UNKNOWN, np.searchsorted(cuts, values)))
