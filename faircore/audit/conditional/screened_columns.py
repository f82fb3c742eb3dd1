"""Choose and read the columns that an audit screens without being asked."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faircore.audit.conditional.covariates import (
    BLANK_VALUE,
    Strata,
    get_compared_columns,
    get_read_options,
    read_column_strata,
)
from faircore.audit.inputs import AuditInput
from faircore.data.options import DecisionColumn
from faircore.data.reading.parsing.categories import factorize_cells
from faircore.data.reading.suggestions import suggest_decision
from faircore.data.schema import ColumnKind, ColumnRole
from faircore.data.table import Table, to_text
from faircore.stats.contingency import UNKNOWN

MAX_INTEGER_VALUES, MAX_DECIMAL_VALUES = 10_000, 2000
"""A numeric column with more distinct values is continuous, and is not screened."""
SAMPLE_ROW_COUNT = 20_000
MAX_NORMALIZED_VALUES = 2000
"""Above this many distinct cells, variant spellings are not merged, since that is slow."""
MAX_INTEGER_CODES, MIN_ROWS_PER_CODE = 60, 50
"""Beyond either of these limits, a column of integers may be a quantity."""
_UNSCREENED_ROLES = frozenset(
    {
        ColumnRole.ID,
        ColumnRole.COUNT,
        ColumnRole.WEIGHT,
        ColumnRole.GROUP,
        ColumnRole.OUTCOME,
        ColumnRole.PROXY,
    }
)
_values_by_table: WeakKeyDictionary[Table, dict[tuple[str, ColumnKind], Strata | None]] = WeakKeyDictionary()
"""Every model of a study is screened on the same columns, which take seconds to read in a wide table."""


@dataclass(frozen=True, eq=False)
class ScreenedColumn:
    """A column to screen.

    Attributes
    ----------
    strata
        Its values, for every row of the table.
    may_be_quantity
        Whether it holds numbers that are too many or too fine to be clearly codes.
    is_demographic
        Whether it is a protected characteristic or a copy of a group column.
    """

    strata: Strata
    may_be_quantity: bool
    is_demographic: bool


def read_screened_columns(
    audit_input: AuditInput, strata: Strata | None, decision: DecisionColumn | None
) -> list[ScreenedColumn]:
    """Read every column whose values repeat, however many there are. `strata` is reused for its column.

    Identifiers, dropped columns and columns with another role are excluded. So are `decision` and the column
    named like a decision, since a gap in one decision does not explain a gap in another. A trained model is
    not screened within quantities, where equal overall rates require unequal ones.
    """
    graph, table = audit_input.graph, audit_input.graph.table
    if table is None:
        return []
    summaries = {summary.name: summary for summary in graph.encoding.columns} if graph.encoding else {}
    named = [*get_read_options(graph).drop, decision.name if decision else None, suggest_decision(table)]
    excluded = get_compared_columns(audit_input, table) | {table.match_column(name) for name in named if name}
    excluded -= {strata.column} if strata else set()
    group_copies = {warning.column for warning in graph.metadata.warnings if warning.code == "group_copy"}
    columns = []
    for name in table.columns:
        summary = summaries.get(name)
        role, kind, detail = (summary.role, summary.kind, summary.detail) if summary else (None, None, "")
        if name in excluded or role in _UNSCREENED_ROLES or detail in ("identifier", "names"):
            continue
        # A date column is left out if its order of day and month is unclear, and is then read as text.
        kind = "category" if kind is None or (kind == "date" and role == ColumnRole.LEFT_OUT) else kind
        values = strata if strata and strata.column == name else _get_repeated_values(table, name, kind)
        if values is None or len(values.names) < 2:
            continue
        may_be_quantity = kind == "number" and _may_be_quantity(values.names, table.row_count)
        if audit_input.column is not None or not may_be_quantity:
            is_demographic = role == ColumnRole.PROTECTED or name in group_copies
            columns.append(ScreenedColumn(values, may_be_quantity, is_demographic))
    return columns


def _get_repeated_values(table: Table, column: str, kind: ColumnKind) -> Strata | None:
    """Return the cached result of `_read_repeated_values`, with codes of the narrowest type."""
    cache = _values_by_table.setdefault(table, {})
    if (column, kind) not in cache:
        values = _read_repeated_values(table, column, kind)
        cache[column, kind] = values and replace(
            values, codes=values.codes.astype(np.min_scalar_type(-len(values.names) - 1))
        )
    return cache[column, kind]


def _read_repeated_values(table: Table, column: str, kind: ColumnKind) -> Strata | None:
    """Return the values of `column`, or None if it is continuous or has under two rows per value."""
    if kind == "date":
        return read_column_strata(table, column, kind)
    cells, max_count = table.get_cells(column), table.row_count // 2
    sample_rows = np.linspace(0, len(cells) - 1, min(len(cells), SAMPLE_ROW_COUNT), dtype=int)
    sample = cells.take(sample_rows).unique()
    if kind == "number":
        has_decimals = pc.any(pc.match_substring_regex(sample.cast(pa.string()), r"[.,]\d*[1-9]")).as_py()
        max_count = min(max_count, MAX_DECIMAL_VALUES if has_decimals else MAX_INTEGER_VALUES)
    if len(sample) > max_count:
        return None
    if len(sample) <= MAX_NORMALIZED_VALUES:
        values = read_column_strata(table, column, kind)
        return values if len(values.names) <= max_count else None
    unique_cells, codes = factorize_cells(cells)
    if len(unique_cells) > max_count:
        return None
    names = to_text(pa.chunked_array([unique_cells])).fill_null(BLANK_VALUE).to_pylist()
    return Strata(column, np.where(codes == UNKNOWN, len(names), codes), (*names, BLANK_VALUE))


def _may_be_quantity(values: tuple[str, ...], row_count: int) -> bool:
    max_count = min(MAX_INTEGER_CODES, row_count / MIN_ROWS_PER_CODE)
    return len(values) > 2 and (len(values) > max_count or any("." in value for value in values))
