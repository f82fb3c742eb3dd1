"""The reference for training speed: one step of a GCN made of PyG's own layers."""

import statistics
import time
from collections.abc import Callable

import torch
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

from faircore.data.graph import Graph
from faircore.data.splits import split_nodes
from faircore.nn.backbones import HIDDEN_CHANNELS
from faircore.nn.pyg import GCNConv


def measure_median_call(function: Callable[[], object], repeats: int = 15) -> float:
    """Return the median wall-clock seconds of `function`, after one warm-up call."""
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure_stock_step(graph: Graph, *, csr: bool = False) -> float:
    """Time one training step of two cached `GCNConv` layers of width 64, on all of torch's threads."""
    edge_index = to_undirected(torch.tensor(graph.edges, dtype=torch.long))
    if csr:
        edge_index = to_torch_csr_tensor(edge_index, size=graph.node_count)
    x, labels = torch.tensor(graph.features), torch.tensor(graph.labels, dtype=torch.float32)
    rows = torch.tensor(split_nodes(graph, 0).train)
    first, second = (
        GCNConv(x.shape[1], HIDDEN_CHANNELS, cached=True),
        GCNConv(HIDDEN_CHANNELS, 1, cached=True),
    )
    optimiser = torch.optim.Adam([*first.parameters(), *second.parameters()])

    def step() -> None:
        optimiser.zero_grad()
        logits = second(first(x, edge_index).relu(), edge_index).squeeze(1)
        torch.nn.functional.binary_cross_entropy_with_logits(logits[rows], labels[rows]).backward()
        optimiser.step()

    return measure_median_call(step)
