"""Audits from surname and geography proxies: python -m benchmarks.proxies accuracy|recorded|speed [DRAWS]

The first two read the Florida voters and the Census's surnames from FAIRCORE_DATA.
"""

import os
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from surgeo import SurgeoModel

from benchmarks.tables import format_markdown_table
from faircore.audit.inputs import AuditInput
from faircore.audit.options import AuditOptions
from faircore.audit.results import Audit, Gap
from faircore.data.graph import Graph
from faircore.data.reading import read_graph
from faircore.data.reading.proxies.shares import CENSUS_GROUPS
from faircore.reporting.auditing import audit_decisions
from faircore.stats.contingency import UNKNOWN

OPTIONS = AuditOptions(reference=("white",))
DECISION_MODELS = {"The group": (1, 0), "The area": (0, 1), "Both": (0.5, 0.5), "Neither": (0, 0)}
"""Weights of the group effect and of the area effect in the simulated decisions."""
GROUP_EFFECTS, AREA_EFFECT, INTERCEPT = {"black": -0.9, "hispanic": -0.45}, -1.5, 0.5
"""In log odds. The area's effect is for a precinct in which everyone is Black."""
POPULATIONS = {
    "All voters": {},
    "85% of White voters removed": {"white": 0.15},
    "70% of Black voters removed": {"black": 0.3},
    "The same, mostly from areas over 15% Black": {"black": 0.3, "other precincts": 0.1},
}
"""The retained share of each group, and of the precincts that are under 15% Black."""
SPEED_ROW_COUNT = 1_000_000


def load_voters() -> Graph:
    directory = Path(os.environ["FAIRCORE_DATA"])
    tables = [directory / "census/surnames-2010.csv.gz", directory / "florida/precincts.csv"]
    return read_graph(directory / "florida/voters.csv", group="race", drop="fifty_or_over", clues=tables)


def simulate_decisions(
    graph: Graph, decision_model: str, retention: dict[str, float], draw_count: int
) -> Iterator[tuple[AuditInput, float]]:
    """Yield simulated decisions about real voters, and the true Black–White gap among the retained rows."""
    assert graph.proxies is not None and graph.proxies.geographic_prior is not None
    rng, names = np.random.default_rng(1), graph.group_names
    black, white = names.index("black"), names.index("white")
    by_group = np.array([GROUP_EFFECTS.get(name, 0) for name in names])[graph.groups]
    log_odds = INTERCEPT + np.dot(
        DECISION_MODELS[decision_model], [by_group, AREA_EFFECT * graph.proxies.geographic_prior[:, black]]
    )
    retention_probability = np.array([retention.get(name, 1) for name in names])[graph.groups]
    retention_probability = retention_probability * np.where(
        graph.proxies.geographic_prior[:, black] < 0.15, retention.get("other precincts", 1), 1
    )
    for _ in range(draw_count):
        decisions = rng.random(graph.node_count) < expit(log_odds)
        audited = rng.random(graph.node_count) < retention_probability
        first, second = (decisions[audited & (graph.groups == group)].mean() for group in (black, white))
        yield AuditInput(graph, decisions, np.flatnonzero(audited)), first - second


def audit_masked_input(audit_input: AuditInput, recorded: np.ndarray | bool = False) -> tuple[Audit, Gap]:
    groups = np.where(recorded, audit_input.graph.groups, UNKNOWN)
    audit = audit_decisions(replace(audit_input, graph=replace(audit_input.graph, groups=groups)), OPTIONS)
    return audit, next(gap for gap in audit.gaps if gap.group == "black")


def compute_rmse(differences: pd.Series) -> float:
    return float(np.sqrt(np.mean(differences**2)))


def measure_proxy_only_error(draw_count: int) -> Iterator[dict[str, object]]:
    """Measure the error of both estimators when no race is recorded."""
    graph = load_voters()
    for population, retention in POPULATIONS.items():
        for decision_model in DECISION_MODELS:
            rows = []
            for audit_input, truth in simulate_decisions(graph, decision_model, retention, draw_count):
                audit, gap = audit_masked_input(audit_input)
                assert gap.weighted is not None
                estimate = gap.estimated
                rows.append(
                    (truth, gap.weighted.value, estimate.value, estimate.low, estimate.high, audit.flagged)
                )
            trials = pd.DataFrame(rows, columns=["truth", "weighted", "value", "low", "high", "flagged"])
            yield {
                "People": population,
                "Decisions follow": decision_model,
                "True gap": f"{trials.truth.mean():.2f}",
                "Weighted error": f"{compute_rmse(trials.weighted - trials.truth):.3f}",
                "Likelihood error": f"{compute_rmse(trials.value - trials.truth):.3f}",
                "Interval covers": f"{trials.truth.between(trials.low, trials.high).mean():.0%}",
                "Flagged": f"{trials.flagged.mean():.0%}",
            }


def measure_partly_recorded_error(draw_count: int) -> Iterator[dict[str, object]]:
    """Measure the error with and without proxies when a random tenth is recorded."""
    graph, rng = load_voters(), np.random.default_rng(2)
    for decision_model in DECISION_MODELS:
        rows = []
        for audit_input, truth in simulate_decisions(graph, decision_model, {}, draw_count):
            is_recorded = rng.random(graph.node_count) < 0.1
            without = audit_masked_input(
                replace(audit_input, graph=replace(graph, proxies=None)), is_recorded
            )[1].estimated
            estimate = audit_masked_input(audit_input, is_recorded)[1].estimated
            rows.append((truth, without.value, estimate.value, estimate.low, estimate.high))
        trials = pd.DataFrame(rows, columns=["truth", "without", "value", "low", "high"])
        before, after = compute_rmse(trials.without - trials.truth), compute_rmse(trials.value - trials.truth)
        yield {
            "Decisions follow": decision_model,
            "Error without clues": f"{before:.3f}",
            "With clues": f"{after:.3f}",
            "Cut": f"{1 - after / before:.0%}",
            "Interval covers": f"{trials.truth.between(trials.low, trials.high).mean():.0%}",
        }


def compare_with_surgeo(_: int) -> Iterator[dict[str, object]]:
    """Time BISG from a DataFrame, including loading the tables, with names drawn uniformly."""
    directory = Path(sys.modules["surgeo"].__path__[0]) / "data"
    rng = np.random.default_rng(0)
    rows = pd.DataFrame()
    for column, table in (("surname", "surname"), ("zip", "zcta")):
        keys = pd.read_csv(directory / f"prob_race_given_{table}_2010.csv", dtype=str, na_filter=False).iloc[
            :, 0
        ]
        rows[column] = keys.str.title().to_numpy()[rng.integers(len(keys), size=SPEED_ROW_COUNT)]
    read_graph(rows[:10])  # Loads the reader's code, as importing surgeo did for its own.
    start = time.perf_counter()
    ours = read_graph(rows, surname="surname", zip_code="zip").proxies
    middle = time.perf_counter()
    theirs = SurgeoModel().get_probabilities(rows["surname"], rows["zip"])
    end = time.perf_counter()
    assert ours is not None
    # surgeo cuts the end off names such as Yaniv, taking it for a suffix, and gives some people no answer.
    compared = (theirs["name"] == rows["surname"].str.upper()) & theirs["white"].notna()
    differences = np.abs(ours.probabilities - theirs[list(CENSUS_GROUPS)].to_numpy())[compared].max(axis=1)
    yield {
        "People": f"{SPEED_ROW_COUNT:,}",
        "faircore": f"{middle - start:.2f} s",
        "surgeo": f"{end - middle:.2f} s",
        "Times as fast": f"{(end - middle) / (middle - start):.1f}",
        "Compared": f"{compared.mean():.1%}",
        "Largest difference": f"{differences.max():.0e}",
    }


if __name__ == "__main__":
    benchmark = {
        "accuracy": measure_proxy_only_error,
        "recorded": measure_partly_recorded_error,
        "speed": compare_with_surgeo,
    }[sys.argv[1]]
    print(format_markdown_table(benchmark(int(sys.argv[2]) if sys.argv[2:] else 100)))
