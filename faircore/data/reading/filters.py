"""Apply the `where`, `skip_rows` and `missing_values` options to a table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faircore.data.options import ReadOptions
from faircore.data.reading.parsing.categories import match_values, parse_categories
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.formatting import format_count, format_quoted_list, quote_value


def filter_table(table: Table, options: ReadOptions) -> Table:
    """Keep the rows that pass `where` and `skip_rows`, and set the cells in `missing_values` to null."""
    if (row_indices := _find_selected_rows(table, options)).size < table.row_count:
        message = (
            f"{row_indices.size:,} of the {format_count(table.row_count, 'row')} in {table.name} "
            "are used, by choice."
        )
        table = table.take_rows(row_indices).with_warning("filtered_rows", message)
    for entry in options.missing_values:
        name, separator, value = entry.rpartition("=")
        column = table.match_column(name) if separator else None
        table = _mask_value(table, [column], value) if column else _mask_value(table, table.columns, entry)
    return table


def _find_selected_rows(table: Table, options: ReadOptions) -> np.ndarray:
    is_selected = np.ones(table.row_count, bool)
    for first, last in options.skip_rows:
        is_selected &= (table.row_numbers < first) | (table.row_numbers > last)
    for column, values in options.where.items():
        if absent_values := [value for value in values if not match_values(table, column, [value]).any()]:
            raise InputError(
                f"Column {quote_value(column)} of {table.name} never holds "
                f"{format_quoted_list(absent_values)}. "
                f"Its values are {format_quoted_list(parse_categories(table, column).names, 10)}. "
                "Filter on some of those (--where)."
            )
        is_selected &= match_values(table, column, values)
    if not is_selected.any():
        raise InputError(f"No row of {table.name} is left. Change the filter (--where, --skip-rows).")
    return np.flatnonzero(is_selected)


def _mask_value(table: Table, columns: Sequence[str], value: str) -> Table:
    """Set the cells of `columns` that equal `value` to null, with a warning that counts them."""
    masks = {column: mask for column in columns if (mask := match_values(table, column, [value])).any()}
    if not masks:
        message = f"No cell holds {quote_value(value)}, which was to mean missing. Check the spelling."
        return table.with_warning("absent_value", message)
    arrays = tuple(
        pc.if_else(pa.array(masks[column]), None, cells) if column in masks else cells
        for column, cells in zip(table.columns, table.arrays, strict=True)
    )
    cell_count = sum(int(mask.sum()) for mask in masks.values())
    message = (
        f"A value that means missing was made blank in {format_quoted_list(masks)} "
        f"({format_count(cell_count, 'cell')}), by choice."
    )
    return replace(table, arrays=arrays).with_warning("missing_values", message)
