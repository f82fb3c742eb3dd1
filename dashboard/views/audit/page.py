"""The Audit page: the user's own decisions, or one model's, compared across groups."""

import streamlit as st

from faircore.selection.audit_subject import has_decisions
from views.audit import controls, results
from views.data import upload
from widgets import current_study, navigation, progress, questions, session, text
from widgets.audit import get_audit, get_statistics, render_audit_finding

text.render_title("Audit")
if session.get_study() is None:
    text.render_summary(
        "Upload a table with one row for each person, the decision or score that they got, and their group "
        "where you know it. Blank groups are fine."
    )
    current_study.render_hiring_example_button("Try a simulated hiring file")
    upload.render_upload_form()
    st.stop()
study = current_study.require_rows()
progress.render_progress(study)
if not has_decisions(study):
    text.render_summary("There is nothing to audit yet. Choose a column of decisions, or train models.")
    if study.graph.table:
        current_study.render_edit_button("Choose a column of decisions", "primary")
    navigation.render_link("Train models", "train")
    st.stop()

finding_container = st.container()
options_row = st.container(horizontal=True, gap="xsmall", key="audit-options")
main_options = options_row.container(horizontal=True, gap=12)
more_options = options_row.popover("More", icon=":material/tune:", key="audit-more")
with main_options:
    controls.render_subject_controls(study, more_options)
with finding_container:
    statistics = get_statistics(study)
audit = statistics and get_audit(study, statistics)
# The controls are rendered even when the audit fails, so that the option at fault can be corrected.
with main_options:
    if statistics and audit:
        controls.render_reference_selectors(study, statistics, audit)
        controls.render_limit_inputs(study, audit)
    controls.render_adjustment_selectors(study, more_options)
with more_options:
    controls.render_nyc144_toggles(study)
if statistics and audit and audit.questions:
    with finding_container:
        questions.render_study_question(study, audit.questions)
elif statistics and audit:
    with finding_container, render_audit_finding(audit):
        results.render_next_step(study, audit)
    table_container = st.container()
    with st.container(horizontal=True, vertical_alignment="center", gap="large"):
        gamma = controls.select_gamma(study, audit)
        if audit.unknown_group:
            navigation.render_link(
                "See the survey" if audit.survey else "Ask a sample for their group", "survey"
            )
    with table_container:
        results.render_table(audit, statistics, gamma)
    results.render_caveats(audit)
    results.render_details(study, audit, statistics, gamma)
if study.graph.table:
    label = "Change columns or values" if study.review.decision else "Audit a column of your own"
    current_study.render_edit_button(label)
