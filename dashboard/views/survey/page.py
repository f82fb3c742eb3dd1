"""The Survey page: plan and draw a follow-up survey, then add its answers and see what they change."""

from copy import replace

import streamlit as st

from faircore.formatting import format_date
from faircore.reporting.charts.audit import plot_survey_stages
from faircore.reporting.text.audit import survey as survey_text
from faircore.reporting.text.audit.headline import format_badge, get_headline_verdict
from faircore.selection.audit_subject import has_decisions
from faircore.survey.design import Survey
from faircore.survey.planning import DEFAULT_RESPONSE_RATE
from views.survey import plan, waves
from views.survey.subject import SurveySubject
from widgets import charts, current_study, errors, navigation, progress, text
from widgets.audit import SURVEY_ACTIONS, render_report_button

SIDE_WIDTH_PX, CHART_HEIGHT_PX = 320, 340
CHART_TOOLTIP = (
    "The shaded band is within the limit. Each interval covers every case that its verdict had to pass. A "
    "small survey can widen it, since the survey assumes nothing about why groups are blank."
)


@st.dialog("Ask more people", width="large")
def render_next_wave(subject: SurveySubject) -> None:
    plan.render_plan(subject, is_in_dialog=True)


def render_result(subject: SurveySubject, survey: Survey, can_ask_more: bool) -> None:
    """Render the wave that is out or else the verdict beside the one before, with the next step's buttons."""
    audit, key = subject.audit, subject.form.key
    note = survey_text.describe_survey_briefly(audit.survey) if audit.survey else ""
    if survey.has_wave_out:
        with text.render_finding(survey_text.describe_wave_out(survey), "Waiting for answers", note=note):
            if not subject.session_key:
                waves.render_list_button(subject, survey, len(survey.waves) - 1, "primary")
        return
    is_unsettled = audit.next_step.action in SURVEY_ACTIONS
    tone = text.TONES_BY_VERDICT[get_headline_verdict(audit)]
    with text.render_finding(audit.headline, format_badge(audit), tone, note):
        if not subject.session_key:
            render_report_button(audit, subject.study, "secondary" if is_unsettled else "primary")
        button_type: text.ButtonType = "primary" if is_unsettled else "secondary"
        if can_ask_more and st.button("Ask more people", f"{key}.more", type=button_type):
            render_next_wave(subject)


def render_play_button(subject: SurveySubject, survey: Survey) -> None:
    """Render the button that answers the wave that is out, or else another wave like the last."""
    size, key = len(survey.waves[-1].ids), f"{subject.form.key}.play"
    label = plan.PLAY_LABEL if survey.has_wave_out else f"Ask {size:,} more, and play them"
    is_clicked = st.button(label, key, type="primary", width="stretch")
    st.caption(plan.PLAY_NOTE)
    if is_clicked and survey.has_wave_out:
        plan.play_respondents(subject, survey, DEFAULT_RESPONSE_RATE)
    elif is_clicked and (planner := subject.get_planner()):
        plan.play_wave(subject, planner, size, plan.get_plan(planner).response_rate)


def render_survey(subject: SurveySubject, survey: Survey) -> None:
    """Render the result, its chart beside the ways to add answers, and the waves."""
    audit = subject.audit
    can_ask_more = not audit.survey or audit.survey.asked < audit.survey.population_size
    render_result(subject, survey, can_ask_more)
    row = charts.create_main_container().container(horizontal=True, gap="medium")
    with row.container(width=SIDE_WIDTH_PX):
        if subject.rehearsal and (can_ask_more or survey.has_wave_out):
            render_play_button(subject, survey)
        if subject.session_key:
            st.caption(
                "These groups were hidden on purpose. The play is not saved, and changes no other page."
            )
        else:
            waves.render_uploader(subject)
        for warning in audit.warnings:
            if warning.code.startswith("survey_"):
                st.warning(text.escape_markdown(warning.message))
    with row.container(gap=None):
        if audit.rows:
            st.markdown("**The ratio, with its interval**", help=CHART_TOOLTIP)
            stages = survey_text.list_survey_stages(audit)
            figure = (
                subject.rehearsal.plot_waves(survey)
                if subject.rehearsal
                else plot_survey_stages(audit.rows[0], stages)
            )
            charts.render_chart(
                figure,
                "The ratio and its interval, as answers come in",
                height=max(figure.layout.height, CHART_HEIGHT_PX),
            )
        else:
            text.render_summary(audit.headline, key="no-comparison")
    with st.container(gap="xsmall"):
        waves.render_waves(subject, survey)
    if audit.survey:
        st.caption(text.format_bullets([*audit.survey.sentences, audit.data.subject]))


def render_unused_survey(subject: SurveySubject, survey: Survey, reason: str) -> None:
    """Render why the survey does not fit the study's present columns, and the ways out."""
    with text.render_finding(survey_text.UNUSED_SURVEY_TEXT, "Survey not used", "uncertain"):
        current_study.render_edit_button("Change the columns back", "primary")
        warning = (
            "Every wave is deleted, with any answers that no model was trained on. This cannot be undone."
        )
        waves.render_removal(
            subject, "Delete the survey", warning, replace(survey, waves=()), subject.form.key
        )
    errors.render_data_error(reason)


text.render_title("Survey")
study = current_study.require_rows()
progress.render_progress(study)
if not has_decisions(study):
    navigation.stop_with_empty_state(
        "A survey settles an audit. Audit your own decisions, or train models first.", "Audit", "audit"
    )
subject = SurveySubject.from_study(study)
reasons = [warning.example for warning in study.graph.metadata.warnings if warning.code == "survey_unused"]
if not (survey := subject.survey):
    if subject.session_key or study.graph.grouping.counts.sum() < study.graph.node_count:
        plan.render_plan(subject)
    else:
        navigation.stop_with_empty_state(
            "Everyone's group is recorded, so there is nobody to ask.", "Audit", "audit"
        )
elif reasons and not subject.session_key:
    render_unused_survey(subject, survey, reasons[0])
else:
    render_survey(subject, survey)
if study.has_changed_answers:
    navigation.render_link("The models were trained without these answers. Train them again", "train")
if study.record.expires:
    st.warning(
        f"This server deletes the study on {format_date(study.record.expires.date())}. To add answers after "
        "that, export it with people's rows, under Studies."
    )
