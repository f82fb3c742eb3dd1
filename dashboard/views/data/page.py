"""The Data page: the current study's data, or an upload, simulation or benchmark for a new study."""

import streamlit as st

from faircore.audit.options import AuditOptions
from faircore.data.summary import describe_graph
from views.data import datasets, overview, saved_study, upload
from widgets import current_study, navigation, session, text
from widgets.current_study import EDITOR_VIEW, OVERVIEW_VIEW, UPLOAD_VIEW

DATASET_SELECTORS = {
    "Simulated example": datasets.select_simulation,
    "Public benchmark": datasets.select_benchmark,
}

text.render_title("Data")
study = session.get_study()
graph = study.graph if study and study.has_rows else None
study_views = [OVERVIEW_VIEW, EDITOR_VIEW] if graph and graph.table and graph.encoding else [OVERVIEW_VIEW]
views = [*(study_views if graph else []), UPLOAD_VIEW, *DATASET_SELECTORS]
view_key = current_study.get_data_view_key(study)
if st.session_state.get(view_key) not in views:
    st.session_state[view_key] = views[0]
finding_container = st.container()
view = st.segmented_control(
    "Data to show", views, required=True, label_visibility="collapsed", key=view_key, persist_state="session"
)
if study and graph and view in study_views:
    with finding_container, text.render_finding(describe_graph(graph)):
        if study.review.decision:
            navigation.render_link("Audit decisions", "audit")
        else:
            navigation.render_link("Train models", "train")
    if view == EDITOR_VIEW:
        saved_study.render_study_editor(study)
    else:
        overview.render_overview(graph, study.review)
    st.stop()

with finding_container:
    text.render_finding(
        "Start a new study from a table with one row for each person, or from built-in data.",
        note="Blank groups are fine, and nothing needs editing first.",
    )
if view == UPLOAD_VIEW:
    upload.render_upload_form()
elif view and (dataset_graph := DATASET_SELECTORS[view]()):
    overview.render_new_study_preview(dataset_graph, AuditOptions())
