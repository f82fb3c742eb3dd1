"""The Train page: the study form beside the training's progress and results."""

import streamlit as st

from faircore.data.reading.validation import check_trainable
from faircore.data.summary import describe_graph
from faircore.formatting import format_count
from faircore.reporting.bar_charts import render_group_sizes, render_model_gaps
from faircore.reporting.text.models.overview import (
    describe_model_inputs,
    describe_pending_runs,
    describe_study_spec,
)
from faircore.reporting.text.models.recommendation import describe_recommendation
from faircore.selection.comparable import find_comparable_runs
from faircore.selection.result import list_base_models, select_model
from faircore.studies.study import Study
from views.train import study_form
from widgets import (
    charts,
    current_study,
    errors,
    models,
    navigation,
    outcome,
    progress,
    results,
    session,
    text,
    training,
)
from widgets.form import Form, clear_state

CHART_HEIGHT_PX = 350


def describe_new_runs(study: Study, run_count: int) -> str:
    """Describe what the Start button would train."""
    if not run_count:
        return "Nothing new to train."
    runs = format_count(run_count, "run")
    if not study.runs:
        return f"{runs}."
    if study.is_resumable:
        return f"{runs}. Earlier results are kept."
    cause = (
        "the answers have changed" if study.has_changed_answers else "another version of faircore trained it"
    )
    return f"{runs}, in a copy of this study, because {cause}."


text.render_title("Train")
study = current_study.require_rows()
if not study.runs:
    outcome.require_outcome(study)
graph = study.graph
comparable = find_comparable_runs(study, study.review)
base_models = list_base_models(study)

if study.has_changed_answers:
    text.render_finding(
        "The survey's answers have changed since these models were trained. Train again to use them.",
        tone="uncertain",
    )
elif base_models and comparable.has_base_models:
    with text.render_finding(describe_recommendation(select_model(study, study.review).recommendation)):
        navigation.render_link("Next: choose a model", "tradeoff")
elif comparable.pending_count:
    text.render_finding(describe_pending_runs(comparable.pending_count), tone="uncertain")
else:
    text.render_finding(f"{describe_graph(graph)} Choose which methods to compare.")
with st.container():
    results.render_protected_inputs(study)
    training_graph = study_form.select_features(study)
form_column, chart_column = st.columns([2, 3], gap="large")
details_container = st.container()

# The form has separate values for each setting, and returns to the study's own once they are trained.
form = Form.from_study(study, comparable.spec.model_dump_json())
with form_column, errors.handle_input_error(errors.render_data_error):
    spec = study_form.select_spec(study, training_graph, comparable.spec, form, details_container)
    with st.container(horizontal=True, vertical_alignment="center"):
        is_submitted = st.button("Start training", type="primary", icon=":material/play_arrow:")
        st.caption(
            describe_new_runs(study, training.count_new_runs(study, spec)),
            help=text.escape_markdown(describe_model_inputs(training_graph)),
        )
    if is_submitted:
        if training_graph.feature_names != graph.feature_names:
            check_trainable(training_graph)
            study = session.get_store().replace_graph(study.id, training_graph)
        clear_state(form.key)
        training.start_training(study, spec)

with chart_column:
    models.render_setting_selector(study)
    has_ended = progress.render_progress(study)
    with charts.create_main_container():
        if measured_models := [model for model in base_models if model.compute_mean("dp_gap") is not None]:
            st.html(render_model_gaps(measured_models, CHART_HEIGHT_PX))
        else:
            st.html(render_group_sizes(graph, CHART_HEIGHT_PX))
    if study.runs:
        st.caption(describe_study_spec(comparable.spec))

results.render_model_results(study)
if has_ended and not study.is_complete:
    progress.render_resume_button(study, "Try the failed runs again")
