"""Marking each value of a group column as a group or as unknown, and cutting numbers into bands.

Only what the user changes becomes an option, because an option closes the audit's question about it.
"""

import streamlit as st

from faircore.data.limits import GROUP_LIMIT
from faircore.data.options import ReadOptions
from faircore.data.ranges import parse_band_starts
from faircore.data.reading.columns.groups import (
    get_column_keys,
    parse_numeric_ranges,
    suggest_cuts,
    suggest_unknown_groups,
)
from faircore.data.reading.parsing.categories import BLANK_VALUE, normalize_value
from faircore.data.table import Table
from views.data import value_table
from widgets import text
from widgets.form import Form, call_memoized

GROUP_MARK, UNKNOWN_MARK = MARKS = ("A group", "Unknown")
MAX_GROUP_VALUES = 2 * GROUP_LIMIT.maximum
"""How many values of a group column are listed. It exceeds the limit because renaming can merge values."""


def replace_group_columns(options: ReadOptions, columns: list[str]) -> ReadOptions:
    """Return `options` with the group columns `columns`, and no choices about those that it had before."""
    prefixes = tuple(f"{column}:" for column in options.group if column not in columns)
    return options.replace(
        group=columns,
        cuts={column: cuts for column, cuts in options.cuts.items() if column in columns},
        real_groups=[entry for entry in options.real_groups if not entry.startswith(prefixes)],
        unknown_groups=[entry for entry in options.unknown_groups if not entry.startswith(prefixes)],
        group_names={key: name for key, name in options.group_names.items() if not key.startswith(prefixes)},
    )


def select_group_values(form: Form, table: Table, options: ReadOptions, column: str) -> ReadOptions:
    """Render the bands and values of the group column `column`, and return `options` with any changes."""
    options, is_banded = _select_bands(form, table, options, column)
    values, inferred_unknown = call_memoized(suggest_unknown_groups, table, column, is_banded)
    counts = value_table.count_people(table, column, options)
    values = [value for value in values[:MAX_GROUP_VALUES] if value != BLANK_VALUE]
    if not (values or BLANK_VALUE in counts):
        return options
    real_keys = get_column_keys(column, options.real_groups)
    unknown_keys = get_column_keys(column, options.unknown_groups)
    outliers = call_memoized(_list_outliers, table, column) if is_banded else []
    with value_table.create_table(column, len(values)):
        for value in values:
            key = normalize_value(value)
            is_unknown = key in unknown_keys or (value in inferred_unknown and key not in real_keys)
            default = UNKNOWN_MARK if is_unknown else GROUP_MARK
            with value_table.create_row(value, counts.get(value, 0)):
                mark = value_table.select_mark(form, column, value, MARKS, default)
                # The reader refuses an outlier that no option explains.
                if mark != default or (value in outliers and key not in real_keys | unknown_keys):
                    options = _apply_mark(options, column, value, mark)
                if mark == GROUP_MARK and not is_banded:
                    options = _select_name(form, options, column, value)
        if BLANK_VALUE in counts:
            value_table.create_row(BLANK_VALUE, counts[BLANK_VALUE]).caption("Always unknown")
    return options


def _list_outliers(table: Table, column: str) -> list[str]:
    return [f"{value:.10g}" for value in parse_numeric_ranges(table, column).outliers]


def _is_entry_for(entry: str, column: str, value: str) -> bool:
    return normalize_value(value) in get_column_keys(column, [entry])


def _apply_mark(options: ReadOptions, column: str, value: str, mark: str) -> ReadOptions:
    real, unknown = (
        [entry for entry in entries if not _is_entry_for(entry, column, value)]
        for entries in (options.real_groups, options.unknown_groups)
    )
    (real if mark == GROUP_MARK else unknown).append(f"{column}:{value}")
    return options.replace(real_groups=real, unknown_groups=unknown)


def _select_name(form: Form, options: ReadOptions, column: str, value: str) -> ReadOptions:
    names = options.group_names
    entry = next((entry for entry in names if _is_entry_for(entry, column, value)), f"{column}:{value}")
    name = st.text_input(
        text.escape_markdown(f"Name for {value} in {column}"),
        names.get(entry, ""),
        placeholder="Rename or merge",
        label_visibility="collapsed",
        width=260,
        **form.store_as(f"name.{column}:{value}"),
    ).strip()
    if name == names.get(entry, ""):
        return options
    return options.replace(group_names={key: new for key, new in (names | {entry: name}).items() if new})


def _select_bands(form: Form, table: Table, options: ReadOptions, column: str) -> tuple[ReadOptions, bool]:
    """Return `options` with any new cut points for `column`, and whether the column is cut into bands."""
    cuts = options.cuts.get(column) or call_memoized(suggest_cuts, table, column)
    if not cuts:
        return options, False
    is_categorical = column not in options.cuts and options.read_as.get(column) == "category"
    default_text = "" if is_categorical else ", ".join(f"{cut:.10g}" for cut in cuts)
    cuts_text = st.text_input(
        text.escape_markdown(f"Bands of {column} start at"),
        default_text,
        help="25, 60 gives under 25, 25 to under 60, and 60 and over. So does 25-59. Clear it if the numbers "
        "are codes.",
        width=320,
        **form.store_as(f"cuts.{column}"),
    )
    starts = parse_band_starts(cuts_text)
    if cuts_text != default_text:
        other_cuts = {name: points for name, points in options.cuts.items() if name != column}
        other_kinds = {name: kind for name, kind in options.read_as.items() if name != column}
        options = options.replace(
            cuts=other_cuts | ({column: starts} if starts else {}),
            read_as=other_kinds | ({} if starts else {column: "category"}),
        )
    return options, bool(starts)
