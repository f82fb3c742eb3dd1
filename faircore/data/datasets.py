"""Built-in data: simulated scenarios, public benchmarks and template files.

Scenarios and benchmarks go through the same reader as a user's files.
"""

from dataclasses import replace
from importlib import resources
from typing import Any

import numpy as np
import pandas as pd

from faircore.data.benchmarks import BENCHMARKS, CREDIT_SIMILARITY_THRESHOLD, BenchmarkDataset
from faircore.data.downloads import fetch_file, find_local_copy
from faircore.data.graph import Graph
from faircore.data.options import ReadOptions, validate_options
from faircore.data.reading.builder import build_graph
from faircore.data.reading.files import read_tables
from faircore.data.reading.parsing.numbers import parse_numbers_strictly
from faircore.data.similarity import build_radius_edges
from faircore.data.simulate import (
    ID_COLUMN,
    SCENARIOS,
    Scenario,
    SimulationParameters,
    sample_groups,
    simulate,
    simulate_proxy_tables,
)
from faircore.data.table import InputTables, convert_frame
from faircore.errors import InputError
from faircore.formatting import format_quoted_list, quote_value
from faircore.stats.contingency import UNKNOWN

type ParameterOverrides = SimulationParameters | dict[str, Any] | None

DEFAULT_DATASET = "lending"
BENCHMARK_IGNORED_WARNINGS = frozenset({"outcome_reading", "absent_value", "repeated_links", "self_links"})
"""Codes of warnings that a benchmark's description already explains."""
TEMPLATES = frozendict(
    {"people.csv": "People (CSV)", "links.csv": "Links (CSV)", "people-and-links.xlsx": "Both (Excel)"}
)
"""The label of each template: a small synthetic file that shows the expected layout."""


DATASETS: frozendict[str, Scenario | BenchmarkDataset] = frozendict(SCENARIOS | BENCHMARKS)


def load_dataset(name: str = DEFAULT_DATASET, *, dials: ParameterOverrides = None, seed: int = 0) -> Graph:
    """Load a built-in graph. A benchmark is downloaded, verified and cached on first use.

    Parameters
    ----------
    name
        A key of `DATASETS`: a simulated scenario such as "lending", or a benchmark such as "nba".
    dials
        The `SimulationParameters` of a scenario, or a dict of those that differ from its defaults.
    seed
        The random seed of a scenario.

    Returns
    -------
    Graph

    Raises
    ------
    InputError
        If `name` is unknown, `dials` is invalid or given for a benchmark, or a download fails.
    """
    return read_dataset(name, dials=dials, seed=seed)


def read_dataset(name: str, *, dials: ParameterOverrides = None, seed: int = 0, **overrides: Any) -> Graph:
    """Load a built-in graph with `overrides` for its default `ReadOptions`. `drop` extends the default."""
    tables, defaults = load_dataset_tables(name, dials=dials, seed=seed)
    options = defaults.replace(**overrides)
    options = options.replace(
        drop=[column for column in (*defaults.drop, *options.drop) if column not in options.keep]
    )
    graph = build_graph(tables, options, allows_protected=True)
    benchmark = BENCHMARKS.get(name)
    updates = {
        "description": DATASETS[name].description,
        "simulated": name in SCENARIOS,
        "built_in": True,
        "links_are_similarity": benchmark is not None and benchmark.links_are_similarity,
    }
    if not benchmark:
        updates["simulation"] = {"name": name, "dials": dict(_resolve_parameters(name, dials)), "seed": seed}
    elif (options.label, options.favourable) == (defaults.label, defaults.favourable):
        updates["unfavourable_name"], updates["favourable_name"] = benchmark.outcome_names
        updates["warnings"] = tuple(
            warning for warning in graph.metadata.warnings if warning.code not in BENCHMARK_IGNORED_WARNINGS
        )
    return replace(graph, metadata=graph.metadata.model_copy(update=updates))


def load_dataset_tables(
    name: str, *, dials: ParameterOverrides = None, seed: int = 0
) -> tuple[InputTables, ReadOptions]:
    """Return the tables of a built-in dataset and its default read options."""
    if name in SCENARIOS:
        tables, options = _simulate_tables(name, dials, seed)
    elif name not in BENCHMARKS:
        raise InputError(
            f"There is no dataset {quote_value(name)}. "
            f"Choose from {format_quoted_list(DATASETS, len(DATASETS))}."
        )
    elif dials:
        raise InputError(
            f"{quote_value(name)} is real data and has no dials. "
            f"They are for {format_quoted_list(SCENARIOS)}."
        )
    else:
        tables, options = _read_benchmark_tables(name), BENCHMARKS[name].options
    return replace(tables, name=DATASETS[name].title), options


def reveal_groups(graph: Graph) -> Graph | None:
    """Return built-in `graph` with everyone's true group, or None if those are unknown or it is a user's."""
    graph, simulation = graph.remove_answers(), graph.metadata.simulation
    if not graph.metadata.built_in:
        return None
    is_recorded = graph.groups != UNKNOWN
    if is_recorded.all():
        return graph
    if not simulation:
        return None
    scenario, rng = SCENARIOS[simulation["name"]], np.random.default_rng(simulation["seed"])
    groups = sample_groups(scenario, SimulationParameters(**simulation["dials"]), rng).astype(
        graph.groups.dtype
    )
    # The study may have been given another group column, or other rows.
    is_unchanged = graph.group_names == scenario.group_names and len(groups) == graph.node_count
    is_consistent = is_unchanged and np.array_equal(groups[is_recorded], graph.groups[is_recorded])
    return replace(graph, groups=groups) if is_consistent else None


def needs_download(name: str) -> bool:
    """Return whether loading the dataset `name` would use the network."""
    files = (BENCHMARKS[name].node_file, BENCHMARKS[name].edge_file) if name in BENCHMARKS else ()
    return any(file and not find_local_copy(name, file) for file in files)


def read_template(name: str) -> bytes:
    """Return the content of the file `name`, a key of `TEMPLATES`."""
    return resources.read_binary("faircore.data", "template_files", name)


def _resolve_parameters(name: str, dials: ParameterOverrides) -> SimulationParameters:
    return validate_options(
        SimulationParameters, dict(SCENARIOS[name].default_parameters) | dict(dials or {})
    )


def _simulate_tables(name: str, dials: ParameterOverrides, seed: int) -> tuple[InputTables, ReadOptions]:
    scenario, parameters = SCENARIOS[name], _resolve_parameters(name, dials)
    options = ReadOptions(
        id=ID_COLUMN,
        label=scenario.label_column,
        favourable=scenario.outcome_names[1:],
        group=(scenario.group_column,),
        keep=tuple(column for column, _, _ in (*scenario.merit_columns, *scenario.proxy_columns)),
    )
    proxy_tables = tuple(
        convert_frame(counts, f"the made-up census of {counts.index.name}s")
        for counts in simulate_proxy_tables(name, parameters)
    )
    return replace(read_tables(*simulate(name, parameters, seed)), proxy_tables=proxy_tables), options


def _read_benchmark_tables(name: str) -> InputTables:
    benchmark = BENCHMARKS[name]
    node_path = fetch_file(name, benchmark.node_file)
    if benchmark.edge_file:
        return read_tables(node_path, fetch_file(name, benchmark.edge_file))
    tables = read_tables(node_path)
    excluded = (benchmark.options.label, *benchmark.options.drop)
    points = np.column_stack(
        [
            parse_numbers_strictly(tables.nodes, column)
            for column in tables.nodes.columns
            if column not in excluded
        ]
    )
    edges = pd.DataFrame(
        build_radius_edges(points, CREDIT_SIMILARITY_THRESHOLD).T, columns=["source", "target"]
    )
    return replace(tables, edges=convert_frame(edges, tables.name))
