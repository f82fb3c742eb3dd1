"""Checks and warnings about a graph's groups, edges and labels, made before any training."""

import numpy as np

from faircore.data.graph import Graph
from faircore.data.reading.columns.groups import ParsedGroups, redact_small_group_names
from faircore.data.reading.rows.detection import find_count_columns
from faircore.data.schema import DataWarning
from faircore.data.splits import check_outcome_counts
from faircore.errors import InputError
from faircore.formatting import format_count, format_people, format_quoted_list, quote_value
from faircore.stats.suppression import MIN_CELL_SIZE

MIN_RELIABLE_GROUP_SIZE = 30


def build_group_warnings(groups: ParsedGroups) -> list[DataWarning]:
    """Warn of groups that are empty or too small to compare, and of fewer than two groups."""
    grouping = groups.grouping
    sizes = dict(zip(grouping.names, grouping.counts, strict=True))
    warnings = []

    def add_warning(code: str, message: str, example: str = "") -> None:
        warnings.append(
            DataWarning(code=code, column=grouping.column or None, message=message, example=example)
        )

    for name, size in sizes.items():
        if MIN_CELL_SIZE <= size < MIN_RELIABLE_GROUP_SIZE:
            add_warning(
                "small_group",
                f"{quote_value(name)} has only {format_people(size)}: too small for its rates to be trusted.",
            )
    if groups.empty_names:
        add_warning("empty_group", f"Nobody is in {format_quoted_list(groups.empty_names, 20)}.")
    if len(sizes) == 1:
        only_name = quote_value(redact_small_group_names(grouping)[0])
        add_warning("one_group", f"The only recorded group is {only_name}, so no gap can be measured.")
    if not sizes:
        add_warning("no_groups", "Nobody's group is recorded. Groups can be inferred, but not checked.")
    if rare_names := [name for name, size in sizes.items() if size < MIN_CELL_SIZE]:
        add_warning(
            "small_group",
            f"Under {MIN_CELL_SIZE} people are in {format_count(len(rare_names), 'group')}: "
            "too few to compare.",
            f"See {format_quoted_list(rare_names)}.",
        )
    return warnings


def build_rename_warnings(groups: ParsedGroups, renames: dict[str, str]) -> list[DataWarning]:
    """Warn of keys of `renames` that matched no group, which are probably misspelt."""
    used_names = {*grouping.names for grouping in groups.column_groupings} | set(groups.empty_names)
    unmatched = [value for value, name in renames.items() if name not in used_names]
    message = (
        f"No group is called {format_quoted_list(unmatched)}, so it was not renamed. Check the spelling."
    )
    return [DataWarning(code="absent_value", message=message)] if unmatched else []


def build_isolated_node_warnings(edges: np.ndarray, node_count: int) -> list[DataWarning]:
    """Warn of nodes that have no edge."""
    is_isolated = np.ones(node_count, bool)
    is_isolated[edges[0]] = is_isolated[edges[1]] = False
    if not is_isolated.any():
        return []
    isolated = format_people(int(is_isolated.sum()))
    message = f"Without any link: {isolated}. Models judge them on their own columns alone."
    return [DataWarning(code="isolated_people", message=message)]


def check_both_outcomes(graph: Graph) -> None:
    """Raise `InputError` if the graph has an outcome column that lacks either class."""
    column = graph.metadata.label_column
    if column and not (0 in graph.labels and 1 in graph.labels):
        absent_class = "an unfavourable" if 1 in graph.labels else "a favourable"
        raise InputError(
            f"Column {quote_value(column)} of {graph.metadata.name} has only one outcome: nobody has "
            f"{absent_class} one. Check the outcome column and its favourable values."
        )


def _check_rows_are_people(graph: Graph) -> None:
    """Raise `InputError` if training would skip sheets or take counts for people."""
    if graph.source is None or graph.table is None or graph.encoding is None or graph.metadata.built_in:
        return
    table, options, label = graph.table, graph.encoding.choices, graph.metadata.label_column
    if (sheets := graph.source.sheet_tables) and not (options.sheet or options.all_sheets):
        raise InputError(
            f"In {graph.metadata.name}, {format_quoted_list(sheets)} have the same columns. "
            "Read them all (--all-sheets), or name one (--sheet)."
        )
    if not label or options.count or options.decision_count or graph.encoding.had_links:
        return
    stated = (label, *options.group, *options.keep, *options.drop, *options.read_as)
    for column in find_count_columns(table, label, graph.groups, set(map(table.match_column, stated))):
        argument = column if column.isidentifier() else "COLUMN"
        raise InputError(
            f"The rows of {table.name} look like counts. Does each stand for as many people as "
            f"{quote_value(column)} says (--count {argument}), or for one person (--keep {argument})?"
        )


def check_trainable(graph: Graph) -> None:
    """Raise `InputError` if the graph has weights, too few labels of either class, or no features."""
    if graph.metadata.weight_column:
        raise InputError(
            "Training does not use sampling weights (--weight), so its gaps would describe only the sample. "
            "To train on the sample as it is, leave the weight column out instead (--drop)."
        )
    check_both_outcomes(graph)
    _check_rows_are_people(graph)
    check_outcome_counts(graph)
    if not graph.feature_names:
        raise InputError(
            f"{graph.metadata.name} has no column to learn from. Add some, or put one back (--keep)."
        )
