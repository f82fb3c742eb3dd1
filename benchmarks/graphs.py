"""The graphs and tables that benchmarks use."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from faircore.data.datasets import load_dataset
from faircore.data.graph import Graph
from faircore.data.reading import read_graph
from faircore.stats.proxies import GroupProxies

REAL_GRAPHS = {"credit": "Credit", "nba": "NBA", "german": "German", "pokec-n-slim": "Slim Pokec-n"}
PROXY_AUC = 0.9


def load_real_graph(name: str) -> Graph:
    """Load one of `REAL_GRAPHS`. The slim Pokec-n is read as user data, with its published features."""
    if name != "pokec-n-slim":
        return load_dataset(name)
    directory = _get_data_directory(name)
    return read_graph(
        directory / "nodes.csv.gz",
        directory / "edges.csv.gz",
        id="id",
        label="I_am_working_in_field",
        favourable=["1", "2", "3", "4"],
        unlabelled=["-1"],
        group=["region"],
        keep=["gender", "AGE"],
    )


def load_priced_loans() -> Graph:
    """Load 40,000 mortgages with no edges, a tenth of them high-priced."""
    path = _get_data_directory("hmda-priced") / "loans.csv.gz"
    return read_graph(path, id="id", label="high_priced", favourable="0", group="race")


def simulate_step_table(size: int = 20_000) -> Graph:
    """Simulate a table whose outcome is a step function of its columns, as in census income data."""
    rng = np.random.default_rng(7)
    group = rng.random(size) < 1 / 3
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 70, size),
            "schooling": rng.integers(6, 17, size),
            "hours": rng.normal(42 - 5 * group, 10).round(),
            "gains": 500 * rng.integers(1, 40, size) * (rng.random(size) < 0.12),
            "job": np.where(
                rng.random(size) < 0.5,
                rng.integers(4, size=size) + 4 * group,
                rng.integers(8, size=size),
            ),
            "married": (rng.random(size) < 0.6 - 0.3 * group).astype(int),
        }
    )
    steps = [
        1.8 * table.married,
        1.5 * table.age.between(34, 57),
        1.5 * (table.schooling > 12),
        1.0 * (table.hours > 44),
        4.0 * ((table.gains > 7000) | table.gains.between(3500, 4000)),
        0.6 * (table.job % 3 == 0),
        -0.4 * group,
    ]
    table["outcome"] = (sum(steps) > rng.logistic(4.8, 0.7, size)).astype(int)
    table["group"] = np.where(group, "B", "A")
    return read_graph(
        table,
        label="outcome",
        favourable="1",
        group="group",
        read_as={"job": "category"},
        keep=["age", "married"],
    )


def add_simulated_proxies(graph: Graph) -> Graph:
    """Add calibrated proxies of AUC `PROXY_AUC` to a two-group graph, independent of its features."""
    shift = 2**0.5 * ndtri(PROXY_AUC)
    signal = np.random.default_rng(0).normal(shift * graph.groups)
    probability = expit(shift * (signal - shift / 2) + logit(graph.groups.mean()))
    return replace(
        graph, proxies=GroupProxies(np.column_stack([1 - probability, probability]).astype(np.float32))
    )


def _get_data_directory(name: str) -> Path:
    if not os.environ.get("FAIRCORE_DATA"):
        raise SystemExit(f"Set FAIRCORE_DATA to a directory that contains {name}.")
    return Path(os.environ["FAIRCORE_DATA"], name)
