"""Choose the node table and the edge table among the sheets of a workbook or the members of a zip."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from faircore.data.assumptions import Reading, ReadingError
from faircore.data.limits import EDGE_LIMIT, NODE_LIMIT
from faircore.data.options import ReadOptions
from faircore.data.reading.edges.layouts import find_best_id_column, find_named_endpoints, is_adjacency_matrix
from faircore.data.reading.formats.grid import NoTableError, TableOptions, TableReaders
from faircore.data.reading.formats.non_data_rows import check_header, drop_non_data_rows
from faircore.data.reading.parsing.categories import parse_categories
from faircore.data.table import InputTables, Table
from faircore.errors import InputError
from faircore.formatting import format_quoted_list, quote_value
from faircore.stats.contingency import MIN_GROUP_SIZE

EDGE_SHEET_PATTERN = re.compile(r"edge|link|relation|network|connection|friend|\bties\b", re.IGNORECASE)
NODE_SHEET_PATTERN = re.compile(r"node|people|person|vertices", re.IGNORECASE)
NOTES_SHEET_PATTERN = re.compile(
    r"read.?me|licen[cs]e(?!d)|\bnotes?\b|\babout\b|codebook|dictionary", re.IGNORECASE
)
MAX_EDGE_COLUMNS = 5
SHEET_COLUMN = "Sheet"
MIN_SHARED_COLUMN_SHARE = 0.6
EDGE_TABLE_OPTIONS = TableOptions(EDGE_LIMIT, is_edge_table=True)


def read_edge_sheet(file_name: str, readers: TableReaders, options: ReadOptions) -> Table:
    """Read `links_sheet` of a separate edge file, else a sheet named for edges, else the first."""
    if not readers:
        raise NoTableError(file_name)
    if options.links_sheet and len(readers) > 1:
        name = _resolve_sheet_name(file_name, readers, options.links_sheet)
    else:
        name = next(filter(_is_named_for_edges, readers), next(iter(readers)))
    return readers[name](EDGE_TABLE_OPTIONS)


def read_sheets(
    file_name: str,
    readers: TableReaders,
    options: ReadOptions,
    decision_columns: Sequence[str],
    *,
    with_edges: bool,
) -> InputTables:
    """Read the node table and, if `with_edges`, any edge table, chosen by option, name or shape."""
    node_sheet = options.sheet and _resolve_sheet_name(file_name, readers, options.sheet)
    node_options = TableOptions(NODE_LIMIT, options.header_row, options.skip_rows)
    if len(readers) == 1:
        return InputTables(file_name, _clean_node_table(next(iter(readers.values()))(node_options), options))
    edge_sheet = options.links_sheet if with_edges else ""  # None means detect, and "" means no edges.
    edge_sheet = edge_sheet and _resolve_sheet_name(file_name, readers, edge_sheet)
    tables = _read_all_sheets(readers, {node_sheet: node_options, edge_sheet: EDGE_TABLE_OPTIONS})
    if not tables:
        raise NoTableError(file_name)
    required_columns = [*filter(None, (options.label, *options.group, *decision_columns))]
    node_sheet = node_sheet or max(
        tables, key=lambda name: _score_node_sheet(name, tables[name], required_columns)
    )
    nodes = tables.pop(node_sheet)
    if not options.sheet and (options.header_row is not None or options.skip_rows):
        nodes = readers[node_sheet](node_options)
    sheet_tables = {}
    for name, table in [*tables.items()]:
        if name == edge_sheet:
            continue
        if options.header_row is not None:
            with suppress(InputError):
                table = readers[name](TableOptions(NODE_LIMIT, options.header_row))
        if _has_decisions(name, table, nodes, decision_columns, options.group) or (
            not _is_named_for_edges(name) and _has_same_columns(table, nodes)
        ):
            sheet_tables[name] = _clean_node_table(table, options)
    if edge_sheet is None:
        edge_sheet = next(
            (
                name
                for name in tables
                if name not in sheet_tables and _is_edge_sheet(name, tables[name], nodes)
            ),
            "",
        )
    edges = tables.pop(edge_sheet, None)
    read_names = sheet_tables if options.all_sheets else ()
    if unused := [
        name for name in tables if name not in read_names and (with_edges or not _is_named_for_edges(name))
    ]:
        message = f"People are from {nodes.name}. Not read: {format_quoted_list(unused)}."
        nodes = nodes.with_warning("unused_sheets", message)
    nodes = _clean_node_table(nodes, options)
    return InputTables(
        file_name,
        nodes,
        edges,
        sheet_names=tuple(readers),
        sheet_tables={node_sheet: nodes} | sheet_tables if sheet_tables else {},
    )


def select_sheets(tables: InputTables, options: ReadOptions) -> InputTables:
    """Make `options.sheet` the node table or, with `options.all_sheets`, all of `tables.sheet_tables`."""
    if not (sheets := tables.sheet_tables):
        return tables
    nodes = _concatenate_sheets(tables.name, sheets) if options.all_sheets else sheets[options.sheet or ""]
    return replace(tables, nodes=replace(nodes, decimal=options.decimal, date_order=options.date_order))


def check_sheet_groups(tables: InputTables, options: ReadOptions) -> None:
    """Raise `ReadingError` if a sheet of people lacks a group column, unless `options` select one sheet."""
    if options.sheet and not options.all_sheets:
        return
    for column in filter(tables.nodes.match_column, options.group):
        names = [name for name, table in tables.sheet_tables.items() if table.match_column(column)]
        if names and (others := [name for name in tables.sheet_tables if name not in names]):
            raise ReadingError(
                f"In {tables.name}, the people in {format_quoted_list(others)} have no column "
                f"{quote_value(column)}. Use that heading in every sheet, or read one sheet (--sheet).",
                tuple(
                    Reading(
                        description=f"the people are in {quote_value(name)}",
                        changes={"sheet": name, "all_sheets": False},
                    )
                    for name in names
                ),
            )


def _concatenate_sheets(file_name: str, sheets: dict[str, Table]) -> Table:
    """Append the rows of `sheets`, and add `SHEET_COLUMN`. Row numbers continue from sheet to sheet."""
    tables = list(sheets.values())
    columns: list[str] = []
    for index, table in enumerate(tables):
        columns += [
            name for name in table.columns if not any(other.match_column(name) for other in tables[:index])
        ]
    arrays = []
    for name in columns:
        parts = [
            table.get_cells(name)
            if table.match_column(name)
            else pa.chunked_array([pa.nulls(table.row_count)])
            for table in tables
        ]
        cell_type = parts[0].type if len({part.type for part in parts}) == 1 else pa.string()
        arrays.append(pa.chunked_array([*part.cast(cell_type).chunks for part in parts], cell_type))
    # A zip member loses its directory and extension, unless only they tell it from another.
    stems = [PurePosixPath(name).name.removesuffix(".gz").rsplit(".", 1)[0] for name in sheets]
    is_zip = file_name.lower().endswith(".zip") and len(set(stems)) == len(stems)
    labels = np.repeat(stems if is_zip else list(sheets), [table.row_count for table in tables])
    offsets = np.cumsum([0, *(table.row_numbers.max(initial=0) for table in tables)])
    return Table(
        file_name,
        (*columns, SHEET_COLUMN),
        (*arrays, pa.chunked_array([pa.array(labels, pa.string())])),
        np.concatenate([table.row_numbers + offset for table, offset in zip(tables, offsets, strict=False)]),
        warnings=tuple(*table.warnings for table in tables),
    )


def _clean_node_table(table: Table, options: ReadOptions) -> Table:
    if table.line_numbers is None:  # Only text files and worksheets have a free layout.
        return table
    if options.header_row is None:
        check_header(table)
    return drop_non_data_rows(table)


def _has_decisions(
    name: str, table: Table, nodes: Table, decision_columns: Sequence[str], group_columns: Sequence[str]
) -> bool:
    """Return whether `table` has one of `decision_columns` or, if none is given, a yes/no column of `nodes`.

    A table with fewer than `MIN_GROUP_SIZE` rows and none of `group_columns` is a summary.
    """
    if table.row_count < (1 if any(map(table.match_column, group_columns)) else MIN_GROUP_SIZE):
        return False
    if decision_columns:
        return any(map(table.match_column, decision_columns))
    shared_columns = filter(table.match_column, nodes.columns)
    return any(parse_categories(nodes, column).is_yes_no for column in shared_columns) and not (
        _is_named_for_edges(name)
        or find_named_endpoints(table)
        or is_adjacency_matrix(table, nodes.row_count)
    )


def _has_same_columns(table: Table, nodes: Table) -> bool:
    """Return whether `table` has rows, and shares all the columns of the narrower table, or most of both."""
    shared_count = sum(nodes.match_column(name) is not None for name in table.columns)
    sizes = len(table.columns), len(nodes.columns)
    min_count = min(*sizes, MIN_SHARED_COLUMN_SHARE * (sum(sizes) - shared_count))
    return table.row_count > 0 and shared_count >= max(min_count, 2)


def _resolve_sheet_name(file_name: str, readers: TableReaders, requested: str) -> str:
    for name in readers:
        if requested.casefold() in (name.casefold(), PurePosixPath(name).name.casefold()):
            return name
    raise InputError(
        f"{file_name} has no sheet or file {quote_value(requested)}. It holds {format_quoted_list(readers)}."
    )


def _read_all_sheets(readers: TableReaders, requested: dict[str | None, TableOptions]) -> dict[str, Table]:
    """Read every sheet. Unless `requested`, notes and empty sheets are skipped. A malformed table raises."""
    tables = {}
    for name, read_table in readers.items():
        base_name = PurePosixPath(name).name
        if name in requested:
            tables[name] = read_table(requested[name])
        elif not NOTES_SHEET_PATTERN.search(base_name):
            is_named_for_nodes = NODE_SHEET_PATTERN.search(base_name) and not EDGE_SHEET_PATTERN.search(
                base_name
            )
            row_limit = NODE_LIMIT if is_named_for_nodes else EDGE_LIMIT
            with suppress(NoTableError):
                tables[name] = read_table(TableOptions(row_limit, is_edge_table=_is_named_for_edges(name)))
    return tables


def _is_named_for_edges(name: str) -> bool:
    base_name = PurePosixPath(name).name
    return bool(EDGE_SHEET_PATTERN.search(base_name) and not NODE_SHEET_PATTERN.search(base_name))


def _score_node_sheet(name: str, table: Table, required_columns: Sequence[str]) -> tuple[int, ...]:
    """Return a sort key that is largest for the most likely node table."""
    return (
        sum(table.match_column(column) is not None for column in required_columns),
        not _is_named_for_edges(name),
        bool(NODE_SHEET_PATTERN.search(PurePosixPath(name).name)),
        not is_adjacency_matrix(table, table.row_count + 2),
        len(table.header),
        table.row_count,
    )


def _is_edge_sheet(name: str, table: Table, nodes: Table) -> bool:
    if _is_named_for_edges(name) or is_adjacency_matrix(table, nodes.row_count):
        return True
    if len(table.header) > MAX_EDGE_COLUMNS:
        return False
    # A sheet of further node attributes also matches the ids, but has one row per id.
    has_repeated_sources = len(table.get_text(table.columns[0]).unique()) < table.row_count
    return bool(find_named_endpoints(table)) or (
        has_repeated_sources and find_best_id_column(table, nodes)[1] > 0.9
    )
