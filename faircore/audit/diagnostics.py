"""Results that do not affect the verdict: sources of a gap, provenance, outcome metrics, clusters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
lazy from sklearn.cluster import KMeans

from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.inputs import AuditInput, ColumnSource, ModelSource
from faircore.audit.results import CalibrationBin, GapSources, Provenance, ProxyFeature, Range
from faircore.audit.sample import GroupedSample
from faircore.audit.suppression import is_rare_value
from faircore.data.graph import Graph, GraphMetadata, Grouping
from faircore.data.reading.columns.decisions import redact_decision_values
from faircore.formatting import format_cluster_name
from faircore.stats.adjacency import build_adjacency, compute_leading_eigenvectors
from faircore.stats.classification import compute_auc
from faircore.stats.contingency import (
    MIN_GROUP_SIZE,
    UNKNOWN,
    Rate,
    RatePair,
    divide_or_nan,
    group_indices_by_code,
)
from faircore.stats.intervals import compute_newcombe_interval, compute_wilson_interval
from faircore.stats.logistic import RidgeLogisticModel, compute_correlations
from faircore.stats.multiple_testing import Z95, compute_critical_value
from faircore.stats.suppression import find_withheld_links, merge_small_bins

MAX_KMEANS_ROWS = 10_000
MAX_SAMPLE_ROWS, MAX_SAMPLE_CELLS = 20_000, 10_000_000
MAX_PROXY_FEATURES = 8
MIN_PROXY_AUC = 0.55
CALIBRATION_BINS = 5
CELL_VALUE_OPTIONS = ("where", "missing_values", "unlabelled", "favourable")
"""The read options that may quote a rare cell value. The reader removes those of the group columns."""


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """The context of an audit. The text fields of `sources` and `provenance` are empty.

    Attributes
    ----------
    has_proxy_search
        Whether there are features, and enough recorded groups, to search for proxy features.
    recorded_edge_count
        The number of edges between two rows with a recorded group.
    nonresponse_rates
        The share of missing groups among the refused and among the selected, if they can be compared.
    read_options, rare_values
        The options that the table was read with, as JSON values, and the cell values in them to redact.
    """

    sources: GapSources
    has_proxy_search: bool
    recorded_edge_count: int
    nonresponse_rates: RatePair | None
    provenance: Provenance
    metadata: GraphMetadata
    decision_source: ColumnSource | ModelSource | None
    read_options: dict[str, Any]
    rare_values: frozenset[str]


class ScoreMetrics(NamedTuple):
    """How well a score ranks and predicts one group's outcomes."""

    auc: Range
    calibration: list[CalibrationBin]


def compute_diagnostics(audit_input: AuditInput, rare_names: set[str], *, shows_totals: bool) -> Diagnostics:
    """Measure proxy features, homophily and nonresponse in a shuffled input, and record its provenance.

    The group names in `rare_names` are omitted. Without `shows_totals`, no result depends on the number
    selected.
    """
    graph, row_indices = audit_input.graph, audit_input.row_indices
    is_missing, is_selected = graph.groups[row_indices] == UNKNOWN, audit_input.decisions[row_indices]
    refused, selected = (Rate(np.sum(is_missing & mask), mask.sum()) for mask in (~is_selected, is_selected))
    nonresponse_gap = Range()
    if shows_totals and is_missing.any():
        nonresponse_gap = Range.from_interval(compute_newcombe_interval(refused, selected))
    homophily, expected_homophily, edge_count = _measure_homophily(graph)
    read_options = graph.encoding.choices.model_dump(mode="json") if graph.encoding else {}
    cell_values = _iter_strings([read_options.get(name) for name in CELL_VALUE_OPTIONS])
    source = audit_input.source
    if isinstance(source, ColumnSource) and graph.table is not None:
        source = replace(source, column=redact_decision_values(graph.table, source.column))
    return Diagnostics(
        sources=GapSources(
            stand_ins=_find_proxy_features(audit_input),
            same_group_links=homophily,
            same_group_by_chance=expected_homophily,
            withholding=nonresponse_gap,
        ),
        has_proxy_search=bool(
            np.sum(graph.groups != UNKNOWN) >= 2 * MIN_GROUP_SIZE and graph.features.shape[1]
        ),
        recorded_edge_count=edge_count,
        nonresponse_rates=None if nonresponse_gap.value is None or is_missing.all() else (refused, selected),
        provenance=_build_provenance(audit_input, rare_names),
        metadata=graph.metadata,
        decision_source=source,
        read_options=read_options,
        rare_values=frozenset(value for value in cell_values if is_rare_value(graph.table, value)),
    )


def compute_score_metrics(
    sample: GroupedSample, statistics: GroupStatistics, lower_is_favourable: bool
) -> dict[int, ScoreMetrics]:
    """Return AUC and calibration for each group with enough outcomes. The bins are pooled score quintiles.

    Neither has a weighted estimator here, so both are omitted if there are sampling weights.
    """
    audit_input, labelled = sample.audit_input, np.flatnonzero(sample.labels != UNKNOWN)
    if audit_input.scores is None or not len(labelled) or statistics.weighted_counts:
        return {}
    scores, is_favourable = (
        audit_input.scores[audit_input.row_indices[labelled]],
        sample.labels[labelled] == 1,
    )
    bin_edges = np.unique(np.quantile(scores, np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS))
    bin_codes, signed_scores = np.searchsorted(bin_edges, scores), -scores if lower_is_favourable else scores
    metrics = {}
    for group, rows in enumerate(group_indices_by_code(sample.groups[labelled] + 1)[1:]):
        if len(rows) >= MIN_GROUP_SIZE:
            design_effect = statistics.get_design_effect("dp_gap", group)
            metrics[group] = ScoreMetrics(
                _estimate_auc(signed_scores[rows], is_favourable[rows], design_effect),
                _compute_calibration(scores[rows], is_favourable[rows], bin_codes[rows], design_effect),
            )
    return metrics


def compute_error_rates(statistics: GroupStatistics, group: int) -> dict[str, Range]:
    """Return a group's "false_negative" and "false_positive" rates, with Wilson intervals."""
    # With sampling weights, no outcome's effective sample size may exceed its row count.
    row_counts = statistics.counts.cells[group, :2].sum(axis=1)
    max_scales = divide_or_nan(row_counts, statistics.rate_counts.cells[group, :2].sum(axis=1))
    scales = np.fmin(1 / statistics.get_design_effect("dp_gap", group), max_scales).tolist()
    false_positive, true_positive = (
        Rate(selected, refused + selected).scale(scale)
        for (refused, selected), scale in zip(
            statistics.rate_counts.cells[group, :2].tolist(), scales, strict=True
        )
    )
    rates = {"false_negative": true_positive.to_complement(), "false_positive": false_positive}
    return {name: Range.from_interval(compute_wilson_interval(rate)) for name, rate in rates.items()}


def _estimate_auc(scores: np.ndarray, is_positive: np.ndarray, design_effect: float) -> Range:
    """Return the AUC with a 95% interval from Hanley and McNeil's standard error."""
    if (auc := compute_auc(scores, is_positive)) is None:
        return Range()
    positive_count, negative_count = int(is_positive.sum()), int((~is_positive).sum())
    numerator = auc * (1 - auc) + (positive_count - 1) * (auc / (2 - auc) - auc**2)
    numerator += (negative_count - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    margin = Z95 * (design_effect * max(numerator, 0) / (positive_count * negative_count)) ** 0.5
    return Range(value=auc, low=max(auc - margin, 0), high=min(auc + margin, 1))


def _compute_calibration(
    scores: np.ndarray, is_favourable: np.ndarray, bin_codes: np.ndarray, design_effect: float
) -> list[CalibrationBin]:
    """Return each bin's outcome rate. Small bins are merged, so that subtraction cannot disclose them."""
    return [
        CalibrationBin(
            people=len(rows),
            score=scores[rows].mean(),
            favourable=Range.from_interval(
                compute_wilson_interval(Rate(is_favourable[rows].sum(), len(rows)).scale(1 / design_effect))
            ),
        )
        for rows in merge_small_bins(group_indices_by_code(bin_codes))
    ]


def _find_proxy_features(audit_input: AuditInput) -> list[ProxyFeature]:
    """Return the source columns that best predict a group, among those significantly correlated with one."""
    graph, row_order = audit_input.graph, audit_input.row_order
    if not graph.features.shape[1]:
        return []
    assert row_order is not None
    sample_size = min(MAX_SAMPLE_ROWS, MAX_SAMPLE_CELLS // graph.features.shape[1])
    recorded_rows = row_order[graph.groups[row_order] != UNKNOWN][:sample_size]
    audited_rows = audit_input.row_indices[:sample_size]
    features, groups = graph.features[recorded_rows], graph.groups[recorded_rows]
    large_groups = np.flatnonzero(np.bincount(groups) >= MIN_GROUP_SIZE)
    if len(large_groups) < 2:
        return []
    correlations = np.abs([compute_correlations(features, groups == group) for group in large_groups])
    max_correlations = correlations.max(axis=0)
    critical_value = compute_critical_value((len(large_groups) - 1) * len(max_correlations))
    is_significant = max_correlations * np.sqrt(len(groups)) > critical_value
    # With two groups the correlations tie, so this penalty selects the smaller group.
    size_penalties = 1e-4 * np.bincount(groups)[large_groups] / len(groups)
    feature_sources = np.array(graph.feature_sources)
    proxies: dict[str, ProxyFeature] = {}
    for feature in np.argsort(-max_correlations, kind="stable"):
        source = graph.feature_sources[feature]
        if is_significant[feature] and source not in proxies and len(proxies) < MAX_PROXY_FEATURES:
            group = large_groups[np.argmax(correlations[:, feature] - size_penalties)]
            columns = np.flatnonzero(feature_sources == source)
            proxies[source] = ProxyFeature(
                column=source,
                group=graph.group_names[group],
                group_auc=_compute_held_out_auc(features[:, columns], groups == group) or 0.5,
                decision_auc=_compute_held_out_auc(
                    graph.features[np.ix_(audited_rows, columns)], audit_input.decisions[audited_rows]
                ),
            )
    predictive = [proxy for proxy in proxies.values() if proxy.group_auc >= MIN_PROXY_AUC]
    return sorted(predictive, key=lambda proxy: -proxy.group_auc)


def _compute_held_out_auc(features: np.ndarray, target: np.ndarray) -> float | None:
    """Return the two-fold cross-validated AUC of a logistic regression."""
    folds = slice(0, None, 2), slice(1, None, 2)
    fold_aucs = [
        compute_auc(
            features[test] @ RidgeLogisticModel.fit(features[train], target[train]).weights, target[test]
        )
        for train, test in (folds, folds[::-1])
    ]
    defined_aucs = [auc for auc in fold_aucs if auc is not None]
    return float(np.mean(defined_aucs)) if defined_aucs else None


def _measure_homophily(graph: Graph) -> tuple[float, float, int]:
    """Return the edge homophily among recorded rows, its value under random mixing, and the edge count.

    They are NaN, NaN and 0 without such edges, or if the homophily would disclose a small count of them.
    """
    size = len(graph.group_names) + 1
    sources, targets = graph.groups.take(graph.edges).astype(np.intp) + 1
    counts = np.bincount(sources * size + targets, minlength=size**2).reshape(size, size)[1:, 1:]
    counts = counts + counts.T
    if not counts.any() or find_withheld_links(counts)[1]:
        return np.nan, np.nan, 0
    mixing = counts / counts.sum()
    return float(mixing.trace()), float(np.sum(mixing.sum(axis=0) ** 2)), int(counts.sum()) // 2


def _build_provenance(audit_input: AuditInput, rare_names: set[str]) -> Provenance:
    graph, metadata, encoding = audit_input.graph, audit_input.graph.metadata, audit_input.graph.encoding
    left_out, empty_groups = (encoding.left_out, encoding.empty_groups) if encoding else ({}, ())
    grouping = graph.grouping
    return Provenance(
        name=metadata.name,
        description=metadata.description,
        simulated=metadata.simulated,
        is_median_cutoff=isinstance(audit_input.source, ColumnSource) and audit_input.source.is_median,
        rows=graph.node_count,
        links=graph.edges.shape[1],
        with_outcome=int(np.sum(graph.labels[audit_input.row_indices] != UNKNOWN)),
        features=list(dict.fromkeys(graph.feature_sources)),
        left_out={
            column: reason
            for column, reason in left_out.items()
            if column != audit_input.column and column not in graph.feature_sources
        },
        empty_groups=[name for name in empty_groups if rare_names.isdisjoint(grouping.get_levels(name))],
        files=metadata.file_hashes,
        clues=list(metadata.clue_sources),
    )


def _iter_strings(value: object) -> Iterator[str]:
    """Yield every string in a JSON value, including the keys of its objects."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for entry in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _iter_strings(entry)


def infer_clusters(audit_input: AuditInput) -> Grouping | None:
    """Return the audited model's clusters, or else fit two. Return None if there are under two.

    They are for when no group is recorded, and are not demographic groups.
    """
    codes = audit_input.clusters
    if codes is None:
        codes = _fit_two_clusters(audit_input.graph, audit_input.row_indices)
    if codes is None or len(np.unique(codes[audit_input.row_indices])) < 2:
        return None
    return Grouping("inferred cluster", codes, tuple(map(format_cluster_name, range(codes.max() + 1))))


def _fit_two_clusters(graph: Graph, shuffled_rows: np.ndarray) -> np.ndarray | None:
    """Apply spectral bisection to the edges or, without observed edges, k-means to the features."""
    if graph.edges.shape[1] and graph.node_count > 3 and not graph.metadata.links_are_similarity:
        # The first eigenvector only reflects the degrees. The second separates communities.
        eigenvectors = compute_leading_eigenvectors(build_adjacency(graph.edges, graph.node_count), 2)
        return (eigenvectors[:, 1] > 0).astype(np.int16)
    if not graph.features.any() or len(shuffled_rows) < 2:
        return None
    sample = graph.features[shuffled_rows[:MAX_KMEANS_ROWS]]
    return KMeans(2, n_init=3, random_state=0).fit(sample).predict(graph.features)
