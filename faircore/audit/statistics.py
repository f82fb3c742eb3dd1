"""The slow step of an audit: counting, estimation and model fitting. No limit or reference is read here."""

from copy import replace
from dataclasses import dataclass

import numpy as np

from faircore.audit.assumptions import AssumptionCounts, count_assumptions
from faircore.audit.conditional.covariates import Strata, read_controls, read_strata
from faircore.audit.conditional.regression_fits import RegressionFits, fit_regressions
from faircore.audit.conditional.screened_columns import read_screened_columns
from faircore.audit.conditional.subgroups import SubgroupScreen, screen_subgroups
from faircore.audit.diagnostics import (
    Diagnostics,
    ScoreMetrics,
    compute_diagnostics,
    compute_score_metrics,
    infer_clusters,
)
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.inputs import AuditInput
from faircore.audit.nyc144 import apply_nyc144_categories
from faircore.audit.options import AuditOptions
from faircore.audit.sample import GroupedSample, build_grouped_samples
from faircore.audit.suppression import redact_rare_group_names, suppress_cells
from faircore.data.graph import WaveCounts
from faircore.stats.contingency import UNKNOWN
from faircore.stats.membership_model import MembershipModel


@dataclass(frozen=True, eq=False)
class GroupingAnalysis:
    """Everything computed for one grouping.

    Attributes
    ----------
    pooled, stratified
        The statistics of all rows, and of each stratum of `AuditOptions.by`.
    regressions
        The fits that adjust for `AuditOptions.control`, within the strata.
    screen
        The tests for Simpson's paradox, and the parts with no recorded group.
    score_metrics
        AUC and calibration, by group.
    """

    pooled: GroupStatistics
    stratified: list[GroupStatistics]
    regressions: RegressionFits | None
    screen: SubgroupScreen
    score_metrics: dict[int, ScoreMetrics]


@dataclass(frozen=True, eq=False)
class SurveyStatistics:
    """A follow-up survey's counts, and the audit without it.

    `response_counts`, (2, 2), holds the audited rows that declined and that answered, by decision.
    """

    waves: tuple[WaveCounts, ...]
    population_size: int
    response_counts: np.ndarray
    previous: AuditStatistics


@dataclass(frozen=True, eq=False)
class AuditStatistics:
    """The statistics that `evaluate_audit` reads. They hold no reference to the graph, so can be cached.

    Attributes
    ----------
    groupings
        The graph's grouping and then, if it is crossed, each of its factors.
    controls
        The names of the control columns and then, unless it is one of them, that of `strata`.
    clusters
        The statistics of inferred clusters, if no group is recorded or inferred from proxies.
    shows_total
        Whether the total number selected may be reported.
    assumptions
        The counts under each reading of each assumption, without any survey.
    """

    groupings: list[GroupingAnalysis]
    strata: Strata | None
    controls: tuple[str, ...]
    clusters: GroupStatistics | None
    shows_total: bool
    diagnostics: Diagnostics
    assumptions: list[AssumptionCounts]
    survey: SurveyStatistics | None = None

    @property
    def pooled(self) -> list[GroupStatistics]:
        return [analysis.pooled for analysis in self.groupings]


def compute_statistics(audit_input: AuditInput, options: AuditOptions) -> AuditStatistics:
    """Count decisions by group, estimate the missing groups, stratify, adjust and suppress small cells.

    The result depends only on `options.statistics_key`, so it can be evaluated under other limits and
    references.
    """
    survey = _compute_survey_statistics(audit_input, options)
    assumptions = survey.previous.assumptions if survey else count_assumptions(audit_input, options)
    strata = read_strata(audit_input, options.by, options.period) if options.by else None
    controls = read_controls(audit_input, options.control) if options.control else None
    screened_columns = read_screened_columns(audit_input, strata, options.decision)
    if options.standard:
        graph = apply_nyc144_categories(audit_input.graph)
        true_groups = audit_input.true_groups if graph.groups is audit_input.graph.groups else None
        audit_input = replace(audit_input, graph=graph, true_groups=true_groups)
    audit_input, rare_names = redact_rare_group_names(audit_input)
    # Controls that are also features are already part of the row hash.
    has_new_controls = controls and not set(controls.names) <= set(audit_input.graph.feature_sources)
    audit_input = audit_input.shuffle_rows(
        strata.codes if strata else None, controls.terms.T if controls and has_new_controls else None
    )
    strata = strata and strata.take_rows(audit_input.row_indices)

    samples = build_grouped_samples(audit_input)
    pooled = [sample.compute_pooled() for sample in samples]
    stratified = [
        sample.compute_stratified(strata.codes, statistics) if strata else []
        for sample, statistics in zip(samples, pooled, strict=True)
    ]
    pooled, stratified, shows_total = suppress_cells(
        samples, pooled, stratified, strata.codes if strata else None, publishes_groups=bool(options.standard)
    )

    control_names = controls.names if controls else ()
    control_strata = strata if controls and strata and strata.column not in control_names else None
    lower_is_favourable = options.lower_is_favourable and audit_input.column is not None
    groupings = [
        GroupingAnalysis(
            pooled=statistics,
            stratified=stratum_statistics,
            regressions=fit_regressions(sample, statistics, controls, control_strata) if controls else None,
            screen=screen_subgroups(sample, statistics, screened_columns),
            score_metrics=compute_score_metrics(sample, statistics, lower_is_favourable),
        )
        for sample, statistics, stratum_statistics in zip(samples, pooled, stratified, strict=True)
    ]
    has_groups = any(statistics.present_groups for statistics in pooled)
    return AuditStatistics(
        groupings=groupings,
        strata=strata,
        controls=(*control_names, control_strata.column) if control_strata else control_names,
        clusters=None if has_groups else _compute_cluster_statistics(samples[0]),
        shows_total=shows_total,
        assumptions=assumptions,
        survey=survey,
        diagnostics=compute_diagnostics(
            audit_input, rare_names, shows_totals=shows_total and UNKNOWN not in pooled[0].suppressed
        ),
    )


def compute_group_statistics(
    audit_input: AuditInput, membership_model: MembershipModel | None = None
) -> list[GroupStatistics]:
    """Return only the pooled statistics, unsuppressed, for `compute_verdict`.

    A given `membership_model` is reused, and the rows then keep their order.
    """
    audit_input, _ = redact_rare_group_names(audit_input)
    if membership_model is None:
        audit_input = audit_input.shuffle_rows()
    return [sample.compute_pooled() for sample in build_grouped_samples(audit_input, membership_model)]


def infer_group_probabilities(audit_input: AuditInput) -> np.ndarray:
    """Return (len(row_indices), K) group probabilities, with NaN in the rows whose group is recorded."""
    graph, shuffled = audit_input.graph, audit_input.shuffle_rows()
    probabilities = np.full((graph.node_count, len(graph.group_names)), np.nan, np.float32)
    sample = build_grouped_samples(shuffled)[0]
    if sample.aipw_estimator or sample.proxies:
        is_missing = sample.groups[:, None] == UNKNOWN
        probabilities[shuffled.row_indices] = np.where(is_missing, sample.infer_probabilities(), np.nan)
    return probabilities[audit_input.row_indices]


def _compute_survey_statistics(audit_input: AuditInput, options: AuditOptions) -> SurveyStatistics | None:
    graph, rows = audit_input.graph, audit_input.row_indices
    if not (survey := graph.survey):
        return None
    asked = rows[survey.inclusion_probabilities[rows] > 0]
    counts = np.bincount(2 * (survey.groups[asked] != UNKNOWN) + audit_input.decisions[asked], minlength=4)
    previous = compute_statistics(replace(audit_input, graph=graph.remove_answers()), options)
    return SurveyStatistics(survey.waves, survey.population_size, counts.reshape(2, 2), previous)


def _compute_cluster_statistics(sample: GroupedSample) -> GroupStatistics | None:
    if not (grouping := infer_clusters(sample.audit_input)):
        return None
    statistics = replace(sample, grouping=grouping, answer_codes=None, is_main=False).compute_pooled()
    # The unknown group's row reports the total, so subtraction would disclose a small cluster.
    return statistics if statistics.get_large_groups("dp_gap") == statistics.present_groups else None
