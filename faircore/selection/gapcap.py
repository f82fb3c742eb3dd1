"""GapCap at any cap, solved from finished runs without training again."""

from copy import replace
from typing import Any, NamedTuple

from faircore.methods.gapcap.rule import CAP_METRICS, CapMetric, Frontier
from faircore.selection.models import ModelResult
from faircore.studies.evaluation import add_unlabelled_rows, compute_test_metrics
from faircore.studies.review import ReviewOptions
from faircore.studies.run import RunDetail
from faircore.studies.spec import StudySpec
from faircore.studies.study import Study

CAP_CHOICES: frozendict[str, tuple[CapMetric, ...]] = frozendict(
    {"Parity": ("parity",), "Equal opportunity": ("opportunity",), "Both": CAP_METRICS}
)
"""The metrics that each value of `ReviewOptions.capped` constrains."""


class CapSolution(NamedTuple):
    """GapCap's decisions at one cap.

    Attributes
    ----------
    model
        The test metrics at the cap. Its validation metrics are those of the runs that it was solved from.
    details
        The row-level arrays, by seed.
    is_cap_met
        Whether the tuning rows of every run meet the cap.
    """

    model: ModelResult
    details: dict[int, RunDetail]
    is_cap_met: bool


def build_cap_overrides(spec: StudySpec, review: ReviewOptions) -> dict[str, Any]:
    """Return the fields of `spec` with GapCap's settings replaced by `review.cap` and `review.capped`."""
    parameters = {metric: float(metric in CAP_CHOICES[review.capped]) for metric in CAP_METRICS}
    return {
        "strengths": spec.strengths | {"gapcap": review.cap},
        "parameters": spec.parameters | {"gapcap": parameters},
    }


def get_cap_options(model: ModelResult) -> dict[str, Any]:
    """Return the `ReviewOptions` fields that describe a trained GapCap `model`."""
    return {
        "cap": model.strength,
        "capped": next(name for name in CAP_CHOICES if CAP_CHOICES[name] == model.capped_metrics),
    }


def solve_cap(study: Study, model: ModelResult, review: ReviewOptions) -> CapSolution:
    """Solve each run of any GapCap `model` for `review.cap`, as training at that cap would."""
    graph, runs, details, is_cap_met = study.graph, [], {}, True
    base_run = StudySpec(**build_cap_overrides(StudySpec(), review)).build_base_run("gapcap")
    for run in model.runs:
        detail = study.detail(run.spec)
        frontier = Frontier.of(detail.exhibits)
        rule = frontier.solve_rule(review.cap, CAP_CHOICES[review.capped])
        scores, decisions = rule.decide(frontier.outcome, frontier.membership)
        split = add_unlabelled_rows(graph, detail.split, run.spec.seed)
        spec = replace(run.spec, strength=base_run.strength, parameters=base_run.parameters)
        metrics = compute_test_metrics(graph, split, decisions, scores)
        runs.append(replace(run, spec=spec, strength=review.cap, **metrics))
        details[spec.seed] = replace(detail, scores=scores, decisions=decisions)
        is_cap_met &= rule.is_within_limit(review.cap)
    return CapSolution(ModelResult(tuple(runs)), details, is_cap_met)
