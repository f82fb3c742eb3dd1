"""The reported numbers of a comparison: effect sizes, bounds, sensitivity and required sample size."""

import math
from copy import replace
from itertools import combinations

import numpy as np

from faircore.audit.comparison import Comparison, DecisionRule, combine_p_values
from faircore.audit.family import ComparisonFamily, find_allowed_references
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.options import AuditOptions
from faircore.audit.results import FLAGGED_VERDICTS, Audit, DisparityEstimate, Gap, Range, TippingPoint
from faircore.audit.statistics import AuditStatistics
from faircore.stats.aipw import AipwEstimate
from faircore.stats.contingency import (
    COMPLEMENTS,
    MIN_GROUP_SIZE,
    UNKNOWN,
    ContingencyTable,
    Measure,
    Rate,
    RatePair,
    divide_or_nan,
    select_comparable_groups,
)
from faircore.stats.intervals import (
    compute_newcombe_interval,
    compute_pooled_z,
    compute_ratio_interval,
    find_threshold,
)
from faircore.stats.proxy_likelihood import ProxyEstimate
from faircore.stats.sensitivity import (
    apply_odds_tilt,
    compute_gap_bounds,
    find_tipping_point,
    list_tilt_scenarios,
)
from faircore.stats.suppression import MIN_CELL_SIZE

MAX_RECORD_GROWTH, MIN_RECORD_BUDGET = 10, 10_000
"""More records are advised only up to the larger of this multiple of a group's size, and this number."""


def build_gap(
    comparison: Comparison, *, is_uncleared: bool = False, is_pooled: bool = True, reveal: bool = False
) -> Gap:
    """Return the numeric fields of a comparison's `Gap`, without those that are suppressed.

    Parameters
    ----------
    is_uncleared
        Whether part of the file is not cleared for these groups, which turns "within" into "cannot_tell".
    is_pooled
        Whether to add `records_needed` and `tipping`, which are not computed for a stratum.
    reveal
        Whether to add `truth` and `filled_in`, where groups were masked.
    """
    statistics, limit = comparison.statistics, comparison.rule.limit
    is_uncleared = is_uncleared and comparison.verdict == "within"
    fields = comparison.key._asdict() | {
        "limit": round(1 / limit, 9) if comparison.measure == "refusal_gap" else limit,
        "blanks": round(comparison.missing_rate.total),
        "verdict": "cannot_tell" if is_uncleared else comparison.verdict,
        "reason": "uncleared" if is_uncleared else comparison.reason,
        "more_than_chance": comparison.is_significant,
        "held_back_by_extra_blanks": comparison.is_held_back,
        "significant_alone": comparison.is_significant_alone,
        "identified": comparison.is_identified,
        "too_small": comparison.is_too_small,
        "withheld": comparison.is_suppressed,
        "surveyed": comparison.survey_estimate is not None,
    }
    if not comparison.is_identified:
        return Gap.model_validate(fields | {"weighted": DisparityEstimate()})
    if comparison.is_suppressed:
        return Gap.model_validate(fields | {"rates": _compute_public_rates(comparison)})
    fields |= {
        "rates": [rate.value for rate in comparison.rates],
        "estimated": _estimate_disparity(comparison),
    }
    if comparison.proxy_estimates:
        fields["weighted"] = _summarize_estimate(comparison, comparison.proxy_estimates[0])
        fields["p_value"] = max(test.p_value for test in comparison.tests)
    elif comparison.survey_estimate:
        fields |= _compute_survey_fields(comparison)
    else:
        fields |= _compute_recorded_fields(comparison)
    if is_pooled:
        required_records = estimate_required_records(comparison)
        fields["records_needed"] = sum(required_records) if required_records else None
        fields["tipping"] = _find_tipping_point(comparison)
    if reveal:
        fields["truth"] = _compute_point_estimate(comparison, statistics.true_counts)
        fields["filled_in"] = _compute_point_estimate(comparison, statistics.imputed_counts)
    return Gap.model_validate(fields)


def estimate_required_records(comparison: Comparison) -> tuple[int, int] | None:
    """Return how many more recorded rows each group needs for a firm verdict, if the rates hold.

    The smaller group grows first, since its rows reduce the variance most. None if the verdict is firm
    already, or if no practical number of rows would make it firm.
    """
    tests = comparison.tests
    is_firm = comparison.apply_rule(tests) in ("beyond", "within")
    if is_firm or comparison.statistics.is_inferred or not (tests and comparison.min_size):
        return None
    if _is_missing_suppressed(comparison):
        tests = [comparison.baseline_test]

    def compute_scales(size: float) -> list[float]:
        return [max(size / rate.total, 1) for rate in comparison.rates]

    def is_firm_at(size: float) -> bool:
        scales = compute_scales(size)
        regions = {
            comparison.rule.classify_interval(*map(Rate.scale, test.rates, scales, strict=True))
            for test in tests
        }
        return len(regions) == 1 and None not in regions

    max_size = max(MAX_RECORD_GROWTH * comparison.min_size, MIN_RECORD_BUDGET)
    size = find_threshold(is_firm_at, MIN_GROUP_SIZE, max_size, 3)
    if size is None:
        return None
    row_counts = comparison.statistics.counts.group_sizes[[comparison.group, comparison.reference]]
    group, reference = (
        _round_up((scale - 1) * row_count)
        for scale, row_count in zip(compute_scales(size), row_counts, strict=True)
    )
    return (group, reference) if group or reference else None


def supports_sensitivity(comparison: Comparison) -> bool:
    """Return whether there is an AIPW estimate, and results about the missing rows may be reported."""
    return bool(comparison.aipw_estimate) and not _is_missing_suppressed(comparison)


def compute_gap_sensitivity(
    statistics: AuditStatistics, audit: Audit, gap: Gap, gamma: float
) -> DisparityEstimate | None:
    """Return the widest interval of `gap` if one cell's odds of nonresponse are `gamma` times those assumed.

    The cells are the refused and the selected of either group. None if `gap` has no reportable AIPW estimate.
    """
    table = next(table for table in statistics.pooled if table.column == gap.by)
    references = {
        breakdown.by: breakdown.chosen_reference
        for breakdown in audit.by_column or [audit]
        if breakdown.chosen_reference is not None
    }
    allowed_references = find_allowed_references(statistics.pooled, references)
    family = ComparisonFamily(statistics.pooled, AuditOptions(limit=audit.limit), allowed_references)
    groups = table.names.index(gap.group), table.names.index(gap.reference)
    comparison = Comparison(table, gap.measure, *groups, family.build_rule(table, gap.measure))
    estimate = comparison.aipw_estimate
    if estimate is None or comparison.is_suppressed or not supports_sensitivity(comparison):
        return None
    scenarios = list_tilt_scenarios(*groups)
    return _merge_intervals(
        comparison, [apply_odds_tilt(estimate, *scenario, gamma) for scenario in scenarios]
    )


def estimate_max_gap(pooled: list[GroupStatistics], measure: Measure) -> Range:
    """Return the largest gap between two groups, with missing groups estimated, and its 95% interval.

    Groupings with two large groups take precedence. No limit or reference is involved.
    """
    ranks = {}
    for table in pooled:
        estimate = None if table.proxy_estimates else table.estimates.get(measure)
        rates = {
            group: (estimate.get_rate(group) if estimate else table.get_rates(measure)[group]).value
            for group in select_comparable_groups(table.get_sizes(measure))
        }
        has_large_pair = len(table.get_large_groups(measure)) > 1
        for higher, lower in combinations(sorted(rates, key=rates.__getitem__, reverse=True), 2):
            comparison = Comparison(table, measure, higher, lower, DecisionRule())
            ranks[comparison] = has_large_pair, rates[higher] - rates[lower]
    if not ranks:
        return Range()
    widest = max(ranks, key=ranks.__getitem__)
    disparity = _estimate_disparity(widest) if widest.tests else _summarize_recorded(widest)
    return Range(value=disparity.value, low=disparity.low, high=disparity.high)


def _compute_public_rates(comparison: Comparison) -> tuple[float | None, float | None]:
    """Return the rates of a suppressed comparison, rounded where needed, or neither if one has none."""
    statistics = comparison.statistics
    group, reference = (
        (statistics.compute_rounded_rate(index) or [None])[0]
        if index in statistics.suppressed
        else statistics.get_rates("dp_gap")[index].value
        for index in (comparison.group, comparison.reference)
    )
    if group is None or reference is None or comparison.base_measure != "dp_gap" or comparison.is_too_small:
        return None, None
    return (1 - group, 1 - reference) if comparison.measure == "refusal_gap" else (group, reference)


def _is_missing_suppressed(comparison: Comparison) -> bool:
    """Return whether the decisions of the rows with a missing group must not be disclosed."""
    statistics, measure = comparison.statistics, comparison.base_measure
    return statistics.has_few_missing(measure) or statistics.is_suppressed(measure, UNKNOWN)


def _compute_shortfall(comparison: Comparison) -> float:
    group, reference = comparison.rates
    shortfall = reference.value * group.total - group.selected
    return -shortfall if comparison.measure == "refusal_gap" else shortfall


def _compute_survey_fields(comparison: Comparison) -> dict[str, object]:
    """Return the fields of a `Gap` that a survey gives, and the estimate from the recorded rows alone."""
    statistics = comparison.statistics
    recorded = replace(comparison, statistics=replace(statistics, estimates={}))
    is_public = statistics.count_changes.keys().isdisjoint((comparison.group, comparison.reference))
    return {
        "recorded": _summarize_recorded(recorded)
        if is_public and not recorded.is_suppressed
        else DisparityEstimate(),
        "p_value": combine_p_values(comparison.tests),
        "shortfall": round(_compute_shortfall(comparison)),
    }


def _compute_recorded_fields(comparison: Comparison) -> dict[str, object]:
    """Return the fields of a `Gap` that exist only where groups are recorded."""
    fields: dict[str, object] = {
        "recorded": _summarize_recorded(comparison),
        "p_value": comparison.baseline_test.p_value,
        "standard_deviations": compute_pooled_z(*comparison.baseline_test.rates),
        "shortfall": _compute_shortfall(comparison),
    }
    if comparison.excess_estimates and supports_sensitivity(comparison):
        fields["excess"] = _merge_intervals(comparison, comparison.excess_estimates)
    fields["bounds"] = bounds = compute_bounds(comparison)
    fields["blanks_only"] = compute_finite_sample_range(comparison, bounds)
    return fields


def _estimate_disparity(comparison: Comparison) -> DisparityEstimate:
    """Return the estimate that includes the rows with a missing group."""
    if comparison.proxy_estimates:
        return _summarize_estimate(comparison, comparison.proxy_estimates[1])
    if survey := comparison.survey_estimate:
        point = _summarize_estimate(comparison, survey)
        widest = _merge_intervals(comparison, [survey, *comparison.excess_estimates])
        return replace(widest, value=point.value, ratio=replace(widest.ratio, value=point.ratio.value))
    if comparison.aipw_estimate and supports_sensitivity(comparison):
        return _summarize_estimate(comparison, comparison.aipw_estimate)
    # The verdict allows for the decisions of suppressed missing rows, but no number depends on them.
    is_negligible = comparison.missing_rate.total < MIN_CELL_SIZE or comparison.statistics.has_few_missing()
    return _summarize_recorded(comparison) if comparison.tests and is_negligible else DisparityEstimate()


def _summarize_recorded(comparison: Comparison) -> DisparityEstimate:
    rates = comparison.baseline_test.rates
    return _compute_intervals(comparison.rule, rates, rates)


def _summarize_estimate(comparison: Comparison, estimate: AipwEstimate | ProxyEstimate) -> DisparityEstimate:
    difference_rates = comparison.compute_effective_rates(estimate, 1)
    return _compute_intervals(comparison.rule, difference_rates, comparison.run_test(estimate).rates)


def _compute_intervals(
    rule: DecisionRule, difference_rates: RatePair, ratio_rates: RatePair
) -> DisparityEstimate:
    """Return Newcombe's interval on the difference and the score interval on the ratio."""
    value, low, _ = compute_newcombe_interval(*difference_rates, rule.z_low)
    high = compute_newcombe_interval(*difference_rates, rule.z_high).high
    ratio = Range.from_interval(compute_ratio_interval(*ratio_rates, rule.z_low, rule.z_high))
    return DisparityEstimate(value=value, low=low, high=high, ratio=ratio)


def _merge_intervals(comparison: Comparison, estimates: list[AipwEstimate]) -> DisparityEstimate:
    """Return the range that contains every estimate's interval. An undefined bound propagates."""
    disparities = [_summarize_estimate(comparison, estimate) for estimate in estimates]
    lows = np.min(
        np.array([(disparity.low, disparity.ratio.low) for disparity in disparities], float), axis=0
    )
    highs = np.max(
        np.array([(disparity.high, disparity.ratio.high) for disparity in disparities], float), axis=0
    )
    return DisparityEstimate(low=lows[0], high=highs[0], ratio=Range(low=lows[1], high=highs[1]))


def compute_bounds(comparison: Comparison) -> DisparityEstimate:
    """Return Manski's worst-case bounds."""
    missing, estimate = comparison.missing_rate, comparison.aipw_estimate
    max_counts = missing, missing
    if _is_missing_suppressed(comparison):
        # To protect their decisions, each missing row counts as both selected and refused.
        max_counts = (Rate(missing.total, 2 * missing.total),) * 2
    elif estimate and estimate.max_counts is not None and not comparison.statistics.has_perturbed_missing:
        rates = [Rate(selected, refused + selected) for refused, selected in estimate.max_counts.tolist()]
        max_counts = rates[comparison.group], rates[comparison.reference]
    bounds = compute_gap_bounds(*comparison.rates, *comparison.convert_rates(max_counts))
    if bounds is None:
        return DisparityEstimate()
    return DisparityEstimate(
        low=bounds.low, high=bounds.high, ratio=Range(low=bounds.ratio_low, high=bounds.ratio_high)
    )


def compute_finite_sample_range(comparison: Comparison, bounds: DisparityEstimate) -> Range:
    """Return the estimate's interval for imputation error alone, clipped to `bounds`."""
    estimate = comparison.aipw_estimate
    if not estimate or bounds.low is None or bounds.high is None:
        return Range.from_interval((_estimate_disparity(comparison).value,) * 3)
    if not supports_sensitivity(comparison):
        return Range(value=_summarize_recorded(comparison).value, low=bounds.low, high=bounds.high)
    group, reference = comparison.group, comparison.reference
    if comparison.measure in COMPLEMENTS:
        group, reference = reference, group
    value, low, high = estimate.compute_finite_sample_interval(group, reference, comparison.rule.z_low)
    return Range(value=value, low=max(low, bounds.low), high=min(high, bounds.high))


def _find_tipping_point(comparison: Comparison) -> TippingPoint | None:
    """Return the smallest tilt of the nonresponse odds that changes the comparison's conclusion."""
    estimate, rule = comparison.aipw_estimate, comparison.rule
    if not estimate or comparison.is_too_small or not supports_sensitivity(comparison):
        return None

    def evaluate_estimate(tilted: AipwEstimate) -> object:
        test = comparison.run_test(tilted)
        if comparison.verdict == "cannot_tell":
            return rule.classify_ratio(*test.rates)
        if comparison.verdict == "likely_beyond":
            return rule.classify_ratio(*test.rates), rule.choose_verdict([test]) in FLAGGED_VERDICTS
        return rule.classify_interval(*test.rates)

    if not (
        scenario := find_tipping_point(estimate, comparison.group, comparison.reference, evaluate_estimate)
    ):
        return None
    gamma, group, selected = scenario
    cell = group, int(selected)
    assumed, needed = (
        round(float(counts.imputed[cell] / max(counts.imputed[cell] + counts.recorded[cell], 1e-9)), 3)
        for counts in (estimate, apply_odds_tilt(estimate, group, selected, gamma))
    )
    name = comparison.statistics.names[group]
    return TippingPoint(
        gamma=gamma,
        group=name,
        selected=selected,
        assumed=assumed,
        needed=needed,
        surveyed=bool(comparison.survey_estimate),
    )


def _compute_point_estimate(
    comparison: Comparison, counts: ContingencyTable | None
) -> DisparityEstimate | None:
    """Return the difference and the ratio, without intervals, in other `counts` of the same rows."""
    if counts is None:
        return None
    rates = counts.get_rates(comparison.base_measure)
    group, reference = comparison.convert_rates((rates[comparison.group], rates[comparison.reference]))
    ratio = Range(value=float(divide_or_nan(group.value, reference.value)))
    return DisparityEstimate(value=group.value - reference.value, ratio=ratio)


def _round_up(count: float) -> int:
    """Round up to two significant figures, since `count` is approximate."""
    integer = math.ceil(count - 0.05)
    step = 10 ** max(len(str(integer)) - 2, 0)
    return math.ceil(integer / step) * step
