"""The current study: its toolbar, the buttons that open another, and the fallback when there is none."""

from typing import Any

import streamlit as st

from faircore.audit.options import AuditOptions
from faircore.data.graph import Graph
from faircore.server.service import get_service
from faircore.studies.review import ReviewOptions
from faircore.studies.spec import REFERENCE_METHODS, StudySpec
from faircore.studies.storage.records import MAX_NAME_LENGTH
from faircore.studies.study import Study
from widgets import errors, navigation, session, text
lazy from faircore.data.datasets import load_dataset
lazy from faircore.lessons.examples import (
    EXAMPLE_DATASET,
    EXAMPLE_OPTIONS,
    NETWORK_EXAMPLE_DATASET,
    NETWORK_EXAMPLE_OPTIONS,
)
lazy from widgets import results
lazy from widgets.form import Form

OVERVIEW_VIEW, EDITOR_VIEW, UPLOAD_VIEW = "This study's data", "Its columns and values", "Your own files"
"""Options of the Data page's view selector."""
COPY_NOTICE = (
    "A change to what the models read is saved in a copy of this study, with no models. This one keeps them."
)
LENDING_EXAMPLE_SPEC = StudySpec(methods=(*REFERENCE_METHODS, "wod", "dfgr"), seeds=2, sweeps=("strength",))
LENDING_EXAMPLE_SIZE = 20_000
"""With 40% of groups hidden, the default 6,000 people are too few to show any model within the limit."""


def render_toolbar() -> None:
    """Render the current study's name, with buttons to rename it, switch study or start a new one."""
    if study := session.get_study():
        with st.container(horizontal=True, vertical_alignment="center", key="current-study"):
            st.markdown(f":material/folder_open: {format_study_name(study)}", width="content")
            render_rename_button(study, "bar")
            if st.button("Switch study", icon=":material/swap_horiz:", type="tertiary"):
                navigation.switch_page("studies")
            if st.button("New study", icon=":material/add:", type="tertiary"):
                start_new_study()
    elif session.get_study_id():
        # One message for both cases, so that it does not reveal whether another visitor's study exists.
        st.warning(
            "The study in this address was deleted, has expired or belongs to another visitor. Yours are "
            "under Studies.",
            icon=":material/link_off:",
        )


def format_study_name(study: Study) -> str:
    """Return the study's name as Markdown, with its id because names are not unique."""
    return f"**{text.escape_markdown(study.name)}** :gray-badge[{study.id}]"


def render_rename_button(study: Study, key_scope: str) -> None:
    """Render a popover that renames `study`. `key_scope` distinguishes two of them on one page."""
    key = f"rename-{key_scope}-{study.id}"
    # The keys include the name, so that saving a new one closes the popover.
    popover = st.popover("Rename", icon=":material/edit:", type="tertiary", key=f"{key}-{hash(study.name)}")
    with popover, st.form(key, border=False):
        name = st.text_input(
            "Name", study.name, max_chars=MAX_NAME_LENGTH, key=f"{key}-name-{hash(study.name)}"
        )
        if st.form_submit_button("Save name", key=f"{key}-save"):
            with errors.handle_input_error():
                session.get_store().rename_study(study.id, name)
                st.rerun()


def get_data_view_key(study: Study | None) -> str:
    """Return the session-state key of the Data page's view selector."""
    return f"{Form.from_study(study).key if study else 'data'}.view"


def start_new_study() -> None:
    """Open the upload form, which keeps any unfinished upload."""
    st.session_state[get_data_view_key(session.get_study())] = UPLOAD_VIEW
    navigation.switch_page("data")


def render_edit_button(label: str, button_type: text.ButtonType = "tertiary") -> None:
    """Render a button that opens the current study's column editor, even if an upload was begun."""
    if st.button(label, type=button_type, icon=":material/edit:"):
        st.session_state[get_data_view_key(session.get_study())] = EDITOR_VIEW
        navigation.switch_page("data")


def change_graph(study: Study, graph: Graph, **review_changes: Any) -> None:
    """Save another reading of the study's data. If that makes a copy, the copy becomes current."""
    session.set_study(session.get_store().change_graph(study.id, graph, **review_changes))


def render_lending_example_button(label: str, button_type: text.ButtonType) -> None:
    """Render a button that opens the lending example, training it unless its runs are cached."""
    if st.button(label, type=button_type, icon=":material/play_arrow:"):
        graph = _load_example("lending", size=LENDING_EXAMPLE_SIZE)
        session.set_study(get_service().start_study(session.get_store(), graph, LENDING_EXAMPLE_SPEC))
        st.rerun()


def render_hiring_example_button(label: str) -> None:
    """Render a button that opens a new audit of the simulated hiring data."""
    if st.button(label, icon=":material/fact_check:"):
        _open_example(EXAMPLE_DATASET, EXAMPLE_OPTIONS, "audit")


def render_network_example_button(button_type: text.ButtonType = "secondary") -> None:
    """Render a button that opens a new network analysis of the simulated promotions."""
    if st.button("Try a network example", type=button_type, icon=":material/hub:"):
        _open_example(NETWORK_EXAMPLE_DATASET, NETWORK_EXAMPLE_OPTIONS, "network")


def require_rows() -> Study:
    """Return the current study. If there is none or it has no rows, render a fallback and stop the script."""
    study = session.get_study()
    if study is None:
        _render_no_study()
        st.stop()
    if not study.has_rows:
        _render_exported_results(study)
        st.stop()
    return study


@st.cache_resource(show_spinner=False)
def _load_example(dataset_name: str, **dials: float) -> Graph:
    return load_dataset(dataset_name, dials=dials)


def _open_example(dataset_name: str, options: AuditOptions, page: str) -> None:
    review = ReviewOptions(**dict(options))
    session.set_study(session.get_store().add_graph(_load_example(dataset_name), review))
    navigation.switch_page(page)


def _render_no_study() -> None:
    has_saved_studies = bool(session.list_studies())
    text.render_summary(
        "No study is open." if has_saved_studies else "There is no study yet.",
        "Start with your own file, or with an example.",
    )
    with st.container(horizontal=True):
        if st.button("Upload a file", type="primary"):
            start_new_study()
        render_lending_example_button("Use the example", "secondary")
        if has_saved_studies:
            navigation.render_link("Open a saved study", "studies")


def _render_exported_results(study: Study) -> None:
    audit = study.record.exported_audit
    text.render_summary(
        *audit.sentences[:1] if audit else (),
        "This study was exported without people's rows, so it holds figures only.",
    )
    if audit:
        if audit.groups:
            text.render_table(audit.groups)
        st.markdown(text.format_bullets(audit.sentences[1:]))
    results.render_model_results(study)
    st.caption("To change anything, upload the original file or ask for an export with people's rows.")
