"""A list of a column's distinct values, each with its count and a control that marks what it means."""

from collections.abc import Sequence

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from faircore.data.options import ReadOptions
from faircore.data.reading.parsing.categories import CategoricalColumn, parse_categories
from faircore.data.reading.parsing.numbers import parse_numbers
from faircore.data.table import Table
from faircore.formatting import quote_value
from widgets import text
from widgets.form import Form, call_memoized

MAX_UNSCROLLED_ROWS, SCROLLED_HEIGHT_PX = 10, 420
VALUE_WIDTH_PX, COUNT_WIDTH_PX = 280, 80


def parse_values(table: Table, column: str) -> CategoricalColumn:
    """Return the distinct values of `column`, with `BLANK_VALUE` for any empty cells."""
    return parse_categories(table, column).with_blank_category()


def count_people(table: Table, column: str, options: ReadOptions) -> dict[str, int]:
    """Return the number of people with each value of `column`, weighting rows by any count columns."""
    count_columns = [options.count] if options.count else [options.decision_count, *options.other_counts]
    return call_memoized(_count_by_value, table, column, tuple(filter(None, count_columns)))


def create_table(column: str, value_count: int) -> DeltaGenerator:
    """Render the heading of the values of `column`, and return the container for their rows."""
    text.render_caption(f"Each value of {quote_value(column)}, and how many people have it")
    is_scrolled = value_count > MAX_UNSCROLLED_ROWS
    return st.container(height=SCROLLED_HEIGHT_PX if is_scrolled else "content", gap="xsmall")


def create_row(value: str, count: int) -> DeltaGenerator:
    """Render `value` and its `count`, and return the row's container."""
    row = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
    row.text(value, width=VALUE_WIDTH_PX)
    row.text(f"{count:,}", width=COUNT_WIDTH_PX)
    return row


def select_mark(form: Form, column: str, value: str, marks: Sequence[str], default: str) -> str:
    """Render a control that chooses one of `marks` for `value`."""
    return st.segmented_control(
        text.escape_markdown(f"{value} in {column}"),
        marks,
        default=default,
        required=True,
        label_visibility="collapsed",
        **form.store_as(f"mark.{column}:{value}"),
    )


def _count_by_value(table: Table, column: str, count_columns: tuple[str, ...]) -> dict[str, int]:
    categories = parse_values(table, column)
    weights = [np.nan_to_num(parse_numbers(table, name)[0]) for name in count_columns]
    counts = np.bincount(categories.codes, np.sum(weights, axis=0) if weights else None)
    return dict(zip(categories.names, map(int, counts), strict=True))
