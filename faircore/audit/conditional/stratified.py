"""Comparisons over the strata that the user chose: the Mantel–Haenszel and Breslow–Day tests."""

import math
from copy import replace
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faircore.audit.comparison import SECONDARY_ALPHA, Comparison, TestResult, combine_p_values
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.results import Reason, Verdict, get_worst_verdict
from faircore.stats.mantel_haenszel import StratifiedTables


@dataclass(frozen=True, eq=False)
class StratifiedComparison:
    """One group against the reference over all strata, by the Cochran–Mantel–Haenszel test.

    Each stratum contributes effective counts, which already carry the uncertainty of its missing groups.

    Attributes
    ----------
    pooled
        The pooled comparisons of the same two groups: on selections, and then on refusals if they apply.
    test_count
        The number of stratified comparisons in the audit, for the Bonferroni correction.
    reference_is_chosen
        Whether the user named the reference.
    """

    pooled: list[Comparison]
    strata: list[GroupStatistics]
    test_count: int
    reference_is_chosen: bool

    @cached_property
    def tables(self) -> list[StratifiedTables]:
        """The strata's 2 × 2 tables for the baseline, the estimate and any significant excess scenarios."""
        pooled = self.pooled[0]
        pooled_repeats, comparisons = pooled.statistics.repeats, []
        for stratum in self.strata:
            repeats = {
                measure: pooled_repeats[measure].adapt_to_stratum(stratum_repeats)
                for measure, stratum_repeats in stratum.repeats.items()
            }
            comparisons.append(
                replace(pooled, statistics=replace(stratum, repeats=repeats) if repeats else stratum)
            )
        tables = [StratifiedTables.from_rates([comparison.baseline_test.rates for comparison in comparisons])]
        pooled_tests = (
            pooled.primary_tests if pooled.excess and not pooled.excess.is_significant else pooled.tests
        )
        for index in range(1, len(pooled_tests)):
            # A stratum with fewer tests, such as one with no missing group, repeats its last.
            rates = [
                comparison.tests[: index + 1][-1].rates for comparison in comparisons if comparison.tests
            ]
            tables.append(StratifiedTables.from_rates(rates))
        return tables

    @cached_property
    def tests(self) -> list[TestResult]:
        """One test for each of `tables`, or none if any of them has no informative stratum."""
        tests = [
            TestResult(rates, tables.compute_p_value())
            for tables in self.tables
            if (rates := tables.compute_standardized_rates())
        ]
        return tests if len(tests) == len(self.tables) > 1 else []

    @property
    def is_significant(self) -> bool:
        """Whether `tests` reject equal rates, as in `Comparison.is_significant`."""
        tests = self.tests[:2] if self.pooled[0].has_slight_excess else self.tests
        return (
            combine_p_values(tests) <= SECONDARY_ALPHA / self.test_count
            or self._apply_rule(tests) == "beyond"
        )

    @property
    def reason(self) -> Reason | None:
        """The test that keeps the verdict from being firm, or None if it is firm."""
        if self.verdict in ("beyond", "within"):
            return None
        if (reason := self.pooled[0].reason) in ("unidentified", "too_small", "inferred"):
            return reason
        if not self.tests:
            return "undefined"
        return (
            "interval"
            if self._apply_rule(self.tests[:2]) in (self.verdict, "cannot_tell")
            else "declined"
            if self.pooled[0].survey_estimate
            else "extra_blanks"
        )

    @cached_property
    def verdict(self) -> Verdict:
        return self._apply_rule(self.tests)

    @cached_property
    def homogeneity_p_value(self) -> float:
        """The p-value of the Breslow–Day test: on the recorded rows or, with proxies, on the estimate."""
        if not self.tests:
            return math.nan
        return self.tables[bool(self.pooled[0].proxy_estimates)].compute_homogeneity_p_value()

    @cached_property
    def against_largest(self) -> StratifiedComparison | None:
        """The same group against the largest one, unless it is one of the two or `reference_is_chosen`.

        The default reference can be small, and a change in the gap against it is then hard to detect.
        """
        pooled = self.pooled[0]
        largest = int(np.argmax(pooled.statistics.get_sizes("dp_gap")))
        if self.reference_is_chosen or largest in (pooled.group, pooled.reference):
            return None
        return replace(self, pooled=[replace(comparison, reference=largest) for comparison in self.pooled])

    def _apply_rule(self, selection_tests: list[TestResult]) -> Verdict:
        verdicts: list[Verdict] = []
        for pooled in self.pooled:
            tests = [test._replace(rates=pooled.convert_rates(test.rates)) for test in selection_tests]
            rule = replace(pooled.rule, alpha=SECONDARY_ALPHA / self.test_count)
            verdicts.append(replace(pooled, rule=rule).apply_rule(tests))
        return get_worst_verdict(verdicts)
