"""Audits of a million rows, beside other tools: python -m benchmarks.audit_speed [ROWS]

Each tool starts from the same table in memory. Fairlearn is asked for the selection rate alone, its cheapest
case, and with ten resamples: far too few for a real interval, and its time grows in step with them.
Times are processor seconds, so run it with OMP_NUM_THREADS=1.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from fairlearn.metrics import MetricFrame, selection_rate
from scipy.special import expit
from statsmodels.stats.contingency_tables import StratifiedTable

from benchmarks.tables import format_markdown_table
from faircore.audit import audit
from faircore.audit.evaluation import evaluate_audit
from faircore.audit.inputs import build_column_input
from faircore.audit.options import AuditOptions
from faircore.audit.statistics import compute_statistics
from faircore.data.reading import read_graph
from faircore.reporting.auditing import audit_decisions
from faircore.reporting.text.audit.result import describe_audit

RESAMPLE_COUNT = 10
GROUPS, STRATUM_COUNT, CONTROLS = ("East", "North", "South", "West"), 50, [f"x{index}" for index in range(10)]
POOLED_OPTIONS = AuditOptions().replace(decision={"name": "hired"}, reference="East")
ADJUSTED_OPTIONS = POOLED_OPTIONS.replace(by="job", control=CONTROLS)


def measure_call(function: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """Return the minimum processor time of `function` over `repeats` calls, and its result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return min(times), result


def simulate_applicants(row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    groups, jobs = rng.integers(len(GROUPS), size=row_count), rng.integers(STRATUM_COUNT, size=row_count)
    controls = rng.normal(size=(row_count, len(CONTROLS))) - 0.1 * groups[:, None]
    merit = 0.2 * controls.sum(axis=1) - jobs / STRATUM_COUNT
    return pd.DataFrame(controls.round(3), columns=CONTROLS).assign(
        group=np.take(GROUPS, groups),
        job=np.take([f"job {index}" for index in range(STRATUM_COUNT)], jobs),
        performed=1 * (rng.random(row_count) < expit(merit)),
        hired=1 * (rng.random(row_count) < expit(merit - 0.1 * groups)),
    )


def compare_with_fairlearn(table: pd.DataFrame) -> dict[str, str]:
    table = table[["group", "performed", "hired"]]
    our_time, ours = measure_call(
        lambda: audit(table, decision="hired", group="group", label="performed", favourable=1)
    )
    their_time, theirs = measure_call(
        lambda: MetricFrame(
            metrics=selection_rate,
            y_true=table.performed,
            y_pred=table.hired,
            sensitive_features=table.group,
            n_boot=RESAMPLE_COUNT,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        )
    )
    assert np.isclose(ours.dp_gap, theirs.difference())
    return _format_row(
        "A whole audit", our_time, f"Fairlearn's MetricFrame, {RESAMPLE_COUNT} resamples", their_time
    )


def fit_statsmodels(table: pd.DataFrame) -> list[float]:
    """Return the adjusted, then the Mantel–Haenszel odds ratios. Also run the tests that faircore runs."""
    indicators = pd.get_dummies(table[["group", "job"]], drop_first=True, dtype=float)
    design = sm.add_constant(np.column_stack([indicators, table[CONTROLS]]))
    fit = sm.Logit(table.hired.to_numpy(), design).fit(disp=False)
    fit.conf_int()
    counts = table.groupby(["group", "hired", "job"]).size().to_numpy().reshape(len(GROUPS), 2, STRATUM_COUNT)
    tables = [StratifiedTable(counts[[0, group]]) for group in range(1, len(GROUPS))]
    for strata in tables:
        strata.test_null_odds(correction=True), strata.test_equal_odds(), strata.oddsratio_pooled_confint()
    return [*np.exp(fit.params[1 : len(GROUPS)]), *(strata.oddsratio_pooled for strata in tables)]


def compare_with_statsmodels(table: pd.DataFrame) -> dict[str, str]:
    """Time what strata and controls add to an audit, including the parsing of their columns."""
    audit_input = build_column_input(
        read_graph(table, group="group", drop=["hired", "performed"]), POOLED_OPTIONS
    )
    pooled_seconds, _ = measure_call(lambda: audit_decisions(audit_input, POOLED_OPTIONS), 3)
    adjusted_seconds, ours = measure_call(lambda: audit_decisions(audit_input, ADJUSTED_OPTIONS), 3)
    their_time, theirs = measure_call(lambda: fit_statsmodels(table), 3)
    assert np.allclose(
        [comparison.odds_ratio.value for comparison in (*ours.adjusted, *ours.across)], theirs, rtol=1e-5
    )
    step = f"Like for like: {STRATUM_COUNT} strata, {len(CONTROLS)} controls"
    return _format_row(
        step, adjusted_seconds - pooled_seconds, "statsmodels' Logit and StratifiedTable", their_time
    )


def measure_incomplete_audit(table: pd.DataFrame) -> dict[str, str]:
    table = table.assign(group=table.group.mask(np.random.default_rng(1).random(len(table)) < 0.4))
    read_seconds, graph = measure_call(lambda: read_graph(table, group="group", drop=["hired", "performed"]))
    statistics_seconds, statistics = measure_call(
        lambda: compute_statistics(build_column_input(graph, ADJUSTED_OPTIONS), ADJUSTED_OPTIONS)
    )
    evaluation_seconds = [
        measure_call(lambda options=options: describe_audit(evaluate_audit(statistics, options)))[0]  # type: ignore[misc]
        for options in (
            ADJUSTED_OPTIONS,
            ADJUSTED_OPTIONS.replace(limit=0.9),
            ADJUSTED_OPTIONS.replace(reference="West"),
        )
    ]
    total_seconds = read_seconds + statistics_seconds + evaluation_seconds[0]
    return {
        "The whole audit, like for like, 40% blank": f"{total_seconds:.1f} s",
        "Another limit": f"{evaluation_seconds[1]:.2f} s",
        "Another reference": f"{evaluation_seconds[2]:.2f} s",
    }


def _format_row(step: str, our_time: float, other: str, their_time: float) -> dict[str, str]:
    return {
        "Step": step,
        "faircore": f"{our_time:.2f} s",
        "Other tool": other,
        "Its time": f"{their_time:.1f} s",
        "Times faster": f"{their_time / our_time:.1f}",
    }


def main(row_count: int = 1_000_000) -> None:
    table = simulate_applicants(row_count)
    print(format_markdown_table([compare_with_fairlearn(table), compare_with_statsmodels(table)]), end="\n\n")
    print(format_markdown_table([measure_incomplete_audit(table)]))
    print(f"\n{row_count:,} rows.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
