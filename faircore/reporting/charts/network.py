"""A node-link diagram of the graph, of a connected sample if it is large, or of one neighbourhood."""

from collections.abc import Callable, Iterable, Sequence
from copy import replace
from dataclasses import dataclass

import numpy as np
import plotly.graph_objects as go
lazy import networkx as nx

from faircore.data.graph import Graph
from faircore.formatting import format_count
from faircore.reporting.charts.theme import (
    NEUTRAL,
    UNKNOWN_NAME,
    SeriesStyle,
    create_figure,
    escape_plotly_text,
    get_group_style,
    with_opacity,
)
from faircore.stats.contingency import UNKNOWN
lazy from faircore.network.rewiring import plan_rewiring
lazy from faircore.stats.adjacency import build_adjacency

SAMPLE_SIZE, REWIRED_SAMPLE_SIZE = 300, 180
MAX_DRAWN_EDGES = 1500
PATCH_COUNT = 6
MAX_NEIGHBOURS = 50


@dataclass(frozen=True, eq=False)
class NetworkSample:
    """A sample of nodes, laid out for drawing.

    Attributes
    ----------
    node_indices : (s,)
        The sampled nodes' indices in the graph.
    positions : (s, 2)
    edges : (2, e)
        The edges to draw, as indices into `node_indices`.
    caption
        States how much of the graph the sample covers.
    """

    node_indices: np.ndarray
    positions: np.ndarray
    edges: np.ndarray
    caption: str


def sample_network(graph: Graph, size: int = SAMPLE_SIZE) -> NetworkSample:
    """Sample `size` nodes by the edges alone and lay them out, deterministically.

    A graph of up to 1.5 times `size` is taken whole.
    """
    rng, node_count = np.random.default_rng(0), graph.node_count
    node_indices = np.arange(node_count) if node_count <= 1.5 * size else _sample_patches(graph, size, rng)
    caption = f"All {node_count:,} people"
    if len(node_indices) < node_count:
        caption = f"A sample of {len(node_indices):,} of the {node_count:,} people, found by following links"
    return _build_sample(graph, node_indices, caption, rng)


def rewire_sample(graph: Graph, fractions: Sequence[float]) -> list[NetworkSample]:
    """Return one sample at each of `fractions`, which start at 0. Each layout starts from the previous one.

    The drawn edges are swapped among themselves, since rewiring a large graph leaves a sample with none.
    """
    samples = [sample := sample_network(graph, REWIRED_SAMPLE_SIZE)]
    for edges in map(plan_rewiring(sample.edges).get_edges, fractions[1:]):
        positions = _compute_layout(edges, len(sample.node_indices), samples[-1].positions)
        samples.append(replace(sample, edges=edges, positions=positions))
    return samples


def sample_neighbourhoods(graph: Graph, node: int, fractions: Sequence[float]) -> list[NetworkSample]:
    """Return `node` and up to `SAMPLE_SIZE` neighbours, with each of `fractions` of all edges rewired."""
    rng, samples = np.random.default_rng(0), []
    for edges in map(plan_rewiring(graph.edges).get_edges, fractions):
        neighbours = rng.permutation(edges[::-1][edges == node])
        caption = f"This person and {format_count(len(neighbours), 'neighbour')}"
        caption += f", {SAMPLE_SIZE} of them drawn" if len(neighbours) > SAMPLE_SIZE else ""
        node_indices = np.sort(np.append(neighbours[:SAMPLE_SIZE], [node]))
        samples.append(_build_sample(replace(graph, edges=edges), node_indices, caption, rng))
    return samples


def _build_sample(
    graph: Graph, node_indices: np.ndarray, caption: str, rng: np.random.Generator
) -> NetworkSample:
    """Lay out the subgraph of the sorted `node_indices`, and keep up to `MAX_DRAWN_EDGES` of its edges."""
    sample_indices = np.full(graph.node_count, -1, np.int32)
    sample_indices[node_indices] = np.arange(len(node_indices))
    endpoints = sample_indices[graph.edges]
    edges = endpoints[:, (endpoints >= 0).all(axis=0)]
    drawn_edges = edges[:, rng.permutation(edges.shape[1])[:MAX_DRAWN_EDGES]]
    if drawn_edges.shape[1] < edges.shape[1]:
        caption += f", with {drawn_edges.shape[1]:,} of the {edges.shape[1]:,} links between them"
    return NetworkSample(node_indices, _compute_layout(edges, len(node_indices)), drawn_edges, f"{caption}.")


def _sample_patches(graph: Graph, size: int, rng: np.random.Generator) -> np.ndarray:
    """Grow `PATCH_COUNT` patches by their best-connected neighbours. A uniform sample would have no edges."""
    adjacency = build_adjacency(graph.edges, graph.node_count)
    start_nodes = iter(rng.permutation(graph.node_count))
    sampled: set[int] = set()
    priorities: dict[int, float] = {}
    while len(sampled) < size:
        if not priorities or len(sampled) % (size // PATCH_COUNT) == 0:
            priorities = {next(int(node) for node in start_nodes if node not in sampled): 1.0}
        node = max(priorities, key=priorities.__getitem__)
        sampled.add(node)
        del priorities[node]
        neighbours = adjacency.indices[adjacency.indptr[node] : adjacency.indptr[node + 1]]
        for neighbour in rng.permutation(neighbours)[:MAX_NEIGHBOURS].tolist():
            if neighbour not in sampled:
                priorities[neighbour] = priorities.get(neighbour, 0) + 1 + rng.random()
    return np.array(sorted(sampled))


def _compute_layout(edges: np.ndarray, node_count: int, initial: Iterable[np.ndarray] = ()) -> np.ndarray:
    """Return a force-directed layout of shape (node_count, 2), starting from `initial` positions if given."""
    network = nx.empty_graph(node_count + 1)
    network.add_edges_from(edges.T.tolist())
    # Weak edges to an undrawn hub keep separate components from drifting away and shrinking the rest.
    network.add_edges_from(((node_count, node) for node in range(node_count)), weight=0.05)
    layout = nx.spring_layout(network, pos=dict(enumerate(initial)) or None, iterations=50, seed=0)
    positions = np.array([layout[node] for node in range(node_count)], np.float32)
    # Contract the farthest 10% of nodes, which would otherwise shrink a dense graph to a point.
    offsets = positions - np.median(positions, axis=0)
    distances = np.linalg.norm(offsets, axis=1, keepdims=True)
    radius = np.quantile(distances, 0.9) or 1
    return offsets * (radius / np.maximum(distances, radius)) ** 0.8


def plot_network(
    sample: NetworkSample,
    groups: np.ndarray,
    group_names: Sequence[str],
    *,
    faded_mask: np.ndarray | None = None,
    ringed_mask: np.ndarray | None = None,
    ring_name: str = "",
    height: int = 420,
    get_style: Callable[[int], SeriesStyle] = get_group_style,
    has_coloured_edges: bool = False,
) -> go.Figure:
    """Plot `sample`, coloured by group. `groups` and the masks have an entry for every node of the graph.

    With `has_coloured_edges`, an edge within a group has that group's colour.
    """
    sample_groups, traces = groups[sample.node_indices], []
    first, second = sample_groups[sample.edges]
    edge_groups = np.where((first == second) & has_coloured_edges, first, UNKNOWN)
    for group in np.union1d(edge_groups, UNKNOWN):
        segments = sample.positions[sample.edges[:, edge_groups == group]]
        x, y = (
            np.concatenate([segments, np.full_like(segments[:1], np.nan)]).transpose(2, 1, 0).reshape(2, -1)
        )
        line = (
            {"color": with_opacity(NEUTRAL, 0.45), "width": 0.7}
            if group == UNKNOWN
            else {
                "color": with_opacity(get_style(group).colour, 0.6),
                "width": np.interp(len(edge_groups), (200, 600, MAX_DRAWN_EDGES), (1.6, 0.8, 0.3)),
            }
        )
        traces.append(go.Scatter(x=x, y=y, mode="lines", line=line, showlegend=False))
    is_faded = np.zeros(len(sample_groups), bool) if faded_mask is None else faded_mask[sample.node_indices]
    series = []
    for group, name in enumerate(group_names):
        style, is_member = get_style(group), sample_groups == group
        series += [
            ("", is_member & is_faded, style.to_marker(6, opacity=0.3)),
            (escape_plotly_text(name), is_member & ~is_faded, style.to_marker(8)),
        ]
    series.append((UNKNOWN_NAME, sample_groups == UNKNOWN, get_group_style(UNKNOWN).to_marker(7)))
    if ringed_mask is not None:
        series.append((ring_name, ringed_mask[sample.node_indices], get_group_style(UNKNOWN).to_marker(16)))
    for name, mask, marker in series:
        if mask.any():
            x, y = sample.positions[mask].T
            traces.append(
                go.Scatter(x=x, y=y, mode="markers", name=name, showlegend=bool(name), marker=marker)
            )
    no_axis = {"visible": False}
    return create_figure(
        traces, height=height, xaxis=no_axis, yaxis=no_axis, hovermode=False, showlegend=True
    )
