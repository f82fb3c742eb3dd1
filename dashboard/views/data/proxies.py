"""The upload form's group proxies: US surnames and ZIP codes, uploaded share tables, or probabilities."""

import copy
from collections.abc import Callable
from typing import Any

import streamlit as st

from faircore.data.assumptions import Reading
from faircore.data.options import ReadOptions
from faircore.data.reading.files import read_proxy_tables
from faircore.data.reading.proxies.shares import (
    CENSUS_GROUPS,
    SHARE_AFFIX,
    classify_heading,
    read_share_table,
)
from faircore.data.reading.sources import Upload, hash_files
from faircore.data.table import InputTables
from widgets import text
from widgets.form import Form, compute_cached


def select_proxies(
    tables: InputTables, key: str, options: ReadOptions, on_reading: Callable[[Reading], object]
) -> tuple[InputTables, ReadOptions] | None:
    """Return `tables` and `options` with the selected proxies, or None if a share table is invalid."""
    form = Form(f"{key}.proxies")
    columns = [name for name in tables.nodes.columns if name not in (options.label, *options.group)]
    is_suggested = not options.group and any(map(classify_heading, columns))
    with st.expander("Infer groups from names, postcodes or chances", expanded=is_suggested):
        st.caption(
            "Clues estimate the gap where groups are not recorded. They are never model inputs, and no name "
            "leaves the computer that runs faircore."
        )
        census_tab, tables_tab, probabilities_tab = st.tabs(
            ["US Census", "Your own tables", "Your own chances"]
        )
        with census_tab:
            proxy_options = _select_census_columns(form, columns)
        with tables_tab:
            st.caption(
                "For any country and any kind of group. A table has a column that your file has too, such as "
                "a surname or a postcode, and a column of shares or counts for each group."
            )
            uploads = form.upload_files("Tables of group shares", is_multiple=True)
        with probabilities_tab:
            proxy_options["chances"] = _select_probability_columns(form, columns)
        parsed = compute_cached(
            form.key,
            (tables, uploads, options.clue_kind, options.encoding),
            lambda: _read_share_tables(tables, uploads, options),
            "Reading the clues",
            on_reading,
        )
        if parsed is None:
            return None
        tables, group_names = parsed
        if proxy_options["surname"] or proxy_options["zip_code"]:
            group_names = [*group_names, *CENSUS_GROUPS.values()]
        new_names = options.group_names | _rename_groups(form, group_names)
        return tables, options.replace(**proxy_options, group_names=new_names)


def _select_census_columns(form: Form, columns: list[str]) -> dict[str, Any]:
    st.caption("For people in the United States, the 2010 Census estimates race and Hispanic origin.")
    left, right = st.columns(2)
    surname_column = form.select_one("Surname column", columns, container=left)
    zip_code_column = form.select_one("ZIP code column", columns, container=right)
    return {"surname": surname_column, "zip_code": zip_code_column}


def _select_probability_columns(form: Form, columns: list[str]) -> dict[str, str]:
    """Return the column of membership probabilities for each group name."""
    selected_columns = form.select_many(
        "Columns of chances",
        columns,
        help="One for each group, adding up to 1 or 100%. A single column is set against everyone else.",
    )
    columns_by_group: dict[str, str] = {}
    for column in selected_columns:
        label = text.escape_markdown(f"The group in {column}")
        group = st.text_input(label, SHARE_AFFIX.sub("", column), **form.store_as(f"group.{column}")).strip()
        columns_by_group[column if not group or group in columns_by_group else group] = column
    return columns_by_group


def _read_share_tables(
    tables: InputTables, uploads: tuple[Upload, ...], options: ReadOptions
) -> tuple[InputTables, list[str]]:
    """Return `tables` with the uploaded share tables added, and the names of their groups."""
    proxy_tables = read_proxy_tables(uploads, tables.nodes.decimal, options.encoding)
    group_names = [*read_share_table(table, tables.nodes, options).groups for table in proxy_tables]
    if proxy_tables:
        file_hashes = tables.file_hashes | hash_files(*uploads)
        tables = copy.replace(tables, proxy_tables=proxy_tables, file_hashes=file_hashes)
    return tables, group_names


def _rename_groups(form: Form, group_names: list[str]) -> dict[str, str]:
    if not group_names:
        return {}
    with st.popover("Rename the clues' groups", type="tertiary", icon=":material/edit:"):
        st.caption("Give a group the name that your file uses. Groups with the same name become one.")
        new_names = {
            group: st.text_input(text.escape_markdown(group), **form.store_as(f"name.{group}")).strip()
            for group in dict.fromkeys(group_names)
        }
    return {group: new_name for group, new_name in new_names.items() if new_name}
