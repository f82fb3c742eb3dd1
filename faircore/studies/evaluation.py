"""The metrics in a `RunSummary`, computed identically for trained models and the user's own decisions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from faircore.audit.gaps import estimate_max_gap
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.inputs import AuditInput
from faircore.audit.statistics import compute_group_statistics
from faircore.data.graph import Graph
from faircore.data.splits import Split, split_unlabelled_nodes
from faircore.stats.classification import compute_model_metrics
from faircore.stats.contingency import UNKNOWN, ContingencyTable, Measure
from faircore.stats.membership_model import MembershipModel
from faircore.studies.run import RunDetail, RunSummary

TEST_METRIC_NAMES = (
    "accuracy",
    "balanced_accuracy",
    "f1",
    "auc",
    "selection_rate",
    "dp_gap",
    "eo_gap",
    "proxy_auc",
)


def add_unlabelled_rows(graph: Graph, split: Split, seed: int) -> Split:
    """Add the validation and test fractions of the unlabelled rows to the corresponding parts of `split`."""
    unlabelled = split_unlabelled_nodes(graph, seed)
    validation = np.union1d(split.validation, unlabelled.validation)
    return Split(split.train, validation, np.union1d(split.test, unlabelled.test))


def compute_run_metrics(
    graph: Graph,
    split: Split,
    hidden_indices: np.ndarray,
    decisions: np.ndarray,
    scores: np.ndarray,
    get_membership_model: Callable[[], MembershipModel],
) -> dict[str, Any]:
    """Return the `test*` and `validation*` fields of a `RunSummary`.

    The validation fields depend on no test outcome, no test group and no group in `hidden_indices`.
    """
    labels = graph.labels.copy()
    labels[split.test] = UNKNOWN
    validation = AuditInput(replace(graph, labels=labels), decisions, split.validation, scores=scores)
    validation = replace(
        validation.mask_groups(np.concatenate([hidden_indices, split.test])), true_groups=None
    )
    return {
        **compute_test_metrics(graph, split, decisions, scores, get_membership_model),
        **_compute_subset_metrics("validation", validation, scores),
        "validation_tallies": _serialize_group_statistics(validation, get_membership_model()),
    }


def compute_updated_summary(graph: Graph, summary: RunSummary, detail: RunDetail) -> RunSummary:
    """Return `summary` with its decisions evaluated on `graph`, whose survey answers have changed."""
    metrics = compute_run_metrics(
        graph,
        add_unlabelled_rows(graph, detail.split, summary.spec.seed),
        detail.hidden[: 0 if graph.survey else None],
        detail.decisions,
        detail.scores,
        lambda: MembershipModel(graph.features, graph.edges),
    )
    return summary.model_copy(update=metrics | {"test": summary.test | metrics["test"]})


def compute_test_metrics(
    graph: Graph,
    split: Split,
    decisions: np.ndarray,
    scores: np.ndarray,
    get_membership_model: Callable[[], MembershipModel | None] = lambda: None,
) -> dict[str, Any]:
    """Return the `test*` fields of a `RunSummary`. Groups are estimated only if none is recorded.

    With a survey's answers they always are, with the folds of the run's audit so that the two agree.
    """
    test = AuditInput(graph, decisions, split.test, scores=scores)
    has_only_proxies = graph.proxies is not None and np.all(graph.groups == UNKNOWN)
    statistics = []
    if graph.survey or has_only_proxies:
        statistics = _serialize_group_statistics(test, None if graph.survey else get_membership_model())
    return _compute_subset_metrics("test", test, scores) | {"test_tallies": statistics}


def flatten_run_summary(summary: RunSummary) -> dict[str, Any]:
    """Return a run's settings, status and test metrics as one table row. An undefined metric is None.

    With a survey's answers, the gaps are two-phase estimates.
    """
    tables = [GroupStatistics.from_json(stored) for stored in summary.test_tallies]
    is_surveyed = any(table.survey_estimates for table in tables)
    return (
        summary.spec.model_dump(mode="json")
        | {"strength": summary.strength, "status": summary.status, "message": summary.message}
        | dict.fromkeys(TEST_METRIC_NAMES)
        | summary.test
        | {measure: estimate_max_gap(tables, measure).value for measure in get_args(Measure) if is_surveyed}
        | {"seconds": summary.seconds, "notes": list(summary.notes)}
    )


def _serialize_group_statistics(
    audit_input: AuditInput, membership_model: MembershipModel | None
) -> list[dict[str, Any]]:
    return [statistics.to_json() for statistics in compute_group_statistics(audit_input, membership_model)]


def _compute_subset_metrics(subset: str, audit_input: AuditInput, scores: np.ndarray) -> dict[str, Any]:
    """Return the fields `subset` and `subset`_counts, over the rows of `audit_input`."""
    graph, rows = audit_input.graph, audit_input.row_indices
    labels, decisions, groups = graph.labels[rows], audit_input.decisions[rows], graph.groups[rows]
    table = ContingencyTable.from_decisions(
        decisions, labels, groups=groups, group_count=len(graph.group_names)
    )
    is_labelled = labels != UNKNOWN
    metrics = compute_model_metrics(
        labels[is_labelled], scores[rows][is_labelled], decisions[is_labelled], groups=groups[is_labelled]
    )
    return {subset: metrics, f"{subset}_counts": table.cells.tolist()}
