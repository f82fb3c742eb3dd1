"""Build the numeric fields of an audit's tables, with suppression applied. Text fields are left empty."""

import math
from collections.abc import Collection, Iterable, Mapping
from copy import replace

import numpy as np

from faircore.audit.comparison import Comparison
from faircore.audit.conditional.regression_fits import RegressionFits
from faircore.audit.conditional.stratified import StratifiedComparison
from faircore.audit.diagnostics import ScoreMetrics, compute_error_rates
from faircore.audit.family import ComparisonFamily, ErrorRateFamily
from faircore.audit.gaps import build_gap
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.nyc144 import find_highest_category, find_small_categories
from faircore.audit.results import (
    AdjustedGap,
    Breakdown,
    ErrorRate,
    ErrorRateTable,
    Gap,
    GroupRow,
    Range,
    StratifiedGap,
    Stratum,
    get_worst_verdict,
)
from faircore.stats.contingency import (
    COMPLEMENTS,
    MIN_GROUP_SIZE,
    UNKNOWN,
    ContingencyTable,
    GapMeasure,
    Rate,
    compute_max_gap,
    divide_or_nan,
    get_base_measure,
)
from faircore.stats.intervals import (
    Interval,
    compute_ratio_interval,
    compute_wilson_interval,
    estimate_noise_floor,
)
from faircore.stats.multiple_testing import ALPHA
from faircore.stats.suppression import MIN_CELL_SIZE, is_small_cell


def build_breakdown(
    family: ComparisonFamily,
    statistics: GroupStatistics,
    *,
    uncleared_pairs: Collection[frozenset[int]] = (),
    score_metrics: Mapping[int, ScoreMetrics] | None = None,
    reveal: bool = False,
) -> Breakdown:
    """Return the group rows and gaps of `statistics`, which is one of `family.tables`.

    Parameters
    ----------
    uncleared_pairs
        The pairs of groups between which pooling hides a gap.
    score_metrics
        AUC and calibration by group. If None, the rows have no outcome metrics at all.
    reveal
        Whether to add each gap's true value, where groups were masked.
    """

    def build_gaps(comparisons: list[Comparison]) -> list[Gap]:
        return [
            build_gap(
                comparison,
                is_uncleared=comparison.measure != "eo_gap"
                and {comparison.group, comparison.reference} in uncleared_pairs,
                is_pooled=not family.parent,
                reveal=reveal,
            )
            for comparison in comparisons
        ]

    rate_counts = statistics.rate_counts
    counts, names, is_nyc = statistics.counts, statistics.names, is_nyc_table(family)
    measures = family.list_measures(statistics)
    excluded = find_small_categories(statistics) if is_nyc and family.options.leave_out_small else []
    reference = find_highest_category(statistics, excluded) if is_nyc else family.choose_reference(statistics)
    reported = [
        group
        for group in statistics.present_groups
        if counts.group_sizes[group] and group not in {*statistics.suppressed, *statistics.count_changes}
    ]
    if family.options.standard and family.parent and not statistics.proxy_estimates:
        # The law's ratios are against the highest rate. A stratum has its small cells suppressed, though.
        reference = max(reported, key=lambda group: counts.selection_rate[group], default=reference)
    large_groups = [group for group in statistics.get_large_groups("dp_gap") if group in reported]
    ranked = sorted(large_groups, key=lambda group: rate_counts.selection_rate[group])
    with_outcomes = [group for group in reported if group not in statistics.outcomes_suppressed]
    large_counts = ContingencyTable(statistics.effective_counts.cells[[*large_groups, UNKNOWN]])
    is_chosen = family.is_reference_chosen(statistics)
    return Breakdown(
        by=statistics.column,
        is_weighted=statistics.weighted_counts is not None,
        is_surveyed=bool(statistics.survey_estimates),
        unknown_group=counts.group_sizes[UNKNOWN],
        unknown_selected=None if UNKNOWN in statistics.suppressed else counts.selected_counts[UNKNOWN],
        reference=None if reference is None else names[reference],
        reference_is_chosen=is_chosen and not family.options.standard,
        chosen_reference=names[family.allowed_references[statistics.column][0]] if is_chosen else None,
        groups=[
            _build_group_row(statistics, group, None if group in excluded else reference, score_metrics)
            for group in range(len(names))
        ],
        gaps=build_gaps(family.get_comparisons(statistics, "dp_gap")),
        refusal_gaps=build_gaps(family.get_comparisons(statistics, "refusal_gap")),
        opportunity_gaps=build_gaps(family.get_comparisons(statistics, "eo_gap")),
        other_gaps=build_gaps([*family.get_masked_disparities(statistics, measure) for measure in measures]),
        dp_gap=compute_max_gap(rate_counts.selection_rate[reported]),
        eo_gap=compute_max_gap(rate_counts.true_positive_rate[with_outcomes])
        if "eo_gap" in measures
        else None,
        noise_floor=None if family.parent else estimate_noise_floor(large_counts),
        worst_pair=(names[ranked[0]], names[ranked[-1]]) if len(ranked) > 1 else None,
    )


def build_stratum(
    family: ComparisonFamily, statistics: GroupStatistics, column: str, value: str
) -> Stratum | None:
    """Return the table of the rows where `column` is `value`, or None if `value` could identify someone."""
    if statistics.person_count < MIN_CELL_SIZE:
        return None
    breakdown = build_breakdown(family, statistics)
    verdict = get_worst_verdict(gap.verdict for gap in breakdown.all_gaps if gap.affects_verdict)
    people = int(statistics.overall_rate.total)
    return Stratum(**dict(breakdown), column=column, value=value, people=people, verdict=verdict)


def build_error_rate_table(
    family: ErrorRateFamily, statistics: GroupStatistics, measure: GapMeasure
) -> ErrorRateTable:
    """Return each group's rate of one kind of error, with its comparison with the reference."""
    base_measure, reference = get_base_measure(measure), family.choose_reference(statistics)
    gaps = {
        comparison.group: build_gap(comparison, is_pooled=False)
        for comparison in family.get_comparisons(statistics, measure)
    }

    def build_row(group: int) -> ErrorRate:
        rate, size = statistics.get_rates(base_measure)[group], statistics.get_sizes(base_measure)[group]
        is_withheld = statistics.is_suppressed(base_measure, group) or bool(is_small_cell(size))
        row = ErrorRate(group=statistics.names[group], too_small=size < MIN_GROUP_SIZE, withheld=is_withheld)
        if is_withheld or not statistics.is_identified(base_measure, group):
            return row
        fields: dict[str, object] = {"rate": (rate.to_complement() if measure in COMPLEMENTS else rate).value}
        if (gap := gaps.get(group)) and not gap.withheld:
            fields |= {
                "ratio": gap.primary_estimate.ratio,
                "estimated_ratio": gap.estimated.ratio,
                "p_value": gap.p_value,
                "more_than_chance": gap.more_than_chance,
            }
        return ErrorRate.model_validate(dict(row) | fields)

    return ErrorRateTable(
        measure=measure,
        reference=None if reference is None else statistics.names[reference],
        groups=list(map(build_row, statistics.present_groups)),
    )


def is_nyc_table(family: ComparisonFamily) -> bool:
    """Return whether the family's tables follow Local Law 144. Those of strata never do."""
    return bool(family.options.standard) and not family.parent


def build_true_statistics(statistics: GroupStatistics) -> GroupStatistics | None:
    """Return the statistics from before groups were masked, or None if none were."""
    if statistics.true_counts is None:
        return None
    # The masked rows are the difference between two tables, so a small number of them is suppressed too.
    masked_sizes = (statistics.true_counts.group_sizes - statistics.counts.group_sizes)[:-1]
    suppressed = statistics.suppressed.union(np.flatnonzero(is_small_cell(masked_sizes)).tolist())
    return GroupStatistics(
        statistics.column, statistics.names, statistics.true_counts, statistics.factors, suppressed=suppressed
    )


def build_stratified_gap(comparison: StratifiedComparison, column: str) -> StratifiedGap:
    """Return the Mantel–Haenszel estimates over the strata of `column`, with unadjusted 95% intervals."""
    pooled = comparison.pooled[0]
    by, _, group, reference = pooled.key
    gap = StratifiedGap(
        column=column,
        by=by,
        group=group,
        reference=reference,
        verdict=comparison.verdict,
        reason=comparison.reason,
    )
    if pooled.is_suppressed or not (pooled.is_identified and comparison.tests):
        return gap
    baseline, estimated = comparison.tables[:2]
    # After a survey, the intervals also cover the scenarios for those who declined.
    scenarios = slice(1, None if pooled.survey_estimate else 2)
    rates = [test.rates for test in comparison.tests[scenarios]]
    fields: dict[str, object] = {
        "odds_ratio": _merge_intervals(table.compute_odds_ratio() for table in comparison.tables[scenarios]),
        "ratio": _merge_intervals(compute_ratio_interval(*pair) for pair in rates),
        "refusal_ratio": _merge_intervals(
            compute_ratio_interval(*map(Rate.to_complement, pair)) for pair in rates
        ),
        "p_value": estimated.compute_p_value(),
        "more_than_chance": comparison.is_significant,
        "differs_p_value": comparison.homogeneity_p_value,
    }
    p_values = {reference: comparison.homogeneity_p_value}
    if (largest := comparison.against_largest) and not largest.pooled[0].is_suppressed:
        fields["largest_group"] = largest.pooled[0].key.reference
        fields["largest_differs_p_value"] = p_values[largest.pooled[0].key.reference] = (
            largest.homogeneity_p_value
        )
    alpha = ALPHA / len(p_values) / comparison.test_count
    fields["differs_against"] = min(
        (name for name in p_values if p_values[name] <= alpha), key=p_values.__getitem__, default=None
    )
    if not pooled.statistics.is_inferred:
        fields["recorded_odds_ratio"] = Range.from_interval(baseline.compute_odds_ratio())
        fields["recorded_ratio"] = Range.from_interval(compute_ratio_interval(*comparison.tests[0].rates))
    if not pooled.statistics.suppressed_in_strata.isdisjoint((pooled.group, pooled.reference)):
        # With the pooled count, exact weighted sums of the strata could be solved for a suppressed one.
        fields = {name: _round_statistic(value) for name, value in fields.items()}
    return StratifiedGap.model_validate(dict(gap) | fields)


def build_adjusted_gap(pooled: Comparison, fits: RegressionFits, controls: tuple[str, ...]) -> AdjustedGap:
    """Return the regression-adjusted estimates of a comparison, with unadjusted 95% intervals."""
    by, _, group, reference = pooled.key
    fields: dict[str, object] = {"by": by, "group": group, "reference": reference}
    if pooled.is_suppressed or pooled.min_size < MIN_CELL_SIZE or not pooled.is_identified:
        return AdjustedGap.model_validate(fields)
    groups, baseline, fit = (pooled.group, pooled.reference), fits.baseline, fits.estimated
    if baseline and not pooled.statistics.is_inferred:
        fields["recorded_odds_ratio"] = Range.from_interval(baseline.compute_odds_ratio(*groups))
    if fit and not math.isnan(fit.compute_odds_ratio(*groups).value):
        fit = replace(fit, bias_bounds=pooled.decline_bias_bounds)
        p_value = fit.compute_p_value(*groups)
        checks = [other.compute_p_value(*groups) for other in (baseline, fits.complete_case) if other]
        rate, remaining = fit.rates[pooled.group, pooled.group], np.array(fit.compute_adjusted_gap(*groups))
        counterfactual = rate - remaining
        failures = {
            "incomplete": p_value <= ALPHA < max(checks, default=1),
            "declined": pooled.survey_estimate and max(checks) <= ALPHA < p_value,
        }
        fields |= {
            "reason": next((reason for reason, has_failed in failures.items() if has_failed), None),
            "ratio": Range.from_interval(divide_or_nan(rate, counterfactual).tolist()),
            "refusal_ratio": Range.from_interval(
                divide_or_nan(1 - rate, 1 - counterfactual[[0, 2, 1]]).tolist()
            ),
            "odds_ratio": Range.from_interval(fit.compute_odds_ratio(*groups)),
            "p_value": p_value,
            "more_than_chance": bool(baseline and max(*checks, p_value) <= ALPHA),
            "raw_odds_ratio": fit.compute_raw_odds_ratio(*groups),
            "raw_gap": fit.compute_raw_gap(*groups),
            "remaining_gap": Range.from_interval(remaining.tolist()),
            "accounted": dict(zip(controls, fit.decompose_gap(*groups).tolist(), strict=True)),
        }
    return AdjustedGap.model_validate(fields)


def _merge_intervals(intervals: Iterable[Interval]) -> Range:
    """Return the first of `intervals`, widened to cover them all."""
    values, lows, highs = zip(*intervals, strict=True)
    return Range.from_interval((values[0], min(lows), max(highs)))


def _round_statistic(value: object) -> object:
    """Round a float, or each float of a `Range`, to two significant figures."""
    if isinstance(value, Range):
        return Range.model_validate({name: _round_statistic(number) for name, number in value})
    return float(f"{value:.2g}") if isinstance(value, float) else value


def _build_group_row(
    statistics: GroupStatistics,
    group: int,
    reference: int | None,
    score_metrics: Mapping[int, ScoreMetrics] | None,
) -> GroupRow:
    counts, recorded = statistics.rate_counts, statistics.recorded_rates["dp_gap"][group]
    fields = {
        "name": statistics.names[group],
        "count": statistics.counts.group_sizes[group],
        "too_small": statistics.get_sizes("dp_gap")[group] < MIN_GROUP_SIZE,
        "withheld": group in statistics.suppressed,
    }
    if group in statistics.suppressed:
        if rounded_rate := statistics.compute_rounded_rate(group):
            fields["approximate_rate"] = Range.from_interval(rounded_rate)
        return GroupRow.model_validate(fields)
    rates = statistics.get_rates("dp_gap")
    ratio_rates = statistics.recorded_rates["dp_gap"] if statistics.survey_estimates else rates
    if group not in statistics.count_changes:
        scale = 1 / statistics.get_design_effect("dp_gap", group)
        _, low, high = compute_wilson_interval(recorded.scale(scale))
        fields |= {
            "selected": statistics.counts.selected_counts[group],
            "rate": recorded.value,
            "low": low,
            "high": high,
            "effective_count": recorded.total * scale if statistics.repeats else None,
        }
    hidden = statistics.count_changes if statistics.survey_estimates else statistics.suppressed
    if reference is not None and reference not in hidden and group not in hidden:
        fields["impact_ratio"] = divide_or_nan(ratio_rates[group].value, ratio_rates[reference].value)
    if statistics.is_inferred:
        interval = np.clip(statistics.compute_rate_interval("dp_gap", group), 0, 1)
        fields["inferred_count"] = round(rates[group].total)
        # With no known member in this table, the rate would reflect its members' decisions in others.
        if statistics.is_identified("dp_gap", group) and group in statistics.present_groups:
            fields["inferred_rate"] = Range.from_interval(tuple(interval))
        else:
            fields.pop("impact_ratio", None)
    if score_metrics is not None and group not in statistics.outcomes_suppressed:
        fields["precision"] = counts.precision[group]
        if counts.supports_error_rates and counts.cells[group, :2].any():
            fields["true_positive_rate"] = counts.true_positive_rate[group]
            fields["false_positive_rate"] = counts.false_positive_rate[group]
            fields["errors"] = compute_error_rates(statistics, group)
        if metrics := score_metrics.get(group):
            fields |= metrics._asdict()
    return GroupRow.model_validate(fields)
