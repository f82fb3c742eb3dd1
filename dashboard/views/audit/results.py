"""An audit on the page: its next step, its findings table, and the evidence behind a click."""

from copy import replace

import streamlit as st

from faircore.audit.gaps import compute_gap_sensitivity
from faircore.audit.results import Audit
from faircore.audit.statistics import AuditStatistics
from faircore.reporting.blocks import Bullets, Section, iter_block_text
from faircore.reporting.findings_table import render_findings_table
from faircore.reporting.sections import (
    URGENT_WARNING_CODES,
    build_adjusted_section,
    build_counts_section,
    build_errors_section,
    build_findings_section,
    build_sources_section,
    list_warning_messages,
)
from faircore.reporting.text.audit.sensitivity import build_sensitivity_rows
from faircore.reporting.text.glossary import find_glossary_terms
from faircore.studies.study import Study
from views.audit import controls
from widgets import blocks, charts, current_study, navigation, session, text
from widgets.audit import SURVEY_ACTIONS, get_audit, render_nyc144_popover, render_report_button
from widgets.form import Form

REPORT_ACTIONS = ("file_report", "review_controls")
"""The next steps whose button is the report's."""
COLUMN_ACTIONS = ("add_controls", "find_alternative")
"""The next steps that need a column besides the decision and the groups."""


def render_next_step(study: Study, audit: Audit) -> None:
    """Render the button of the next step, if the study allows it, above the downloads."""
    step = audit.next_step
    if study.has_wave_out:
        step = replace(step, action="remind_respondents", label="Add the answers")
    has_columns = bool(controls.list_adjustment_columns(study, as_control=True))
    has_button = step.action not in REPORT_ACTIONS and (has_columns or step.action not in COLUMN_ACTIONS)
    label = text.escape_markdown("Upload more records" if step.action == "add_records" else step.label)
    if has_button and st.button(label, type="primary"):
        match step.action:
            case "compare_within":
                session.update_review(study, by=[step.column])
                st.rerun()
            case "add_controls":
                _render_controls_dialog(study)
            case action if action in SURVEY_ACTIONS:
                navigation.switch_page("survey")
            case "hide_fewer_groups":
                navigation.switch_page("train")
            case "find_alternative" | "compare_models" | "test_model":
                navigation.switch_page("tradeoff" if study.runs else "train")
            case "check_decision":
                st.session_state[current_study.get_data_view_key(study)] = current_study.EDITOR_VIEW
                navigation.switch_page("data")
            case _:
                current_study.start_new_study()
    render_report_button(audit, study, "secondary" if has_button else "primary")


def render_table(audit: Audit, statistics: AuditStatistics, gamma: float) -> None:
    """Render the findings table, with its intervals at `gamma` times the odds of nonresponse."""
    if audit.rows:
        rows = build_sensitivity_rows(audit, statistics, gamma)
        charts.create_main_container().html(render_findings_table(audit, rows))


def render_caveats(audit: Audit) -> None:
    """Render the urgent data warnings, and one line for each assumption that leaves the verdict as it is."""
    for warning in audit.warnings:
        if warning.code in URGENT_WARNING_CODES:
            st.warning(text.escape_markdown(warning.message))
    if audit.assumptions:
        lines = (f"**Assumed:** {text.escape_markdown(note.text)}" for note in audit.assumptions)
        st.caption("  \n".join(lines), help="The other readings that faircore tried give the same verdict.")


def render_details(study: Study, audit: Audit, statistics: AuditStatistics, gamma: float) -> None:
    """Render each part of the evidence in an expander. Strata and Local Law 144's tables start open."""
    form, has_strata = Form.from_study(study), bool(audit.strata)
    if audit.detail_rows:
        expander = st.expander(
            "Other comparisons",
            has_strata,
            type="compact",
            key=f"{form.key}.details-{has_strata}",
            on_change="rerun",
        )
        if expander.open:
            expander.html(render_findings_table(audit, is_detail=True))
    is_revealed = statistics.pooled[0].true_counts is not None and st.toggle(
        "Reveal the hidden groups",
        help="These groups were hidden on purpose, so each answer can be checked.",
        **form.store_as("reveal"),
    )
    if is_revealed:
        audit = get_audit(study, statistics, reveal=True)
    certainty = build_findings_section(
        audit, lambda gap: compute_gap_sensitivity(statistics, audit, gap, gamma) if gamma > 1 else None
    )
    sections = [
        replace(certainty, collapsed=not is_revealed),
        replace(build_counts_section(audit), collapsed=bool(audit.rows) and not audit.standard),
        *(
            replace(build_section(audit), collapsed=True)
            for build_section in (build_adjusted_section, build_errors_section, build_sources_section)
        ),
        Section("Notes on the data", [Bullets(list_warning_messages(audit))], collapsed=True),
    ]
    terms = find_glossary_terms(*iter_block_text(sections))
    definitions = Bullets([f"{term}: {definition}" for term, definition in terms.items()])
    render_nyc144_popover(audit, study)
    with st.container(gap="xsmall"):
        blocks.render_blocks([*sections, Section("Terms", [definitions], collapsed=True)], form.key)


@st.dialog("Compare like for like")
def _render_controls_dialog(study: Study) -> None:
    columns = st.pills(
        "Which columns may legitimately affect the decision?",
        controls.list_adjustment_columns(study, as_control=True),
        selection_mode="multi",
        format_func=text.escape_markdown,
    )
    st.caption("A column can itself carry bias, so choose only those that you could defend.")
    if st.button("Compare", type="primary", disabled=not columns):
        session.update_review(study, control=columns)
        st.rerun()
