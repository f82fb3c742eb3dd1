"""What the frameworks' representations hide, and at what cost: python -m benchmarks.mechanisms"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from benchmarks.tables import format_markdown_table
from faircore.data.datasets import load_dataset
from faircore.data.graph import Graph
from faircore.inspection.representations import (
    ProbeTargets,
    compute_probe_auc,
    get_endpoint_groups,
    measure_channels,
    measure_prototypes,
)
from faircore.methods.estimator import StageCache
from faircore.studies.execute import execute_run
from faircore.studies.run import RunDetail, RunSpec

type Measurements = dict[str, float | None]

DATASETS = ("lending", "referrals", "credit")
COLUMNS_WITH_MAXIMUM = ("Readability after", "Largest overlap")


def measure_wod(graph: Graph, detail: RunDetail) -> Measurements:
    """Measure all channels together, on test nodes."""
    targets, activations = ProbeTargets.from_run(graph, detail), detail.exhibits
    metrics = measure_channels(activations, targets, get_endpoint_groups(graph, detail, targets))
    return {
        "Readability before": metrics.before[-1].group,
        "Readability after": metrics.after[-1].group,
        "Boosted trees after": metrics.boosted_auc,
        "Largest overlap": np.triu(metrics.dependence, 1).max(),
        "Smallest channel deviation": activations["channels"].std(0).mean(1).min(),
        "Range of within-group link shares": np.ptp(metrics.within_group_weight_shares),
    }


def measure_dfgr(graph: Graph, detail: RunDetail) -> Measurements:
    """Measure h and h′ on test nodes. The assignment's participation ratio is 1 if it collapses to a line."""
    targets, assignment = ProbeTargets.from_run(graph, detail), detail.exhibits["assignment"]
    probes, eigenvalues = (
        measure_prototypes(detail.exhibits, targets),
        np.linalg.eigvalsh(np.cov(assignment.T)),
    )
    return {
        "Readability before": probes.before.group,
        "Readability after": probes.after.group,
        "Boosted trees after": probes.boosted_auc,
        "Readability of the assignment": compute_probe_auc(assignment, targets.groups, nonlinear=True),
        "Its variance": eigenvalues.sum(),
        "Its effective dimensions": eigenvalues.sum() ** 2 / np.square(eigenvalues).sum(),
    }


MEASURES: Mapping[str, Callable[[Graph, RunDetail], Measurements]] = {
    "wod-paper": measure_wod,
    "wod": measure_wod,
    "dfgr-paper": measure_dfgr,
    "dfgr": measure_dfgr,
}


def measure_dataset(
    name: str, methods: list[str], seeds: range, missing: float
) -> dict[str, list[Measurements]]:
    """Return each method's measurements, one per seed. A seed also redraws a simulated dataset."""
    results = defaultdict(list)
    for seed in seeds:
        graph = load_dataset(name, seed=seed)
        stages: StageCache = {}
        for method in methods:
            summary, detail = execute_run(
                graph, RunSpec(method=method, seed=seed, missing=missing), stages=stages
            )
            if detail:
                scores = {"Accuracy": summary.test["accuracy"], "Parity gap": summary.test["dp_gap"]}
                results[method].append(scores | MEASURES[method](graph, detail))
    return results


def summarize_seeds(measurements: list[Measurements]) -> dict[str, str]:
    """Format each measurement's mean, and for `COLUMNS_WITH_MAXIMUM` its maximum in brackets."""
    cells = {}
    for column in measurements[0]:
        values = np.array([seed_measurements[column] for seed_measurements in measurements], float)
        maximum = f" ({values.max():.3f})" if column in COLUMNS_WITH_MAXIMUM else ""
        cells[column] = f"{values.mean():.3f}{maximum}"
    return cells


def main() -> None:
    """Print one table for each framework and its ablations."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    parser.add_argument("--methods", nargs="+", default=list(MEASURES), choices=MEASURES)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--missing", type=float, default=0.4)
    args = parser.parse_args()
    seeds, tables = range(args.first_seed, args.first_seed + args.seeds), defaultdict(list)
    for name in args.datasets:
        for method, measurements in measure_dataset(name, args.methods, seeds, args.missing).items():
            tables[MEASURES[method]].append(
                {"Data": name, "Method": f"`{method}`"} | summarize_seeds(measurements)
            )
    print("\n\n".join(map(format_markdown_table, tables.values())))


if __name__ == "__main__":
    main()
