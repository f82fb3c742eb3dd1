"""The user's decision column evaluated as a model, at its own threshold and at others."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from faircore.audit.evaluation import compute_verdict
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.inputs import AuditInput, build_column_input
from faircore.audit.results import Verdict
from faircore.audit.statistics import compute_group_statistics
from faircore.data.graph import Graph
from faircore.data.splits import Split, get_non_test_indices, sample_hidden_indices, split_nodes
from faircore.selection.cache import get_or_compute
from faircore.selection.models import CURRENT_MODEL_CARD, UTILITY_NAMES, ModelResult
from faircore.stats.contingency import UNKNOWN
from faircore.stats.membership_model import MembershipModel
from faircore.studies.evaluation import add_unlabelled_rows, compute_run_metrics
from faircore.studies.review import ReviewOptions
from faircore.studies.run import RunSpec, RunSummary
from faircore.studies.study import Study

ODDS_FACTORS = (1 / 2, 3 / 4, 4 / 3, 2)
"""Alternative thresholds multiply the odds of selection by these, which suits any selection rate."""
MIN_LABELLED_REFUSED_SHARE = 0.1
"""If a smaller share of the refused rows has an outcome, then in effect only selected rows have one."""


class ThresholdResult(NamedTuple):
    """A threshold on the user's score, its test metrics, and the audit's verdict on all rows."""

    threshold: float
    model: ModelResult
    verdict: Verdict


def compute_current_selection_rate(study: Study, review: ReviewOptions) -> float | None:
    """Return the decision column's selection rate, or None if there is no column or the rate is 0 or 1."""
    if review.decision is None or not study.has_rows:
        return None

    def compute_rate() -> float:
        audit_input = build_column_input(study.graph, review)
        return float(audit_input.decisions[audit_input.row_indices].mean())

    rate = get_or_compute(study.graph, ("selection_rate", _get_decision_key(review)), compute_rate)
    return rate if 0 < rate < 1 else None


def evaluate_current_model(
    study: Study, review: ReviewOptions, trained_models: Sequence[ModelResult]
) -> ModelResult | None:
    """Evaluate the decision column on the splits of `trained_models`.

    Return None if there is no column, or if some split has no row with both a decision and an outcome.
    """
    if not trained_models or review.decision is None or not study.has_rows:
        return None
    graph, specs = study.graph, [run.spec for run in trained_models[0].runs]

    def evaluate_splits() -> tuple[RunSummary, ...]:
        audit_input = build_column_input(graph, review)
        get_membership_model = cache(lambda: MembershipModel(graph.features, graph.edges))
        summaries = [
            _evaluate_split(graph, audit_input, review, spec, get_membership_model) for spec in specs
        ]
        return tuple(filter(None, summaries))

    split_keys = [(spec.seed, spec.missing, spec.reason) for spec in specs]
    runs = get_or_compute(graph, ("current_model", _get_decision_key(review), *split_keys), evaluate_splits)
    return ModelResult(runs) if len(runs) == len(specs) else None


def prepend_current_model(
    study: Study, review: ReviewOptions, trained_models: list[ModelResult]
) -> list[ModelResult]:
    """Return `trained_models`, preceded by the user's current model if there is one."""
    current_model = evaluate_current_model(study, review, trained_models)
    return [current_model, *trained_models] if current_model else trained_models


def evaluate_thresholds(
    study: Study, review: ReviewOptions, trained_models: Sequence[ModelResult]
) -> list[ThresholdResult]:
    """Evaluate the user's score at `review.threshold` and at others, by increasing selection rate."""
    rate = compute_current_selection_rate(study, review)
    if rate is None or review.threshold is None or not (review.decision and review.decision.is_score):
        return []
    graph, results = study.graph, []
    thresholds = get_or_compute(
        graph, ("thresholds", _get_decision_key(review)), partial(_list_thresholds, graph, review, rate)
    )
    for threshold in thresholds:
        options = review.replace(threshold=threshold)
        if model := evaluate_current_model(study, options, trained_models):
            verdict = compute_verdict(_get_column_statistics(graph, options), review)
            results.append(ThresholdResult(threshold, model, verdict))
    return sorted(results, key=lambda result: result.model.compute_mean("selection_rate") or 0)


def _get_column_statistics(graph: Graph, review: ReviewOptions) -> list[GroupStatistics]:
    return get_or_compute(
        graph,
        ("group_statistics", _get_decision_key(review)),
        lambda: compute_group_statistics(build_column_input(graph, review)),
    )


def _list_thresholds(graph: Graph, review: ReviewOptions, selection_rate: float) -> list[float]:
    """Return `review.threshold` and alternatives to it, each of which selects a different number of rows."""
    audit_input = build_column_input(graph, review)
    assert audit_input.scores is not None and review.threshold is not None
    scores, sign = audit_input.scores[audit_input.row_indices], -1 if review.lower_is_favourable else 1
    odds = np.array(ODDS_FACTORS) * selection_rate / (1 - selection_rate)
    quantiles = np.quantile(sign * scores, 1 / (1 + odds), method="higher")
    # Round to the 6 displayed digits, so that a threshold typed on the Audit page selects the same rows.
    candidates = [float(f"{quantile:.6g}") for quantile in quantiles]
    # A column of percentages is parsed as fractions, while the user may have given the threshold as 70.
    scale = 100 if review.threshold > 1 >= scores.max() and min(map(abs, candidates)) > 0.01 else 1
    by_selected_count = {
        int(np.sum(sign * scores >= candidate)): sign * scale * candidate for candidate in candidates
    }
    by_selected_count.pop(len(scores), None)
    by_selected_count[int(audit_input.decisions[audit_input.row_indices].sum())] = review.threshold
    return list(by_selected_count.values())


def _get_decision_key(review: ReviewOptions) -> tuple[object, ...]:
    """Return the options that determine how the decision column is read, as a cache key."""
    return review.decision, review.threshold, review.lower_is_favourable, review.standard


def _evaluate_split(
    graph: Graph,
    audit_input: AuditInput,
    review: ReviewOptions,
    spec: RunSpec,
    get_membership_model: Callable[[], MembershipModel],
) -> RunSummary | None:
    """Compute the decision column's metrics with the split and the hidden groups of `spec`."""
    decisions, row_indices = audit_input.decisions, audit_input.row_indices
    split = split_nodes(graph, spec.seed)
    hidden_indices = sample_hidden_indices(
        graph, get_non_test_indices(graph, split), spec.missing, spec.reason, spec.seed
    )
    split = add_unlabelled_rows(graph, split, spec.seed)
    validation, test = (np.intersect1d(indices, row_indices) for indices in (split.validation, split.test))
    if any(np.all(graph.labels[indices] == UNKNOWN) for indices in (validation, test)):
        return None
    scores = decisions.astype(float) if audit_input.scores is None else np.nan_to_num(audit_input.scores)
    metrics = compute_run_metrics(
        graph,
        Split(split.train, validation, test),
        np.union1d(hidden_indices, split.test),
        decisions,
        -scores if review.lower_is_favourable else scores,
        get_membership_model,
    )
    # Utility is undefined if the decisions are the labels, or if they determined which rows have a label.
    refused = row_indices[~decisions[row_indices]]
    has_selective_labels = np.sum(graph.labels[refused] != UNKNOWN) < MIN_LABELLED_REFUSED_SHARE * len(
        refused
    )
    if audit_input.column == graph.metadata.label_column or has_selective_labels:
        undefined_metrics = list(UTILITY_NAMES)
    else:
        undefined_metrics = ["auc"] if audit_input.scores is None else []
    for split_name in ("test", "validation"):
        metrics[split_name] |= dict.fromkeys(undefined_metrics)
    return RunSummary(spec=RunSpec(method=CURRENT_MODEL_CARD.name, seed=spec.seed), **metrics)
