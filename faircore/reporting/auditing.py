"""Whole audits and network analyses, from input to sentences: of decisions in memory, and of a study."""

from copy import replace

from faircore.audit.evaluation import AuditEvaluation, evaluate_audit
from faircore.audit.inputs import AuditInput
from faircore.audit.nyc144 import classify_group_columns
from faircore.audit.options import AuditOptions
from faircore.audit.results import Audit
from faircore.audit.statistics import compute_statistics
from faircore.data.schema import DataWarning
from faircore.errors import InputError
from faircore.reporting.text.audit.questions import raise_questions
from faircore.reporting.text.audit.result import describe_audit
from faircore.selection.cache import get_or_compute
lazy from faircore.network.analysis import NetworkProblem, analyze_links
lazy from faircore.network.results import NetworkAnalysis
lazy from faircore.reporting.text.network import describe_network
lazy from faircore.selection.audit_subject import evaluate_run, get_audited_run
lazy from faircore.selection.network import build_model_scorer, build_run_problem, compare_model_parts
lazy from faircore.studies.review import ReviewOptions
lazy from faircore.studies.study import Study


def audit_decisions(audit_input: AuditInput, options: AuditOptions, *, reveal: bool = False) -> Audit:
    """Compute the statistics of `audit_input`, evaluate them and describe the result.

    Raises
    ------
    QuestionError
        If the result depends on an assumption of the reading.
    """
    evaluation = evaluate_audit(compute_statistics(audit_input, options), options)
    audit = _describe_settled_audit(evaluation, reveal=reveal)
    # The rows are not a field of `audit`, so that its JSON and its pickle hold none.
    if audit_input.graph.edges.size or audit_input.graph.metadata.links_are_similarity:
        get_or_compute(audit, "input", lambda: (audit_input, options))
    return audit


def get_audited_input(audit: Audit) -> tuple[AuditInput, AuditOptions] | None:
    """Return the arguments of the `audit_decisions` call for `audit`, or None for a copy or no links."""
    return get_or_compute(audit, "input", lambda: None)


def audit_study(
    study: Study, review: ReviewOptions, *, reveal: bool = False, strict_references: bool = False
) -> Audit:
    """Audit the decisions that `review` selects: the user's column, or a trained model's.

    The statistics are cached, so a call with other limits or references is fast.

    Parameters
    ----------
    reveal
        Whether to add the results from before groups were masked.
    strict_references
        Whether a reference that matches no group raises `InputError`. By default it is ignored, since a saved
        reference may have been chosen for other rows.

    A saved `review.standard` that the group columns do not allow is omitted with a warning, so that the
    study still gives its report.
    """
    if review.standard and review.standard == study.review.standard:
        try:
            classify_group_columns(study.graph)
        except InputError:
            review = review.replace(standard=None, leave_out_small=False)
            audit = audit_study(study, review, reveal=reveal, strict_references=strict_references)
            message = (
                "Local Law 144's tables are omitted: they need recorded sex, race or ethnicity, by name."
            )
            return replace(
                audit, warnings=[DataWarning(code="standard_omitted", message=message), *audit.warnings]
            )
    evaluation = evaluate_run(
        study, review, get_audited_run(study, review), strict_references=strict_references
    )
    return describe_audit(evaluation, reveal=reveal)


def analyze_column_network(audit_input: AuditInput, options: AuditOptions) -> NetworkAnalysis:
    """Analyse the user's decisions. Raise `QuestionError` if their audit depends on an assumption."""
    problem = NetworkProblem(audit_input, evaluate_audit(compute_statistics(audit_input, options), options))
    audit = _describe_settled_audit(problem.evaluation)
    return describe_network(analyze_links(problem), audit)


def analyze_study_network(
    study: Study, review: ReviewOptions, *, strict_references: bool = False, with_models: bool = True
) -> NetworkAnalysis:
    """Analyse the decisions that `review` selects, with `strict_references` as for `audit_study`.

    It takes seconds, and imports torch for a trained model, so a page calls it in a worker and caches it. It
    raises `QuestionError` if the audit depends on an assumption. `with_models` fills in `models`.
    """
    run = get_audited_run(study, review)
    problem = build_run_problem(study, review, run, strict_references=strict_references)
    audit = _describe_settled_audit(problem.evaluation)
    scorer = build_model_scorer(study, run, problem) if run and study.graph.edges.size else None
    result = analyze_links(problem, scorer)
    if with_models and result.gaps:
        result = replace(result, models=compare_model_parts(study, review, result.gaps[0]))
    return describe_network(result, audit)


def _describe_settled_audit(evaluation: AuditEvaluation, *, reveal: bool = False) -> Audit:
    audit = describe_audit(evaluation, reveal=reveal)
    raise_questions(audit.questions)
    return audit
