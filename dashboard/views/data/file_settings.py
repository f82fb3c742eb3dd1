"""The upload form's parser options and row filter. Each function returns fields of `ReadOptions`."""

from typing import Any

import streamlit as st

from faircore.data.reading.parsing.categories import factorize_cells, get_natural_sort_key
from faircore.data.table import Table
from widgets import text
from widgets.form import MAX_VALUE_OPTIONS, Form

AUTO_DETECT_LABEL = "As the file shows"
FORMAT_SELECTORS = frozendict(
    decimal=("Decimal mark", {"point": "Point, as in 1,200.50", "comma": "Comma, as in 1.200,50"}),
    date_order=("Dates", {"day-first": "Day first, as in 31/01", "month-first": "Month first, as in 01/31"}),
    encoding=(
        "Text encoding",
        {
            "cp1252": "Western European",
            "cp1250": "Central European",
            "cp1251": "Cyrillic",
            "cp1253": "Greek",
            "cp1254": "Turkish",
            "cp932": "Japanese",
            "gb18030": "Chinese",
            "mac_roman": "Old Macintosh",
            "utf-16": "UTF-16 (Excel's Unicode Text)",
        },
    ),
)
"""The selectbox label and the option labels for each `ReadOptions` field."""


def select_parser_options(form: Form) -> dict[str, Any]:
    """Return the options that can be set before the file is read."""
    left, middle, right = st.columns(3)
    options: dict[str, Any] = {
        "header_row": left.number_input(
            "Header row",
            min_value=0,
            value=None,
            placeholder=AUTO_DETECT_LABEL,
            help="The number of the row that names the columns, or 0 if none does.",
            **form.store_as("header_row"),
        ),
        "skip_rows": middle.text_input(
            "Rows to leave out", placeholder="Such as 2, 10-12", **form.store_as("skip_rows")
        ),
    }
    options["missing_values"] = form.select_many(
        "Values that mean missing",
        (),
        accept_new_options=True,
        placeholder="Such as -99, or age=8888",
        help="Type a value for every column, or column=value for one.",
        container=right,
    )
    for container, (field, (label, titles)) in zip(st.columns(3), FORMAT_SELECTORS.items(), strict=True):
        options[field] = container.selectbox(
            label,
            titles,
            index=None,
            format_func=titles.__getitem__,
            placeholder="UTF-8" if field == "encoding" else AUTO_DETECT_LABEL,
            **form.store_as(field),
        )
    return options


def select_sheets(form: Form, sheet_names: tuple[str, ...]) -> dict[str, Any]:
    """Return which of a workbook's sheets, or a zip's members, hold the nodes and the edges."""
    if not sheet_names:
        return {}
    left, middle, right = st.columns(3, vertical_alignment="bottom")
    return {
        "sheet": left.selectbox(
            "People are in", sheet_names, index=None, placeholder=AUTO_DETECT_LABEL, **form.store_as("sheet")
        ),
        "links_sheet": middle.selectbox(
            "Links are in",
            ["", *sheet_names],
            index=None,
            format_func=lambda name: name or "No links",
            placeholder=AUTO_DETECT_LABEL,
            **form.store_as("links_sheet"),
        ),
        "all_sheets": right.checkbox(
            "Add the other sheets with the same columns", **form.store_as("all_sheets")
        ),
    }


def select_endpoints(form: Form, edges: Table) -> dict[str, Any]:
    """Return the `source` and `target` columns of an edge table that has more than two."""
    if len(edges.columns) <= 2:
        return {}
    left, middle, _ = st.columns(3)
    return {
        "source": form.select_one("One end of a link", edges.columns, none_label="Automatic", container=left),
        "target": form.select_many(
            "Its other end, or ends", edges.columns, placeholder="Automatic", container=middle
        ),
    }


def select_row_filter(form: Form, table: Table) -> dict[str, list[str]]:
    """Return the `where` option: for each filtered column, the values of the rows to keep."""
    left, right = st.columns([1, 2])
    columns = form.select_many(
        "Keep only some rows, by", table.columns, placeholder="Keep every row", container=left
    )
    values_by_column = {}
    for column in columns:
        distinct_values = factorize_cells(table.get_text(column))[0][:MAX_VALUE_OPTIONS].to_pylist()
        values_by_column[column] = form.select_many(
            text.escape_markdown(f"Keep rows whose {column} is"),
            sorted(distinct_values, key=get_natural_sort_key),
            placeholder="Anything",
            accept_new_options=True,
            container=right,
        )
    return {column: values for column, values in values_by_column.items() if values}
