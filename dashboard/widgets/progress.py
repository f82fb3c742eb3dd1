"""A study's training progress, with Cancel and Resume buttons."""

import time

import streamlit as st

from faircore.methods.registry import get_method_card
from faircore.selection.comparable import find_comparable_runs
from faircore.server.service import get_service
from faircore.studies.study import Study
from widgets import errors, session

POLL_SECONDS = 0.5
SLOW_POLL_SECONDS = 2.0
MIN_RERUN_SECONDS = 1.0
"""A live page reruns at most this often, so that redrawing does not starve the training."""
MAX_FAST_POLL_POSITION = 3
"""Sessions further back in the queue poll slowly, because polling by a whole class slows the training."""


def render_progress(study: Study, *, is_live: bool = False) -> bool:
    """Render the progress of an unfinished study, and return whether every run has ended.

    The page reruns when the base models are trained, when training ends and, if `is_live`, as runs end.
    """
    progress = session.get_progress(study)
    if progress.is_active:
        had_base_models = find_comparable_runs(study, study.review).has_base_models
        is_slow = had_base_models or progress.queue_position > MAX_FAST_POLL_POSITION
        poll_progress = st.fragment(_poll_progress, run_every=SLOW_POLL_SECONDS if is_slow else POLL_SECONDS)
        poll_progress(study, had_base_models, progress.ended_count if is_live else None, time.monotonic())
    elif progress.ended_count < progress.run_count:
        with st.container(border=True):
            st.markdown(
                f"**Training stopped after {progress.ended_count:,} of {progress.run_count:,} runs.** "
                "Those are saved, but the results are incomplete."
            )
            if progress.error:
                st.text(progress.error)
            if study.has_rows:
                render_resume_button(study, "Resume training")
    return progress.ended_count == progress.run_count


def render_resume_button(study: Study, label: str) -> None:
    """Render a button that queues the study's missing and failed runs."""
    if st.button(label, key="progress-resume", icon=":material/play_arrow:"):
        with errors.handle_input_error():
            session.resume_study(study)
            st.rerun()


def _poll_progress(study: Study, had_base_models: bool, shown_count: int | None, start_time: float) -> None:
    """Render the progress, or rerun a page that is stale. The arguments are from that page's last run."""
    progress = session.get_progress(study)
    has_new_runs = shown_count not in (None, progress.ended_count)
    if (
        not progress.is_active
        or (has_new_runs and time.monotonic() - start_time > MIN_RERUN_SECONDS)
        or (not had_base_models and find_comparable_runs(study, study.review).has_base_models)
    ):
        st.rerun()
    position = "next" if progress.queue_position <= 1 else f"number {progress.queue_position}"
    activity = next(
        (
            f"{get_method_card(run.method).title}, repeat {run.seed + 1}: {stage} ({fraction_done:.0%})"
            for run, stage, fraction_done in progress.running
        ),
        f"You are {position} in the queue.",
    )
    with st.container(horizontal=True, vertical_alignment="center", key="training-progress"):
        st.progress(
            progress.ended_count / progress.run_count,
            f"Training: {progress.ended_count:,} of {progress.run_count:,} runs finished. {activity}",
        )
        tooltip = "You can change page or close this tab. Training carries on, and each run is saved."
        if st.button("Cancel training", key="progress-cancel", icon=":material/stop:", help=tooltip):
            with errors.handle_input_error():
                get_service().stop_study(session.get_store(), study)
                st.rerun()
