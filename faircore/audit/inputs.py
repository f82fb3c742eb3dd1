"""The input of an audit: decisions, the graph that they refer to, and where they came from."""

from copy import replace
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faircore.audit.nyc144 import is_score_column
from faircore.audit.options import AuditOptions
from faircore.data.graph import Graph
from faircore.data.options import DecisionColumn, ReadOptions
from faircore.data.reading.builder import build_graph
from faircore.data.reading.columns.decisions import read_decisions
from faircore.data.reading.encoding import encode_columns, fit_encoder, parse_column
from faircore.data.reading.rows.counts import infer_wide_counts, read_sample_weights, resolve_wide_decision
from faircore.data.schema import ColumnRole, DataWarning
from faircore.data.splits import MissingnessMechanism
from faircore.data.table import InputTables
from faircore.errors import InputError
from faircore.formatting import quote_value
from faircore.stats.contingency import UNKNOWN

TIE_BREAKER_BITS = 20
HASH_RESOLUTION = 2**-16
"""Floats are rounded to this step before hashing, since their last digits depend on summation order."""
HASH_BLOCK_CELLS = 2**18


@dataclass(frozen=True)
class ColumnSource:
    """How decisions were read from a column of the user's table.

    Attributes
    ----------
    cutoff, is_median
        For a score column, the value at which it was cut, and whether that is the column's median.
    refused_values, in_percent, warnings
        As in `ParsedDecisions`.
    """

    column: DecisionColumn
    cutoff: float | None
    is_median: bool
    lower_is_favourable: bool
    refused_values: str
    in_percent: bool
    warnings: tuple[DataWarning, ...]


@dataclass(frozen=True)
class ModelSource:
    """The trained model whose decisions on test rows are audited.

    Attributes
    ----------
    test_count, unlabelled_count
        The number of test rows, and how many of them have no outcome.
    missing, reason
        The share of recorded groups that were masked (0 if none were), and the missingness mechanism.
    """

    title: str
    seed: int
    test_count: int
    unlabelled_count: int = 0
    missing: float = 0
    reason: MissingnessMechanism = "random"


@dataclass(frozen=True, eq=False)
class AuditInput:
    """Decisions to audit.

    Attributes
    ----------
    graph
        The data, with only the group labels that the audit may read.
    decisions : bool, (n,)
        Whether each decision is favourable.
    row_indices
        The rows to audit. The other rows only help to infer groups.
    scores : (n,) or None
        The scores behind `decisions`.
    column
        The user's column that holds `decisions`, or None if they are a model's.
    source
        Where `decisions` came from, for the report.
    true_groups : (n,) or None
        The group codes before `mask_groups`.
    clusters : (n,) or None
        A trained model's cluster codes, used when no group is recorded.
    row_order : (n,) or None
        The permutation of all rows that `shuffle_rows` sets.
    """

    graph: Graph
    decisions: np.ndarray
    row_indices: np.ndarray
    scores: np.ndarray | None = None
    column: str | None = None
    source: ColumnSource | ModelSource | None = None
    true_groups: np.ndarray | None = None
    clusters: np.ndarray | None = None
    row_order: np.ndarray | None = None

    @cached_property
    def person_codes(self) -> np.ndarray | None:
        """Each row's person, numbered from 0, or None if every row is a different person."""
        if not self.graph.has_repeated_ids:
            return None
        ids = self.graph.ids
        unique_ids, codes = np.unique(ids, return_inverse=True)
        codes = np.where(ids == "", len(unique_ids) + np.arange(len(ids)), codes)
        return codes if np.bincount(codes).max() > 1 else None

    @cached_property
    def sample_weights(self) -> np.ndarray | None:
        """Each row's sampling weight, (n,), or None if the graph was read without `ReadOptions.weight`."""
        table, column = self.graph.table, self.graph.metadata.weight_column
        return read_sample_weights(table, column) if table and column else None

    def get_decision_column(self, options: AuditOptions) -> DecisionColumn | None:
        """Return `options.decision` as it was read, or None if the decisions are a model's."""
        if not (self.column and options.decision):
            return None
        # Local Law 144 reads a numeric column as scores even without a threshold.
        return replace(options.decision, is_score=self.scores is not None)

    def shuffle_rows(self, *tie_breakers: np.ndarray | None) -> AuditInput:
        """Return a copy with a `row_order` that depends on the rows' contents and not on their positions.

        Folds and samples are drawn in this order, so sorting a file changes no result. The arrays in
        `tie_breakers` order only those rows that are otherwise identical.
        """
        graph, row_count = self.graph, self.graph.node_count
        is_fully_recorded = np.all(graph.groups != UNKNOWN)
        if is_fully_recorded and not graph.features.size and all(array is None for array in tie_breakers):
            # Nothing is sampled in this case, so the order is irrelevant.
            return replace(self, row_order=np.arange(row_count))
        columns = [
            graph.features,
            self.decisions,
            graph.labels,
            graph.groups,
            *(factor.codes for factor in graph.group_factors),
            self.scores,
            graph.proxies.probabilities if graph.proxies else None,
        ]
        keys = _hash_rows(row_count, columns)
        # Two rounds of Weisfeiler-Lehman hashing separate rows that differ only in their neighbours.
        for _ in range(2 if graph.edges.size else 0):
            neighbour_sums = np.zeros_like(keys)
            for targets, sources in (graph.edges, graph.edges[::-1]):
                np.add.at(neighbour_sums, targets, keys.take(sources))
            keys = _shuffle_bits(3 * keys + neighbour_sums)
        answers = (graph.survey.groups, graph.survey.inclusion_probabilities) if graph.survey else ()
        tie_keys = _hash_rows(row_count, [*tie_breakers, self.person_codes, self.sample_weights, *answers])
        keys = (keys << TIE_BREAKER_BITS) | (tie_keys >> 64 - TIE_BREAKER_BITS)
        row_order = np.argsort(keys)[np.random.default_rng(0).permutation(row_count)]
        is_audited = np.zeros(row_count, bool)
        is_audited[self.row_indices] = True
        return replace(self, row_order=row_order, row_indices=row_order[is_audited[row_order]])

    def mask_groups(self, row_indices: np.ndarray) -> AuditInput:
        """Return a copy in which every group column is `UNKNOWN` at `row_indices`."""

        def mask_codes(codes: np.ndarray) -> np.ndarray:
            codes = codes.copy()
            codes[row_indices] = UNKNOWN
            return codes

        graph = self.graph
        factors = tuple(replace(factor, codes=mask_codes(factor.codes)) for factor in graph.group_factors)
        survey = graph.survey and graph.survey.mask_rows(row_indices)
        return replace(
            self,
            graph=replace(graph, groups=mask_codes(graph.groups), group_factors=factors, survey=survey),
            true_groups=graph.groups if self.true_groups is None else self.true_groups,
        )


def read_audit_input(
    tables: InputTables, read_options: ReadOptions, options: AuditOptions
) -> tuple[AuditInput, AuditOptions]:
    """Build an audit's input from `tables`. Also return `options`, adapted to counts side by side."""
    assert options.decision is not None
    if tables.edges is None:
        read_options = infer_wide_counts(tables.nodes, read_options, options.decision)
    options = replace(options, decision=resolve_wide_decision(read_options, options.decision))
    return build_column_input(build_graph(tables, read_options), options), options


def build_column_input(graph: Graph, options: AuditOptions) -> AuditInput:
    """Read the column `options.decision` as an audit's input. Rows with no decision are not audited."""
    table, column, lower_is_favourable = graph.table, options.decision, options.lower_is_favourable
    assert table is not None and column is not None
    name = table.resolve_column(column.name)
    if name in (graph.metadata.group_column, *(factor.column for factor in graph.group_factors)):
        raise InputError(
            f"{quote_value(name)} cannot be both the decision and the group. Choose another column."
        )
    is_median = bool(options.standard) and options.threshold is None and is_score_column(table, column)
    parsed = read_decisions(table, column.model_copy(update={"is_score": True}) if is_median else column)
    cutoff: float | None
    if is_median:
        # Local Law 144 counts a score only if it is strictly better than the median.
        cutoff = float(np.nanmedian(parsed.values))
        decisions = parsed.values < cutoff if lower_is_favourable else parsed.values > cutoff
    else:
        decisions = parsed.compute_selected(options.threshold, lower_is_favourable)
        cutoff = (
            parsed.resolve_threshold(options.threshold)
            if options.threshold is not None and parsed.column.is_score
            else None
        )
    source = ColumnSource(
        column=parsed.column,
        cutoff=cutoff,
        is_median=is_median,
        lower_is_favourable=lower_is_favourable,
        refused_values=parsed.refused_description,
        in_percent=parsed.in_percent,
        warnings=parsed.warnings,
    )
    audit_input = AuditInput(
        _prepare_graph(graph, name),
        decisions,
        np.flatnonzero(~np.isnan(parsed.values)),
        scores=parsed.values if parsed.column.is_score else None,
        column=name,
        source=source,
    )
    return audit_input if audit_input.sample_weights is None else _apply_sample_weights(audit_input, options)


def _apply_sample_weights(audit_input: AuditInput, options: AuditOptions) -> AuditInput:
    """Exclude the rows of weight 0, and raise `InputError` for an analysis that would ignore the weights."""
    unsupported = {
        "controls (--control). Compare within their values instead (--by)": options.control,
        "Local Law 144 (--standard), whose tables count people": options.standard,
        "groups inferred from clues (--surname, --zip-code, --clues, --chances)": audit_input.graph.proxies,
    }
    for description, is_requested in unsupported.items():
        if is_requested:
            raise InputError(f"Sampling weights (--weight) cannot be combined with {description}.")
    weights, row_indices = audit_input.sample_weights, audit_input.row_indices
    assert weights is not None
    if not weights[row_indices].any():
        raise InputError("Every row with a decision has a weight of 0. Choose another column (--weight).")
    return replace(audit_input, row_indices=row_indices[weights[row_indices] > 0])


def _prepare_graph(graph: Graph, decision_column: str) -> Graph:
    """Remove `decision_column` from the features, and add the protected columns.

    Those are excluded from a model's inputs, but are evidence about missing groups. Features are
    sorted by name, so that the order of the file's columns changes no result.
    """
    table = graph.table
    assert table is not None
    protected = [
        parse_column(table, column.name, column.kind)
        for column in (graph.encoding.columns if graph.encoding else ())
        if column.role == ColumnRole.PROTECTED and column.kind and column.name != decision_column
    ]
    encoders = [fit_encoder(parsed) for parsed in protected]
    columns = [*zip(graph.feature_names, graph.feature_sources, strict=True)]
    columns += [(name, encoder.name) for encoder in encoders for name in encoder.feature_names]
    features = (
        np.hstack([graph.features, encode_columns(table, encoders, protected)])
        if protected
        else graph.features
    )
    indices = sorted(
        (index for index, (_, source) in enumerate(columns) if source != decision_column),
        key=columns.__getitem__,
    )
    graph = replace(
        graph,
        features=features.take(indices, axis=1),
        feature_names=tuple(columns[index][0] for index in indices),
        feature_sources=tuple(columns[index][1] for index in indices),
    )
    if graph.metadata.links_are_similarity:
        # Similarity edges add nothing to the features, and their ties depend on the row order.
        graph = replace(graph, edges=graph.edges[:, :0])
    if decision_column == graph.metadata.label_column:
        # Past outcomes can be audited as decisions, but cannot also be their ground truth.
        metadata = graph.metadata.model_copy(update={"label_column": None})
        graph = replace(graph, labels=np.full_like(graph.labels, UNKNOWN), metadata=metadata)
    return graph


def _hash_rows(row_count: int, columns: list[np.ndarray | None]) -> np.ndarray:
    """Return a 64-bit hash of each row of `columns`, skipping those that are None."""
    keys, rng = np.zeros(row_count, np.uint64), np.random.default_rng(0)
    for matrix in (array.reshape(row_count, -1) for array in columns if array is not None and array.size):
        multipliers = rng.integers(2**64, size=matrix.shape[1], dtype=np.uint64) | 1
        block_rows = HASH_BLOCK_CELLS // matrix.shape[1] + 1
        for start in range(0, row_count, block_rows):
            block = matrix[start : start + block_rows]
            if block.dtype.kind == "f":
                block = np.rint(np.fmax(np.fmin(block, 1e14), -1e14) / HASH_RESOLUTION)
            keys[start : start + block_rows] += block.astype(np.int64).view(np.uint64) @ multipliers
    return _shuffle_bits(keys)


def _shuffle_bits(keys: np.ndarray) -> np.ndarray:
    """Apply one SplitMix64 round, so that every input bit affects the other output bits."""
    keys = (keys ^ (keys >> 31)) * np.uint64(0xBF58476D1CE4E5B9)
    return keys ^ (keys >> 29)
