"""Families of comparisons: which groups are compared, against which reference, at which error rate."""

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property, partial

from faircore.audit.comparison import SECONDARY_ALPHA, Comparison, DecisionRule, combine_p_values
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.options import AuditOptions
from faircore.audit.results import FLAGGED_VERDICTS, Verdict, get_worst_verdict
from faircore.data.graph import CROSS_SEPARATOR
from faircore.errors import InputError
from faircore.formatting import format_quoted_list, quote_value
from faircore.stats.contingency import COMPLEMENTS, OUTCOME_SLICES, BaseMeasure, GapMeasure, get_base_measure
from faircore.stats.multiple_testing import ALPHA, compute_holm_threshold
from faircore.stats.suppression import MIN_CELL_SIZE

type ComparisonsByTable = dict[tuple[GroupStatistics, GapMeasure], list[Comparison]]


@dataclass(frozen=True, eq=False)
class ComparisonFamily:
    """The comparisons that share one family-wise error rate.

    Attributes
    ----------
    tables
        The statistics of each grouping or, with a `parent`, of each grouping in each stratum.
    allowed_references
        For each grouping that the user's references constrain, the groups that satisfy them.
    unrecorded_counts
        For each pooled table with a part that records nobody's group, the number of rows in that part.
    parent
        For a family of strata, the pooled family.
    """

    tables: list[GroupStatistics]
    options: AuditOptions
    allowed_references: Mapping[str, list[int]] = field(default_factory=dict)
    unrecorded_counts: Mapping[GroupStatistics, int] = field(default_factory=dict)
    parent: ComparisonFamily | None = None

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return [*self.list_comparisons(statistics) for statistics in self.tables]

    def list_comparisons(self, statistics: GroupStatistics) -> list[Comparison]:
        """Return one table's comparisons on every measure, including the masked disparities."""
        return [
            *(self.get_comparisons(statistics, measure) + self.get_masked_disparities(statistics, measure))
            for measure in self.list_measures(statistics)
        ]

    def get_comparisons(self, statistics: GroupStatistics, measure: GapMeasure) -> list[Comparison]:
        """Return the comparison of every other group with the reference."""
        return self._reference_comparisons.get((statistics, measure), [])

    def get_masked_disparities(self, statistics: GroupStatistics, measure: GapMeasure) -> list[Comparison]:
        """Return the flagged comparisons that a small reference group would mask."""
        return self._masked_disparities[statistics, measure]

    def list_measures(self, statistics: GroupStatistics) -> list[GapMeasure]:
        """Return the measures that apply: refusals if they are the rarer decision, and equal opportunity."""
        measures: list[GapMeasure] = ["dp_gap"]
        if statistics.overall_rate.value > 0.5:
            measures.append("refusal_gap")
        if statistics.counts.supports_error_rates and not self.parent:
            measures.append("eo_gap")
        return measures

    def is_reference_chosen(self, statistics: GroupStatistics) -> bool:
        """Return whether the user's references determine this table's reference group."""
        return self.allowed_references.get(statistics.column) == [self.choose_reference(statistics)]

    def choose_reference(self, statistics: GroupStatistics, measure: BaseMeasure = "dp_gap") -> int | None:
        """Return the user's reference, or else the group with the highest rate, preferring large groups."""
        large_groups, present_groups = statistics.get_large_groups(measure), statistics.present_groups
        sizes = statistics.get_sizes(measure)
        allowed = self.allowed_references.get(statistics.column, [])
        if self.parent and large_groups:
            # In a stratum, a small reference would leave the large groups without a verdict.
            allowed = [group for group in allowed if group in large_groups]

        def rank_group(group: int) -> tuple[bool, float, float]:
            if sizes[group] < MIN_CELL_SIZE:
                # Reporting a tiny group as the highest would disclose its decisions.
                return False, -1, sizes[group]
            # A group that proxies identify poorly may have a high rate through sampling error.
            compute_rate = (
                statistics.compute_lower_bound
                if statistics.proxy_estimates
                else statistics.compute_ranking_rate
            )
            is_eligible = group in large_groups and statistics.is_identified(measure, group)
            return is_eligible, compute_rate(measure, group), sizes[group]

        candidates = [group for group in allowed if group in present_groups] or present_groups
        return max(candidates, key=rank_group, default=None)

    def build_rule(self, statistics: GroupStatistics, measure: GapMeasure) -> DecisionRule:
        """Return the limit and critical values for `measure`. Each comparison gets its own `alpha`."""
        rule = DecisionRule.from_group_counts(
            self.options.limit,
            self._large_group_counts[get_base_measure(measure)],
            reference_is_highest=not self.is_reference_chosen(statistics),
        )
        return rule.to_refusal_rule(self.options.refusal_limit) if measure in COMPLEMENTS else rule

    @cached_property
    def _large_group_counts(self) -> dict[BaseMeasure, list[int]]:
        return {
            measure: [len(table.get_large_groups(measure)) for table in self.tables]
            for measure in OUTCOME_SLICES
        }

    @cached_property
    def _unadjusted_comparisons(self) -> ComparisonsByTable:
        """The comparisons with each reference, before Holm's procedure sets their `alpha`."""
        comparisons = {}
        for table in self.tables:
            for measure in self.list_measures(table):
                reference = self.choose_reference(table, get_base_measure(measure))
                rule = self.build_rule(table, measure)
                comparisons[table, measure] = [
                    Comparison(table, measure, group, reference, rule, self.unrecorded_counts.get(table, 0))
                    for group in table.present_groups
                    if reference is not None and group != reference
                ]
        return comparisons

    @cached_property
    def _reference_comparisons(self) -> ComparisonsByTable:
        return {
            key: list(map(self._adjust_alpha, comparisons))
            for key, comparisons in self._unadjusted_comparisons.items()
        }

    @cached_property
    def _masked_disparities(self) -> ComparisonsByTable:
        return {key: self._find_masked_disparities(*key) for key in self._reference_comparisons}

    def _find_masked_disparities(self, statistics: GroupStatistics, measure: GapMeasure) -> list[Comparison]:
        """Compare each group with the group that has the highest lower confidence bound.

        Return the flagged comparisons that are more severe than against the default reference.
        """
        base_measure = get_base_measure(measure)
        rates, reference = statistics.get_rates(base_measure), self.choose_reference(statistics, base_measure)
        alternative = max(
            statistics.get_large_groups(base_measure),
            key=partial(statistics.compute_lower_bound, base_measure),
            default=reference,
        )
        is_chosen = statistics.column in self.allowed_references
        if (
            alternative is None
            or alternative == reference
            or (is_chosen and reference in statistics.get_large_groups(base_measure))
        ):
            return []
        disparities = []
        for default in self.get_comparisons(statistics, measure):
            if rates[default.group].value < rates[alternative].value:
                comparison = self._adjust_alpha(replace(default, reference=alternative))
                is_more_severe = get_worst_verdict([comparison.verdict, default.verdict]) != default.verdict
                if comparison.verdict in FLAGGED_VERDICTS and is_more_severe:
                    disparities.append(comparison)
        return disparities

    def _adjust_alpha(self, comparison: Comparison) -> Comparison:
        large_alpha, small_alpha = self._holm_thresholds
        alpha = small_alpha if comparison.is_too_small else large_alpha
        return replace(comparison, rule=replace(comparison.rule, alpha=alpha))

    @cached_property
    def _holm_thresholds(self) -> tuple[float, float]:
        """The largest significant p-value between two large groups, and with a small group.

        A refusal gap has the same null hypothesis as its selection gap, so it is not another test.
        """
        large_test_count = total_test_count = 0
        large_p_values: list[float] = []
        small_p_values: list[float] = []
        for (table, measure), comparisons in self._unadjusted_comparisons.items():
            if measure == "refusal_gap":
                continue
            base_measure = get_base_measure(measure)
            tested = [comparison for comparison in comparisons if comparison.min_size >= MIN_CELL_SIZE]
            for comparison in tested:
                p_values = small_p_values if comparison.is_too_small else large_p_values
                p_values.append(combine_p_values(comparison.tests))
            if self.is_reference_chosen(table):
                large_test_count += sum(not comparison.is_too_small for comparison in tested)
                total_test_count += len(tested)
            else:
                # Any group could have become the reference, so every pair counts as a test.
                large_test_count += math.comb(len(table.get_large_groups(base_measure)), 2)
                total_test_count += math.comb(
                    sum(size >= MIN_CELL_SIZE for size in table.get_sizes(base_measure)), 2
                )
        if self.parent:
            threshold = compute_holm_threshold(
                large_p_values + small_p_values, total_test_count, SECONDARY_ALPHA
            )
            return threshold, threshold
        return (
            compute_holm_threshold(large_p_values, large_test_count, ALPHA),
            compute_holm_threshold(small_p_values, total_test_count - large_test_count, SECONDARY_ALPHA),
        )


class ErrorRateFamily(ComparisonFamily):
    """The comparisons of both error rates, against the reference of the selection rates.

    They have their own family-wise error rate, so they reduce the power of no test behind a verdict.
    """

    def list_measures(self, statistics: GroupStatistics) -> list[GapMeasure]:
        return ["fn_gap", "fp_gap"] if statistics.counts.supports_error_rates else []

    def choose_reference(self, statistics: GroupStatistics, measure: BaseMeasure = "dp_gap") -> int | None:
        return super().choose_reference(statistics)


def build_family(pooled: list[GroupStatistics], options: AuditOptions) -> ComparisonFamily:
    """Validate `options`, and return the family of all pooled comparisons."""
    options.validate_limits()
    references = resolve_references(pooled, options.reference)
    return ComparisonFamily(pooled, options, find_allowed_references(pooled, references))


def combine_verdicts(comparisons: Iterable[Comparison]) -> Verdict:
    """Return the most severe verdict. Small groups count only if significant; uncovered ones bar "within"."""
    counted = [
        comparison
        for comparison in comparisons
        if not comparison.is_too_small
        or comparison.verdict in FLAGGED_VERDICTS
        or comparison.is_significant_alone
    ]
    verdict = get_worst_verdict(comparison.verdict for comparison in counted)
    has_uncovered_groups = any(comparison.statistics.uncovered_groups for comparison in counted)
    return "cannot_tell" if verdict == "within" and has_uncovered_groups else verdict


def list_reference_groups(pooled: Sequence[GroupStatistics]) -> dict[str, list[str]]:
    """Return the names of the groups that may be the reference, for each group column."""
    return {
        table.column: [table.names[group] for group in _list_eligible_groups(table)]
        for table in pooled[1:] or pooled
    }


def resolve_references(pooled: Sequence[GroupStatistics], references: Sequence[str]) -> dict[str, str]:
    """Parse the user's `references` into a group name for each column that they refer to.

    A reference is "name", "column=name", or the name of a crossed group. A bare name goes to the first column
    that has such a group and no reference yet.

    Raises
    ------
    InputError
        If a reference matches no group, or two refer to one column.
    """
    candidates = list_reference_groups(pooled)
    if len(candidates) > 1:
        references = [*reference.split(CROSS_SEPARATOR) for reference in references]
    resolved: dict[str, str] = {}
    for reference in sorted(references, key=lambda reference: "=" not in reference):
        matches = [
            (column, name)
            for column, names in candidates.items()
            for name in names
            if _normalize_reference(reference) in map(_normalize_reference, (name, f"{column}={name}"))
        ]
        if not matches:
            all_names = ", ".join(dict.fromkeys(*names for names in candidates.values()))
            remedy = f"Choose from: {all_names}." if all_names else "Nobody has a recorded group."
            raise InputError(
                f"The reference {quote_value(reference)} is not a group in {format_quoted_list(candidates)} "
                f"with at least {MIN_CELL_SIZE} people. {remedy}"
            )
        compatible = [(column, name) for column, name in matches if resolved.get(column, name) == name]
        if not compatible:
            column, name = matches[0]
            raise InputError(
                f"{format_quoted_list([resolved[column], name])} are both in {quote_value(column)}. "
                "Give one reference for each group column."
            )
        column, name = min(compatible, key=lambda match: match[0] in resolved)
        resolved[column] = name
    return resolved


def find_allowed_references(
    pooled: Sequence[GroupStatistics], references: Mapping[str, str]
) -> dict[str, list[int]]:
    """Return each constrained grouping's groups that agree with `references`, a group name by column."""
    allowed = {
        table.column: [table.names.index(references[table.column])]
        for table in pooled
        if table.column in references
    }
    crossed, *factors = pooled
    if references and factors:
        columns = [factor.column for factor in factors]
        levels = [dict(zip(columns, values, strict=False)) for values in crossed.grouping.levels]
        if groups := [
            group for group in _list_eligible_groups(crossed) if references.items() <= levels[group].items()
        ]:
            allowed[crossed.column] = groups
    return allowed


def drop_invalid_references(options: AuditOptions, pooled: Sequence[GroupStatistics]) -> AuditOptions:
    """Return `options` without the references that do not resolve, as when saved for other rows."""
    valid: list[str] = []
    for reference in options.reference:
        try:
            resolve_references(pooled, [*valid, reference])
        except InputError:
            continue
        valid.append(reference)
    return options.model_copy(update={"reference": tuple(valid)})


def _list_eligible_groups(table: GroupStatistics) -> list[int]:
    """Return the groups that the user may choose as the reference. A smaller one suppresses every gap."""
    return [group for group, size in enumerate(table.get_sizes("dp_gap")) if size >= MIN_CELL_SIZE]


def _normalize_reference(reference: str) -> list[list[str]]:
    return [side.split() for side in reference.casefold().split("=")]
