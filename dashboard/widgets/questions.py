"""An open question about how the data is read, which stands in place of the audit's verdict."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from faircore.audit.results import Question
from faircore.data.assumptions import Reading
from faircore.data.reading.rebuild import can_rebuild, rebuild_graph, recover_options
from faircore.errors import InputError
from faircore.studies.study import Study
from widgets import current_study, errors, session, text


def select_reading(questions: Sequence[Question], key: str, undo_hint: str) -> Reading | None:
    """Render the first of `questions`, and return the reading whose button was clicked, if any.

    The others wait, since an answer can close or change them.
    """
    question = questions[0]
    text.render_summary("No verdict yet.", question.text, "Which reading is right?", key="question")
    progress = f" This is the first of {len(questions)} questions." if len(questions) > 1 else ""
    st.caption(f"Choose by what your data means, not by the result. {undo_hint}{progress}")
    selected = None
    for answer in question.answers:
        left, right = st.columns([4, 3], vertical_alignment="center")
        label = text.escape_markdown(answer.description)
        # The key names the reading, so that a click on a stale page cannot choose another.
        button_key = f"answer-{key}-{hash(repr(answer.reading))}"
        if left.button(label, key=button_key, type="primary", width="stretch", wrap=True):
            selected = answer.reading
        right.markdown(f"**Would give:** {text.escape_markdown(answer.result)}")
    return selected


def render_study_question(study: Study, questions: Sequence[Question]) -> None:
    """Render the first of `questions`, and save the user's answer in `study`."""
    reading = select_reading(questions, study.id, "If none fits, or to change it later, go to Data.")
    if study.runs and any(answer.reading and answer.reading.read_fields for answer in questions[0].answers):
        st.caption(current_study.COPY_NOTICE)
    if reading:
        with errors.handle_input_error(errors.render_data_error):
            save_reading(study, reading)
            st.rerun()


def save_reading(study: Study, reading: Reading, **review_changes: Any) -> None:
    """Save `reading` and `review_changes` in `study`, rebuilding its graph if the reading requires it."""
    review_changes["decision"] = study.review.decision and reading.apply_to(study.review.decision)
    if not reading.read_fields:
        session.update_review(study, **review_changes)
        return
    if not can_rebuild(study.graph):
        raise InputError("An earlier version saved this study without its columns. Upload the file again.")
    with st.spinner("Reading the data again"):
        graph = rebuild_graph(study.graph, reading.apply_to(recover_options(study.graph)))
        current_study.change_graph(study, graph, **review_changes)
