"""The Learn page. Its widgets are bound to query parameters, so that a link reproduces a lesson."""

from typing import Any
from urllib.parse import urlencode

import streamlit as st

from faircore.data.graph import Graph
from faircore.lessons.course import LESSONS
from faircore.lessons.lesson import ControlValues, Lesson, LessonControl, LessonPlan, LessonResult
from faircore.server.addresses import build_external_url
from faircore.server.service import get_service
from faircore.studies.study import Study
from widgets import charts, errors, progress, session, text
lazy from faircore.data.datasets import load_dataset

URL_BINDING: dict[str, Any] = {"bind": "query-params"}
LESSONS_BY_TITLE = {f"{number}. {lesson.title}": lesson for number, lesson in enumerate(LESSONS, 1)}
CONTROLS_WIDTH_PX, CHART_HEIGHT_PX = 250, 320


def render_control(control: LessonControl) -> int:
    """Render a lesson's control, and return its percentage or the index of its selected option."""
    if control.options:
        option = st.selectbox(
            control.label, control.options, control.default, key=control.name, **URL_BINDING
        )
        index = control.options.index(option)
        if control.button:
            st.button(
                control.button,
                type="primary",
                width="stretch",
                disabled=option == control.options[-1],
                on_click=select_next_option,
                args=(control,),
            )
        return index
    return st.slider(
        control.label,
        0,
        control.maximum,
        control.default,
        control.step,
        "%d%%",
        key=control.name,
        **URL_BINDING,
    )


def select_next_option(control: LessonControl) -> None:
    index = control.options.index(st.session_state[control.name])
    st.session_state.update(
        {control.name: control.options[min(index + 1, len(control.options) - 1)], "reveal": True}
    )


def reset_lessons() -> None:
    for lesson in (*LESSONS, *(lesson.sequel for lesson in LESSONS if lesson.sequel)):
        st.session_state[f"guess-{lesson.name}"] = None
        for control in lesson.controls:
            default = control.options[control.default] if control.options else control.default
            st.session_state[control.name] = default
    hide_answer()


def hide_answer() -> None:
    st.session_state["reveal"] = False


def restore_settings() -> None:
    """Restore the widgets on returning to the page, since leaving it clears their query parameters."""
    settings = st.session_state.pop("lesson-settings", {})
    is_unchanged = all(st.session_state.get(name, value) == value for name, value in settings.items())
    if settings and is_unchanged and st.query_params.keys() <= {"study"}:
        st.session_state.update(settings)
        st.rerun()


def load_graph(plan: LessonPlan) -> Graph:
    return load_dataset(plan.dataset, dials=plan.parameters)


def start_training(plan: LessonPlan) -> Study | None:
    """Return the study that trains `plan`, started once per plan, or None if the plan trains nothing."""
    if plan.spec is None:
        return None
    previous_plan, study = st.session_state.get("lesson-study", (None, None))
    if plan != previous_plan or not study.record_path.exists():
        study = get_service().start_study(session.get_store(), load_graph(plan), plan.spec, is_lesson=True)
        st.session_state["lesson-study"] = plan, study
    return study


@st.cache_resource(max_entries=128, show_spinner=False)
def get_result(
    lesson_name: str, values: ControlValues, _lesson: Lesson, _study: Study | None
) -> LessonResult:
    """Return the lesson's result, cached across sessions by `lesson_name` and `values`."""
    return _lesson.compute_result(_study or load_graph(_lesson.build_plan(values)), values)


def check_training(study: Study) -> bool:
    """Return whether every run succeeded. If not, render the progress or the first failure."""
    if not progress.render_progress(study):
        return False
    failures = [summary for summary in study.summaries() if summary.status != "done"]
    if failures:
        errors.render_error(failures[0].message)
        progress.render_resume_button(study, "Try again")
    return not failures


def render_share_link(parameter_names: list[str]) -> None:
    query = urlencode({name: st.query_params[name] for name in parameter_names})
    local_url = st.context.url or ""
    external_url = build_external_url(local_url, st.get_option("server.address"))
    st.code(f"{external_url or local_url}?{query}".removesuffix("?"), None, wrap_lines=True)
    if not external_url:
        st.caption(
            "This link opens on this computer only. To serve a class, start with "
            "`faircore dashboard --address 0.0.0.0`."
        )


def render_answer(lesson: Lesson, result: LessonResult) -> None:
    answer, guess = lesson.options[result.answer_index], st.session_state.get(f"guess-{lesson.name}")
    note = "Your guess is right for this setting." if guess == answer else f"You guessed: {guess}."
    text.render_finding(result.headline, answer, note=note if guess else "")
    with charts.create_main_container():
        cells = charts.create_grid(len(result.figures), min_column_width=280)
        for cell, (title, figure) in zip(cells, result.figures.items(), strict=True):
            with cell, st.container(gap=None):
                st.markdown(f"**{title}**")
                charts.render_chart(figure, title, height=CHART_HEIGHT_PX)
    st.markdown(f"**Why.** {lesson.explanation}  \n**Now try.** {lesson.next_step}")


text.render_title("Learn")
restore_settings()
title = st.segmented_control(
    "Lesson",
    list(LESSONS_BY_TITLE),
    default=next(iter(LESSONS_BY_TITLE)),
    required=True,
    key="lesson",
    on_change=hide_answer,
    label_visibility="collapsed",
    wrap=True,
    **URL_BINDING,
)
lesson = LESSONS_BY_TITLE[title]
columns = st.container(horizontal=True, gap="medium")
controls_container = columns.container(width=CONTROLS_WIDTH_PX, border=True, gap="xsmall")
with controls_container:
    if lesson.sequel and st.toggle(lesson.sequel.title, key="sequel", on_change=hide_answer, **URL_BINDING):
        lesson = lesson.sequel
    values = {control.name: render_control(control) for control in lesson.controls}
    is_revealed = st.toggle("Reveal the answer", key="reveal", **URL_BINDING)
    parameter_names = [name for name in ("lesson", "sequel", "reveal", *values) if name in st.query_params]
    st.session_state["lesson-settings"] = {name: st.session_state[name] for name in parameter_names}
    with st.container(horizontal=True):
        st.button("Reset", icon=":material/restart_alt:", type="tertiary", on_click=reset_lessons)
        with st.popover("Share", icon=":material/link:", type="tertiary"):
            render_share_link(parameter_names)
    st.caption("The people are simulated. Any model shown is really trained.")

# Training starts before the answer is revealed, while the class is still guessing.
study = start_training(lesson.build_plan(values))
with columns.container(key="lesson-body", gap="xsmall"):
    if is_revealed:
        st.markdown(f"**{lesson.question}**", help=lesson.scenario)
        if study is None or check_training(study):
            render_answer(lesson, get_result(lesson.name, values, lesson, study))
    else:
        text.render_summary(lesson.scenario, key="scenario")
        st.radio(
            f"**{lesson.question}**",
            lesson.options,
            None,
            key=f"guess-{lesson.name}",
            persist_state="session",
        )
