"""Read a saved graph again under other options, from its stored table and edges."""

from copy import replace
from typing import Any

import numpy as np

from faircore.data.graph import Graph
from faircore.data.options import ReadOptions
from faircore.data.reading.assumptions.context import FILTER_FIELDS, ReadingContext
from faircore.data.reading.builder import build_graph
from faircore.data.reading.columns.groups import read_groups
from faircore.data.reading.filters import filter_table
from faircore.data.reading.parsing.categories import parse_categories, take_by_code
from faircore.data.reading.proxies.bisg import ParsedProxies, attach_proxies
from faircore.data.schema import ColumnRole, ColumnSummary
from faircore.data.table import InputTables
from faircore.errors import InputError
from faircore.formatting import quote_value
from faircore.stats.contingency import UNKNOWN

_FILE_METADATA = {"description", "simulated", "built_in", "imported_built_in", "file_hashes", "simulation"}
"""The fields of `GraphMetadata` that no option changes."""


def can_rebuild(graph: Graph) -> bool:
    """Return whether `graph` has all its source columns, which a study of format 1 did not store."""
    if graph.table is None or graph.encoding is None:
        return False
    return {column.name for column in graph.encoding.columns} <= set(graph.table.columns)


def get_stored_tables(graph: Graph) -> InputTables:
    """Return the filtered rows of a saved graph, as they were before counts were expanded."""
    assert graph.table is not None
    if graph.source and graph.source.is_filtered:
        return graph.source
    return InputTables(graph.metadata.name, graph.table, is_filtered=True)


def recover_options(graph: Graph) -> ReadOptions:
    """Return the options that the user stated for `graph`, with each column named as in its table.

    The stored options omit rare group values, so the choices about those are recovered from the group codes.
    """
    assert graph.encoding is not None
    options, table = ReadingContext(graph).options, get_stored_tables(graph).nodes
    # A network file may have had a second id column, for its edges.
    id_columns = graph.encoding.get_columns(ColumnRole.ID)
    id_column = table.match_column(options.id or "") or next(iter(id_columns), None)
    dropped = (*options.drop, *(name for name in id_columns if name != id_column))
    values: dict[str, Any] = dict(options) | {"id": id_column, "drop": dropped}
    for name in ("label", "count", "decision_count", "weight"):
        values[name] = values[name] and (table.match_column(values[name]) or values[name])
    for name in ("group", "drop", "keep"):
        values[name] = tuple(filter(None, map(table.match_column, values[name])))
    for name in ("cuts", "read_as"):
        values[name] = {table.match_column(key) or key: value for key, value in values[name].items()}
    return _recover_group_values(graph, options.replace(**values))


def rebuild_graph(graph: Graph, options: ReadOptions) -> Graph:
    """Return a saved `graph` as if its files had been read with `options`.

    Parameters
    ----------
    graph
        A graph for which `can_rebuild` holds. Its edges, and the warnings about its files, are kept.
    options
        `recover_options(graph)` with any changes. A row filter may be added, but not removed.

    Raises
    ------
    InputError
        If the table cannot be read in that way, or the edges or proxy tables would no longer fit its rows.
    """
    graph, old_options = graph.remove_answers(), recover_options(graph)
    rebuilt = _build_from_stored_tables(graph, options, old_options)
    # A warning that the stored table does not reproduce came from a file, a filter or the edges.
    reproduced = _build_from_stored_tables(graph, old_options, old_options).metadata.warnings
    superseded = {(warning.code, warning.column) for warning in (*reproduced, *rebuilt.metadata.warnings)}
    old_metadata = graph.metadata
    file_warnings = [
        warning for warning in old_metadata.warnings if (warning.code, warning.column) not in superseded
    ]
    updates = old_metadata.model_dump(include=_FILE_METADATA)
    if (options.label, options.favourable) == (old_options.label, old_options.favourable):
        updates |= old_metadata.model_dump(include={"favourable_name", "unfavourable_name"})
    metadata = replace(rebuilt.metadata, **updates, warnings=(*file_warnings, *rebuilt.metadata.warnings))
    if options.id == old_options.id and rebuilt.node_count == graph.node_count:
        rebuilt = replace(rebuilt, ids=graph.ids)  # Without an id column, these index the unfiltered file.
    return replace(rebuilt, metadata=metadata)


def _build_from_stored_tables(graph: Graph, options: ReadOptions, old_options: ReadOptions) -> Graph:
    """Build the graph for `options`, with the edges and the uploaded proxies of `graph`."""
    assert graph.encoding is not None
    has_edges, sources = graph.encoding.had_links, graph.metadata.clue_sources
    census_columns = {options.surname, options.zip_code}
    has_proxy_tables = any(
        source.kind != "chances" and census_columns.isdisjoint(source.columns) for source in sources
    )
    changes = {name: ReadOptions.model_fields[name].default for name in FILTER_FIELDS}
    if has_edges:
        changes["neighbours"] = 0
    if has_proxy_tables:
        proxy_columns = graph.encoding.get_columns(ColumnRole.PROXY)
        changes |= {"surname": None, "zip_code": None, "chances": {}, "drop": (*options.drop, *proxy_columns)}
    tables = get_stored_tables(graph)
    tables = replace(tables, nodes=filter_table(tables.nodes, _get_added_filters(options, old_options)))
    rebuilt = build_graph(tables, options.replace(**changes), allows_protected=graph.metadata.is_published)
    if (has_edges or has_proxy_tables) and rebuilt.node_count != graph.node_count:
        raise InputError(
            "This changes the number of people, and the study's links or clues refer to the present rows. "
            "Choose another column, or upload the files again."
        )
    assert rebuilt.encoding is not None
    choices = rebuilt.encoding.choices.replace(**{name: getattr(options, name) for name in changes})
    rebuilt = replace(rebuilt, encoding=replace(rebuilt.encoding, choices=choices, had_links=has_edges))
    if has_edges:
        if rebuilt.has_repeated_ids:
            raise InputError(f"Links need one row for each id, but {quote_value(options.id or '')} repeats.")
        metadata = replace(rebuilt.metadata, links_are_similarity=graph.metadata.links_are_similarity)
        rebuilt = replace(rebuilt, edges=graph.edges, metadata=metadata)
    return _copy_proxies(graph, rebuilt, options) if has_proxy_tables else rebuilt


def _get_added_filters(options: ReadOptions, old_options: ReadOptions) -> ReadOptions:
    """Return the row filters and missing values that are in `options` and not in `old_options`."""
    return ReadOptions(
        where={
            name: values for name, values in options.where.items() if values != old_options.where.get(name)
        },
        skip_rows=tuple(rows for rows in options.skip_rows if rows not in old_options.skip_rows),
        missing_values=tuple(
            value for value in options.missing_values if value not in old_options.missing_values
        ),
    )


def _copy_proxies(original: Graph, rebuilt: Graph, options: ReadOptions) -> Graph:
    """Attach the probabilities of `original` to `rebuilt`, since uploaded proxy tables are not stored."""
    assert original.proxies and original.encoding and rebuilt.encoding
    proxies = ParsedProxies(original.group_names, original.proxies, original.metadata.clue_sources)
    columns = tuple(
        ColumnSummary(name=column.name, role=ColumnRole.PROXY) if column.name in proxies.columns else column
        for column in rebuilt.encoding.columns
    )
    rebuilt = replace(rebuilt, encoding=replace(rebuilt.encoding, columns=columns))
    attached = attach_proxies(rebuilt, proxies, options)
    is_aligned = attached.group_names == original.group_names
    return replace(attached, proxies=original.proxies) if is_aligned else attached


def _recover_group_values(graph: Graph, options: ReadOptions) -> ReadOptions:
    """Add an entry to `options` for each group value that it reads differently from `graph`."""
    assert graph.table is not None and graph.encoding is not None
    real, unknown, names = [*options.real_groups], [*options.unknown_groups], dict(options.group_names)
    reread_groupings = read_groups(graph.table, options).column_groupings
    for saved, reread in zip(graph.group_factors or (graph.grouping,), reread_groupings, strict=False):
        if reread.column in graph.encoding.choices.cuts:
            continue
        categories = parse_categories(graph.table, reread.column)
        # One row of each value. The last slot takes the blanks.
        rows = np.zeros(len(categories.names) + 1, int)
        rows[categories.codes] = np.arange(graph.node_count)
        saved_names, reread_names = (
            take_by_code(np.array(grouping.names, object), grouping.codes[rows[:-1]], UNKNOWN)
            for grouping in (saved, reread)
        )
        for value, saved_name, name in zip(categories.names, saved_names, reread_names, strict=True):
            entry = f"{reread.column}:{value}"
            if saved_name == name:
                continue
            if saved_name == UNKNOWN:
                unknown.append(entry)
                continue
            real += [entry] if name == UNKNOWN else []
            names |= {entry: saved_name} if name != UNKNOWN or saved_name != value else {}
    return options.replace(real_groups=real, unknown_groups=unknown, group_names=names)
