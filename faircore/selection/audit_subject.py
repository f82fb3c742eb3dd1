"""The subject of a study's audit, which is the user's decision column or a trained model, and its audit."""

import copy

import numpy as np

from faircore.audit.evaluation import AuditEvaluation, evaluate_audit
from faircore.audit.family import drop_invalid_references
from faircore.audit.inputs import AuditInput, ModelSource, build_column_input
from faircore.audit.statistics import AuditStatistics, compute_statistics
from faircore.data.splits import sample_hidden_indices
from faircore.errors import InputError
from faircore.selection.cache import get_or_compute
from faircore.selection.candidates import choose_candidate, list_candidates
from faircore.selection.comparable import find_comparable_runs
from faircore.selection.current import prepend_current_model
from faircore.selection.models import ModelResult, pool_runs
from faircore.stats.contingency import UNKNOWN
from faircore.studies.evaluation import add_unlabelled_rows
from faircore.studies.review import ReviewOptions
from faircore.studies.run import RunSpec
from faircore.studies.study import Study


def has_decisions(study: Study) -> bool:
    """Return whether `study` has a decision column or a finished run."""
    return bool(study.review.decision or pool_runs(study.summaries()))


def is_auditing_column(study: Study, review: ReviewOptions) -> bool:
    """Return whether the subject is the decision column, which it is until a trained model is chosen."""
    return review.decision is not None and (review.audited == "own" or not pool_runs(study.summaries()))


def build_method_overrides(study: Study, method: str | None) -> dict[str, object]:
    """Return the `ReviewOptions` fields that make `method`'s model the subject: none if `method` is None."""
    if method is None:
        return {}
    methods = dict.fromkeys(summary.spec.method for summary in study.summaries() if summary.status == "done")
    if method not in methods:
        raise InputError(
            f"“{study.name}” has no finished “{method}” model. It has: {', '.join(methods) or 'none'}."
        )
    return {"audited": "model", "model": study.spec.build_base_run(method)}


def get_audited_run(study: Study, review: ReviewOptions) -> RunSpec | None:
    """Return the run whose decisions are audited, or None if the subject is the decision column."""
    return None if is_auditing_column(study, review) else get_chosen_run(study, review)


def build_study_input(study: Study, review: ReviewOptions) -> AuditInput:
    """Build the audit input of the decision column or of the chosen model."""
    return build_run_input(study, review, get_audited_run(study, review))


def get_study_statistics(study: Study, review: ReviewOptions) -> AuditStatistics:
    """Return the subject's audit statistics. They are cached, and independent of limits and references."""
    return get_run_statistics(study, review, get_audited_run(study, review))


def get_chosen_model(study: Study, review: ReviewOptions) -> ModelResult:
    """Return the trained model named in `review`, else the recommended one, else a non-constant one."""
    models = pool_runs(study.summaries())
    if not models:
        raise InputError(f"“{study.name}” has no finished model to audit. Train it, or let it finish, first.")
    for model in models:
        if any(run.spec == review.model for run in model.runs):
            return model
    trained_models = find_comparable_runs(study, review).models
    candidates = list_candidates(prepend_current_model(study, review, trained_models), review)
    if choice := choose_candidate(
        [candidate for candidate in candidates if not candidate.model.is_current], review.max_loss
    ):
        return choice.model
    return min(trained_models or models, key=lambda model: model.is_nearly_constant)


def get_chosen_run(study: Study, review: ReviewOptions) -> RunSpec:
    """Return the run of the chosen model whose seed is `review.repeat`."""
    return get_chosen_model(study, review).get_run(review.repeat).spec


def get_run_statistics(study: Study, review: ReviewOptions, run: RunSpec | None) -> AuditStatistics:
    """Return the cached audit statistics of `run`, or of the decision column if `run` is None."""
    return get_or_compute(
        study.graph,
        ("audit_statistics", study.cache_directory, run and run.key, review.statistics_key),
        lambda: compute_statistics(build_run_input(study, review, run), review),
    )


def evaluate_run(
    study: Study, review: ReviewOptions, run: RunSpec | None, *, strict_references: bool = False
) -> AuditEvaluation:
    """Evaluate `get_run_statistics` under `review`. `strict_references` is as for `audit_study`."""
    statistics = get_run_statistics(study, review, run)
    options = review if strict_references else drop_invalid_references(review, statistics.pooled)
    return evaluate_audit(statistics, options)


def build_run_input(study: Study, review: ReviewOptions, run: RunSpec | None) -> AuditInput:
    """Build the audit input of `run`'s test rows, or of the decision column if `run` is None.

    A run's groups are hidden at the same rate as in training.
    """
    if run is None:
        return build_column_input(study.graph, review)
    graph, detail = study.graph, study.detail(run)
    (model,) = pool_runs(filter(None, [study.get_summary(run)]))
    test_indices = add_unlabelled_rows(graph, detail.split, run.seed).test
    hidden_indices = sample_hidden_indices(graph, detail.split.test, run.missing, run.reason, run.seed)
    source = ModelSource(
        model.title,
        run.seed,
        test_count=len(test_indices),
        unlabelled_count=len(test_indices) - len(detail.split.test),
        missing=run.missing if len(hidden_indices) else 0,
        reason=run.reason,
    )
    audit_input = AuditInput(graph, detail.decisions, test_indices, scores=detail.scores, source=source)
    if len(hidden_indices):
        audit_input = audit_input.mask_groups(np.concatenate([detail.hidden, hidden_indices]))
    if (
        detail.membership is not None
        and graph.proxies is None
        and np.all(audit_input.graph.groups == UNKNOWN)
    ):
        return copy.replace(audit_input, clusters=np.argmax(detail.membership, axis=1))
    return audit_input
