"""The verdict on one group against a reference: the tests, and the rule that they are held to."""

import math
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.options import FOUR_FIFTHS
from faircore.audit.results import FLAGGED_VERDICTS, GapKey, Reason, Verdict
from faircore.stats.aipw import AipwEstimate
from faircore.stats.contingency import (
    COMPLEMENTS,
    MIN_GROUP_SIZE,
    UNKNOWN,
    BaseMeasure,
    GapMeasure,
    Rate,
    RatePair,
    get_base_measure,
)
from faircore.stats.intervals import compute_fisher_p, compute_pooled_z, compute_two_sided_p, is_ratio_above
from faircore.stats.multiple_testing import ALPHA, Z95, compute_critical_value
from faircore.stats.proxy_likelihood import ProxyEstimate
from faircore.stats.sensitivity import (
    ExcessMissing,
    apply_odds_tilt,
    assign_excess_missing,
    compute_gap_bounds,
    list_tilt_scenarios,
)
from faircore.stats.suppression import MIN_CELL_SIZE, is_small_cell
from faircore.stats.two_phase import TwoPhaseEstimate

SECONDARY_ALPHA = 0.01
"""The family-wise error rate of tests within strata, and of tests with a small group. It is separate from
`ALPHA`, so that these tests never reduce the power of the main ones."""

MAX_SLIGHT_EXCESS_SHARE = 1 / 3
"""Up to this `ExcessMissing.share`, one decision's odds of a missing group are at most 1.5 times the other's.
So small an imbalance is common, and would erase any gap if it were all assigned to one small group."""

type Region = Literal["below", "within", "above"]
"""Where a ratio lies, relative to the band from `limit` to 1 / `limit`."""


class TestResult(NamedTuple):
    """One estimate of a gap: effective counts with its ratio and variance, and the p-value for no gap."""

    rates: RatePair
    p_value: float

    @classmethod
    def from_rates(cls, rates: RatePair) -> TestResult:
        """Run the pooled two-proportion z-test."""
        return cls(rates, compute_two_sided_p(compute_pooled_z(*rates)))


def combine_p_values(tests: Sequence[TestResult]) -> float:
    """Return the intersection-union p-value: the largest, or 1 if `tests` disagree on the gap's sign."""
    signs = {group.value < reference.value for (group, reference), _ in tests}
    p_values = [test.p_value for test in tests]
    return max(p_values) if len(signs) == 1 and not any(map(math.isnan, p_values)) else 1.0


@dataclass(frozen=True)
class DecisionRule:
    """The thresholds of one comparison.

    Attributes
    ----------
    limit
        A ratio is within the limit between `limit` and 1 / `limit`, so either group may be the reference.
    z_low, z_high
        The critical values for the lower and the upper bound of an interval.
    alpha
        A gap is significant if its p-value is at most this.
    """

    limit: float = FOUR_FIFTHS
    z_low: float = Z95
    z_high: float = Z95
    alpha: float = ALPHA

    @classmethod
    def from_group_counts(
        cls, limit: float, group_counts: list[int], *, reference_is_highest: bool
    ) -> DecisionRule:
        """Build a rule with Bonferroni critical values for tables with these numbers of groups.

        A reference chosen for its high rate has a selection bias that can only lower ratios. Upper bounds
        are then adjusted for every pair of groups, and lower bounds only for the comparisons made.
        """
        comparison_count = sum(max(count - 1, 0) for count in group_counts)
        pair_count = sum(math.comb(count, 2) for count in group_counts)
        z_high = compute_critical_value(pair_count if reference_is_highest else comparison_count)
        return cls(limit, compute_critical_value(comparison_count), z_high)

    def to_refusal_rule(self, refusal_limit: float) -> DecisionRule:
        """Return the rule for refusal rates, where the adverse ratio is the higher one."""
        return replace(self, limit=1 / refusal_limit, z_low=self.z_high, z_high=self.z_low)

    def choose_verdict(self, tests: Sequence[TestResult], *, use_intervals: bool = True) -> Verdict:
        """Return the verdict that every one of `tests` supports.

        "within" and "beyond" require every interval to lie on that side of the limit, and so need
        `use_intervals`. "likely_beyond" requires a significant gap with every point estimate beyond it.
        """
        regions = {self.classify_interval(*test.rates) for test in tests} if use_intervals else set()
        if regions == {"within"}:
            return "within"
        if regions in ({"below"}, {"above"}):
            return "beyond"
        is_beyond = {self.classify_ratio(*test.rates) for test in tests} in ({"below"}, {"above"})
        return "likely_beyond" if is_beyond and combine_p_values(tests) <= self.alpha else "cannot_tell"

    def classify_interval(self, group: Rate, reference: Rate) -> Region | None:
        """Return the region that holds the ratio's whole interval, or None if it straddles a limit."""
        if is_ratio_above(reference, group, 1 / self.limit, self.z_high):
            return "below"
        if is_ratio_above(group, reference, 1 / self.limit, self.z_low):
            return "above"
        if not is_ratio_above(group, reference, self.limit, self.z_low):
            return None
        return "within" if is_ratio_above(reference, group, self.limit, self.z_high) else None

    def classify_ratio(self, group: Rate, reference: Rate) -> Region:
        """Return the region of the point estimate. A ratio equal to the limit, up to rounding, is within."""
        limit = self.limit * (1 - 1e-12)
        if group.value < limit * reference.value:
            return "below"
        return "above" if reference.value < limit * group.value else "within"


@dataclass(frozen=True, eq=False)
class Comparison:
    """One group against a reference on one measure. `gaps.build_gap` adds effect sizes and intervals.

    `group` and `reference` are indices into `statistics.names`. For a measure in `COMPLEMENTS`, every pair of
    rates holds refusal rates. `unrecorded_count` is the number of rows in a part of the file, such as a site,
    that records nobody's group.
    """

    statistics: GroupStatistics
    measure: GapMeasure
    group: int
    reference: int
    rule: DecisionRule
    unrecorded_count: int = 0

    @property
    def key(self) -> GapKey:
        names = self.statistics.names
        return GapKey(self.statistics.column, self.measure, names[self.group], names[self.reference])

    @property
    def base_measure(self) -> BaseMeasure:
        return get_base_measure(self.measure)

    @cached_property
    def rates(self) -> RatePair:
        """The recorded counts or, with `proxy_estimates` or a survey, the estimated ones."""
        rates = self.statistics.get_rates(self.base_measure)
        return self.convert_rates((rates[self.group], rates[self.reference]))

    @property
    def missing_rate(self) -> Rate:
        """The selection counts of the rows with a missing group."""
        return self.statistics.recorded_rates[self.base_measure][UNKNOWN]

    @cached_property
    def min_size(self) -> float:
        """The number of people in the smaller of the two groups."""
        sizes = self.statistics.get_sizes(self.base_measure)
        return min(sizes[self.group], sizes[self.reference])

    @property
    def is_too_small(self) -> bool:
        return self.min_size < MIN_GROUP_SIZE

    @property
    def is_suppressed(self) -> bool:
        """Whether its numbers are withheld. A small group's are, even if a law publishes that group's row."""
        is_small = bool(is_small_cell(self.min_size))
        return is_small or self.statistics.is_suppressed(self.base_measure, self.group, self.reference)

    @property
    def proxy_estimates(self) -> tuple[ProxyEstimate, ProxyEstimate] | None:
        return self.statistics.proxy_estimates.get(self.base_measure)

    @property
    def survey_estimate(self) -> TwoPhaseEstimate | None:
        return self.statistics.survey_estimates.get(self.base_measure)

    @property
    def is_identified(self) -> bool:
        """Whether both groups are recorded, or are inferred from names that show their presence."""
        return all(
            self.statistics.is_identified(self.base_measure, group) for group in (self.group, self.reference)
        )

    @property
    def aipw_estimate(self) -> AipwEstimate | None:
        """None if no group is missing, or if the missing groups cannot be estimated."""
        is_estimable = self.missing_rate.total and self.min_size
        return self.statistics.estimates.get(self.base_measure) if is_estimable else None

    @cached_property
    def baseline_test(self) -> TestResult:
        """Fisher's exact test on the recorded counts, unless proxies or a survey replace those."""
        if estimate := self.proxy_estimates[0] if self.proxy_estimates else self.survey_estimate:
            return self.run_test(estimate)
        group, reference = (
            rate.scale(1 / self.statistics.get_design_effect(self.base_measure, index))
            for rate, index in zip(self.rates, (self.group, self.reference), strict=True)
        )
        return TestResult(
            (group, reference), compute_fisher_p(group, reference) if self.min_size else math.nan
        )

    @cached_property
    def primary_tests(self) -> list[TestResult]:
        """`baseline_test` and the estimate's test, or neither if the missing groups cannot be estimated."""
        if estimate := self.proxy_estimates[1] if self.proxy_estimates else self.aipw_estimate:
            test = self.run_test(estimate)
            return [self.baseline_test, test if self.is_identified else test._replace(p_value=1.0)]
        return [] if self.missing_rate.total else [self.baseline_test] * 2

    @cached_property
    def excess_estimates(self) -> list[AipwEstimate]:
        """The estimate with the excess missing rows assigned to each of the two groups in turn.

        Empty unless the excess is significant, or would overturn a verdict of "within". After a survey,
        the excess is among those who declined, and either decision may have it.
        """
        if survey := self.survey_estimate:
            scenarios = list_tilt_scenarios(self.group, self.reference) if np.any(survey.tilts > 1) else []
            return [
                apply_odds_tilt(survey, group, selected, survey.tilts[group, int(selected)])
                for group, selected in scenarios
            ]
        excess, estimate = self.excess, self.aipw_estimate
        if not (excess and estimate):
            return []
        estimates = [assign_excess_missing(estimate, excess, group) for group in (self.group, self.reference)]
        is_relevant = excess.is_significant or (
            self.apply_rule(self.primary_tests) == "within"
            and self.apply_rule(list(map(self.run_test, estimates))) != "within"
        )
        return estimates if is_relevant else []

    @property
    def decline_bias_bounds(self) -> tuple[float, float]:
        """The range over which `excess_estimates` shift the log odds ratio after a survey, or else (0, 0)."""
        if not (survey := self.survey_estimate):
            return 0, 0
        pair, estimates = (self.group, self.reference), (survey, *self.excess_estimates)
        rates = np.array([[estimate.get_rate(group).smoothed for group in pair] for estimate in estimates])
        log_odds_ratios = np.log(rates / (1 - rates)) @ [1, -1]
        return log_odds_ratios.min() - log_odds_ratios[0], log_odds_ratios.max() - log_odds_ratios[0]

    @property
    def excess(self) -> ExcessMissing | None:
        return self.statistics.excess.get(self.base_measure)

    @cached_property
    def tests(self) -> list[TestResult]:
        """Every test that must support the verdict."""
        return [*self.primary_tests, *map(self.run_test, self.excess_estimates)]

    @property
    def is_significant(self) -> bool:
        """Whether `tests` reject equal rates. A slight excess of missing rows affects only the verdict."""
        return self._is_significant_in(self.primary_tests if self.has_slight_excess else self.tests)

    @property
    def has_slight_excess(self) -> bool:
        return self.excess is not None and self.excess.share <= MAX_SLIGHT_EXCESS_SHARE

    @property
    def is_held_back(self) -> bool:
        """Whether `primary_tests` would flag the gap, and the excess scenarios alone prevent it."""
        return self.verdict == "cannot_tell" and self.apply_rule(self.primary_tests) in FLAGGED_VERDICTS

    @property
    def is_significant_alone(self) -> bool:
        """Whether a small group's recorded gap is beyond the limit, with an uncorrected p ≤ `ALPHA`."""
        if not self.is_too_small or self.min_size < MIN_CELL_SIZE or self.proxy_estimates:
            return False
        rates, p_value = self.baseline_test
        return p_value <= ALPHA and self.rule.classify_ratio(*rates) != "within"

    def _is_significant_in(self, tests: Sequence[TestResult]) -> bool:
        rejects_null = self.min_size >= MIN_CELL_SIZE and combine_p_values(tests) <= self.rule.alpha
        return rejects_null or self.apply_rule(tests) == "beyond"

    @cached_property
    def verdict(self) -> Verdict:
        """The verdict of `tests`. Nearly constant decisions are never "within".

        It is not firm if the unrecorded part could overturn it.
        """
        verdict = self.apply_rule(self.tests)
        if verdict == "beyond" and self.unrecorded_count:
            # Each unrecorded row counts as both selected and refused, which bounds any decisions.
            unrecorded = Rate(self.unrecorded_count, 2 * self.unrecorded_count)
            bounds = compute_gap_bounds(*self.rates, unrecorded, unrecorded)
            is_firm = bounds and (
                bounds.ratio_high < self.rule.limit or bounds.ratio_low > 1 / self.rule.limit
            )
            return verdict if is_firm else "likely_beyond"
        return "cannot_tell" if verdict == "within" and self.statistics.is_constant else verdict

    @property
    def reason(self) -> Reason | None:
        """The first test that keeps the verdict from being firm, or None if it is firm."""
        if self.verdict in ("beyond", "within"):
            return None
        verdict = self.apply_rule(self.tests)
        regions = {self.rule.classify_ratio(*test.rates) for test in self.primary_tests}
        is_overturned = self.apply_rule(self.primary_tests) not in (verdict, "cannot_tell")
        failures: dict[Reason, bool] = {
            "unidentified": not self.is_identified,
            "too_small": self.is_too_small,
            "constant": self.statistics.is_constant and verdict not in FLAGGED_VERDICTS,
            "inferred": bool(self.proxy_estimates),
            "inestimable": not self.tests,
            "unrecorded": verdict == "beyond",
            "declined": bool(self.survey_estimate)
            and (is_overturned or len({self.rule.classify_ratio(*test.rates) for test in self.tests}) > 1),
            "extra_blanks": bool(self.excess_estimates) and is_overturned,
            "blanks": len(regions) > 1
            or (
                self.missing_rate.total > 0
                and self.apply_rule([self.baseline_test] * 2) not in (verdict, "cannot_tell")
            ),
            "chance": "within" not in regions and not self.is_significant,
        }
        return next((reason for reason, has_failed in failures.items() if has_failed), "interval")

    def apply_rule(self, tests: Sequence[TestResult]) -> Verdict:
        """Return the verdict of `tests`. It is never firm for a small group, or for inferred groups."""
        if self.min_size < MIN_CELL_SIZE or not (tests and self.is_identified):
            return "cannot_tell"
        if self.proxy_estimates:
            # Weighting attenuates a gap, so it must only be significant; the likelihood gives the size.
            tests = [tests[1]._replace(p_value=combine_p_values(tests))]
        return self.rule.choose_verdict(tests, use_intervals=not (self.is_too_small or self.proxy_estimates))

    def run_test(self, estimate: AipwEstimate | ProxyEstimate) -> TestResult:
        """Test an estimate, on effective counts that match the variance of its ratio."""
        group, reference = self.convert_rates(
            (estimate.get_rate(self.group), estimate.get_rate(self.reference))
        )
        return TestResult.from_rates(
            self.compute_effective_rates(estimate, group.smoothed / reference.smoothed)
        )

    def compute_effective_rates(self, estimate: AipwEstimate | ProxyEstimate, weight: float) -> RatePair:
        """Return counts that match the variance of the group's rate minus `weight` times the reference's."""
        groups = self.group, self.reference
        if isinstance(estimate, ProxyEstimate):
            return self.convert_rates(estimate.compute_effective_rates(*groups, weight))
        first, second = (self.statistics.get_design_effect(self.base_measure, group) for group in groups)
        return self.convert_rates(estimate.compute_effective_rates(*groups, weight, (first, second)))

    def convert_rates(self, rates: RatePair) -> RatePair:
        """Convert selection rates to the rates that `measure` compares."""
        if self.measure in COMPLEMENTS:
            return rates[0].to_complement(), rates[1].to_complement()
        return rates
