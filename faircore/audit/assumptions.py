"""Test each assumption of a reading against the verdict, from counts alone: no feature, no group model."""

import math
from collections.abc import Sequence
from contextlib import suppress
from copy import replace
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faircore.audit.comparison import Comparison, combine_p_values
from faircore.audit.family import build_family, combine_verdicts, drop_invalid_references
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.inputs import AuditInput, build_column_input
from faircore.audit.options import AuditOptions
from faircore.audit.results import FLAGGED_VERDICTS, Verdict
from faircore.audit.sample import build_grouped_samples
from faircore.data.assumptions import Assumption, Reading
from faircore.data.graph import Graph
from faircore.data.reading.assumptions.context import GROUP_FIELDS, ReadingContext
from faircore.data.reading.assumptions.registry import list_assumptions
from faircore.errors import InputError
from faircore.stats.contingency import UNKNOWN

SEARCH_ALPHA, STRICT_SEARCH_ALPHA = 0.01, 0.001
"""The family-wise error rate of one assumption's "new_gap" alternatives, with and without an all-clear at
stake."""

type GroupKey = tuple[str, str]
"""A grouping's column, and the name of one of its groups."""


class ReadingCounts(NamedTuple):
    """The complete-case statistics under `reading`.

    `parents` maps a group to the group of the applied reading that holds most of its rows, or to None if
    most are unknown there. It is empty unless the reading only regroups the same rows.
    """

    reading: Reading
    pooled: list[GroupStatistics]
    parents: dict[GroupKey, GroupKey | None]


class AssumptionCounts(NamedTuple):
    """An assumption, and the counts under its applied reading and then under each readable alternative."""

    assumption: Assumption
    readings: list[ReadingCounts]


@dataclass(frozen=True, eq=False)
class ReadingResult:
    """The count-based verdict under one reading.

    `comparisons` are those that have this verdict, the most unequal first. Each has its worse-off group as
    `group`.
    """

    counts: ReadingCounts
    verdict: Verdict
    comparisons: list[Comparison]

    @property
    def flagged(self) -> list[Comparison]:
        return self.comparisons if self.verdict in FLAGGED_VERDICTS else []

    def get_parent(self, comparison: Comparison) -> GroupKey | None:
        """Return the worse-off group of `comparison`, as a group of the applied reading."""
        key = comparison.key.by, comparison.key.group
        return self.counts.parents.get(key, key)


class AssumptionCheck(NamedTuple):
    """The result of the applied reading, and those of the alternatives that differ from it."""

    assumption: Assumption
    applied: ReadingResult
    differing: list[ReadingResult]

    @property
    def is_open(self) -> bool:
        """Whether the user must choose a reading."""
        return bool(self.differing)


def count_assumptions(audit_input: AuditInput, options: AuditOptions) -> list[AssumptionCounts]:
    """Count decisions by group under each reading of each assumption. No limit or reference is read.

    A model's decisions belong to the present rows, so only the assumptions about groups apply to them.
    """
    decision = audit_input.get_decision_column(options)
    context = ReadingContext(audit_input.graph, decision)
    assumptions = [
        assumption
        for assumption in list_assumptions(context)
        if decision or assumption.applied.changes.keys() <= GROUP_FIELDS
    ]
    applied = _count_recorded(audit_input) if assumptions else []
    results = []
    for assumption in assumptions:
        readings = [ReadingCounts(assumption.applied, applied, {})]
        for reading in assumption.alternatives:
            with suppress(InputError):  # A reading that the file does not allow is not plausible.
                other = _reread_input(audit_input, context, options, reading)
                is_regrouped = reading.changes.keys() <= GROUP_FIELDS
                parents = _find_parents(other.graph, audit_input.graph) if is_regrouped else {}
                readings.append(ReadingCounts(reading, _count_recorded(other), parents))
        results.append(AssumptionCounts(assumption, readings))
    return results


def check_assumptions(counts: Sequence[AssumptionCounts], options: AuditOptions) -> list[AssumptionCheck]:
    """Compare the verdict and the worst-off group of each alternative with those of the applied reading."""
    checks = []
    for assumption, readings in counts:
        applied, *alternatives = (_evaluate_reading(reading, options) for reading in readings)
        test_count = sum(
            math.comb(len(statistics.present_groups), 2)
            for counted in readings[1:]
            if counted.reading.trigger == "new_gap"
            for statistics in counted.pooled
        )
        alpha = (SEARCH_ALPHA if applied.verdict == "within" else STRICT_SEARCH_ALPHA) / max(test_count, 1)
        differing = [result for result in alternatives if _is_different(result, applied, alpha)]
        checks.append(AssumptionCheck(assumption, applied, differing))
    # Until a funnel is resolved, a reading of its values as separate decisions counts people twice.
    funnel_columns = {
        check.assumption.column
        for check in checks
        if check.is_open and check.assumption.kind == "funnel_stages"
    }
    return [
        check
        for check in checks
        if check.assumption.kind != "decision_values" or check.assumption.column not in funnel_columns
    ]


def _reread_input(
    audit_input: AuditInput, context: ReadingContext, options: AuditOptions, reading: Reading
) -> AuditInput:
    graph = context.reread_graph(reading)
    if reading.changes.keys() <= GROUP_FIELDS:
        regrouped, true_groups = replace(audit_input, graph=graph), audit_input.true_groups
        if true_groups is None:
            return regrouped
        return regrouped.mask_groups(np.flatnonzero(true_groups != audit_input.graph.groups))
    assert options.decision is not None
    graph = replace(
        graph, features=graph.features[:, :0], feature_names=(), feature_sources=(), encoding=None
    )
    return build_column_input(graph, replace(options, decision=reading.apply_to(options.decision)))


def _count_recorded(audit_input: AuditInput) -> list[GroupStatistics]:
    """Return each grouping's statistics on the rows with a recorded group, or from proxies if few have."""
    audit_input, pooled = replace(audit_input, true_groups=None), []
    for sample in build_grouped_samples(audit_input):
        if not sample.proxies and (is_recorded := sample.groups != UNKNOWN).any():
            recorded = replace(audit_input, row_indices=audit_input.row_indices[is_recorded])
            sample = replace(sample, audit_input=recorded)
        pooled.append(sample.compute_pooled())
    return pooled


def _find_parents(graph: Graph, applied: Graph) -> dict[GroupKey, GroupKey | None]:
    parents: dict[GroupKey, GroupKey | None] = {}
    for new, old in zip(
        (graph.grouping, *graph.group_factors), (applied.grouping, *applied.group_factors), strict=False
    ):
        shape = len(new.names) + 1, len(old.names) + 1
        cells = (new.codes.astype(np.int64) + 1) * shape[1] + old.codes + 1
        overlaps = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)[1:]
        for name, code in zip(new.names, overlaps.argmax(axis=1) - 1, strict=True):
            parent = name if name in old.names else None if code == UNKNOWN else old.names[code]
            parents[new.column, name] = None if parent is None else (old.column, parent)
    return parents


def _evaluate_reading(counts: ReadingCounts, options: AuditOptions) -> ReadingResult:
    comparisons = build_family(counts.pooled, drop_invalid_references(options, counts.pooled)).comparisons
    verdict = combine_verdicts(comparisons)
    if verdict in FLAGGED_VERDICTS:
        comparisons = [comparison for comparison in comparisons if comparison.verdict in FLAGGED_VERDICTS]
    else:
        comparisons = [comparison for comparison in comparisons if not comparison.is_too_small]
    return ReadingResult(counts, verdict, sorted(map(_put_worse_first, comparisons), key=_rank_comparison))


def _put_worse_first(comparison: Comparison) -> Comparison:
    group, reference = comparison.convert_rates(comparison.rates)
    if group.value <= reference.value:
        return comparison
    return replace(comparison, group=comparison.reference, reference=comparison.group)


def _rank_comparison(comparison: Comparison) -> tuple[bool, float]:
    """Order by measure, selection rates first, and then by the ratio's distance from 1."""
    low, high = sorted(rate.value for rate in comparison.rates)
    return comparison.measure != "dp_gap", low / high if high else 1


def _is_different(result: ReadingResult, applied: ReadingResult, alpha: float) -> bool:
    """Apply `Reading.trigger`, with `alpha` for a new gap.

    The worst-off group changes only if the other reading does not flag it at all, since two groups that
    fare about equally badly swap ranks by chance.
    """
    trigger = result.counts.reading.trigger
    applied_groups = list(map(applied.get_parent, applied.flagged))
    if trigger == "new_gap":
        candidates = result.flagged
        if applied_groups:
            # A wider band that includes the flagged one shows the same gap, diluted.
            worst_rank = _rank_comparison(applied.flagged[0])
            candidates = [worst for worst in candidates[:1] if _rank_comparison(worst) < worst_rank]
        return any(
            result.get_parent(comparison) not in applied_groups
            and combine_p_values(comparison.tests) <= alpha
            for comparison in candidates
        )
    groups = list(map(result.get_parent, result.flagged))
    if groups and applied_groups:
        # "likely_beyond" is right under a reading that gives "beyond", but the reverse overstates.
        is_overstated = trigger == "any_change" and applied.verdict == "beyond" != result.verdict
        return is_overstated or groups[0] not in applied_groups or applied_groups[0] not in groups
    return bool(groups or applied_groups) or (trigger == "any_change" and result.verdict != applied.verdict)
