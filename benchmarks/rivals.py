"""faircore against OxonFair and Fairlearn over boosted trees: python -m benchmarks.rivals [SEEDS] [TABLE...]

40% of groups are missing, everyone has the same split, and nobody is told a group when deciding. GapCap and
both rivals accept a parity gap of `LIMIT`. The other methods have no limit, and run at their defaults.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, ErrorRate, ExponentiatedGradient
from oxonfair import DataDict, FairPredictor
from oxonfair import group_metrics as metrics
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.graphs import load_priced_loans, simulate_step_table
from benchmarks.results.verdicts import compute_mean_interval, format_interval
from benchmarks.tables import format_markdown_table
from faircore.data.datasets import load_dataset
from faircore.data.graph import Graph
from faircore.data.visible import VisibleGraph, to_visible_graph
from faircore.methods.cutoff import compute_cutoff
from faircore.methods.estimator import StageCache
from faircore.methods.registry import METHODS
from faircore.methods.training import use_seed
from faircore.stats.classification import compute_model_metrics
from faircore.stats.contingency import UNKNOWN
from faircore.studies.execute import execute_run
from faircore.studies.run import RunDetail, RunSpec

LIMIT = 0.01
TABLES: dict[str, Callable[[], Graph]] = {
    "credit": lambda: load_dataset("credit"),
    "german": lambda: load_dataset("german"),
    "hmda-priced": load_priced_loans,
    "steps": simulate_step_table,
}
STRENGTHS = {"unconstrained": None, "gapcap": LIMIT, "wod": None, "dfgr": None, "penalty": None}
COLUMNS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "selection_rate": "Selected",
    "dp_gap": "Parity gap",
    "seconds": "Seconds",
}


def fit_trees(
    visible_graph: VisibleGraph, rows: np.ndarray, target: np.ndarray
) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier().fit(visible_graph.features[rows], target[rows].astype(int))


def predict_oxonfair(visible_graph: VisibleGraph, cost_ratio: float) -> np.ndarray:
    """Fit trees for the outcome and the group, and tune thresholds on recorded validation rows."""
    train_rows, validation_rows = (
        np.intersect1d(rows, visible_graph.recorded_indices)
        for rows in (visible_graph.train, visible_graph.validation)
    )
    groups = fit_trees(visible_graph, train_rows, visible_graph.groups)
    # OxonFair fails on a group whose probability never exceeds 2/3, so such columns are dropped.
    is_predicted = (groups.predict_proba(visible_graph.features[validation_rows]) > 2 / 3).any(axis=0)
    predictor = FairPredictor(
        fit_trees(visible_graph, visible_graph.train, visible_graph.labels),
        DataDict(
            visible_graph.labels[validation_rows],
            visible_graph.features[validation_rows],
            visible_graph.groups[validation_rows],
        ),
        inferred_groups=lambda x: groups.predict_proba(x)[:, is_predicted],
    )
    cost = metrics.Utility([0, cost_ratio, 1 - cost_ratio, 0], "Cost of false positives and negatives")
    predictor.fit(cost, metrics.pos_pred_rate.max_diff, LIMIT)
    return predictor.predict(DataDict(visible_graph.labels, visible_graph.features)) == 1


def predict_fairlearn(visible_graph: VisibleGraph, cost_ratio: float) -> np.ndarray:
    """Fit ExponentiatedGradient on the rows that have both a group and a label."""
    rows = np.flatnonzero((visible_graph.groups != UNKNOWN) & (visible_graph.labels != UNKNOWN))
    model = ExponentiatedGradient(
        HistGradientBoostingClassifier(),
        # This bounds each group's distance from the overall rate, which is looser than our limit.
        DemographicParity(difference_bound=LIMIT),
        objective=ErrorRate(costs={"fp": 2 * cost_ratio, "fn": 2 * (1 - cost_ratio)}),
    )
    model.fit(
        visible_graph.features[rows],
        visible_graph.labels[rows].astype(int),
        sensitive_features=visible_graph.groups[rows],
    )
    return model.predict(visible_graph.features, random_state=0) == 1


def evaluate_seed(graph: Graph, seed: int, is_outcome_rare: bool) -> dict[str, dict[str, float | None]]:
    """Return each method's test metrics. Seconds are for one thread, and include every shared stage.

    The rivals hold no selection rate. If `is_outcome_rare` they predict almost one class, so
    they also get the costs of errors at which plain trees select our share, and GapCap is run at theirs.
    """
    results = {}
    stages: StageCache = {}

    def run_method(method: str, select: float | None = None) -> tuple[dict[str, float | None], RunDetail]:
        run = RunSpec(method=method, seed=seed, strength=STRENGTHS[method], select=select)
        summary, detail = execute_run(graph, run, stages=stages)
        assert detail is not None, summary.message
        return summary.test | {"seconds": summary.seconds}, detail

    for method in STRENGTHS:
        results[METHODS[method].title], detail = run_method(method)
    visible_graph, test = to_visible_graph(graph, detail.split, detail.hidden), detail.split.test
    cost_ratios = {"": 0.5}
    if is_outcome_rare:
        np.random.seed(seed)
        probabilities = fit_trees(visible_graph, visible_graph.train, visible_graph.labels).predict_proba(
            visible_graph.features
        )[:, 1]
        cost_ratios[" with our costs"] = compute_cutoff(probabilities, detail.decisions.mean())
    for (suffix, cost_ratio), (name, rival) in product(
        cost_ratios.items(), (("OxonFair", predict_oxonfair), ("Fairlearn", predict_fairlearn))
    ):
        np.random.seed(seed)
        start = time.perf_counter()
        with use_seed(seed):
            decisions = rival(visible_graph, cost_ratio)
        scores = compute_model_metrics(
            graph.labels[test], decisions[test] * 1.0, decisions[test], groups=graph.groups[test]
        )
        results[name + suffix] = scores | {"seconds": time.perf_counter() - start}
        if is_outcome_rare:
            share = min(decisions.mean(), 1 - 1 / graph.node_count)
            results[f"GapCap at the share of {name}{suffix}"] = run_method("gapcap", share)[0]
    return results


def main(seeds: str = "1", *names: str) -> None:
    """Print a table of means over the seeds for each dataset."""
    for name in names or TABLES:
        graph = TABLES[name]()
        results: dict[str, dict[int, object]] = defaultdict(dict)
        for seed in range(int(seeds)):
            for method, scores in evaluate_seed(graph, seed, is_outcome_rare=name == "hmda-priced").items():
                results[method][seed] = scores
        runs = {method: pd.DataFrame(scores, dtype=float).T for method, scores in results.items()}
        rows = []
        for method, scores in runs.items():
            difference = compute_mean_interval((scores.accuracy - runs["GapCap"].accuracy).to_numpy())
            cells = {title: f"{scores[metric].mean():.3f}" for metric, title in COLUMNS.items()}
            differences = {"Accuracy minus GapCap's": format_interval(difference)}
            rows.append({"Method": method} | cells | differences)
        print(f"\n### {name}\n\n{format_markdown_table(rows)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
