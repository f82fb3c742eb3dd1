"""Planning and drawing the next wave of a survey."""

import streamlit as st

from faircore.reporting.charts.audit import plot_survey_plan
from faircore.reporting.text.audit.survey import describe_plan, describe_survey_purpose
from faircore.selection.cache import get_or_compute
from faircore.stats.suppression import MIN_CELL_SIZE
from faircore.survey.answers import simulate_answers
from faircore.survey.design import Survey
from faircore.survey.frame import FILE_ROW_HEADING, ROW_NUMBER_HEADING
from faircore.survey.planning import SurveyPlan, SurveyPlanner
from views.survey.subject import SurveySubject
from widgets import charts, errors, text

CONTROLS_WIDTH_PX = 260
RATE_STEP_PERCENT = 5
NEW_WAVE_KEY = "survey-new-wave"
"""The session-state key of the wave that was just drawn, whose list the next run downloads."""
PLAY_LABEL = "Play the respondents"
PLAY_NOTE = "The true groups of this built-in data are known, so faircore can answer for those drawn."


def render_plan(subject: SurveySubject, *, is_in_dialog: bool = False) -> None:
    """Render the chance of a settled verdict, its controls, and the button that draws the wave."""
    if not (planner := subject.get_planner()):
        return
    if not planner.population_size:
        text.render_summary("Everyone with no recorded group has been drawn already.", key="next-wave")
        return
    finding_container = st.container()
    row = (st if is_in_dialog else charts.create_main_container()).container(horizontal=True, gap="medium")
    with row.container(width=CONTROLS_WIDTH_PX, border=True):
        plan, size = _select_plan(subject, planner)
        if (heading := planner.frame.id_column) in (ROW_NUMBER_HEADING, FILE_ROW_HEADING):
            st.caption(f"The data has no id column, so the list gives each person's {heading}.")
    with row:
        figure = plot_survey_plan(plan, size)
        charts.render_chart(figure, "The chance of a settled verdict, by the number asked", key="survey-plan")
    text.render_caption(subject.audit.data.subject)
    headline, key = describe_plan(plan, size), subject.form.key
    with finding_container:
        if is_in_dialog:
            text.render_summary(headline, key="next-wave")
            actions = st.container(horizontal=True)
        else:
            actions = text.render_finding(headline, note=describe_survey_purpose(subject.audit))
    with actions, errors.handle_input_error(errors.render_data_error):
        if not subject.session_key and st.button(
            "Draw and download the list", f"{key}.draw", type="primary", icon=":material/download:"
        ):
            subject.save(survey := planner.draw_wave(max(size, MIN_CELL_SIZE)))
            st.session_state[NEW_WAVE_KEY] = survey.waves[-1]
            st.rerun()
        if subject.rehearsal and st.button(
            PLAY_LABEL,
            f"{key}.play-new",
            PLAY_NOTE,
            type="primary" if subject.session_key else "secondary",
        ):
            play_wave(subject, planner, size, plan.response_rate)


def play_wave(subject: SurveySubject, planner: SurveyPlanner, size: int, response_rate: float) -> None:
    """Draw a wave and answer it. Its seed, which also chooses who replies, differs from the last wave's."""
    survey = planner.draw_wave(max(size, MIN_CELL_SIZE), seed=len(planner.survey.waves))
    play_respondents(subject, survey, response_rate)


def play_respondents(subject: SurveySubject, survey: Survey, response_rate: float) -> None:
    """Answer the waves of `survey` that are out with the true groups, save it, and rerun."""
    assert subject.rehearsal
    subject.save(simulate_answers(survey, subject.rehearsal.complete_graph, response_rate))
    st.rerun()


def get_plan(
    planner: SurveyPlanner, response_rate: float | None = None, size: int | None = None
) -> SurveyPlan:
    """Return the cached result of `planner.compute_plan`."""
    return get_or_compute(planner, (response_rate, size), lambda: planner.compute_plan(response_rate, size))


def _select_plan(subject: SurveySubject, planner: SurveyPlanner) -> tuple[SurveyPlan, int]:
    """Render the size and the response rate. An empty size follows the plan's recommendation."""
    form, size_container = subject.form, st.container()
    step_count = max(round(100 * get_plan(planner).response_rate / RATE_STEP_PERCENT), 1)
    percent = st.slider(
        "Share expected to answer",
        min_value=RATE_STEP_PERCENT,
        max_value=100,
        value=step_count * RATE_STEP_PERCENT,
        step=RATE_STEP_PERCENT,
        format="%d%%",
        help="It changes the chance and the recommended number, but not who is drawn.",
        **form.store_as("response-rate"),
    )
    recommended_size = get_plan(planner, percent / 100).recommended_size
    size = size_container.number_input(
        "People to ask",
        min_value=MIN_CELL_SIZE,
        value=None,
        step=50,
        placeholder=f"{recommended_size:,} (recommended)",
        help="They are drawn at random, favouring those whose answer could change the gap most.",
        **form.store_as("size"),
    )
    return get_plan(planner, percent / 100, size), min(size or recommended_size, planner.population_size)
