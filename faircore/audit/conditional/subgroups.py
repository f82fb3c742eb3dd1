"""Screen the other columns for what pooling hides: Simpson's paradox, and parts with no recorded group."""

from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from faircore.audit.comparison import SECONDARY_ALPHA, Comparison, DecisionRule
from faircore.audit.conditional.screened_columns import ScreenedColumn
from faircore.audit.conditional.unrecorded import UnrecordedPart, find_unrecorded_part
from faircore.audit.family import ComparisonFamily
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.sample import GroupedSample
from faircore.stats.contingency import MIN_GROUP_SIZE, Rate, RatePair, divide_or_nan
from faircore.stats.intervals import compute_fisher_p, compute_pooled_z, is_ratio_above
from faircore.stats.mantel_haenszel import StratifiedTables
from faircore.stats.multiple_testing import ALPHA, Z95, compute_critical_value
from faircore.stats.two_phase import TwoPhaseEstimator

MIN_RESIDUAL_VARIANCE = 0.2
"""A column that leaves a smaller share of the decisions' variance restates them, and explains no gap."""
EXACT_TEST_Z_MARGIN = 0.5
"""The exact test is skipped where |z| is further than this below the critical value."""


@dataclass(frozen=True, eq=False)
class SubgroupTest:
    """A test of two groups where `column` is `value` or, if `value` is None, over all its values.

    `rates` are the recorded selection rates of `group` and `reference`. In a screen, `group` has the lower.
    `value_count` is the number of values tested in `column`, or 1 for the test over all values.
    `can_explain` is False if `column` may be a quantity, or nearly restates the decision.
    """

    statistics: GroupStatistics
    column: str
    value: str | None
    group: int
    reference: int
    rates: RatePair
    p_value: float
    value_count: int = 1
    can_explain: bool = False


@dataclass(frozen=True, eq=False)
class SubgroupScreen:
    """One grouping's tests that could be significant, and its parts with no recorded group."""

    tests: list[SubgroupTest]
    unrecorded_parts: list[UnrecordedPart]


def screen_subgroups(
    sample: GroupedSample, statistics: GroupStatistics, columns: list[ScreenedColumn]
) -> SubgroupScreen:
    """Test every pair of large groups within each of `columns`, on recorded rows or a survey's estimates."""
    screen, bin_count = SubgroupScreen([], []), len(statistics.names) + 1
    if statistics.proxy_estimates or len(statistics.get_large_groups("dp_gap")) < 2 or not columns:
        return screen
    # The cells are in table order, so that no column is permuted. One more cell takes the unaudited rows.
    cell_count, row_indices = 2 * bin_count + 1, sample.audit_input.row_indices
    groups = (sample.groups % bin_count).astype(np.intp)
    cells = np.full(len(columns[0].strata.codes), cell_count - 1, np.intp)
    cells[row_indices] = groups * 2 + sample.decisions
    for column in columns:
        strata = column.strata
        keys = np.multiply(strata.codes, cell_count, dtype=np.intp) + cells
        cell_counts = np.bincount(keys, minlength=cell_count * len(strata.names)).reshape(-1, cell_count)
        counts: np.ndarray = cell_counts[:, :-1].reshape(-1, bin_count, 2)
        sizes = counts.sum(axis=2)
        if isinstance(estimator := sample.aipw_estimator, TwoPhaseEstimator):
            # The survey represents every part of the file, so none is unrecorded.
            estimated = estimator.count_effective_rows(strata.codes[row_indices], len(strata.names))
            screen.tests.extend(_test_column(statistics, column, np.pad(estimated, ((0, 0), (0, 1), (0, 0)))))
            continue
        if sample.sample_weights is not None:
            keys = strata.codes[row_indices].astype(np.intp) * bin_count + groups
            counts = sample.count_effective_rows(keys, sizes.size).reshape(counts.shape)
        screen.tests.extend(_test_column(statistics, column, counts))
        if not column.is_demographic and (
            part := find_unrecorded_part(statistics, strata, sizes, SECONDARY_ALPHA / len(columns))
        ):
            screen.unrecorded_parts.append(part)
    return screen


def _test_column(
    statistics: GroupStatistics, column: ScreenedColumn, counts: np.ndarray
) -> Iterator[SubgroupTest]:
    """Test each pair of large groups on `counts[value, group, decision]`: by value, and over all values."""
    strata = column.strata
    can_explain = (
        not column.may_be_quantity and _compute_residual_variance(counts.sum(axis=1)) >= MIN_RESIDUAL_VARIANCE
    )
    scales = 1 / statistics.repeats["dp_gap"].cluster_effects if statistics.repeats else np.ones(1)
    # Indexed by [value, group], with the effective (selected, total) on the last axis.
    effective_counts = np.stack([counts[..., 1], counts.sum(axis=2)], axis=2) * scales[:, None]
    for groups in combinations(statistics.get_large_groups("dp_gap"), 2):
        pair_counts = effective_counts[:, groups]
        tables = StratifiedTables.from_rates(pair_counts)
        if not (standardized_rates := tables.compute_standardized_rates()):
            continue
        overall = SubgroupTest(
            statistics, strata.column, None, *groups, standardized_rates, tables.compute_p_value()
        )
        yield _order_groups(replace(overall, can_explain=can_explain))
        codes = np.flatnonzero((pair_counts[..., 1] >= MIN_GROUP_SIZE).all(axis=1))
        z_scores = StratifiedTables.from_rates(pair_counts[codes]).compute_z_scores()
        for code in codes[np.abs(z_scores) > compute_critical_value(len(codes)) - EXACT_TEST_Z_MARGIN]:
            rates = Rate(*pair_counts[code, 0]), Rate(*pair_counts[code, 1])
            test = replace(overall, value=strata.names[code], rates=rates, value_count=len(codes))
            yield _order_groups(replace(test, p_value=compute_fisher_p(*rates)))


def find_hidden_gaps(
    screens: list[SubgroupScreen], family: ComparisonFamily
) -> tuple[list[SubgroupTest], list[SubgroupTest]]:
    """Find the subgroup gaps that are significantly wider than a pooled gap that is within the limit.

    Without that condition, a small uniform gap would exceed the limit in some subgroup by sampling error.
    The error rate is split equally among columns and pairs of groups, and then among a column's values.

    Returns
    -------
    hidden : list of SubgroupTest
        Those that are significant and beyond the limit, smallest p-value first.
    inconclusive : list of SubgroupTest
        The other tests over all of a column's values whose interval is not within the limit.
    """
    tests = [*screen.tests for screen in screens]
    pair_count = sum(test.value is None for test in tests)
    hidden, inconclusive = [], []
    for test in sorted(tests, key=lambda test: (test.p_value, compute_pooled_z(*test.rates))):
        test_count = pair_count * test.value_count
        is_significant = test.p_value <= ALPHA / test_count
        if test.value is not None and not is_significant:
            continue
        wider = _find_wider_ratios(test, family, compute_critical_value(test_count))
        if is_significant and any(rule.classify_ratio(*rates) == "below" for rule, rates in wider):
            hidden.append(test)
        elif test.value is None and any(rule.classify_interval(*rates) != "within" for rule, rates in wider):
            inconclusive.append(test)
    return hidden, inconclusive


def _find_wider_ratios(
    test: SubgroupTest, family: ComparisonFamily, z: float
) -> list[tuple[DecisionRule, RatePair]]:
    """Return the rule and the rates, lower first, of each measure on which `test` is wider than pooled.

    The list is empty if the pooled gap is itself beyond the limit.
    """
    statistics = test.statistics
    group_rates = statistics.get_rates("dp_gap")
    pooled_rates = group_rates[test.group], group_rates[test.reference]
    checks = [(family.build_rule(statistics, "dp_gap"), test.rates, pooled_rates)]
    if "refusal_gap" in family.list_measures(statistics):
        rule = family.build_rule(statistics, "refusal_gap")
        checks.append((rule, _to_refusal_rates(test.rates), _to_refusal_rates(pooled_rates)))
    if any(rule.classify_ratio(*pooled) == "below" for rule, _, pooled in checks):
        return []
    return [
        (rule, (lower, higher))
        for rule, (lower, higher), pooled in checks
        if is_ratio_above(higher, lower, float(divide_or_nan(pooled[1].value, pooled[0].value)), z)
    ]


def find_explaining_subgroup(screen: SubgroupScreen, flagged: Comparison) -> SubgroupTest | None:
    """Return the first column's test in which a flagged gap disappears.

    The stratified gap must be significantly smaller than the pooled one, and either reversed, or within the
    limit and not significant. In the result, `group` has the lower pooled rate.
    """
    rates = flagged.statistics.get_rates("dp_gap")
    lower, higher = sorted((flagged.group, flagged.reference), key=lambda group: rates[group].value)
    pooled_ratio = rates[lower].value / rates[higher].value
    for test in screen.tests:
        if test.can_explain and {test.group, test.reference} == {lower, higher}:
            is_reversed = test.group != lower
            aligned = _switch_groups(test) if is_reversed else test
            is_negligible = test.p_value > ALPHA and flagged.rule.classify_ratio(*aligned.rates) == "within"
            if (
                (is_reversed or is_negligible)
                and pooled_ratio
                and is_ratio_above(*aligned.rates, pooled_ratio, Z95)
            ):
                return aligned
    return None


def _compute_residual_variance(counts: np.ndarray) -> float:
    """Return the share of the decisions' variance within the values, from `counts[value, decision]`."""
    within = np.nansum(divide_or_nan(counts.prod(axis=1), counts.sum(axis=1)))
    return float(np.nan_to_num(divide_or_nan(within, counts.sum(axis=0).prod() / counts.sum())))


def _order_groups(test: SubgroupTest) -> SubgroupTest:
    return _switch_groups(test) if test.rates[1].value < test.rates[0].value else test


def _switch_groups(test: SubgroupTest) -> SubgroupTest:
    return replace(test, group=test.reference, reference=test.group, rates=(test.rates[1], test.rates[0]))


def _to_refusal_rates(rates: RatePair) -> RatePair:
    """Convert selection rates (lower, higher) to refusal rates (lower, higher)."""
    return rates[1].to_complement(), rates[0].to_complement()
