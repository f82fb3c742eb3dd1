"""The comparisons that a survey should settle, and how much each missing row could change them."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from faircore.audit.comparison import Comparison, DecisionRule
from faircore.audit.family import build_family, drop_invalid_references
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.inputs import AuditInput
from faircore.audit.nyc144 import apply_nyc144_categories
from faircore.audit.options import AuditOptions
from faircore.audit.sample import GroupedSample, build_grouped_samples
from faircore.stats.aipw import compute_unexplained_share
from faircore.stats.contingency import OUTCOME_SLICES, UNKNOWN, BaseMeasure, get_measure_rows

ASSUMED_SHARES = (0.7, 0.3)
"""The two groups that a plan assumes where the data shows under two."""
UNMEASURED_SPREAD, PROXY_SPREAD = 0.3, 0.1
"""`Target.spreads` for unknown reasons for blanks, and with proxies only. With no group recorded, the first
makes ratios from 0.5 to 2 plausible."""


class Contrast(NamedTuple):
    """Two groups whose ratio is held to `rule`: of refusal rates if `is_refusal`, else of selection rates."""

    group: int
    reference: int
    rule: DecisionRule
    is_refusal: bool = False


@dataclass(frozen=True, eq=False)
class Target:
    """The comparisons of one grouping, among the rows that one measure counts.

    Attributes
    ----------
    recorded, missing : (K, 2)
        Counts by [group, decision]: of the recorded rows, and as estimated for the others.
    spreads : (K, 2)
        The standard deviation of the log of each true count in `missing`.
    row_indices, decisions, sample_weights : (m,)
        The rows with a missing group.
    membership : (m, K)
    is_assumed
        Whether the groups are `ASSUMED_SHARES`.
    """

    contrasts: list[Contrast]
    recorded: np.ndarray
    missing: np.ndarray
    spreads: np.ndarray
    row_indices: np.ndarray
    decisions: np.ndarray
    sample_weights: np.ndarray
    membership: np.ndarray
    is_assumed: bool = False

    def compute_slopes(self, contrast: Contrast) -> np.ndarray:
        """Return the derivative of the log ratio by each count, (K, 2)."""
        counts, slopes = self.recorded + self.missing + 0.5, np.zeros_like(self.missing)
        is_counted = np.arange(2) != contrast.is_refusal
        for group, sign in ((contrast.group, 1), (contrast.reference, -1)):
            slopes[group] = sign * (is_counted / counts[group, is_counted] - 1 / counts[group].sum())
        return slopes

    def compute_variances(self, contrast: Contrast) -> np.ndarray:
        """Return the variance that each row's unknown group adds to the log ratio, (m,).

        With two groups it is influence² × p (1 − p).
        """
        pair = [contrast.group, contrast.reference]
        slopes, probabilities = (
            self.compute_slopes(contrast)[pair].T[self.decisions],
            self.membership[:, pair],
        )
        mean, mean_square = (np.einsum("ik,ik->i", probabilities, slopes**power) for power in (1, 2))
        return np.maximum(mean_square - mean**2, 0) * self.sample_weights**2


def list_targets(audit_input: AuditInput, options: AuditOptions, id_ranks: np.ndarray) -> list[Target]:
    """Return a target for each grouping and measure that compares two large groups, or an assumed one.

    `id_ranks`, (n,), orders the rows that are otherwise identical, so that sorting a file changes no draw.
    """
    if options.standard:
        audit_input = replace(audit_input, graph=apply_nyc144_categories(audit_input.graph))
    samples = build_grouped_samples(audit_input.shuffle_rows(id_ranks))
    pooled = [sample.compute_pooled() for sample in samples]
    family, targets = build_family(pooled, drop_invalid_references(options, pooled)), []
    for sample, statistics in zip(samples, pooled, strict=True):
        for measure in ("dp_gap", "eo_gap") if np.any(sample.groups == UNKNOWN) else ():
            if comparisons := [
                comparison
                for comparison in family.list_comparisons(statistics)
                if comparison.base_measure == measure
                and comparison.is_identified
                and not comparison.is_too_small
            ]:
                targets.append(_build_target(sample, statistics, measure, comparisons))
    return targets or [_build_assumed_target(samples[0], options)]


def _build_target(
    sample: GroupedSample, statistics: GroupStatistics, measure: BaseMeasure, comparisons: list[Comparison]
) -> Target:
    rows = get_measure_rows(sample.labels)[measure]
    is_missing = sample.groups[rows] == UNKNOWN
    rows, estimate = rows[is_missing], statistics.estimates.get(measure)
    recorded = statistics.rate_counts.cells[:-1, OUTCOME_SLICES[measure]].sum(axis=1)
    if proxy_estimates := statistics.proxy_estimates.get(measure):
        membership = proxy_estimates[1].weights[is_missing]
    else:
        membership = sample.infer_probabilities()[rows]
    target = _count_missing(sample, rows, membership.astype(float), recorded)
    missing = np.maximum(estimate.recorded + estimate.imputed - recorded, 0) if estimate else target.missing
    # Any group may withhold unevenly, more so where one decision has an excess of blanks. It matters only as
    # far as the membership model leaves the groups open.
    spreads = np.full(recorded.shape, PROXY_SPREAD if proxy_estimates else UNMEASURED_SPREAD)
    if excess := statistics.excess.get(measure):
        spreads[:, int(excess.selected)] = max(UNMEASURED_SPREAD, -math.log(max(1 - excess.share, 0.01)) / 2)
    if estimate:
        errors = np.sqrt(np.einsum("dkk->kd", estimate.covariance)) / (missing + 1)
        spreads = np.hypot(errors, spreads * compute_unexplained_share(membership))
    contrasts = [
        Contrast(comparison.group, comparison.reference, comparison.rule, comparison.measure == "refusal_gap")
        for comparison in comparisons
    ]
    return replace(target, contrasts=contrasts, missing=missing, spreads=spreads)


def _build_assumed_target(sample: GroupedSample, options: AuditOptions) -> Target:
    rows, rule = np.flatnonzero(sample.groups == UNKNOWN), DecisionRule(options.limit)
    contrasts = [Contrast(1, 0, rule)]
    if sample.decisions.mean() > 0.5:
        contrasts.append(Contrast(1, 0, rule.to_refusal_rule(options.refusal_limit), is_refusal=True))
    recorded = np.outer(ASSUMED_SHARES, np.bincount(sample.decisions[sample.groups != UNKNOWN], minlength=2))
    target = _count_missing(sample, rows, np.tile(ASSUMED_SHARES, (len(rows), 1)), recorded)
    return replace(target, contrasts=contrasts, is_assumed=True)


def _count_missing(
    sample: GroupedSample, rows: np.ndarray, membership: np.ndarray, recorded: np.ndarray
) -> Target:
    """Return a target with no contrast, whose `missing` counts are sums of `membership`."""
    decisions = sample.decisions[rows].astype(np.intp)
    weights = np.ones(len(rows)) if sample.sample_weights is None else sample.sample_weights[rows]
    missing = membership.T @ (np.eye(2)[decisions] * weights[:, None])
    spreads, row_indices = np.full(missing.shape, UNMEASURED_SPREAD), sample.audit_input.row_indices[rows]
    return Target([], recorded, missing, spreads, row_indices, decisions, weights, membership)
