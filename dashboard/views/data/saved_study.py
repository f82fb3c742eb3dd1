"""The column editor for the current study, which needs no new upload."""

import uuid

import streamlit as st

from faircore.data.graph import Graph
from faircore.data.reading.rebuild import can_rebuild, get_stored_tables, rebuild_graph, recover_options
from faircore.data.reading.validation import check_trainable
from faircore.data.summary import describe_graph
from faircore.studies.study import Study
from views.data import column_mapping, decision, overview
from views.data.column_mapping import ColumnRoles
from widgets import current_study, navigation, session, text
from widgets.form import Form, call_memoized, compute_cached

KEY = "data.study"


def render_study_editor(study: Study) -> None:
    """Render the editor and, once anything is changed, a preview to save."""
    graph, review = study.graph, study.review
    assert graph.encoding is not None
    # The form resets whenever what it edits is saved, here or on another page.
    saved_state = study.record.graph_file, review.decision, review.threshold, review.lower_is_favourable
    form = Form.from_study(study, *saved_state, st.session_state.get(f"{KEY}.{study.id}.revision"))
    tables = get_stored_tables(graph)
    options = call_memoized(lambda *_: recover_options(graph), tables.nodes, form.key)
    assigned = dict(column_mapping.list_roles(options, decision.get_decision_name(tables.nodes, review)))
    saved = ColumnRoles(options.replace(drop=[name for name in options.drop if name not in assigned]), review)
    if can_rebuild(graph):
        roles = column_mapping.select_column_roles(form, tables, saved, has_edges=graph.encoding.had_links)
    else:
        st.caption("An earlier version saved only this column. To change other roles, upload the file again.")
        name = decision.select_decision_column(form, tables.nodes, review)
        audit_options = decision.select_decision_rule(form, tables.nodes, name, review, options)
        roles = ColumnRoles(saved.options, audit_options) if audit_options else None
    if roles != saved:
        _render_changes(study, roles and _build_changed_graph(study, roles, saved), roles)


def _build_changed_graph(study: Study, roles: ColumnRoles, saved: ColumnRoles) -> Graph | None:
    """Return the study's graph under `roles`, which is the same object if it needs no rebuilding."""
    graph = study.graph
    # Another decision column can be audited beside trained models, whose inputs must stay as they are.
    if roles.graph_options == saved.graph_options or (
        roles.options == saved.options and (study.runs or not can_rebuild(graph))
    ):
        return graph

    def build_checked_graph() -> Graph:
        rebuilt = rebuild_graph(graph, roles.graph_options)
        if roles.audit_options.decision is None:
            check_trainable(rebuilt)
        return rebuilt

    return compute_cached(f"{KEY}-graph", (graph, roles), build_checked_graph, "Checking the data")


def _render_changes(study: Study, graph: Graph | None, roles: ColumnRoles | None) -> None:
    if graph:
        text.render_summary(describe_graph(graph), key="preview")
    with st.bottom, st.container(horizontal=True, vertical_alignment="center", border=True):
        if st.button("Save changes", type="primary", disabled=not graph) and graph and roles:
            _save_changes(study, graph, roles)
        st.button("Discard changes", on_click=_reset_form, args=(study,))
        if graph is None:
            st.caption("Something above needs your attention first.")
        elif graph is not study.graph and study.runs:
            st.caption(current_study.COPY_NOTICE)
    if graph and roles:
        overview.render_overview(graph, roles.audit_options)


def _save_changes(study: Study, graph: Graph, roles: ColumnRoles) -> None:
    review, audit_options = study.review, roles.audit_options
    changes = audit_options.model_dump(include={"decision", "threshold", "lower_is_favourable"})
    if audit_options.decision != review.decision:
        changes["audited"] = "own"
    assert graph.table is not None
    unavailable = {*roles.graph_options.drop, *roles.options.group}
    for field in ("by", "control"):
        changes[field] = [
            name for name in getattr(review, field) if graph.table.match_column(name) not in unavailable
        ]
    if graph is study.graph:
        session.update_review(study, **changes)
    else:
        current_study.change_graph(study, graph, **changes)
    _reset_form(study)
    navigation.switch_page("audit" if audit_options.decision else "train")


def _reset_form(study: Study) -> None:
    st.session_state[f"{KEY}.{study.id}.revision"] = uuid.uuid4()
