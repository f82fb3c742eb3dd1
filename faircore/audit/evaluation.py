"""The fast step of an audit: apply limits and references to statistics, and compute the verdict."""

from collections import defaultdict
from copy import replace
from dataclasses import dataclass
from itertools import combinations

from faircore.audit.assumptions import AssumptionCheck, check_assumptions
from faircore.audit.comparison import Comparison
from faircore.audit.conditional.stratified import StratifiedComparison
from faircore.audit.conditional.subgroups import SubgroupTest, find_explaining_subgroup, find_hidden_gaps
from faircore.audit.conditional.unrecorded import UnrecordedPart
from faircore.audit.family import (
    ComparisonFamily,
    ErrorRateFamily,
    build_family,
    combine_verdicts,
    drop_invalid_references,
)
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.options import AuditOptions
from faircore.audit.results import FLAGGED_VERDICTS, Verdict, get_worst_verdict
from faircore.audit.statistics import AuditStatistics
from faircore.stats.contingency import Measure, Rate
from faircore.stats.multiple_testing import ALPHA


@dataclass(frozen=True, eq=False)
class AuditEvaluation:
    """The verdict of an audit, and the comparisons behind it.

    Attributes
    ----------
    family, stratum_family
        The pooled comparisons, and those within each stratum of `AuditOptions.by`.
    error_family
        The pooled comparisons of error rates, which affect no verdict.
    stratified
        The comparisons over all strata.
    adjusted_disparities
        The pooled comparisons whose regression-adjusted gap is significant and beyond the limit.
    hidden_gaps, explained_gaps
        The screening tests that show a gap which pooling hides, and those in which a flagged gap disappears.
    inconclusive_screens
        The screening tests that can neither show nor exclude such a gap. Empty if another gap is unsettled.
    unrecorded_parts
        The parts of the file in which almost nobody's group is recorded, largest first.
    uncleared_pairs
        For each grouping's column, the pairs of groups whose pooled verdict cannot be "within": those with a
        large gap in another analysis, with an inconclusive screen, or with an unrecorded part.
    assumptions
        The test of each assumption of the reading. While one is open, every pair is uncleared.
    """

    verdict: Verdict
    statistics: AuditStatistics
    options: AuditOptions
    family: ComparisonFamily
    stratum_family: ComparisonFamily
    error_family: ErrorRateFamily
    stratified: list[StratifiedComparison]
    adjusted_disparities: list[Comparison]
    hidden_gaps: list[SubgroupTest]
    explained_gaps: list[SubgroupTest]
    inconclusive_screens: list[SubgroupTest]
    unrecorded_parts: list[UnrecordedPart]
    uncleared_pairs: dict[str, set[frozenset[int]]]
    assumptions: list[AssumptionCheck]


def evaluate_audit(statistics: AuditStatistics, options: AuditOptions) -> AuditEvaluation:
    """Compare every group with the limit: pooled, within strata, adjusted for controls and in subgroups.

    The verdict is the most severe of the pooled verdicts and the flagged stratified ones, so an inconclusive
    stratum has no effect. Any of `uncleared_pairs` turns "within" into "cannot_tell".

    Raises
    ------
    InputError
        If a limit is out of range, or a reference matches no group. See `drop_invalid_references`.
    """
    screens = [analysis.screen for analysis in statistics.groupings]
    unrecorded_parts = sorted(
        (*screen.unrecorded_parts for screen in screens), key=lambda part: -part.row_count
    )
    unrecorded_counts = {part.statistics: part.row_count for part in reversed(unrecorded_parts)}
    family = replace(build_family(statistics.pooled, options), unrecorded_counts=unrecorded_counts)
    stratum_tables = [*analysis.stratified for analysis in statistics.groupings]
    stratum_family = replace(family, tables=stratum_tables, parent=family)
    stratified = _compare_across_strata(statistics, family) if statistics.strata else []
    adjusted_disparities = _find_adjusted_disparities(statistics, family)
    hidden_gaps, inconclusive_screens = find_hidden_gaps(screens, family)

    stratum_verdicts = {comparison: comparison.verdict for comparison in stratum_family.comparisons}
    stratum_verdicts |= {comparison.pooled[0]: comparison.verdict for comparison in stratified}
    flagged = {
        comparison: verdict for comparison, verdict in stratum_verdicts.items() if verdict in FLAGGED_VERDICTS
    }
    disparities: list[Comparison | SubgroupTest] = [*flagged, *adjusted_disparities, *hidden_gaps]
    verdict = get_worst_verdict([combine_verdicts(family.comparisons), *flagged.values()])
    if verdict != "within" or disparities:
        inconclusive_screens = []
    uncleared_pairs: dict[str, set[frozenset[int]]] = {table.column: set() for table in family.tables}
    for disparity in (*disparities, *inconclusive_screens):
        uncleared_pairs[disparity.statistics.column].add(frozenset((disparity.group, disparity.reference)))
    assumptions = check_assumptions(statistics.assumptions, options)
    has_question = any(check.is_open for check in assumptions)
    for table in family.tables if has_question else {part.statistics for part in unrecorded_parts}:
        uncleared_pairs[table.column].update(map(frozenset, combinations(table.present_groups, 2)))
    return AuditEvaluation(
        verdict="cannot_tell" if verdict == "within" and any(uncleared_pairs.values()) else verdict,
        statistics=statistics,
        options=options,
        family=family,
        stratum_family=stratum_family,
        error_family=ErrorRateFamily(family.tables, options, family.allowed_references),
        stratified=stratified,
        adjusted_disparities=adjusted_disparities,
        hidden_gaps=hidden_gaps,
        explained_gaps=_find_explained_gaps(statistics, family),
        inconclusive_screens=inconclusive_screens,
        unrecorded_parts=unrecorded_parts,
        uncleared_pairs=uncleared_pairs,
        assumptions=assumptions,
    )


def compute_verdict(
    pooled: list[GroupStatistics], options: AuditOptions, measure: Measure | None = None
) -> Verdict:
    """Return the most severe pooled verdict for `measure`, or for all measures if it is None.

    It needs only counts, and is cheap: strata, controls and subgroup screening are skipped. References that
    match no group are ignored.
    """
    family = build_family(pooled, drop_invalid_references(options, pooled))
    return combine_verdicts(
        comparison for comparison in family.comparisons if measure in (None, comparison.base_measure)
    )


def _compare_across_strata(
    statistics: AuditStatistics, family: ComparisonFamily
) -> list[StratifiedComparison]:
    pooled_by_group = defaultdict(list)
    for analysis in statistics.groupings:
        for measure in ("dp_gap", "refusal_gap"):
            for comparison in family.get_comparisons(analysis.pooled, measure):
                pooled_by_group[analysis, comparison.group].append(comparison)
    return [
        StratifiedComparison(
            pooled, analysis.stratified, len(pooled_by_group), family.is_reference_chosen(analysis.pooled)
        )
        for (analysis, _), pooled in pooled_by_group.items()
    ]


def _find_adjusted_disparities(statistics: AuditStatistics, family: ComparisonFamily) -> list[Comparison]:
    fitted = [
        (comparison, replace(analysis.regressions.estimated, bias_bounds=comparison.decline_bias_bounds))
        for analysis in statistics.groupings
        if analysis.regressions and analysis.regressions.estimated
        for comparison in family.get_comparisons(analysis.pooled, "dp_gap")
    ]
    disparities = []
    for comparison, fit in fitted:
        group, reference, table = comparison.group, comparison.reference, comparison.statistics
        # The group's own rate, and its rate if it had the reference's coefficient.
        rates = [Rate(rate, 1) for rate in fit.rates[group, [group, reference]]]
        regions = {comparison.rule.classify_ratio(*rates)}
        if "refusal_gap" in family.list_measures(table):
            regions.add(
                family.build_rule(table, "refusal_gap").classify_ratio(*map(Rate.to_complement, rates))
            )
        if regions != {"within"} and fit.compute_p_value(group, reference) <= ALPHA / len(fitted):
            disparities.append(comparison)
    return [comparison for comparison in disparities if not comparison.is_suppressed]


def _find_explained_gaps(statistics: AuditStatistics, family: ComparisonFamily) -> list[SubgroupTest]:
    return [
        test
        for analysis in statistics.groupings
        for comparison in family.list_comparisons(analysis.pooled)
        if comparison.verdict in FLAGGED_VERDICTS
        and comparison.measure != "eo_gap"
        and not comparison.is_suppressed
        if (test := find_explaining_subgroup(analysis.screen, comparison))
    ]
