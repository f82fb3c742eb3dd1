"""Assemble the released `Audit` from a numeric evaluation and its sentences."""

from copy import replace

from faircore.audit.evaluation import AuditEvaluation, evaluate_audit
from faircore.audit.family import drop_invalid_references
from faircore.audit.findings import build_screen_findings, select_findings
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.inputs import ModelSource
from faircore.audit.nyc144 import find_small_categories
from faircore.audit.results import Audit, Breakdown
from faircore.audit.statistics import GroupingAnalysis
from faircore.audit.tables import (
    build_adjusted_gap,
    build_breakdown,
    build_stratified_gap,
    build_stratum,
    build_true_statistics,
)
from faircore.reporting.text.audit.context import (
    describe_error_rates,
    describe_gap_sources,
    describe_provenance,
    list_nyc144_notes,
)
from faircore.reporting.text.audit.error_rates import describe_error_rate_tables, get_positive_decision
from faircore.reporting.text.audit.findings import describe_finding
from faircore.reporting.text.audit.headline import choose_next_step, format_badge, write_brief, write_headline
from faircore.reporting.text.audit.questions import describe_assumptions, describe_questions
from faircore.reporting.text.audit.subgroups import describe_screen, describe_uncleared_parts
from faircore.reporting.text.audit.survey import describe_survey
from faircore.reporting.text.audit.tables import describe_breakdown
from faircore.reporting.text.audit.terms import VERDICT_LABELS
from faircore.reporting.text.audit.warnings import build_audit_warnings


def describe_audit(evaluation: AuditEvaluation, *, reveal: bool = False) -> Audit:
    """Return the tables, findings and summary of `evaluation`.

    Where groups were masked, `reveal` adds the results from before masking.
    """
    statistics, options = evaluation.statistics, evaluation.options
    pooled, diagnostics = statistics.pooled, statistics.diagnostics
    breakdowns = [_describe_grouping(evaluation, analysis, reveal) for analysis in statistics.groupings]
    main, *by_column = breakdowns
    screened = build_screen_findings(evaluation, breakdowns)
    selection = select_findings(breakdowns, screened, evaluation.verdict)
    rows, detail_rows = (list(map(describe_finding, findings)) for findings in selection)
    audit = Audit(
        **dict(main),
        people=int(pooled[0].overall_rate.total),
        selected=int(pooled[0].counts.selected_counts.sum()) if statistics.shows_total else None,
        limit=options.limit,
        refusal_limit=options.refusal_limit,
        positive_decision=get_positive_decision(evaluation),
        standard=options.standard,
        standard_notes=list_nyc144_notes(pooled, options.leave_out_small) if options.standard else [],
        verdict=evaluation.verdict,
        rows=rows,
        detail_rows=detail_rows,
        findings=[f"{VERDICT_LABELS[row.verdict or 'cannot_tell']}. {row.text}" for row in rows],
        by_column=by_column,
        controls=list(statistics.controls),
        strata_are_periods=bool(statistics.strata and statistics.strata.are_periods),
        looks=[describe_screen(describe_finding(row), evaluation) for row in screened],
        uncleared=describe_uncleared_parts(evaluation),
        clusters=_describe_extra_table(evaluation, statistics.clusters),
        truth=_describe_extra_table(evaluation, build_true_statistics(pooled[0]) if reveal else None),
        sources=describe_gap_sources(diagnostics),
        data=describe_provenance(diagnostics),
        warnings=build_audit_warnings(statistics),
        assumptions=describe_assumptions(evaluation.assumptions),
        questions=describe_questions(evaluation.assumptions, options),
    )
    if survey := statistics.survey:
        previous_options = drop_invalid_references(options, survey.previous.pooled)
        previous = describe_audit(evaluate_audit(survey.previous, previous_options))
        audit = replace(audit, survey=describe_survey(survey, audit, previous))
    model = source if isinstance(source := diagnostics.decision_source, ModelSource) else None
    audit = replace(audit, headline=write_headline(audit), next_step=choose_next_step(audit, model))
    return replace(audit, summary=f"{format_badge(audit)}. {audit.headline}", brief=write_brief(audit))


def _describe_grouping(evaluation: AuditEvaluation, analysis: GroupingAnalysis, reveal: bool) -> Breakdown:
    statistics, family, pooled = evaluation.statistics, evaluation.family, analysis.pooled
    column, values = (statistics.strata.column, statistics.strata.names) if statistics.strata else ("", ())
    uncleared_pairs = evaluation.uncleared_pairs[pooled.column]
    breakdown = replace(
        build_breakdown(
            family,
            pooled,
            uncleared_pairs=uncleared_pairs,
            score_metrics=analysis.score_metrics,
            reveal=reveal,
        ),
        error_rates=describe_error_rate_tables(evaluation, pooled),
        strata=[
            describe_breakdown(stratum, table, [])
            for value, table in zip(values, analysis.stratified, strict=True)
            if (stratum := build_stratum(evaluation.stratum_family, table, column, value))
        ],
        across=[
            build_stratified_gap(comparison, column)
            for comparison in evaluation.stratified
            if comparison.pooled[0].statistics is pooled
        ],
        adjusted=[
            replace(
                build_adjusted_gap(comparison, analysis.regressions, statistics.controls),
                beyond_limit=comparison in evaluation.adjusted_disparities,
            )
            for comparison in family.get_comparisons(pooled, "dp_gap")
            if analysis.regressions
        ],
    )
    small_categories = find_small_categories(pooled) if evaluation.options.standard else []
    return describe_breakdown(
        breakdown, pooled, small_categories, describe_error_rates(statistics.diagnostics.metadata)
    )


def _describe_extra_table(
    evaluation: AuditEvaluation, statistics: GroupStatistics | None
) -> Breakdown | None:
    """Describe a table that is outside the audit's family of comparisons and does not affect its verdict."""
    if statistics is None:
        return None
    family = replace(
        evaluation.family, tables=[statistics], options=replace(evaluation.options, standard=None)
    )
    return describe_breakdown(build_breakdown(family, statistics), statistics, [])
