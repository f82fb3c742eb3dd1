"""Resolve the endpoints of an edge table to node indices, and report what was dropped."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from faircore.data.options import ReadOptions
from faircore.data.reading.columns.ids import IdIndex, check_ids_not_rounded, find_indices
from faircore.data.reading.edges.layouts import (
    MAX_CANDIDATE_COLUMNS,
    TIME_WORDS,
    WEIGHT_WORDS,
    convert_to_edge_list,
    find_best_id_column,
    find_id_candidates,
)
from faircore.data.reading.parsing.categories import NO_WORDS, match_values
from faircore.data.reading.parsing.inference import infer_column_kind, is_named_like_id, split_column_name
from faircore.data.reading.parsing.numbers import parse_numbers
from faircore.data.schema import DataWarning
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.formatting import format_count, format_quoted_list, quote_value
from faircore.stats.adjacency import canonicalize_edges
from faircore.stats.contingency import UNKNOWN

ATTRIBUTE_WORDS = {"type", "kind", "class", "layer", "sign", "distance", "reciprocal", "mutual", "same"}
"""Names of columns in which 0 describes a link that exists."""


def read_edges(
    edge_table: Table, nodes: Table, id_column: str | None, options: ReadOptions
) -> tuple[np.ndarray, list[DataWarning]]:
    """Return the edges in the form of `Graph.edges`, and warnings about those merged or dropped.

    Endpoints refer to `id_column` of `nodes`, or to 0-based row indices if it is None.
    """
    id_index = IdIndex(nodes.get_text(id_column)) if id_column else IdIndex.from_row_numbers(nodes.row_count)
    edge_table, endpoint_columns = convert_to_edge_list(edge_table, id_index, options)
    edge_table = _drop_zero_weights(
        edge_table, endpoint_columns, infer_column=not (options.source and options.target)
    )
    sources, targets = (id_index.find_rows(edge_table.get_cells(column)) for column in endpoint_columns)
    is_matched = (sources != UNKNOWN) & (targets != UNKNOWN)
    warnings = list(edge_table.warnings)
    if not is_matched.all():
        _check_unmatched_edges(edge_table, endpoint_columns, nodes, id_column, is_matched)
    if not id_column:
        warnings += _check_row_index_endpoints(edge_table, endpoint_columns, nodes, is_matched)
    if not is_matched.all():
        row_index = int(is_matched.argmin())
        unmatched_column = endpoint_columns[0 if sources[row_index] == UNKNOWN else 1]
        unknown_id = edge_table.get_text(unmatched_column)[row_index].as_py() or ""
        message = (
            f"Dropped {format_count(np.sum(~is_matched), 'link')} to someone who is not among the people."
        )
        location = f"{edge_table.format_row(row_index)} of {edge_table.name}"
        example = f"The first names {quote_value(unknown_id)}, in {location}."
        warnings.append(DataWarning(code="unknown_ends", message=message, example=example))
        sources, targets = sources[is_matched], targets[is_matched]
    edges = canonicalize_edges(sources, targets)
    self_loop_count = int(np.sum(sources == targets))
    duplicate_count = len(sources) - self_loop_count - edges.shape[1]
    ignored_columns = _list_attribute_columns(edge_table, endpoint_columns)
    return edges, [*warnings, *_iter_cleanup_warnings(self_loop_count, duplicate_count, ignored_columns)]


def reindex_edges(
    edges: np.ndarray, all_nodes: Table, selected_nodes: Table, id_column: str | None
) -> np.ndarray:
    """Return the edges among `selected_nodes`, a subset of `all_nodes`, in the subset's row indices."""
    if id_column:
        new_indices = find_indices(all_nodes.get_text(id_column), selected_nodes.get_text(id_column))
    else:
        new_indices = pd.Index(selected_nodes.row_numbers).get_indexer(all_nodes.row_numbers)
    endpoints = new_indices[edges]
    return canonicalize_edges(*endpoints[:, np.all(endpoints != UNKNOWN, axis=0)])


def _drop_zero_weights(edges: Table, endpoint_columns: Collection[str], *, infer_column: bool) -> Table:
    """Return `edges` without the rows of weight 0, with a warning that counts them.

    The weight column is the first that is named like one. If `infer_column`, it may also be the only other
    column, provided that it is binary or that 0 is its most frequent value.
    """
    words = {
        column: set(split_column_name(column)) for column in _list_attribute_columns(edges, endpoint_columns)
    }
    candidates = [column for column in words if words[column].isdisjoint(TIME_WORDS | ATTRIBUTE_WORDS)]
    named_columns = [column for column in candidates if words[column] & WEIGHT_WORDS]
    if not (named_columns or (infer_column and len(candidates) == 1)):
        return edges
    column = (named_columns or candidates)[0]
    match infer_column_kind(edges, column):
        case "number":
            weights = parse_numbers(edges, column)[0]
        case "yes/no":
            weights = ~match_values(edges, column, NO_WORDS)
        case _:
            return edges
    if not (zero_count := int(np.count_nonzero(weights == 0))):
        return edges
    counts = np.unique(weights, return_counts=True)[1]
    if not (named_columns or len(counts) == 2 or (len(counts) > 1 and zero_count == counts.max())):
        return edges
    message = (
        f"Left out {format_count(zero_count, 'row')} in which {quote_value(column)} is 0: that is no link."
    )
    return edges.take_rows(np.flatnonzero(weights != 0)).with_warning("zero_weights", message, column)


def _iter_cleanup_warnings(
    self_loop_count: int, duplicate_count: int, ignored_columns: list[str]
) -> Iterator[DataWarning]:
    if self_loop_count:
        message = f"Dropped {format_count(self_loop_count, 'link')} from a person to themselves."
        yield DataWarning(code="self_links", message=message)
    if duplicate_count:
        message = (
            f"Merged {format_count(duplicate_count, 'repeated or reversed link')}. Direction is ignored."
        )
        yield DataWarning(code="repeated_links", message=message)
    if ignored_columns:
        message = (
            f"Weights are ignored, and so is {format_quoted_list(ignored_columns)}: "
            "every link counts the same."
        )
        yield DataWarning(code="weights_ignored", message=message)


def _check_unmatched_edges(
    edges: Table,
    endpoint_columns: tuple[str, str],
    nodes: Table,
    id_column: str | None,
    is_matched: np.ndarray,
) -> None:
    """Raise `InputError` if a spreadsheet rounded the unmatched ids, or if most edges are unmatched."""
    for column in endpoint_columns:
        check_ids_not_rounded(edges.take_rows(np.flatnonzero(~is_matched)), column)
    if is_matched.mean() < 0.5:
        best_column, match_rate = find_best_id_column(edges, nodes)
        raise _build_mismatch_error(
            edges, nodes, id_column, is_matched, best_column if match_rate >= 0.5 else None
        )


def _check_row_index_endpoints(
    edges: Table, endpoint_columns: tuple[str, str], nodes: Table, is_matched: np.ndarray
) -> list[DataWarning]:
    """Raise `InputError` if a column matches more edges than row indices do, and warn if it matches as many.

    Ids such as 1, 2, 3 are nearly all valid row indices, and would silently join the wrong nodes.
    """
    row_ids = IdIndex.from_row_numbers(nodes.row_count).text
    columns = [nodes.columns[0], *filter(is_named_like_id, nodes.columns[:MAX_CANDIDATE_COLUMNS])]
    for column, id_index in find_id_candidates(nodes, columns).items():
        if not edges.row_count or id_index.text.equals(row_ids):
            continue
        match_count = _count_matched_edges(edges, endpoint_columns, id_index)
        if match_count > is_matched.sum():
            raise _build_mismatch_error(edges, nodes, None, is_matched, column)
        if match_count == is_matched.sum():
            message = (
                f"Links are read as row numbers from 0, but they also fit {quote_value(column)}. "
                "Is that the id?"
            )
            return [DataWarning(code="possible_id", column=column, message=message)]
    if not is_matched.all():
        one_based_index = IdIndex.from_row_numbers(nodes.row_count, start=1)
        if _count_matched_edges(edges, endpoint_columns, one_based_index) == edges.row_count:
            raise InputError(
                f"The links in {edges.name} seem to count the rows of {nodes.name} from 1, not from 0. "
                "Add a column that numbers the people from 1, and choose it as the id column (--id)."
            )
    return []


def _count_matched_edges(edges: Table, endpoint_columns: tuple[str, str], id_index: IdIndex) -> int:
    sources, targets = (id_index.find_rows(edges.get_cells(column)) for column in endpoint_columns)
    return int(np.sum((sources != UNKNOWN) & (targets != UNKNOWN)))


def _build_mismatch_error(
    edges: Table, nodes: Table, id_column: str | None, is_matched: np.ndarray, suggested_column: str | None
) -> InputError:
    expected = f"ids in {quote_value(id_column)}" if id_column else "row numbers, counted from 0,"
    remedy = (
        f"They fit {quote_value(suggested_column)}: make that the id column"
        if suggested_column
        else "Choose the id column they use"
    )
    return InputError(
        f"{np.sum(~is_matched):,} of the {format_count(len(is_matched), 'link')} in {edges.name} "
        f"do not match the {expected} of {nodes.name}. {remedy} (--id)."
    )


def _list_attribute_columns(edges: Table, endpoint_columns: Collection[str]) -> list[str]:
    return [name for name in edges.columns if name not in endpoint_columns and not is_named_like_id(name)]
