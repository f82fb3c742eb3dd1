"""Error and coverage of the estimators when real groups are masked: python -m benchmarks.coverage [MASKINGS]

A trained model's decisions on its test people are audited again and again, each time with other groups
hidden, and compared with the gap in the complete file. FAIRCORE_DATA must name a directory of real graphs.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from benchmarks.graphs import REAL_GRAPHS, load_real_graph
from benchmarks.tables import format_markdown_table
from faircore.audit.comparison import Comparison, DecisionRule
from faircore.audit.gaps import compute_bounds, compute_finite_sample_range
from faircore.audit.inputs import AuditInput
from faircore.audit.statistics import compute_group_statistics
from faircore.data.graph import Graph
from faircore.data.splits import MissingnessMechanism, sample_hidden_indices
from faircore.stats.membership_model import MembershipModel
from faircore.studies.execute import execute_run
from faircore.studies.run import RunSpec

GRAPHS = ("credit", "german", "pokec-n-slim")
RECORDED_SHARES = (0.1, 0.6)
IGNORABLE_MECHANISMS = ("random", "decision")
"""Nonresponse mechanisms under which AIPW's missing-at-random assumption holds."""
NONIGNORABLE_MECHANISMS = ("group", "neighbourhood")
MEASURES = ("undefined", "recorded", "filled", "estimated", "covered", "bounded", "wrong", "wrong_at_edge")
FIRM_VERDICTS = ("beyond", "within")
REFUSED_RESPONSE_RATIO = 0.5
"""Under the mechanism "decision", the refused are recorded at this fraction of the selected people's rate."""


def build_model_input(graph: Graph) -> AuditInput:
    """Return the unconstrained model's test decisions, with every group recorded."""
    detail = execute_run(graph, RunSpec(method="unconstrained"))[1]
    assert detail is not None
    return AuditInput(graph, detail.decisions, detail.split.test, detail.scores)


def sample_missing_rows(audit_input: AuditInput, share: float, mechanism: str, seed: int) -> np.ndarray:
    """Return the row indices whose group is masked, leaving about `share` recorded."""
    if mechanism != "decision":
        return sample_hidden_indices(
            audit_input.graph,
            np.arange(audit_input.graph.node_count),
            1 - share,
            cast(MissingnessMechanism, mechanism),
            seed,
        )
    response_weight = np.where(audit_input.decisions, 1, REFUSED_RESPONSE_RATIO)
    draws = np.random.default_rng(seed).random(audit_input.graph.node_count)
    return np.flatnonzero(draws >= response_weight * share / response_weight[audit_input.row_indices].mean())


def evaluate_masking(audit_input: AuditInput, model: MembershipModel, hidden: np.ndarray) -> dict[str, float]:
    """Return each estimator's squared error and coverage, and whether a firm verdict was wrong."""
    statistics = compute_group_statistics(audit_input.mask_groups(hidden), model)[0]
    comparison = Comparison(statistics, "dp_gap", 1, 0, DecisionRule())
    assert statistics.true_counts
    true_pair = statistics.true_counts.get_rates("dp_gap")[1::-1]
    truth = true_pair[0].value - true_pair[1].value
    true_ratio = min(rate.value for rate in true_pair) / max(rate.value for rate in true_pair)
    bounds = compute_bounds(comparison)
    blanks_only = compute_finite_sample_range(comparison, bounds)
    wrong = comparison.verdict in FIRM_VERDICTS and comparison.rule.classify_interval(
        *comparison.tests[0].rates
    ) != comparison.rule.classify_ratio(*true_pair)
    if blanks_only.low is None or blanks_only.high is None or bounds.low is None or bounds.high is None:
        return {"undefined": 1, "wrong": wrong, "wrong_at_edge": False}
    assert statistics.imputed_counts
    return {
        "undefined": 0,
        "recorded": (comparison.rates[0].value - comparison.rates[1].value - truth) ** 2,
        "filled": (np.diff(statistics.imputed_counts.selection_rate[:2])[0] - truth) ** 2,
        "estimated": (cast(float, blanks_only.value) - truth) ** 2,
        "covered": blanks_only.low <= truth <= blanks_only.high,
        "bounded": bounds.low - 1e-12 <= truth <= bounds.high + 1e-12,
        "wrong": wrong,
        # With the limit set at the true ratio, every firm finding is counted as wrong.
        "wrong_at_edge": replace(comparison, rule=DecisionRule(true_ratio)).verdict in FIRM_VERDICTS,
    }


def compute_rows(
    name: str, audit_input: AuditInput, mechanisms: tuple[str, ...], masking_count: int
) -> Iterator[dict[str, Any]]:
    """Yield one table row for each recorded share and mechanism."""
    model = MembershipModel(audit_input.graph.features, audit_input.graph.edges)
    for share in RECORDED_SHARES:
        for mechanism in mechanisms:
            audits = [
                evaluate_masking(audit_input, model, sample_missing_rows(audit_input, share, mechanism, seed))
                for seed in range(masking_count)
            ]
            means = pd.DataFrame(audits, columns=MEASURES, dtype=float).mean()
            errors = means[["recorded", "filled", "estimated"]] ** 0.5
            yield {
                "Graph": name,
                "Recorded": f"{share:.0%}",
                "Withholding": mechanism,
                "Error: recorded only": f"{errors.recorded:.4f}",
                "Blanks filled in": f"{errors.filled:.4f}",
                "Estimate": f"{errors.estimated:.4f}",
                "Estimate / recorded": f"{errors.estimated / errors.recorded:.2f}",
                "Interval covers": means.covered,
                "Bounds cover": means.bounded,
                "No estimate": means.undefined,
                "Firm and wrong at 0.8": means.wrong,
                "Firm at the true ratio": means.wrong_at_edge,
            }


def main(masking_count: int = 200) -> None:
    audit_inputs = {REAL_GRAPHS[name]: build_model_input(load_real_graph(name)) for name in GRAPHS}
    for mechanisms, count in (
        (IGNORABLE_MECHANISMS, masking_count),
        (NONIGNORABLE_MECHANISMS, masking_count // 2),
    ):
        rows = [
            row
            for name, audit_input in audit_inputs.items()
            for row in compute_rows(name, audit_input, mechanisms, count)
        ]
        formatted_rows = [
            {name: f"{value:.1%}" if isinstance(value, float) else value for name, value in row.items()}
            for row in rows
        ]
        print(format_markdown_table(formatted_rows))
        covered = np.mean([row["Interval covers"] for row in rows])
        print(f"\n{count} maskings a row. Overall, the interval covers {covered:.1%}.\n", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
