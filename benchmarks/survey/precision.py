"""A survey's error, beside a simple random sample and ppi_py: python -m benchmarks.survey.precision [DRAWS]

The outcome is audited as the decision. The smaller group's refused are 75% blank, and everyone else 35%.
Every method keeps the recorded groups and asks only among the blanks. The error is from the gap with no
blank. FAIRCORE_DATA must name a directory with Credit.
"""

import sys
from copy import replace

import numpy as np
from ppi_py import ppi_mean_pointestimate

from benchmarks.survey.respondents import answer_survey
from benchmarks.tables import format_markdown_table
from faircore.audit.inputs import AuditInput
from faircore.audit.options import AuditOptions
from faircore.audit.statistics import compute_group_statistics, infer_group_probabilities
from faircore.data.datasets import load_dataset
from faircore.stats.contingency import UNKNOWN
from faircore.survey.planning import SurveyPlanner

ANSWER_COUNT = 200
BLANK_DRAW_COUNT, BASELINE_REPEATS = 4, 10
"""The blanks are drawn this many times. The baselines are cheap, so they get a multiple of the surveys."""


def hide_groups(name: str, has_hints: bool, rng: np.random.Generator) -> AuditInput:
    graph = load_dataset(name)
    decisions, smaller_group = graph.labels == 1, np.argmin(graph.grouping.counts)
    graph = replace(graph, labels=np.full_like(graph.labels, UNKNOWN))
    if not has_hints:
        graph = replace(
            graph,
            features=graph.features[:, :0],
            edges=graph.edges[:, :0],
            feature_names=(),
            feature_sources=(),
        )
    blank_rates = np.where((graph.groups == smaller_group) & ~decisions, 0.75, 0.35)
    audit_input = AuditInput(graph, decisions, np.arange(graph.node_count), column="outcome")
    return audit_input.mask_groups(np.flatnonzero(rng.random(graph.node_count) < blank_rates))


def compute_gap(member_counts: np.ndarray, decisions: np.ndarray) -> float:
    """Return group 1's selection rate minus group 0's, from group 1's count of each decision."""
    other_counts = np.bincount(decisions) - member_counts
    return member_counts[1] / member_counts.sum() - other_counts[1] / other_counts.sum()


def estimate_baselines(
    audit_input: AuditInput, probabilities: np.ndarray, rng: np.random.Generator
) -> list[float]:
    """Return the gaps from one simple random sample: its plain means, and PPI++'s, within each decision."""
    decisions, groups, is_member = (
        audit_input.decisions,
        audit_input.graph.groups,
        np.asarray(audit_input.true_groups) == 1,
    )
    is_asked = np.zeros(len(groups), bool)
    is_asked[rng.choice(np.flatnonzero(groups == UNKNOWN), ANSWER_COUNT, replace=False)] = True
    counts = np.zeros((2, 2))
    for decision in (0, 1):
        known = (decisions == decision) & ((groups != UNKNOWN) | is_asked)
        asked, unasked = is_asked & known, (decisions == decision) & ~known
        answers = is_member[asked].astype(float)
        shares = (
            answers.mean(),
            ppi_mean_pointestimate(answers, probabilities[asked], probabilities[unasked]).item(),
        )
        counts[:, decision] = is_member[known].sum() + unasked.sum() * np.array(shares)
    return [compute_gap(member_counts, decisions) for member_counts in counts]


def estimate_with_survey(audit_input: AuditInput, planner: SurveyPlanner, rng: np.random.Generator) -> float:
    survey = planner.draw_wave(ANSWER_COUNT, int(rng.integers(2**31)))
    (statistics,) = compute_group_statistics(answer_survey(audit_input, survey, rng))
    first, second = statistics.get_rates("dp_gap")
    return second.value - first.value


def compute_row(name: str, has_hints: bool, draw_count: int) -> dict[str, object]:
    rng, recorded_errors, baseline_errors, survey_errors = np.random.default_rng(0), [], [], []
    for _ in range(BLANK_DRAW_COUNT):
        audit_input = hide_groups(name, has_hints, rng)
        decisions, groups = audit_input.decisions, audit_input.graph.groups
        truth = compute_gap(np.bincount(decisions, np.asarray(audit_input.true_groups) == 1), decisions)
        recorded_errors.append(decisions[groups == 1].mean() - decisions[groups == 0].mean() - truth)
        probabilities = infer_group_probabilities(audit_input)[:, 1].astype(float)
        planner = SurveyPlanner.from_input(replace(audit_input, true_groups=None), AuditOptions())
        for _ in range(draw_count // BLANK_DRAW_COUNT):
            survey_errors.append(estimate_with_survey(audit_input, planner, rng) - truth)
            baseline_errors += [
                np.subtract(estimate_baselines(audit_input, probabilities, rng), truth)
                for _ in range(BASELINE_REPEATS)
            ]
    simple, ppi = np.mean(np.square(baseline_errors), axis=0)
    survey, blank_count = np.mean(np.square(survey_errors)), np.sum(groups == UNKNOWN)
    # The variance of a simple random sample of n is proportional to 1 / n − 1 / blank_count.
    matching_count = 1 / (survey / simple * (1 / ANSWER_COUNT - 1 / blank_count) + 1 / blank_count)
    errors = {
        "Recorded only": np.mean(np.square(recorded_errors)),
        "Simple random sample": simple,
        "`ppi_py`": ppi,
        "faircore": survey,
    }
    return {
        "Data": f"`{name}`" + ("" if has_hints else ", no columns or links"),
        **{method: f"{error**0.5:.4f}" for method, error in errors.items()},
        "Times fewer answers": f"{matching_count / ANSWER_COUNT:.1f}",
    }


def main(draw_count: int) -> None:
    cases = [(name, has_hints) for has_hints in (True, False) for name in ("credit", "lending", "referrals")]
    print(format_markdown_table(compute_row(*case, draw_count) for case in cases))
    print(f"\nRoot mean square error over {draw_count:,} surveys of {ANSWER_COUNT}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
