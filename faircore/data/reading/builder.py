"""Build a `Graph` from input tables and options."""

from copy import replace
from typing import Any

import numpy as np

from faircore.data.graph import Graph, GraphMetadata
from faircore.data.options import ReadOptions
from faircore.data.reading.columns.groups import (
    align_group_codes,
    read_groups,
    redact_small_group_names,
    remove_rare_group_values,
)
from faircore.data.reading.columns.ids import IdIndex, deduplicate_rows
from faircore.data.reading.columns.outcomes import ParsedOutcome, choose_outcome_name, read_outcome
from faircore.data.reading.edges.reader import read_edges, reindex_edges
from faircore.data.reading.encoding import encode_columns, parse_with_encoder
from faircore.data.reading.features import select_features, summarize_dropped_column
from faircore.data.reading.files import read_tables, run_concurrently
from faircore.data.reading.filters import filter_table
from faircore.data.reading.proxies.bisg import attach_proxies, read_proxies
from faircore.data.reading.rows.counts import (
    expand_rows,
)
from faircore.data.reading.sheets import check_sheet_groups
from faircore.data.reading.validation import (
    build_group_warnings,
    build_isolated_node_warnings,
    build_rename_warnings,
)
from faircore.data.reading.value_labels import align_value_labels, select_value_labels
from faircore.data.schema import DataWarning, TableEncoding
from faircore.data.similarity import build_knn_edges, build_similarity_edges
from faircore.data.table import InputTables
from faircore.errors import InputError
from faircore.formatting import format_quoted_list
from faircore.stats.contingency import UNKNOWN

FILE_SPECIFIC_OPTIONS = (
    "sheet",
    "links_sheet",
    "encoding",
    "skip_rows",
    "where",
    "count",
    "decision_count",
    "other_counts",
    "stages",
    "weight",
    "all_sheets",
)
"""Options that describe one file only, and are reset before another is read."""


def build_graph(
    tables: InputTables,
    options: ReadOptions,
    encoding: TableEncoding | None = None,
    *,
    allows_protected: bool = False,
) -> Graph:
    """Assign each column its role, encode the features and resolve the edges.

    Parameters
    ----------
    tables
        The result of `read_tables`.
    options
        The column roles, filters and parser settings.
    encoding
        An earlier graph's encoding, to apply. By default a new one is fitted.
    allows_protected
        Whether protected characteristics may be features, as they are in built-in data.
    """
    if encoding is None:
        check_sheet_groups(tables, options)
    table = filter_table(tables.nodes, options)
    is_counted = bool(options.count or options.decision_count)
    if tables.edges is not None and (is_counted or options.stages):
        raise InputError(
            "Rows that hold counts or stages cannot have links. Give either links or counts (--count)."
        )
    table, options = expand_rows(table, options)

    # Edges refer to the first id column, and results use the last.
    id_columns, has_repeated_ids = [], False
    if tables.id_column:
        requested_column = options.id and table.match_column(options.id)
        id_columns = list(dict.fromkeys(filter(None, [tables.id_column, requested_column])))
        if len(id_columns) > 1:  # No row is dropped, since the rows differ in the first column.
            table, has_repeated_ids = deduplicate_rows(table, id_columns[1], has_edges=False)
    elif options.id is not None:
        id_columns = [table.resolve_column(options.id)]
        table, has_repeated_ids = deduplicate_rows(table, id_columns[0], has_edges=tables.edges is not None)
    endpoint_column = id_columns[0] if id_columns else None

    def resolve_edges() -> tuple[np.ndarray, list[DataWarning]] | None:
        if tables.edges is None:
            return None
        if not (options.where or options.skip_rows):
            return read_edges(tables.edges, table, endpoint_column, options)
        edges, warnings = read_edges(tables.edges, tables.nodes, endpoint_column, options)
        return reindex_edges(edges, tables.nodes, table, endpoint_column), warnings

    graph, resolved = run_concurrently(
        lambda: _build_edgeless_graph(
            replace(tables, nodes=table), id_columns, options, encoding, allows_protected
        ),
        resolve_edges,
    )
    if not (id_columns or is_counted) and table.row_count < tables.nodes.row_count:
        # Nodes keep their indices in the unfiltered table, so that results can be traced to the file.
        graph = replace(graph, ids=np.searchsorted(tables.nodes.row_numbers, table.row_numbers).astype(str))
    edges, warnings = resolved or build_similarity_edges(graph.features, options.neighbours)
    if resolved:
        warnings += build_isolated_node_warnings(edges, graph.node_count)
    metadata = replace(
        graph.metadata,
        warnings=(*graph.metadata.warnings, *warnings),
        links_are_similarity=bool(edges.size and not resolved),
    )
    source = replace(tables, edges=None)
    return replace(graph, edges=edges, metadata=metadata, has_repeated_ids=has_repeated_ids, source=source)


def read_with_encoding(
    encoding: TableEncoding | None, nodes: Any, edges: Any = None, **overrides: Any
) -> Graph:
    """Read a new file with the columns, scales, categories and groups of an earlier graph's `encoding`.

    The outcome is not read, and the id and group columns may be absent. `nodes` and `edges` are as in
    `read_graph`, and `overrides` replace the stored options.
    """
    if encoding is None:
        raise InputError(
            "The original data was not read from a table, so a new file cannot be matched to it."
        )
    defaults = {name: ReadOptions.model_fields[name].default for name in FILE_SPECIFIC_OPTIONS}
    defaults["header_row"] = 0 if encoding.choices.header_row == 0 else None
    options = encoding.choices.replace(**defaults | overrides)
    tables = read_tables(nodes, edges, options)
    tables = replace(tables, nodes=align_value_labels(tables.nodes, encoding))
    match_column = tables.nodes.match_column
    if absent_columns := [encoder.name for encoder in encoding.encoders if not match_column(encoder.name)]:
        raise InputError(
            f"{tables.nodes.name} lacks {format_quoted_list(absent_columns)}, which the model needs. "
            "Add the columns."
        )
    if encoding.had_links and tables.edges is None:
        raise InputError(f"The model was trained with links, and {tables.name} has none. Add them (--edges).")
    options = options.replace(
        id=options.id if tables.edges is not None or match_column(options.id or "") else None,
        label=None,
        group=options.group if all(map(match_column, options.group)) else (),
        read_as={name: kind for name, kind in options.read_as.items() if match_column(name)},
    )
    return build_graph(tables, options, encoding)


def drop_feature_column(graph: Graph, column: str) -> Graph:
    """Return `graph` without the features and warnings of the source column `column`."""
    if column not in graph.feature_sources:
        return graph
    encoding = graph.encoding
    assert encoding is not None
    dropped = summarize_dropped_column(column)
    encoding = replace(
        encoding,
        choices=encoding.choices.replace(drop=(*encoding.choices.drop, column)),
        encoders=tuple(encoder for encoder in encoding.encoders if encoder.name != column),
        columns=tuple(dropped if summary.name == column else summary for summary in encoding.columns),
    )
    indices = [index for index, source in enumerate(graph.feature_sources) if source != column]
    features = np.ascontiguousarray(graph.features[:, indices])
    warnings = tuple(warning for warning in graph.metadata.warnings if warning.column != column)
    # The removed column would still reach a model through the nearest-neighbour edges that it chose.
    has_knn_edges = graph.metadata.links_are_similarity and not encoding.had_links
    return replace(
        graph,
        metadata=replace(graph.metadata, warnings=warnings),
        features=features,
        edges=build_knn_edges(features, encoding.choices.neighbours) if has_knn_edges else graph.edges,
        feature_names=tuple(graph.feature_names[index] for index in indices),
        feature_sources=tuple(graph.feature_sources[index] for index in indices),
        encoding=encoding,
    )


def _set_outcome_names(metadata: GraphMetadata, outcome: ParsedOutcome) -> GraphMetadata:
    return replace(
        metadata,
        label_column=outcome.column,
        favourable_name=choose_outcome_name(outcome.favourable, "favourable"),
        unfavourable_name=choose_outcome_name(outcome.unfavourable, "unfavourable"),
    )


def _build_edgeless_graph(
    tables: InputTables,
    id_columns: list[str],
    options: ReadOptions,
    encoding: TableEncoding | None,
    allows_protected: bool,
) -> Graph:
    """Read the groups, outcome, proxies and features. Fit an encoding unless one is given."""
    table = tables.nodes
    groups = read_groups(table, options)
    outcome = (
        read_outcome(table, options.label, options.favourable, options.unlabelled) if options.label else None
    )
    proxies = None if encoding else read_proxies(table, tables.proxy_tables, options)
    if encoding:
        groups = align_group_codes(groups, encoding.group_names)
        columns = [parse_with_encoder(table, encoder) for encoder in encoding.encoders]
        warnings = [*column.warnings for column in columns]
    else:
        selection = select_features(
            table,
            options,
            id_columns,
            groups.column_groupings,
            outcome,
            proxies.columns if proxies else [],
            allows_protected,
        )
        columns, warnings = selection.columns, selection.warnings + build_group_warnings(groups)
        if not proxies:
            warnings += build_rename_warnings(groups, options.group_names)
        encoding = TableEncoding(
            choices=remove_rare_group_values(options.replace(cuts=groups.cuts), table),
            encoders=tuple(selection.encoders),
            columns=tuple(selection.summaries),
            group_names=redact_small_group_names(groups.grouping),
            empty_groups=groups.empty_names,
            had_links=tables.edges is not None,
            value_labels=select_value_labels(table),
        )
    metadata = GraphMetadata(
        name=tables.name,
        file_hashes=tables.file_hashes,
        group_column=groups.grouping.column or None,
        weight_column=options.weight and table.resolve_column(options.weight),
        warnings=(*table.warnings, *(outcome.warnings if outcome else ()), *groups.warnings, *warnings),
    )
    ids = IdIndex(table.get_text(id_columns[-1])) if id_columns else IdIndex.from_row_numbers(table.row_count)
    graph = Graph(
        features=encode_columns(table, encoding.encoders, columns),
        edges=np.empty((2, 0), np.int32),
        labels=outcome.labels if outcome else np.full(table.row_count, UNKNOWN, np.int8),
        groups=groups.grouping.codes,
        group_names=groups.grouping.names,
        ids=ids.to_numpy(),
        feature_names=encoding.feature_names,
        feature_sources=encoding.feature_sources,
        metadata=_set_outcome_names(metadata, outcome) if outcome else metadata,
        encoding=encoding,
        group_factors=groups.grouping.factors,
        table=table,
    )
    return attach_proxies(graph, proxies, options) if proxies else graph
