"""Training on a survey's answers: python -m benchmarks.survey.training [none|biased] [GRAPH...]

With "none", no group is recorded. With "biased", the smaller group's refused are blank more often than the
rest. The survey is drawn for the unconstrained model's decisions, and everyone answers. Each figure is a mean
over seeds of the test set's parity gap under the true groups. The real graphs need FAIRCORE_DATA.
"""

import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np

from benchmarks.graphs import load_real_graph
from benchmarks.tables import format_markdown_table
from faircore.audit.inputs import AuditInput
from faircore.audit.options import AuditOptions
from faircore.data.graph import Graph
from faircore.methods.estimator import StageCache
from faircore.stats.contingency import UNKNOWN
from faircore.studies.execute import execute_run
from faircore.studies.run import RunDetail, RunSpec
from faircore.survey.answers import add_answers, simulate_answers
from faircore.survey.planning import SurveyPlanner

GRAPHS = ("referrals", "lending", "credit", "german", "pokec-n-slim")
METHODS = ("wod", "dfgr", "gapcap")
SEED_COUNT, SAMPLE_SIZE = 3, 200
BLANK_RATES = {"none": (1, 1), "biased": (0.75, 0.35)}
"""The share of blanks among the smaller group's refused, and among everyone else."""


def format_gap(graph: Graph, details: list[RunDetail | None]) -> str:
    """Format the mean true test gap and, in brackets, the mean test accuracy of the runs `details`."""
    results = []
    for detail in filter(None, details):
        rows = detail.split.test[graph.groups[detail.split.test] != UNKNOWN]
        groups, decisions = graph.groups[rows], detail.decisions[rows]
        rates = np.bincount(groups, decisions) / np.bincount(groups)
        results.append((np.ptp(rates), np.mean(decisions == graph.labels[rows])))
    return "{:.3f} ({:.1%})".format(*np.mean(results, axis=0)) if len(results) == len(details) else "skipped"


def measure_graph(name: str, blank_rates: tuple[float, float]) -> list[dict[str, str]]:
    """Train each method without and with the answers, and return a table row for each."""
    full = replace(load_real_graph(name), proxies=None, table=None, encoding=None)
    is_smaller = full.groups == full.grouping.counts.argmin()
    baselines, details = [], defaultdict(list)
    for seed in range(SEED_COUNT):
        _, baseline = execute_run(full, RunSpec(method="unconstrained", seed=seed, missing=0))
        assert baseline is not None
        baselines.append(baseline)
        draws = np.random.default_rng(seed).random(full.node_count)
        is_blank = draws < np.where(is_smaller & ~baseline.decisions, *blank_rates)
        graph = replace(full, groups=np.where(is_blank, UNKNOWN, full.groups))
        audit_input = AuditInput(graph, baseline.decisions, np.arange(graph.node_count))
        survey = SurveyPlanner.from_input(audit_input, AuditOptions()).draw_wave(SAMPLE_SIZE, seed)
        for data in (graph, add_answers(graph, simulate_answers(survey, full))):
            stages: StageCache = {}
            for method in METHODS:
                _, detail = execute_run(data, RunSpec(method=method, seed=seed, missing=0), stages=stages)
                details[method, bool(data.survey)].append(detail)
    return [
        {
            "Graph": name,
            "Unconstrained": format_gap(full, [*baselines]),
            "Method": method,
            "No survey": format_gap(full, details[method, False]),
            f"{SAMPLE_SIZE} answers": format_gap(full, details[method, True]),
        }
        for method in METHODS
    ]


if __name__ == "__main__":
    records, *names = sys.argv[1:] or ["none"]
    rows = (row for name in names or GRAPHS for row in measure_graph(name, BLANK_RATES[records]))
    print(format_markdown_table(rows))
