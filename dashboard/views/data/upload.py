"""The upload form, shared by the Data and Audit pages."""

import copy
from functools import partial

import streamlit as st

from faircore.audit.assumptions import check_assumptions, count_assumptions
from faircore.audit.inputs import build_column_input
from faircore.audit.options import AuditOptions
from faircore.audit.results import Question
from faircore.data.assumptions import Reading, ReadingError
from faircore.data.datasets import TEMPLATES, read_template
from faircore.data.graph import Graph
from faircore.data.options import ReadOptions
from faircore.data.reading.assumptions.context import SHEET_FIELDS
from faircore.data.reading.builder import build_graph
from faircore.data.reading.files import read_tables
from faircore.data.reading.filters import filter_table
from faircore.data.reading.sources import Upload
from faircore.data.reading.validation import check_trainable
from faircore.data.table import InputTables, Table
from faircore.formatting import format_count
from faircore.reporting.text.audit.questions import describe_questions
from views.data import column_mapping, file_settings, overview, proxies
from widgets import errors, questions, text
from widgets.form import CACHE_SUFFIX, UPLOAD_KEY, Form, clear_state, compute_cached


def render_upload_form() -> None:
    """Render the uploaders and read options, followed by a preview once the files give a graph."""
    left, right = st.columns(2)
    with left:
        node_file = _upload_file("People", "CSV, Excel, Parquet, Stata, SPSS, SAS, a zip or a network file.")
    with right:
        edge_file = _upload_file("Links (optional)", "Who is linked to whom, by the people's ids.")
    result = None
    if node_file is None:
        clear_state(UPLOAD_KEY, CACHE_SUFFIX)
    else:
        with errors.handle_input_error(errors.render_data_error):
            result = _read_uploads(node_file, edge_file)
    if result:
        overview.render_new_study_preview(*result)
    else:
        _render_template_buttons()


def _upload_file(label: str, caption: str) -> Upload | None:
    if not (uploads := Form(UPLOAD_KEY).upload_files(label)):
        st.caption(caption)
    return next(iter(uploads), None)


def _read_uploads(node_file: Upload, edge_file: Upload | None) -> tuple[Graph, AuditOptions] | None:
    """Render the read options, and return the graph and audit options, or None while they are incomplete."""
    form = Form(f"{UPLOAD_KEY}.{hash(node_file)}")
    # A widget's state can be set only before it is rendered, so an answer is applied on the next run.
    for field, value in st.session_state.pop(f"{form.key}.answer", {}).items():
        st.session_state[form.store_as(field)["key"]] = value
    status_container = st.container()
    settings_container = st.expander(errors.FILE_SETTINGS_LABEL)
    # Sheet names are known only after a first read, but their selectors must survive a later failed one.
    sheet_names = st.session_state.get(f"{form.key}.sheets", ())
    with settings_container:
        parser_options = file_settings.select_parser_options(form)
        sheets_container = st.container()
    with sheets_container:
        options = ReadOptions().replace(**parser_options, **file_settings.select_sheets(form, sheet_names))
    with status_container:
        inputs = (node_file, edge_file, options)
        tables = compute_cached(
            f"{UPLOAD_KEY}.files",
            inputs,
            lambda: read_tables(*inputs),
            "Reading the files",
            partial(_store_answer, form),
        )
    if tables is None:
        return None
    if tables.sheet_names and not sheet_names:
        st.session_state[f"{form.key}.sheets"] = tables.sheet_names
        with sheets_container:
            file_settings.select_sheets(form, tables.sheet_names)

    # Another header row or sheet gives other columns, which resets the widgets below.
    columns = tables.nodes.columns[:-1] if options.all_sheets else tables.nodes.columns
    file_form, form = form, Form(f"{form.key}.{hash(columns)}")
    with settings_container:
        options = options.replace(where=file_settings.select_row_filter(form, tables.nodes))
        if tables.edges and not tables.id_column:
            edge_form = Form(f"{form.key}.{hash(edge_file)}")
            options = options.replace(**file_settings.select_endpoints(edge_form, tables.edges))
    with status_container:
        nodes = compute_cached(
            f"{UPLOAD_KEY}.rows", (tables, options), lambda: filter_table(tables.nodes, options), "Reading"
        )
        if nodes is None:
            return None
        _render_table_preview(nodes, tables.edges)
    filtered_tables = copy.replace(tables, nodes=nodes)
    defaults = column_mapping.suggest_roles(filtered_tables, options)
    roles = column_mapping.select_column_roles(form, filtered_tables, defaults, has_edges=bool(tables.edges))
    if roles is None:
        return None
    options, audit_options = roles.graph_options, roles.audit_options
    readings = st.session_state.setdefault(f"{form.key}.readings", [])
    for reading in readings:
        options = reading.apply_to(options)
    graph_inputs = proxies.select_proxies(tables, form.key, options, readings.append)
    _render_chosen_readings(readings)
    if graph_inputs is None:
        return None
    graph = compute_cached(
        f"{UPLOAD_KEY}.graph",
        graph_inputs,
        lambda: _build_checked_graph(*graph_inputs, audit_options),
        "Checking the data",
        readings.append,
    )
    if graph and not graph.group_names:
        st.info(
            "No group column is chosen, so no gap between groups can be measured. Choose one if you have it."
        )
    if graph is None or (tables.sheet_names and not _check_sheets(file_form, graph, audit_options)):
        return None
    return graph, audit_options


def _store_answer(form: Form, reading: Reading) -> None:
    """Set the file settings that `reading` states, from the next run."""
    st.session_state[f"{form.key}.answer"] = reading.changes


def _render_chosen_readings(readings: list[Reading]) -> None:
    """List the answers to `ReadingError`s, with a button that clears them."""
    if readings:
        with st.container(horizontal=True, vertical_alignment="center"):
            answers = "; ".join(reading.description for reading in readings)
            st.caption(text.escape_markdown(f"You answered: {answers}."), width="content")
            st.button("Undo", type="tertiary", on_click=readings.clear)


def _check_sheets(form: Form, graph: Graph, audit_options: AuditOptions) -> bool:
    """Return True, or render an open question about the sheets. A study stores only those that are read."""
    if audit_options.decision is None:
        return True

    sheet_questions = compute_cached(
        f"{UPLOAD_KEY}.questions",
        (graph, audit_options),
        lambda: _list_sheet_questions(graph, audit_options),
        "Checking the other sheets",
        partial(_store_answer, form),
    )
    if not sheet_questions:
        return sheet_questions is not None
    if reading := questions.select_reading(sheet_questions, form.key, "It is set under File settings."):
        _store_answer(form, reading)
        st.rerun()
    return False


def _list_sheet_questions(graph: Graph, options: AuditOptions) -> list[Question]:
    checks = check_assumptions(count_assumptions(build_column_input(graph, options), options), options)
    sheet_checks = [
        check
        for check in checks
        if any(reading.read_fields & SHEET_FIELDS for reading in check.assumption.alternatives)
    ]
    if sheet_checks and not sheet_checks[0].is_open and any(check.is_open for check in checks):
        # Another answer may make the sheets matter, and by then the study has only one.
        assumption = sheet_checks[0].assumption
        raise ReadingError(
            "Several sheets have the same columns. Which hold the people?",
            (assumption.applied, *assumption.alternatives),
        )
    return describe_questions(sheet_checks, options)


def _build_checked_graph(tables: InputTables, options: ReadOptions, audit_options: AuditOptions) -> Graph:
    graph = build_graph(tables, options)
    if audit_options.decision is None:
        check_trainable(graph)
    return graph


def _render_table_preview(nodes: Table, edges: Table | None) -> None:
    shape = f"{format_count(nodes.row_count, 'row')} and {format_count(len(nodes.columns), 'column')}"
    edge_source = f", and links from {edges.name}" if edges else ""
    text.render_caption(f"Read {shape} from {nodes.name}{edge_source}.")
    st.dataframe(nodes.get_preview(row_count=3))


def _render_template_buttons() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(
            "Most exports work as they are. To start from a template with made-up people:", width="content"
        )
        for file_name, label in TEMPLATES.items():
            st.download_button(
                label,
                read_template(file_name),
                file_name,
                icon=":material/download:",
                type="tertiary",
                on_click="ignore",
            )
