"""Adding runs to a study."""

from typing import Any, NoReturn

import streamlit as st

from faircore.formatting import format_count
from faircore.reporting.text.models.overview import describe_failed_runs
from faircore.selection.comparable import find_comparable_runs
from faircore.server.service import get_service
from faircore.studies.review import ComparisonSetting
from faircore.studies.run import RunSpec
from faircore.studies.spec import StudySpec
from faircore.studies.study import Study
from widgets import errors, navigation, session, text

FRAMEWORK_METHODS = ("wod", "dfgr")


def start_training(study: Study, spec: StudySpec) -> NoReturn:
    """Queue the runs of `spec` that are not saved yet, and rerun under that setting."""
    session.update_review(study, setting=None)
    extra_runs = _list_extra_runs(study, spec)
    session.set_study(get_service().extend_study(session.get_store(), study, spec, extra_runs))
    st.rerun()


def count_new_runs(study: Study, spec: StudySpec) -> int:
    """Count the runs that `start_training` would add to the queue.

    Adding any run to a study saved by another version retrains its finished runs too, as do changed answers.
    """
    requested_keys = {run.key for run in (*spec.list_runs(), *_list_extra_runs(study, spec))}
    ended_keys = {summary.spec.key for summary in study.list_saved_summaries()}
    new_keys = requested_keys - set(
        study.runs_by_key if session.get_progress(study).is_active else ended_keys
    )
    is_retrained = study.has_changed_answers or (new_keys and not study.is_resumable)
    return len(new_keys | ended_keys if is_retrained else new_keys)


def render_train_button(
    study: Study,
    label: str,
    *,
    is_primary: bool = False,
    **spec_changes: Any,
) -> None:
    """Render a button that extends `study`, unless there is nothing new to train.

    A tuple in `spec_changes` is appended to that `StudySpec` field, and any other value replaces the field.
    """
    if not study.has_rows:
        return
    # Earlier sweeps are dropped, so that a sweep is trained only by its own button.
    fields = find_comparable_runs(study, study.review).spec.model_dump() | {"sweeps": ()}
    for name, value in spec_changes.items():
        fields[name] = tuple(dict.fromkeys(fields[name] + value)) if isinstance(value, tuple) else value
    with errors.handle_input_error(errors.render_info):
        spec = StudySpec(**fields).with_graph(study.graph)
        if (run_count := count_new_runs(study, spec)) and st.button(
            f"{label} ({format_count(run_count, 'run')})",
            type="primary" if is_primary else "secondary",
            icon=":material/play_arrow:",
        ):
            start_training(study, spec)


def stop_for_missing_methods(study: Study, message: str, methods: tuple[str, ...]) -> NoReturn:
    """Stop a page that needs a result from one of `methods`, showing their failures and a train button."""
    if not session.get_progress(study).is_active:
        text.render_summary(message)
        summaries = find_comparable_runs(study, study.review).summaries
        for failure in describe_failed_runs(
            summary for summary in summaries if summary.spec.method in methods
        ):
            errors.render_info(failure)
        render_train_button(study, "Train fairGNN-WOD and DFGR", is_primary=True, methods=methods)
        navigation.render_link("Change the training settings", "train")
    st.stop()


def _list_extra_runs(study: Study, spec: StudySpec) -> list[RunSpec]:
    """List every seed of the setting's earlier models, so that all stay comparable."""
    review = study.review.replace(setting=ComparisonSetting.from_spec(spec))
    base_runs = [model.spec for model in find_comparable_runs(study, review).models]
    return [run.model_copy(update={"seed": seed}) for seed in range(spec.seeds) for run in base_runs]
