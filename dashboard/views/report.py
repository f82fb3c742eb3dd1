"""The Report page: the HTML report and the CSV tables as downloads, and a preview of the first page."""

import streamlit as st

from faircore.reporting.html_report import render_report
from faircore.selection.audit_subject import has_decisions
from faircore.studies.storage.records import MAX_NAME_LENGTH
from widgets import charts, current_study, navigation, progress, session, text
from widgets.audit import (
    render_audit_finding,
    render_csv_buttons,
    render_nyc144_popover,
    render_report_button,
    require_settled_audit,
)
from widgets.binding import bind_value

text.render_title("Report")
study = session.get_study()
if study and not study.has_rows:
    render_report_button(None, study)
study = current_study.require_rows()
progress.render_progress(study)
if not has_decisions(study):
    navigation.stop_with_empty_state(
        "There is nothing to report yet. Audit your own decisions, or train models first.", "Audit", "audit"
    )
audit = require_settled_audit(study)
with render_audit_finding(audit, has_next_step=False):
    render_report_button(audit, study)
    render_nyc144_popover(audit, study)
preview_column, options_column = st.columns([10, 3], gap="medium")
with options_column, st.container(gap="xsmall"):
    st.text_input(
        "Prepared by",
        max_chars=MAX_NAME_LENGTH,
        placeholder="Your name and role",
        **bind_value(study, "prepared_by", study.review.prepared_by),
    )
    st.caption("The report opens offline and lists no person. For a PDF, print it.")
    if study.graph.edges.size and not study.graph.metadata.links_are_similarity:
        st.caption("The download adds the network analysis, which this preview omits.")
    st.markdown("**Spreadsheets**", help="CSV files. Only “Each person's decision” holds rows about people.")
    render_csv_buttons(audit, study)
with preview_column, charts.create_main_container():
    st.iframe(
        render_report(audit, study, study.review, first_page_only=True),
        height="stretch",
        alt="The report's first page",
    )
