"""The network analysis against known causes, and its speed: python -m benchmarks.network PART [COUNT]

=========  ===============================================================================  =============
PART       Measures                                                                         COUNT
=========  ===============================================================================  =============
causes     Whether the right part is the largest, and the error of the rewired gap          draws (5)
blame      How often links are blamed where they play no part                               draws (25)
coverage   Coverage of the population's values, with 40% of groups blank                    draws (20)
real       Rules applied to the real graphs in FAIRCORE_DATA                                none
igraph     Degree, PageRank, assortativity and one rewiring, in processor seconds           links (2e6)
sizes      Wall seconds through each interface at 1%, 10% and 100% of COUNT, and on Credit  people (1e6)
=========  ===============================================================================  =============
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from playwright.sync_api import Page, expect

from benchmarks.network_simulations import (
    EXPECTED_PARTS,
    LINKLESS_RULES,
    RULES,
    Blanks,
    Population,
    draw_columns,
    simulate_population,
)
from benchmarks.pages import TIMEOUT_MS, measure_median_action, train_benchmark
from benchmarks.tables import format_markdown_table
from faircore import analyze_network, load_dataset, read_graph
from faircore.audit.evaluation import evaluate_audit
from faircore.audit.inputs import build_column_input
from faircore.audit.options import AuditOptions
from faircore.audit.results import Range
from faircore.audit.statistics import compute_statistics
from faircore.network.analysis import NetworkProblem
from faircore.network.groups import GroupWeights
from faircore.network.mixing import estimate_assortativity
from faircore.network.results import NetworkAnalysis, NetworkGap
from faircore.network.rewiring import plan_rewiring
from faircore.stats.adjacency import build_adjacency, compute_degrees, compute_pagerank
from tests.helpers import browser as browser_helpers
from tests.helpers.browser import click_button, launch_chromium, navigate_to, track_reruns
from tests.helpers.server import serve_dashboard
from tests.helpers.uploads import upload_files

type Rows = Iterator[dict[str, object]]

HOMOPHILY = frozendict(strong=0.85, weak=0.2)
SIZE, COVERAGE_SIZE, TRUTH_SIZE = 10_000, 3000, 150_000
READ_OPTIONS: dict[str, Any] = {"group": "group", "label": "outcome", "favourable": "1"}
AUDIT_OPTIONS: dict[str, Any] = {"decision": "selected", "reference": "Group A"}
COVERAGE_RULES = ("neighbours", "degree", "group", "mixture", "neighbour_groups", "shared_noise")


def decompose_gap(population: Population, rule: str, seed: int, blanks: Blanks) -> tuple[NetworkGap, Range]:
    """Return the decomposition and the assortativity, without the slower rewiring."""
    graph = read_graph(*population.build_tables(rule, seed, blanks), drop="selected", **READ_OPTIONS)
    options = AuditOptions.from_column("selected", reference="Group A")
    audit_input = build_column_input(graph, options)
    problem = NetworkProblem(audit_input, evaluate_audit(compute_statistics(audit_input, options), options))
    return (
        problem.decomposition.split_gap((1, 0), problem.names, problem.audit_gaps[1, 0]),
        estimate_assortativity(problem.groups, problem.adjacency, graph.edges),
    )


def analyze_rule(population: Population, rule: str, seed: int) -> NetworkAnalysis:
    people, links = population.build_tables(rule, seed)
    return analyze_network(people, links, **READ_OPTIONS, **AUDIT_OPTIONS)


def find_largest_part(gap: NetworkGap) -> str:
    return max(gap.parts, key=lambda entry: abs(entry[1].value))[0]


def measure_causes(draw_count: int = 5) -> Rows:
    for (strength, homophily), rule in product(HOMOPHILY.items(), (*EXPECTED_PARTS, "nothing")):
        gaps, errors = [], []
        for seed in range(draw_count):
            population = simulate_population(SIZE, homophily, seed)
            gap = analyze_rule(population, rule, seed).gaps[0]
            gaps.append(gap)
            errors.append(np.float64(gap.rewired_gap.value) - population.compute_rewired_gap(rule, seed))
        right_count = sum(find_largest_part(gap) == EXPECTED_PARTS.get(rule) for gap in gaps)
        yield {
            "Homophily": strength,
            "Cause": rule,
            "Gap": f"{np.mean([gap.gap.value or 0 for gap in gaps]):.3f}",
            "Right part largest": f"{right_count} of {draw_count}" if rule in EXPECTED_PARTS else "",
            "Rewired gap: mean error": f"{np.mean(errors):+.3f}",
            "Largest error": f"{np.max(np.abs(errors)):.3f}",
            "Within 0.02": f"{np.sum(np.abs(errors) <= 0.02)} of {draw_count}",
        }


def measure_blame(draw_count: int = 25) -> Rows:
    blank_kinds: tuple[Blanks, ...] = ("none", "decision")
    for (strength, homophily), blanks in product(HOMOPHILY.items(), blank_kinds):
        counts = dict.fromkeys(LINKLESS_RULES, 0)
        for seed, rule in product(range(draw_count), LINKLESS_RULES):
            gap, _ = decompose_gap(simulate_population(COVERAGE_SIZE, homophily, seed), rule, seed, blanks)
            counts[rule] += gap.verdict == "network"
        yield {"Homophily": strength, "Blanks": blanks, "Draws": draw_count, **counts}


def measure_coverage(draw_count: int = 20) -> Rows:
    """The true values are those of complete data on `TRUTH_SIZE` people from the same generator."""

    def list_estimates(size: int, homophily: float, rule: str, seed: int, blanks: Blanks) -> dict[str, Range]:
        gap, assortativity = decompose_gap(simulate_population(size, homophily, seed), rule, seed, blanks)
        return {"assortativity": assortativity, **dict(gap.parts)}

    blank_kinds: tuple[Blanks, ...] = ("random", "decision")
    for (strength, homophily), (index, rule) in product(HOMOPHILY.items(), enumerate(COVERAGE_RULES)):
        truth = list_estimates(TRUTH_SIZE, homophily, rule, 10**6, "none")
        for blanks in blank_kinds:
            hits = pd.DataFrame(
                {
                    name: np.float64(estimate.low)
                    <= np.float64(truth[name].value)
                    <= np.float64(estimate.high)
                    for name, estimate in list_estimates(COVERAGE_SIZE, homophily, rule, seed, blanks).items()
                }
                for seed in range(index * draw_count, (index + 1) * draw_count)
            )
            yield {"Homophily": strength, "Cause": rule, "Blanks": blanks, **hits.mean().round(3)}


def iter_real_populations() -> Iterator[tuple[str, Population]]:
    """Yield real links, groups and columns, with simulated merit, proxy and outcome."""
    directory = Path(os.environ["FAIRCORE_DATA"])
    for name, group_column in (("pokec-n-slim", "gender"), ("pokec-n-slim", "region"), ("dblp", "gender")):
        nodes = pd.read_csv(directory / name / "nodes.csv.gz", index_col="id", usecols=["id", group_column])
        links = pd.read_csv(directory / name / "edges.csv.gz")
        groups = pd.factorize(nodes[group_column].replace("none", "m"), sort=True)[0]
        groups = groups ^ (groups.mean() > 0.5)
        indices = np.column_stack([nodes.index.get_indexer(links[column]) for column in links])
        yield f"{name}, {group_column}", Population(draw_columns(groups, np.random.default_rng(0)), indices)
    graph = load_dataset("nba")
    yield "nba", Population(draw_columns(graph.groups, np.random.default_rng(0)), graph.edges.T)


def measure_real_graphs() -> Rows:
    for (name, population), rule in product(iter_real_populations(), RULES):
        if rule in ("mixture", "nothing", "shared_noise"):
            continue
        result = analyze_rule(population, rule, 0)
        gap, repeat_count = result.gaps[0], 2 if len(population.links) > 20_000 else 20
        yield {
            "Graph": name,
            "Cause": rule,
            "Verdict": result.verdict,
            "Gap": f"{gap.gap.value:.3f}",
            "Own / neighbours / position / unexplained": " / ".join(
                f"{part.value:z.3f}" for _, part in gap.parts
            ),
            "Rewired": result.declined or f"{gap.rewired_gap.value:.3f}",
            "Truth": f"{population.compute_rewired_gap(rule, 0, repeat_count):.3f}",
        }


def measure_seconds(function: Callable[[], object], clock: Callable[[], float]) -> float:
    start = clock()
    function()
    return clock() - start


def compare_with_igraph(link_count: int = 2_000_000) -> Rows:
    """igraph makes m / 2 swap trials, as many as the pairs swapped here, and computes no interval."""
    import igraph

    population = simulate_population(link_count // 10, 0.6, 0, mean_degree=20)
    edges, groups = population.links.T.astype(np.int32, order="C"), population.people["group"].to_numpy()
    adjacency, one_hot = build_adjacency(edges, len(groups)), np.eye(2)[groups]
    graph, weights = igraph.Graph(len(groups), population.links), GroupWeights(one_hot, 0 * one_hot, one_hot)
    assert np.allclose(compute_pagerank(adjacency), np.multiply(graph.pagerank(), len(groups)), rtol=1e-3)
    steps: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "Build": (lambda: build_adjacency(edges, len(groups)), lambda: igraph.Graph(len(groups), edges.T)),
        "Degree": (lambda: compute_degrees(adjacency), graph.degree),
        "PageRank": (lambda: compute_pagerank(adjacency), graph.pagerank),
        "Assortativity": (
            lambda: estimate_assortativity(weights, adjacency, edges),
            lambda: graph.assortativity_nominal(groups.tolist(), directed=False),
        ),
        "One rewiring": (lambda: plan_rewiring(edges), lambda: graph.rewire(edges.shape[1] // 2)),
    }
    seconds = {
        step: [measure_seconds(call, time.process_time) for call in calls] for step, calls in steps.items()
    }
    seconds["All but the build"] = list(np.sum(list(seconds.values())[1:], axis=0))
    for step, (ours, theirs) in seconds.items():
        yield {
            "Step": step,
            "faircore": f"{ours:.3f}",
            "igraph": f"{theirs:.3f}",
            "Ratio": f"{theirs / ours:.1f}",
        }


def upload_decisions(paths: Sequence[Path], page: Page) -> None:
    navigate_to(page, "Data")
    upload_files(page, *paths)
    click_button(page, "Audit these decisions")


def measure_browser(create_study: Callable[[Page], None]) -> dict[str, str]:
    """Time `create_study`, the first visit to the Network page and a step of its slider, on a new server."""
    with (
        tempfile.TemporaryDirectory() as directory,
        serve_dashboard(Path(directory)) as server,
        launch_chromium() as browser,
    ):
        browser_helpers.TIMEOUT_MS = TIMEOUT_MS
        expect.set_options(timeout=TIMEOUT_MS)
        track_reruns(page := browser.new_page())
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(server.url)
        setup_seconds = measure_seconds(partial(create_study, page), time.perf_counter)
        page_seconds = measure_seconds(partial(navigate_to, page, "Network"), time.perf_counter)
        slider = page.get_by_role("slider", name="Rewire the links")
        return {
            "Browser: upload or train": f"{setup_seconds:.1f}",
            "Network page": f"{page_seconds:.1f}",
            "Slider": f"{measure_median_action(page, lambda: slider.press('ArrowRight')):.2f}",
        }


def measure_sizes(max_size: int = 1_000_000) -> Rows:
    """Each interface starts from CSV files, with 40% of groups blank."""
    options = READ_OPTIONS | AUDIT_OPTIONS
    for size in (max_size // 100, max_size // 10, max_size):
        with tempfile.TemporaryDirectory() as directory:
            paths = Path(directory, "people.csv"), Path(directory, "links.csv")
            tables = simulate_population(size, 0.6, 0).build_tables("neighbours", 0, "random")
            for table, path in zip(tables, paths, strict=True):
                table.to_csv(path, index=False)
            flags = [
                f"--{name}={value}"
                for name, value in (options | {"nodes": paths[0], "edges": paths[1]}).items()
            ]
            command = [sys.executable, "-m", "faircore", "network", "--json", *flags]
            calls: dict[str, Callable[[], object]] = {
                "Python": partial(analyze_network, *paths, **options),
                "Command line": partial(subprocess.run, command, check=True, capture_output=True),
            }
            seconds = {
                name: f"{measure_seconds(call, time.perf_counter):.1f}" for name, call in calls.items()
            }
            seconds |= measure_browser(partial(upload_decisions, paths))
            yield {"People": f"{size:,}", "Links": f"{len(tables[1]):,}", **seconds}
    if "FAIRCORE_DATA" in os.environ:
        empty_cells = dict.fromkeys(("Links", *calls), "")
        yield {"People": "Credit", **empty_cells, **measure_browser(partial(train_benchmark, title="Credit"))}


PARTS: dict[str, Callable[..., Rows]] = {
    "causes": measure_causes,
    "blame": measure_blame,
    "coverage": measure_coverage,
    "real": measure_real_graphs,
    "igraph": compare_with_igraph,
    "sizes": measure_sizes,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in PARTS:
        sys.exit(__doc__)
    print(format_markdown_table(PARTS[sys.argv[1]](*(int(float(count)) for count in sys.argv[2:]))))
