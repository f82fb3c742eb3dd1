"""Our training against PyG's stock layers, on Credit: python -m benchmarks.training"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import torch

from benchmarks.stock import measure_median_call, measure_stock_step
from benchmarks.tables import format_markdown_table
from faircore.data.datasets import load_dataset
from faircore.data.graph import Graph
from faircore.data.splits import split_nodes
from faircore.methods.training import FusedAdamW, use_seed
from faircore.nn.backbones import GcnNetwork
from faircore.nn.inputs import Adjacency, GraphInputs
from faircore.stats.adjacency import build_adjacency
from faircore.studies.execute import execute_run
from faircore.studies.run import RunSpec

STOCK_STEPS = 200
SWEEP = "compare --dataset credit --methods unconstrained,wod,dfgr --seeds 3 --sweep"


def measure_faircore_step(graph: Graph) -> float:
    """Time one training step of faircore's two-layer GCN, on one thread."""
    inputs = GraphInputs(
        torch.tensor(graph.features), Adjacency(build_adjacency(graph.edges, graph.node_count))
    )
    rows = torch.tensor(split_nodes(graph, 0).train)
    labels = torch.tensor(graph.labels.astype(np.float32))[rows]
    network = GcnNetwork(inputs.x.shape[1])
    optimiser = FusedAdamW(network.parameters())
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    with use_seed(0):
        return measure_median_call(lambda: optimiser.step(loss(network(inputs, rows), labels)))


def measure_sweep() -> float:
    """Time the `SWEEP` command from process start to exit, on every core."""
    with tempfile.TemporaryDirectory() as home:
        start = time.perf_counter()
        command = [sys.executable, "-m", "faircore", *SWEEP.split()]
        subprocess.run(command, env=os.environ | {"FAIRCORE_HOME": home}, check=True, capture_output=True)
        return time.perf_counter() - start


def main() -> None:
    """Print each time, and how many times faster ours is."""
    graph = load_dataset("credit")
    edge_list, csr = measure_stock_step(graph), measure_stock_step(graph, csr=True)
    ours = measure_faircore_step(graph)
    pairs = {
        "GCN step, against `GCNConv` on an edge list": (ours, edge_list),
        "GCN step, against `GCNConv` on CSR": (ours, csr),
    }
    for method in ("wod", "dfgr"):
        fits = [execute_run(graph, RunSpec(method=method, seed=seed))[0].seconds for seed in range(3)]
        name = f"Whole `{method}` fit, against {STOCK_STEPS} edge-list steps"
        pairs[name] = statistics.median(fits), STOCK_STEPS * edge_list
    print(
        format_markdown_table(
            {
                "Work": name,
                "Ours, 1 thread (ms)": f"{1000 * faircore_seconds:,.1f}",
                f"PyG, {torch.get_num_threads()} threads (ms)": f"{1000 * stock_seconds:,.1f}",
                "Times faster": f"{stock_seconds / faircore_seconds:.1f}",
            }
            for name, (faircore_seconds, stock_seconds) in pairs.items()
        )
    )
    sweep = measure_sweep()
    print(f"\n`faircore {SWEEP}` takes {sweep:.1f} s, or {sweep / edge_list:.0f} edge-list steps.")


if __name__ == "__main__":
    main()
