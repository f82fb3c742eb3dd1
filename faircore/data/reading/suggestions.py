"""Default id, group, decision and outcome columns, inferred from column names for the user to confirm."""

import pyarrow.compute as pc

from faircore.data.reading.columns.groups import PROTECTED_WORDS
from faircore.data.reading.columns.outcomes import FAVOURABLE_WORDS, UNFAVOURABLE_WORDS
from faircore.data.reading.edges.layouts import find_best_id_column, is_adjacency_matrix
from faircore.data.reading.parsing.categories import parse_categories
from faircore.data.reading.parsing.inference import (
    classify_identifier,
    infer_column_kind,
    is_named_like_id,
    split_column_name,
)
from faircore.data.table import InputTables, Table

# Each word list is in order of priority.
GROUP_WORDS = (*PROTECTED_WORDS, "group", "sens", "sensitive", "community", "background", "country", "region")
OUTCOME_WORDS = ("outcome", "label", "target", "repaid", "default", "defaulted", "y")
DECISION_WORDS = (
    *("decision", "prediction", "predicted"),
    *(word for word in FAVOURABLE_WORDS + UNFAVOURABLE_WORDS if word not in OUTCOME_WORDS),
    *("result", "outcome"),
)
GENERIC_DECISION_WORDS = ("status", "score")
"""These suggest a decision only as the whole name: "Marital status" is not one."""
STATUS_WORDS = ("status", "disposition", "stage", "action")
MAX_OUTCOME_VALUES = 12


def suggest_id(tables: InputTables) -> str | None:
    """Return the column that the edge endpoints match, or else one that is named or numbered like an id."""
    nodes = tables.nodes
    if tables.edges is not None and not is_adjacency_matrix(tables.edges, nodes.row_count):
        best_column, matched_fraction = find_best_id_column(tables.edges, nodes)
        if matched_fraction >= 0.5:
            return best_column
    for column in nodes.columns:
        if is_named_like_id(column) and _count_distinct(nodes, column) > nodes.row_count / 2:
            return column
    return nodes.columns[0] if classify_identifier(nodes, nodes.columns[0], "number") else None


def suggest_group(table: Table) -> list[str]:
    """Return the column whose name best matches `GROUP_WORDS`, as a list of at most one."""
    return _rank_columns(table, GROUP_WORDS)[:1]


def find_protected_columns(table: Table) -> list[str]:
    """Return the columns whose names contain a protected characteristic, such as sex or race."""
    return _rank_columns(table, PROTECTED_WORDS)


def suggest_outcome(table: Table) -> str | None:
    """Return the column with few distinct values whose name best matches `OUTCOME_WORDS`."""
    return next((name for name in _rank_columns(table, OUTCOME_WORDS) if _has_few_values(table, name)), None)


def suggest_decision(table: Table) -> str | None:
    """Return the likeliest decision column. One with a multi-word name must have few distinct values."""
    for column in _rank_columns(table, DECISION_WORDS + GENERIC_DECISION_WORDS):
        words = split_column_name(column)
        if len(words) == 1 or (words[-1] in DECISION_WORDS and _has_few_values(table, column)):
            return column
    return None


def suggest_status_column(table: Table) -> str | None:
    """Return a column named with one of `STATUS_WORDS` that has a value such as "Hired"."""
    for column in _rank_columns(table, STATUS_WORDS):
        if _has_few_values(table, column) and {*parse_categories(table, column).keys} & {*FAVOURABLE_WORDS}:
            return column
    return None


def _rank_columns(table: Table, keywords: tuple[str, ...]) -> list[str]:
    """Return the columns named with one of `keywords`, best match first, excluding dates and ids."""
    ranks = {}
    for column in table.columns:
        words = split_column_name(column)
        priorities = [keywords.index(word) for word in words if word in keywords]
        is_id = priorities and is_named_like_id(column) and not _has_few_values(table, column)
        if priorities and not is_id and infer_column_kind(table, column) != "date":
            ranks[column] = (min(priorities), len(words))
    return sorted(ranks, key=ranks.__getitem__)


def _has_few_values(table: Table, column: str) -> bool:
    return 2 <= _count_distinct(table, column) <= MAX_OUTCOME_VALUES


def _count_distinct(table: Table, column: str) -> int:
    return pc.count_distinct(table.get_text(column)).as_py()
